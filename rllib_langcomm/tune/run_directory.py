"""The directory of one run, STORAGE/NAME/run_NNN, which contains all that `--resume` needs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Self

from langcomm_envs.errors import InputError
from rllib_langcomm.tune.experiment import CHECKPOINT_CONFIG_FIELDS, Experiment
from rllib_langcomm.tune.metrics import find_env_step_limit, parse_stop_criteria
from rllib_langcomm.utils.schedules import resolve_schedules
from rllib_langcomm.utils.storage_paths import (
    StoragePath,
    list_children,
    parse_storage_path,
    split_filesystem,
    write_file,
)

if TYPE_CHECKING:
    from ray.tune import Checkpoint
    from ray.tune.experiment import Trial

    from langcomm_data.dataset import Dataset

EXPERIMENT_FILE = "experiment.json"
OPTIONS_FILE = "options.json"


@dataclass(frozen=True)
class RunDirectory:
    path: StoragePath

    @classmethod
    def create(cls, name: str, experiment: Experiment, dataset_files: Mapping[str, bytes]) -> Self:
        """Creates the next run's directory, so that two runs never mix their trials."""
        parent = _get_experiment_directory(name, experiment)
        try:
            parent.mkdir(parents=True, exist_ok=True)
            for run_number in count(max(_list_runs(parent), default=0) + 1):
                run = cls(parent / f"run_{run_number:03}")
                try:
                    run.path.mkdir()
                    break
                except FileExistsError:
                    continue  # A concurrent command created it.
        except OSError as error:
            raise InputError(
                f"Cannot create a run directory in {parent}: {error.strerror or error}."
            ) from error
        for source, content in dataset_files.items():
            write_file(run._get_dataset_path(source), content)
        serialized = json.dumps(_serialize_experiment(experiment), indent=1)
        write_file(run.path / EXPERIMENT_FILE, serialized.encode())
        return run

    @classmethod
    def find_resumable(cls, name: str, experiment: Experiment) -> Self:
        """Returns the latest run with `experiment`'s settings."""
        parent = _get_experiment_directory(name, experiment)
        expected = _serialize_experiment(experiment)
        # The examples of release 0.1.0 had the same schedules in env steps.
        env_steps = find_env_step_limit(parse_stop_criteria(experiment.stop))
        resolved = resolve_schedules(expected, env_steps) if env_steps else expected
        differences = []
        try:
            runs = _list_runs(parent)
        except OSError as error:
            raise InputError(f"Cannot list {parent}: {error.strerror or error}.") from error
        for _, path in sorted(runs.items(), reverse=True):
            if not (path / EXPERIMENT_FILE).exists():
                continue
            stored = _read_json(path / EXPERIMENT_FILE)
            if stored in (expected, resolved):
                return cls(path)
            key = min(
                key for key in stored | expected if stored.get(key, ...) != expected.get(key, ...)
            )
            differences.append(f"{path} had `{key}` {stored.get(key)!r}, not {expected.get(key)!r}")
        if differences:
            raise InputError(f"--resume requires the run's settings, but {differences[0]}.")
        raise InputError(f"There is no run to resume in {parent}.")

    @property
    def tune_state_path(self) -> StoragePath | None:
        """Tune's latest snapshot of the experiment state, or None before the trials start."""
        return max(list_children(self.path, "experiment_state-"), key=str, default=None)

    @property
    def options_path(self) -> StoragePath:
        return self.path / OPTIONS_FILE

    def write_options(self, experiment: Experiment, restore_path: Path | None) -> None:
        """Stores what `--resume` must not lose if the command omits it."""
        options = {name: getattr(experiment, name) for name in CHECKPOINT_CONFIG_FIELDS.values()}
        options["restore"] = restore_path and str(Path(restore_path).expanduser().absolute())
        write_file(self.options_path, json.dumps(options, indent=1).encode())

    def apply_options(self, experiment: Experiment) -> Experiment:
        """Returns `experiment` with the run's `restore`, and the checkpoint options it omits."""
        if not self.options_path.exists():
            return experiment
        stored = _read_json(self.options_path)
        omitted = stored.keys() - experiment.model_fields_set
        restore = {"restore": stored["restore"] and Path(stored["restore"])}
        return experiment.model_copy(update={name: stored[name] for name in omitted} | restore)

    def load_dataset(self, source: str) -> Dataset:
        """Loads the run's copy of the dataset that a config names as `source`."""
        # Imports pandas, which the checks that precede RLlib's import do not need.
        from langcomm_data.dataset import Dataset

        path = self._get_dataset_path(source)
        try:
            return Dataset.from_bytes(path.read_bytes(), str(path))
        except OSError as error:
            cause = error.strerror or error
            raise InputError(f"Cannot read the dataset {path}: {cause}.") from error

    def _get_dataset_path(self, source: str) -> StoragePath:
        return self.path / f"dataset_{hashlib.sha256(source.encode()).hexdigest()[:8]}.parquet"

    def get_trial_directory(self, trial: Trial) -> StoragePath:
        return self.path / str(trial.relative_logdir)

    def get_relative_path(self, checkpoint: Checkpoint | None) -> str | None:
        """Returns None if there is no `checkpoint`, or it is the one from `--restore`."""
        _, root = split_filesystem(self.path)
        if checkpoint is None or not (path := PurePosixPath(checkpoint.path)).is_relative_to(root):
            return None
        return str(path.relative_to(root))


def make_trial_directory_name(trial: Trial) -> str:
    """Returns `trial_INDEX_SETTINGS`. `--resume` finds a trial's directory by this name."""
    index, settings = trial.trial_id.rpartition("_")[2], trial.experiment_tag.partition("_")[2]
    return f"trial_{index}_{settings}"[:100].rstrip("_")


def _get_experiment_directory(name: str, experiment: Experiment) -> StoragePath:
    return parse_storage_path(experiment.storage_path) / name


def _list_runs(experiment_directory: StoragePath) -> dict[int, StoragePath]:
    """Returns the run directories by run number."""
    paths = list_children(experiment_directory, "run_")
    suffixes = {path: path.name.removeprefix("run_") for path in paths}
    return {int(suffix): path for path, suffix in suffixes.items() if suffix.isdecimal()}


def _serialize_experiment(experiment: Experiment) -> dict[str, Any]:
    """Returns the settings that determine the trials, as JSON values."""
    return convert_to_json(experiment.trial_config | {"num_samples": experiment.num_samples})


def convert_to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_json(item) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    # An object from a Python file is stored by name, because its `repr` can differ between runs.
    return getattr(value, "__qualname__", type(value).__qualname__)


def _read_json(path: StoragePath) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged. Use --restore with a checkpoint instead.") from error
