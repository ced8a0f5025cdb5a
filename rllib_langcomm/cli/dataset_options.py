"""Arguments and options that the `langcomm dataset` commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_langcomm.cli.options import ForceOption
from rllib_langcomm.utils.terminal import escape_control_characters

if TYPE_CHECKING:
    from langcomm_data.dataset import Dataset
    from langcomm_data.llm.response_cache import ResponseCache

DatasetArgument = Annotated[str, typer.Argument(metavar="DATASET", help="A file, or builtin:NAME.")]


@dataclass(frozen=True)
class EnvOptions:
    """The env that a dataset describes."""

    env: Annotated[str, typer.Option(help="predator_prey, usar, coin_game, or module:factory.")]
    env_config: Annotated[str, typer.Option(metavar="JSON", help="The env's config.")] = "{}"

    def parse_env_config(self) -> dict[str, Any]:
        try:
            config = json.loads(self.env_config)
        except ValueError as error:
            raise typer.BadParameter(f"--env-config is not JSON: {error}.") from error
        if not isinstance(config, dict):
            raise typer.BadParameter(
                """--env-config must be a JSON object, such as '{"vision": 0}'."""
            )
        return config


@dataclass(frozen=True)
class DatasetOutputOptions:
    """The dataset file that a command writes."""

    out: Annotated[Path, typer.Option(help="The Parquet file to write.")]
    force: ForceOption = False

    @contextmanager
    def lock_output(self) -> Iterator[ResponseCache]:
        """Checks that `out` can be written, locks it, and yields the cache in `OUT.journal`."""
        from langcomm_data.llm.response_cache import open_response_cache
        from langcomm_data.storage.files import prepare_output

        prepare_output(self.out, self.force)
        with open_response_cache(self.out) as response_cache:
            yield response_cache

    def save_dataset(self, dataset: Dataset) -> None:
        """Writes `dataset` to `out`, and prints its summary."""
        from langcomm_data.storage.summary import format_summary

        dataset.save(self.out)
        print(escape_control_characters(f"{format_summary(dataset)}\nWrote {self.out}."))
