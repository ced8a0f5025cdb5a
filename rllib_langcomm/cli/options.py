"""Options that several commands share, and the decorator that expands groups of options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def make_text_option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def make_count_option(help: str, minimum: int = 0, maximum: int | None = None) -> Any:
    return typer.Option(help=help, min=minimum, max=maximum, metavar="N")


def make_analysis_episodes_option(default: str) -> Any:
    help = f"Episodes per trial; by default {default}, or fewer if episodes are long."
    return make_count_option(help, 1, 100_000)


RUN_ARGUMENT = typer.Argument(metavar="RUN", help="A checkpoint, a trial or a parent directory.")
RunArgument = Annotated[Path, RUN_ARGUMENT]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as one JSON object.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite the output.")]
MuteOption = Annotated[bool, typer.Option("--mute", help="Drop teammates' messages.")]
SeedOption = Annotated[int, make_count_option("Seeds the envs and the sampling.")]


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Exposes the fields of each dataclass parameter of `command` to Typer as options.

    The fields are annotated like Typer parameters, and follow the command's own parameters in
    `--help`. `command` is called with an instance of each dataclass.
    """
    declared = inspect.signature(command).parameters
    group_classes = {
        name: parameter.annotation
        for name, parameter in declared.items()
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
    }
    group_fields = {name: inspect.signature(cls).parameters for name, cls in group_classes.items()}

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        groups = {
            name: group_classes[name](**{field: values.pop(field) for field in fields})
            for name, fields in group_fields.items()
        }
        command(**values, **groups)

    parameters = [parameter for name, parameter in declared.items() if name not in group_classes]
    parameters += [field for fields in group_fields.values() for field in fields.values()]
    # Keyword-only parameters may be in any order, with or without defaults.
    wrapper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
