"""`langcomm export`."""

from pathlib import Path
from typing import Annotated

import typer

from rllib_langcomm.cli.library_output import suppress_library_output
from rllib_langcomm.cli.options import ForceOption, RunArgument
from rllib_langcomm.cli.trials import find_single_checkpoint, load_team_quietly, parse_agent_index
from rllib_langcomm.utils.terminal import escape_control_characters


def export_run(
    run: RunArgument,
    output_directory: Annotated[Path, typer.Option("--out", help="The output directory.")],
    agent: Annotated[
        str | None, typer.Option(help="One agent's name or index; by default all agents.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write agents as ONNX files that run without Ray or torch, and their phrasebook."""
    trained = load_team_quietly(find_single_checkpoint(run))
    agent_indices = None if agent is None else [parse_agent_index(trained, agent)]
    with suppress_library_output():
        from rllib_langcomm.export.writer import export_team

        paths = export_team(trained, output_directory.expanduser(), agent_indices, force)
    print(escape_control_characters("\n".join(f"Wrote {path}." for path in paths)))
