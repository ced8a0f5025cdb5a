"""Groups replicates: trials that differ only in their seed, and so may be averaged."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from rllib_langcomm.analysis.formatting import make_unique_labels
from rllib_langcomm.analysis.history import TrialHistory
from rllib_langcomm.analysis.statistics import Metrics, average_repeats
from rllib_langcomm.checkpoints.team_files import DATASET_FILE, read_metadata
from rllib_langcomm.utils.storage_paths import StoragePath

STOP_CRITERIA_KEY = "stop_criteria"
"""In a trial's last result, if the trial first met its `stop` there: that `stop`, as JSON."""

_PBT_LOG_FILE = "pbt_global.txt"
"""Tune writes it to the run directory when PBT first copies one trial's weights to another."""


@dataclass(frozen=True)
class TrialDescription:
    """The attributes that determine which trials are replicates."""

    path: Path
    run_directory: StoragePath
    method: str
    env: str
    env_config: dict[str, Any]
    settings: dict[str, Any]
    """Without `seed`."""
    seed: int | None
    env_steps: int
    stop_criteria: str | None = None
    """See `STOP_CRITERIA_KEY`. None for a checkpoint before the trial's last."""
    unfinished: bool = False

    @classmethod
    def from_checkpoint(cls, checkpoint: Path) -> Self:
        metadata, trial_directory = read_metadata(checkpoint), checkpoint.resolve().parent
        settings = dict(metadata.settings)
        seed = settings.pop("seed", None)
        # A dataset's path does not identify it: the file may have been moved or overwritten.
        with suppress(OSError), (checkpoint / DATASET_FILE).open("rb") as file:
            settings["dataset"] = hashlib.file_digest(file, "sha256").hexdigest()[:8]
        return cls(
            checkpoint,
            trial_directory.parent,
            metadata.method,
            metadata.env,
            metadata.env_config,
            settings,
            seed,
            metadata.env_steps,
            _read_stop_criteria(trial_directory, metadata.env_steps),
            TrialHistory.from_checkpoint(checkpoint).unfinished,
        )

    @property
    def env_key(self) -> str:
        return _make_key(self.env, self.env_config)

    @property
    def config_key(self) -> str:
        """Identifies everything but the seed and the length."""
        return _make_key(self.method_label, self.env_key, self.settings)

    @property
    def method_label(self) -> str:
        return f"{self.method}, unfinished" if self.unfinished else self.method


def _read_stop_criteria(trial_directory: Path, env_steps: int) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        result = json.loads((trial_directory / "result.json").read_bytes().splitlines()[-1])
        if result["timesteps_total"] == env_steps:
            return str(result[STOP_CRITERIA_KEY])
    return None


def _make_key(*attributes: Any) -> str:
    return json.dumps(attributes, sort_keys=True, default=repr)


def compute_group_keys(trials: Sequence[TrialDescription]) -> list[str]:
    """Returns a key for each trial. Two keys are equal if the trials are replicates.

    Replicates have the same method, env and settings, and either the same `env_steps` or the same
    run and `stop_criteria`: under a `stop` on time or on a metric, the length varies by seed.
    """
    config_keys, stop_keys, lengths = [], [], defaultdict[str, set[int]](set)
    for trial in trials:
        # PBT's trials share weights, and their settings change during training.
        is_dependent = (trial.run_directory / _PBT_LOG_FILE).exists()
        config_key = _make_key(trial.config_key, is_dependent and trial.path)
        stop_key = _make_key(config_key, trial.run_directory, trial.stop_criteria)
        config_keys.append(config_key)
        stop_keys.append(stop_key)
        if trial.stop_criteria:
            lengths[stop_key].add(trial.env_steps)
    return [
        stop_key if len(lengths[stop_key]) > 1 else _make_key(config_key, trial.env_steps)
        for trial, config_key, stop_key in zip(trials, config_keys, stop_keys, strict=True)
    ]


def make_group_labels(groups: Sequence[Sequence[TrialDescription]]) -> list[str]:
    """Labels each group with its method and what distinguishes it from that method's others."""
    config_counts, configs = Counter(group[0].config_key for group in groups), []
    for group in groups:
        first, lengths = group[0], [trial.env_steps for trial in group]
        attributes = {"env": first.env} | first.env_config | first.settings
        if config_counts[first.config_key] > 1:
            attributes["env_steps"] = "..".join(map(str, sorted({min(lengths), max(lengths)})))
        configs.append((first.method_label, attributes))
    return make_unique_labels(configs)


@dataclass(frozen=True)
class Replicates:
    """A group of replicates and their metrics."""

    label: str
    trials: list[TrialDescription]
    trial_metrics: list[Metrics]

    @cached_property
    def seed_metrics(self) -> list[Metrics]:
        """The independent samples, from which every mean and interval is computed."""
        return average_repeats([trial.seed for trial in self.trials], self.trial_metrics)


def group_trials(
    trials: Sequence[TrialDescription], trial_metrics: Sequence[Metrics]
) -> list[Replicates]:
    """Returns the groups in the order of their first trials."""
    indices_by_key: dict[str, list[int]] = {}
    for index, key in enumerate(compute_group_keys(trials)):
        indices_by_key.setdefault(key, []).append(index)
    groups = [[trials[index] for index in indices] for indices in indices_by_key.values()]
    return [
        Replicates(label, group, [trial_metrics[index] for index in indices])
        for label, group, indices in zip(
            make_group_labels(groups), groups, indices_by_key.values(), strict=True
        )
    ]


def group_checkpoints(metrics: Mapping[Path, Metrics]) -> list[Replicates]:
    trials = [TrialDescription.from_checkpoint(path) for path in metrics]
    return group_trials(trials, list(metrics.values()))
