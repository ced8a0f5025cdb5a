"""Reads the experiments of a YAML or Python file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langcomm_envs.errors import InputError
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.yaml_loader import MAX_BYTES, parse_yaml
from rllib_langcomm.utils.user_scripts import run_script

_DIRECTORY_NAME_PATTERN = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,59}")


def read_entries(path: Path) -> dict[Any, Any]:
    """Returns the unvalidated entries of the experiment file `path`, by experiment name."""
    entries = _read_python_file(path) if path.suffix == ".py" else _read_yaml_file(path)
    if not isinstance(entries, dict) or not entries:
        raise InputError(
            f"{path} contains no experiment. `rllib example get glc_usar` prints an example."
        )
    if "run" in entries and not isinstance(entries["run"], dict):
        raise InputError(
            f"{path} must start with the experiment's name, with `run` indented below."
        )
    return entries


def parse_experiments(
    entries: Mapping[Any, Any], overrides: Mapping[str, Any]
) -> dict[str, Experiment]:
    experiments = {}
    for name, entry in entries.items():
        with prefix_input_errors(name):
            if not _DIRECTORY_NAME_PATTERN.fullmatch(str(name)):
                raise InputError(
                    "The name is used as a directory name, so it must have 1 to 60 characters, "
                    "no slash and no leading dot."
                )
            experiments[str(name)] = Experiment.parse(entry, overrides)
    return experiments


@contextmanager
def prefix_input_errors(experiment_name: object) -> Iterator[None]:
    """Prefixes the message of an `InputError` raised in this context with `experiment_name`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In experiment {experiment_name!r:.80}: {error}") from error


def _read_yaml_file(path: Path) -> Any:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_yaml(content, str(path))


def _read_python_file(path: Path) -> dict[str, Any]:
    namespace = run_script(path)

    # Imports RLlib, which a YAML file does not need at this point.
    from rllib_langcomm.tune.algorithms import convert_config_to_entry

    entry = convert_config_to_entry(namespace.get("config"), path)
    return {path.stem: entry | {"stop": namespace.get("stop")}}
