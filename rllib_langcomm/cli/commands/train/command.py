"""Declares `rllib train` and `rllib train file`. `--help` imports this, so it imports little."""

from pathlib import Path
from typing import Annotated

import typer

from langcomm_envs.errors import InputError
from rllib_langcomm.cli.commands.train.flags import TrainFlags
from rllib_langcomm.cli.errors import make_app
from rllib_langcomm.cli.options import expand_option_groups

train_app = make_app("Train from an experiment file, or from --algo and --env.")


@train_app.callback(invoke_without_command=True)
@expand_option_groups
def train_from_flags(
    context: typer.Context,
    flags: TrainFlags,
    algo: Annotated[
        str | None, typer.Option("--algo", "--run", "-a", help="GLC, LGToM, PPO, ...")
    ] = None,
) -> None:
    if context.invoked_subcommand:
        if algo or flags != TrainFlags():
            raise InputError("Flags must follow `file`, and the file specifies the algorithm.")
        return
    if algo is None:
        raise InputError("Specify --algo and --env, or use `rllib train file FILE`.")

    from rllib_langcomm.cli.commands.train.preflight import train_algorithm

    train_algorithm(algo, flags)


@train_app.command("file")
@expand_option_groups
def _train_file_command(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="YAML, or Python if it ends in .py.")
    ],
    flags: TrainFlags,
) -> None:
    """Run the experiments in a file."""
    train_from_file(path, flags)


def train_from_file(path: Path, flags: TrainFlags) -> None:
    """Runs the experiments in `path`, for `train file` and `example run`."""
    from rllib_langcomm.cli.commands.train.preflight import train_file

    train_file(path, flags)
