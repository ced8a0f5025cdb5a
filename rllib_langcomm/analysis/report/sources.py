"""Finds a report's checkpoints, and lists the paths that have none."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.discovery import find_checkpoints, find_trials_without_checkpoint

MAX_REPORT_TRIALS = 200


@dataclass(frozen=True)
class ReportSources:
    checkpoints: list[Path]
    skipped: list[str]
    """One error message per path that has no checkpoint."""


def find_sources(runs: Sequence[Path]) -> ReportSources:
    # Keyed by resolved path, since one of `runs` may contain another.
    checkpoints: dict[Path, Path] = {}
    skipped = []
    for run in runs:
        try:
            checkpoints |= {path.resolve(): path for path in find_checkpoints(run)}
        except InputError as error:
            skipped.append(str(error))
        else:
            skipped += [
                f"{trial} has saved no checkpoint." for trial in find_trials_without_checkpoint(run)
            ]
    if not checkpoints:
        raise InputError("\n".join(skipped))
    if len(checkpoints) > MAX_REPORT_TRIALS:
        raise InputError(
            f"A report supports at most {MAX_REPORT_TRIALS} trials, got {len(checkpoints)}."
        )
    return ReportSources(list(checkpoints.values()), list(dict.fromkeys(skipped)))
