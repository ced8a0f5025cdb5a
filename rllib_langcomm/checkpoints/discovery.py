"""Finds the checkpoints in a run directory."""

import re
from pathlib import Path

from langcomm_envs.errors import InputError

METADATA_FILE = "team.json"
SUMMARY_FILE = "summary.csv"
"""In a run directory once all its trials have ended."""


def find_checkpoints(run: str | Path) -> list[Path]:
    """Finds the latest checkpoint of each trial.

    Args:
        run: A checkpoint, a trial, or any parent directory of those.

    Returns:
        The checkpoints' directories, in the order of their paths.

    Raises:
        InputError: If `run` contains no checkpoint.
    """
    run = Path(run).expanduser()
    if not run.is_dir():
        raise InputError(
            f"{run} is not a directory. Give a checkpoint, a trial or a parent directory."
        )
    latest: dict[Path, Path] = {}
    for directory in sorted(file.parent for file in run.rglob(METADATA_FILE)):
        # Tune numbers a trial's checkpoints; any other directory is its own trial.
        is_numbered = re.fullmatch(r"checkpoint_\d+", directory.name)
        latest[directory.parent if is_numbered else directory] = directory
    if not latest:
        raise InputError(f"There is no checkpoint of a team in {run}. Has the run saved one yet?")
    return list(latest.values())


def find_trials_without_checkpoint(run: Path) -> list[Path]:
    """Returns the trial directories in `run` that contain no checkpoint."""
    trials = sorted(file.parent for file in run.expanduser().rglob("params.json"))
    return [trial for trial in trials if not any(trial.rglob(METADATA_FILE))]
