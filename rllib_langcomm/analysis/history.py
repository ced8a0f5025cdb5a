"""Reads a trial's learning curve and completion status from the files in its directory."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from rllib_langcomm.checkpoints.discovery import METADATA_FILE, SUMMARY_FILE
from rllib_langcomm.checkpoints.team_files import read_metadata
from rllib_langcomm.checkpoints.trial_status import TrialStatus

_JSON_RESULT_FILE = "result.json"
_CSV_RESULT_FILE = "progress.csv"

_ENV_STEPS_KEY = "num_env_steps_sampled_lifetime"
_ENV_RUNNERS_KEY = "env_runners"
_DONE_KEY = "done"


@dataclass(frozen=True)
class TrialHistory:
    curve: pd.DataFrame
    """Training episode metrics, indexed by env steps; empty for a checkpoint outside a trial."""
    unfinished: bool

    @classmethod
    def from_checkpoint(cls, checkpoint: Path) -> Self:
        trial_directory = checkpoint.resolve().parent
        results = _read_results(trial_directory)
        status = TrialStatus.read(trial_directory)
        unfinished = not (status.is_finished if status else _infer_finished(checkpoint, results))
        if _ENV_STEPS_KEY not in results:
            return cls(pd.DataFrame(), unfinished)
        prefix = f"{_ENV_RUNNERS_KEY}/"
        metrics = results.filter(regex=f"^{prefix}").apply(pd.to_numeric, errors="coerce")
        metrics.columns = [name.removeprefix(prefix) for name in metrics]
        env_steps = pd.to_numeric(results[_ENV_STEPS_KEY], errors="coerce").astype(float)
        # A resumed trial restarts from its checkpoint, which invalidates the later results.
        is_valid = env_steps < env_steps[::-1].cummin().shift(fill_value=float("inf"))[::-1]
        return cls(metrics.set_index(env_steps)[is_valid.to_numpy()], unfinished)


def _infer_finished(checkpoint: Path, results: pd.DataFrame) -> bool:
    """Decides for a trial with no status file, from release 0.1.0 or from a plain `Tuner`."""
    if _ENV_STEPS_KEY not in results or _DONE_KEY not in results:
        return True
    trial_directory = checkpoint.resolve().parent
    is_done = str(results[_DONE_KEY].iloc[-1]) == "True"
    if not (trial_directory / "error.txt").exists():
        # HyperBand stops a paused trial without a final result, so check the summary file too.
        return is_done or (trial_directory.parent / SUMMARY_FILE).exists()
    if not is_done or not (checkpoint / METADATA_FILE).exists():
        return False
    # The failure may have been in saving the final checkpoint.
    return read_metadata(checkpoint).env_steps >= float(results[_ENV_STEPS_KEY].iloc[-1])


def _read_results(trial_directory: Path) -> pd.DataFrame:
    with suppress(OSError):
        if rows := list(_iterate_json_results(trial_directory / _JSON_RESULT_FILE)):
            return pd.json_normalize(rows, sep="/")
    with suppress(OSError, ValueError):
        return pd.read_csv(trial_directory / _CSV_RESULT_FILE, on_bad_lines="skip")
    return pd.DataFrame()


def _iterate_json_results(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        for line in lines:
            # The last line of a running or killed trial may be incomplete.
            with suppress(ValueError, KeyError, TypeError):
                result = json.loads(line)
                yield {key: result[key] for key in (_ENV_STEPS_KEY, _ENV_RUNNERS_KEY, _DONE_KEY)}
