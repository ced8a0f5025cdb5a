"""Resolves a command's RUN and --agent arguments to checkpoints, teams and agent indices."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from langcomm_envs.errors import InputError, make_unknown_name_error
from rllib_langcomm.checkpoints.discovery import find_checkpoints, find_trials_without_checkpoint
from rllib_langcomm.cli.errors import print_note
from rllib_langcomm.cli.library_output import suppress_library_output
from rllib_langcomm.cli.startup import import_rllib

if TYPE_CHECKING:
    from rllib_langcomm.inference.loading import TrainedTeam


@contextmanager
def use_rllib_quietly() -> Iterator[None]:
    """Imports RLlib, and suppresses library output during the import and the block."""
    with suppress_library_output():
        import_rllib()
        yield


@contextmanager
def open_run(run: Path) -> Iterator[list[Path]]:
    """Yields each trial's latest checkpoint, within `use_rllib_quietly`, and prints the notes."""
    checkpoints = find_checkpoints(run)  # Fails before the slow imports.
    with use_rllib_quietly():
        print_trial_notes(run, checkpoints)
        yield checkpoints


def print_trial_notes(run: Path, checkpoints: list[Path]) -> None:
    """Prints a note for each trial of `run` that has no checkpoint or has not finished."""
    from rllib_langcomm.analysis.history import TrialHistory

    for trial in find_trials_without_checkpoint(run):
        print_note(f"Skipped {trial}: it has no checkpoint.")
    for path in checkpoints:
        if TrialHistory.from_checkpoint(path).unfinished:
            print_note(f"The trial of {path} has not finished.")


def find_single_checkpoint(run: Path) -> Path:
    """Returns the latest checkpoint of the only trial in `run`."""
    first, *others = find_checkpoints(run)
    if others:
        raise InputError(f"{run} contains {len(others) + 1} trials. Specify one, such as {first}.")
    return first


def load_team_quietly(checkpoint: Path) -> TrainedTeam:
    with use_rllib_quietly():
        from rllib_langcomm.inference.loading import load_team

        return load_team(checkpoint)


def parse_agent_index(trained: TrainedTeam, agent: str) -> int:
    """Parses `agent` as an agent's name or, if no name matches, as a decimal index."""
    names = list(trained.context.env.agents)
    for candidates in (names, [str(index) for index in range(len(names))]):
        if agent in candidates:
            return candidates.index(agent)
    raise make_unknown_name_error("agent", agent, names)
