"""Gives a run of release 0.1.0 the files that `--resume` reads, from Tune's last snapshot."""

import json
import pickletools
import posixpath
import zipfile
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from ray.tune import CheckpointConfig
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune.checkpoint_manifest import extract_scalars, write_manifest
from rllib_langcomm.tune.experiment import CHECKPOINT_CONFIG_FIELDS, Experiment
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.tune.schedulers import can_stop_trials, make_scheduler, sample_mutations
from rllib_langcomm.utils.ray_internals import parse_run_metadata
from rllib_langcomm.utils.storage_paths import StoragePath, list_file_sizes


def migrate_run(run: RunDirectory, experiment: Experiment) -> None:
    """Adds files and changes none. Does nothing if `run` has them, or has not started."""
    if run.options_path.exists() or not (snapshot_path := run.tune_state_path):
        return
    try:
        trials = [
            (json.loads(state), parse_run_metadata(metadata))
            for state, metadata in json.loads(snapshot_path.read_bytes())["trial_data"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{snapshot_path} is damaged. Use --restore with a checkpoint instead."
        ) from error
    for state, metadata in trials:
        if state["relative_logdir"] and (run.path / state["relative_logdir"]).exists():
            _migrate_trial(run.path / state["relative_logdir"], state, metadata, experiment)
        options = _convert_checkpoint_config(metadata.checkpoint_manager.checkpoint_config)
        experiment = experiment.model_copy(update=options | {"restore": state["restore_path"]})
    # Written last, because its presence marks the migration as complete.
    run.write_options(experiment, experiment.restore)


def _convert_checkpoint_config(config: CheckpointConfig) -> dict[str, Any]:
    return {field: getattr(config, key) for key, field in CHECKPOINT_CONFIG_FIELDS.items()}


def _migrate_trial(
    directory: StoragePath, state: Mapping[str, Any], metadata: Any, experiment: Experiment
) -> None:
    manager, final_checkpoint = metadata.checkpoint_manager, None
    for saved in filter(None, [*manager.best_checkpoint_results, manager.latest_checkpoint_result]):
        trial_path, name = posixpath.split(saved.checkpoint.path)
        # PBT gives a trial the checkpoint of another.
        if posixpath.basename(trial_path) == directory.name:
            final_checkpoint = f"{directory.name}/{name}"
            if _is_intact(directory / name):
                write_manifest(directory / name, saved.metrics)

    settings = {}
    if mutations := sample_mutations(experiment.scheduler_config):
        values = flatten_dict(state["config"]) | state["config"]
        settings = {name: values.get(name) for name in (*state["evaluated_params"], *mutations)}
    scheduler, _ = make_scheduler(experiment.scheduler, experiment.scheduler_config)
    # That release also terminated a trial one iteration after it resumed from a failure.
    is_stopped = can_stop_trials(scheduler) and not (directory / "error.txt").exists()
    status = TrialStatus("started", settings)
    if state["status"] == Trial.TERMINATED and (is_stopped or metadata.last_result.get("done")):
        status = TrialStatus(
            "stopped_by_scheduler" if is_stopped else "reached_stop",
            settings,
            final_checkpoint,
            extract_scalars(metadata.last_result),
        )
    status.write(directory)


def _is_intact(checkpoint: StoragePath) -> bool:
    """Returns whether no file is truncated. The snapshot lists only fully copied checkpoints."""
    names = list_file_sizes(checkpoint) if checkpoint.exists() else {}
    return bool(names) and all(
        _is_whole_file(name, (checkpoint / name).read_bytes()) for name in names
    )


def _is_whole_file(name: str, content: bytes) -> bool:
    try:
        match posixpath.splitext(name)[1]:
            case ".pkl":
                for _ in pickletools.genops(content):
                    pass
            case ".json":
                json.loads(content)
            case ".npz":
                return zipfile.is_zipfile(BytesIO(content))
            case ".parquet":
                return content[4:].endswith(b"PAR1")
    except ValueError:
        return False
    return True
