"""Gives each trial that the search generates the state that its directory holds.

The search is deterministic, so `--resume` generates the same trials again. Tune's own resume is not
used: its snapshot keeps the old storage path, the decisions that were pending when a trial failed,
and checkpoints that are damaged or deleted, and if it cannot be loaded, every trial starts again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from ray.tune import Checkpoint
from ray.tune.experiment import Trial
from ray.tune.search import SearchAlgorithm
from ray.tune.utils import flatten_dict
from ray.tune.utils.util import deep_update, unflatten_dict

from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune.checkpoint_manifest import read_checkpoint_result
from rllib_langcomm.tune.run_directory import RunDirectory, convert_to_json
from rllib_langcomm.utils.ray_internals import assign_trial_directory, register_checkpoint
from rllib_langcomm.utils.storage_paths import StoragePath, list_children, split_filesystem

_CHECKPOINT_PREFIX = "checkpoint_"


@dataclass(frozen=True)
class TrialResumer:
    run: RunDirectory
    print_note: Callable[[str], None]

    @contextmanager
    def attach(self, search_algorithm: SearchAlgorithm) -> Iterator[None]:
        """In this context, `search_algorithm` returns trials in their stored state."""
        generate_trial = search_algorithm.next_trial

        def generate_resumed_trial() -> Trial | None:
            if trial := generate_trial():
                self._resume_trial(trial)
                if trial.is_finished():
                    # Otherwise it would count towards `max_concurrent_trials`.
                    search_algorithm.on_trial_complete(trial.trial_id)
            return trial

        # `save_to_dir` would pickle the patch, for a snapshot that nothing reads.
        with (
            patch.object(search_algorithm, "next_trial", generate_resumed_trial),
            patch.object(search_algorithm, "save_to_dir", lambda *_, **__: None),
        ):
            yield

    def _resume_trial(self, trial: Trial) -> None:
        assign_trial_directory(trial)
        directory = self.run.get_trial_directory(trial)
        if not directory.exists():
            return
        status = TrialStatus.read(directory) or TrialStatus("started")
        _apply_settings(trial, status)
        latest_result = self._register_checkpoints(trial, directory)
        if status.is_finished and not self._is_usable(status):
            status = TrialStatus("started", status.settings)
            status.write(directory)
        if not status.is_finished and latest_result.get("done"):
            # The command was killed between the final checkpoint and the status.
            checkpoint = self.run.get_relative_path(trial.checkpoint)
            status = replace(
                status, state="reached_stop", checkpoint=checkpoint, last_result=latest_result
            )
            status.write(directory)
        if status.is_finished:
            trial.run_metadata.last_result = unflatten_dict(status.last_result)
            trial.set_status(Trial.TERMINATED)

    def _register_checkpoints(self, trial: Trial, directory: StoragePath) -> dict[str, Any]:
        """Registers the complete checkpoints, and returns the latest one's metrics, if any."""
        latest_result: dict[str, Any] = {}
        checkpoints = {
            int(suffix): path
            for path in list_children(directory, _CHECKPOINT_PREFIX)
            if (suffix := path.name.removeprefix(_CHECKPOINT_PREFIX)).isdecimal()
        }
        last_index = max(checkpoints, default=-1)
        for index, path in sorted(checkpoints.items()):
            if (result := read_checkpoint_result(path)) is not None:
                filesystem, filesystem_path = split_filesystem(path)
                register_checkpoint(trial, Checkpoint(filesystem_path, filesystem), result)
                latest_result = result
            elif index == last_index:
                self.print_note(f"Skipped {path}: it is incomplete.")
        # New checkpoints follow an incomplete one, so that the highest index is the latest.
        trial.storage.current_checkpoint_index = last_index
        return latest_result

    def _is_usable(self, status: TrialStatus) -> bool:
        """Returns whether the final checkpoint is complete, or was evaluated and then deleted."""
        if status.checkpoint is None:
            return True
        path = self.run.path / status.checkpoint
        if not path.exists():
            return status.metrics is not None
        return read_checkpoint_result(path) is not None


def _apply_settings(trial: Trial, status: TrialStatus) -> None:
    """Applies PBT's mutations in place, because Tune resolves the config from the same object."""
    values = flatten_dict(trial.config) | trial.config
    mutated = {
        name: value
        for name, value in status.settings.items()
        if value != convert_to_json(values.get(name))
    }
    deep_update(trial.config, unflatten_dict(mutated), new_keys_allowed=True)
