"""The results of trials and experiments."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ray.tune import Checkpoint
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.checkpoints.discovery import SUMMARY_FILE
from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.utils.storage_paths import StoragePath

_ANSI_COLOR_PATTERN = re.compile(r"\x1b\[\d+m")
_EXCEPTION_LINE_PATTERN = re.compile(r"^[\w.]+(?:Error|Exception|Exit)\b.*", re.MULTILINE)


@dataclass(frozen=True)
class TrialResult:
    """The result of one trial. The fields up to `error` are keys in the output of `--json`."""

    path: StoragePath
    settings: dict[str, Any]
    """The values that the search sampled; under PBT, the trial's final values."""
    checkpoint: StoragePath | None
    """The latest checkpoint."""
    best_checkpoint: StoragePath | None
    """The best checkpoint by `checkpoint_score_attr`, if that is set."""
    error: str | None
    metrics: Metrics
    """From evaluation if it has `episodes`, else from the last iteration. Empty on failure."""
    last_result: dict[str, Any]
    """The scalars of the final iteration, by flattened name, and the trial's `config`."""

    @classmethod
    def from_trial(
        cls,
        trial: Trial,
        run: RunDirectory,
        settings: dict[str, Any],
        status: TrialStatus,
        error_report: str | None,
    ) -> Self:
        """`error_report` is None only if the trial finished and was evaluated."""
        manager = trial.run_metadata.checkpoint_manager
        is_ranked = manager.checkpoint_config.checkpoint_score_attribute
        best_result = manager.best_checkpoint_result if is_ranked else None
        best = _locate_checkpoint(best_result and best_result.checkpoint, run)
        has_failed = error_report is not None
        return cls(
            run.get_trial_directory(trial),
            settings,
            _locate_checkpoint(trial.checkpoint, run),
            best,
            error=_extract_error_message(error_report or "") if has_failed else None,
            metrics={} if has_failed else status.metrics or {},
            last_result=status.last_result | {"config": trial.config},
        )


def get_trial_settings(trial: Trial, mutated_names: Iterable[str]) -> dict[str, Any]:
    """Returns the values of the searched settings, and of PBT's `mutated_names`."""
    if not mutated_names:
        return dict(trial.evaluated_params)
    # PBT copies all of another trial's settings, not only the mutated ones.
    values = flatten_dict(trial.config) | trial.config
    return {name: values.get(name) for name in (*trial.evaluated_params, *mutated_names)}


def _locate_checkpoint(checkpoint: Checkpoint | None, run: RunDirectory) -> StoragePath | None:
    if relative_path := run.get_relative_path(checkpoint):
        return run.path / relative_path
    return Path(checkpoint.path) if checkpoint else None


def _extract_error_message(error_report: str) -> str:
    """Returns the exception's type and message from Tune's report, without the traceback."""
    text = _ANSI_COLOR_PATTERN.sub("", error_report).strip()
    lines = _EXCEPTION_LINE_PATTERN.findall(text) or text.splitlines()[1:2]
    return lines[-1][:300] if lines else "Tune reported no cause."


@dataclass(frozen=True)
class ExperimentResult:
    name: str
    directory: StoragePath
    trials: list[TrialResult]

    @property
    def summary_path(self) -> StoragePath:
        return self.directory / SUMMARY_FILE
