"""`langcomm dataset import`."""

from pathlib import Path
from typing import Annotated

import typer

from langcomm_data import defaults
from rllib_langcomm.cli.dataset_options import DatasetOutputOptions, EnvOptions
from rllib_langcomm.cli.llm_options import (
    EMBEDDER_HELP,
    DimensionsOption,
    EmbedderOptions,
    ServerOptions,
)
from rllib_langcomm.cli.options import expand_option_groups


@expand_option_groups
def import_dataset(
    table_path: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE",
            help="CSV, JSON, JSON Lines or .xlsx, in this package's or LangGround's format.",
        ),
    ],
    env_options: EnvOptions,
    output: DatasetOutputOptions,
    server: ServerOptions,
    embedder_name: Annotated[
        str | None,
        typer.Option(
            "--embedder",
            help=f"{EMBEDDER_HELP} By default the table's embeddings, or else {defaults.EMBEDDER}.",
        ),
    ] = None,
    dimensions: DimensionsOption = None,
    encoding: Annotated[str, typer.Option(help="The table's text encoding.")] = "utf-8",
    sheet: Annotated[str | None, typer.Option(help="The worksheet of an .xlsx table.")] = None,
) -> None:
    """Convert a table of situations, actions and sentences to a dataset."""
    from langcomm_data.importing import read_table
    from langcomm_envs.registry import make_game

    env = make_game(env_options.env, env_options.parse_env_config(), 1, 0)
    if output.out.resolve() == table_path.resolve():
        raise typer.BadParameter(f"--out would overwrite the table {table_path} itself.")
    embedding = EmbedderOptions(embedder_name or defaults.EMBEDDER, dimensions)
    with output.lock_output() as response_cache:
        table = read_table(
            table_path, env, encoding, keep_embeddings=embedder_name is None, sheet=sheet
        )
        embedder = table.embeddings or embedding.make_embedder(server, response_cache)
        output.save_dataset(table.to_dataset(embedder))
