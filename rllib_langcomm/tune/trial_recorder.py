"""Writes each trial's `status.json`, and has a trial evaluated as it finishes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, override

import ray
from pyarrow.fs import copy_files
from ray.exceptions import RayError
from ray.tune import Callback, Checkpoint
from ray.tune.experiment import Trial

from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.discovery import METADATA_FILE
from rllib_langcomm.checkpoints.trial_status import TrialState, TrialStatus
from rllib_langcomm.tune.checkpoint_manifest import extract_scalars
from rllib_langcomm.tune.final_evaluation import evaluate_trial, extract_training_metrics
from rllib_langcomm.tune.results import TrialResult, get_trial_settings
from rllib_langcomm.tune.run_directory import RunDirectory, convert_to_json
from rllib_langcomm.tune.schedulers import can_stop_trials
from rllib_langcomm.tune.trainable import has_reached_stop
from rllib_langcomm.tune.validation import ValidatedExperiment
from rllib_langcomm.utils.storage_paths import split_filesystem, write_file

_ERROR_FILE = "error.txt"


class TrialRecorder(Callback):
    def __init__(self, validated: ValidatedExperiment, run: RunDirectory) -> None:
        self._validated, self._run = validated, run
        self._evaluations: dict[ray.ObjectRef[Any], Trial] = {}
        self._evaluation_errors: dict[Trial, str] = {}

    @override
    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._run.get_trial_directory(trial).mkdir(exist_ok=True)
        self._write_status(trial, "started")

    @override
    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        # The storage may be what failed, and `started` also means unfinished.
        with suppress(InputError):
            self._write_status(trial, "failed")

    @override
    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Tune calls this after the final checkpoint is saved, and before it reuses the actor."""
        result = trial.last_result
        state: TrialState
        if has_reached_stop(result, self._validated.stop):
            state = "reached_stop"
        elif can_stop_trials(self._validated.scheduler):
            state = "stopped_by_scheduler"
        elif result.get("done"):
            state = "reached_stop"  # The algorithm or a callback set `done`.
        else:
            return
        # Tune uploads the logs only periodically, and a resume does not write them again.
        filesystem = trial.storage.storage_filesystem
        copy_files(trial.local_path, trial.path, destination_filesystem=filesystem)
        checkpoint = self._run.get_relative_path(trial.checkpoint)
        self._write_status(trial, state, checkpoint=checkpoint, last_result=extract_scalars(result))
        if actor := trial.temporary_state.ray_actor:
            self._start_evaluation(trial, actor.evaluate_trial)

    @override
    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._evaluations:
            # Tune kills the actors a few seconds after the last trial.
            self._store_evaluations(wait=all(trial.is_finished() for trial in trials))

    def collect_results(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """Evaluates, in parallel tasks, the finished trials that have no metrics yet.

        Those are the ones that were stopped while paused, and whose evaluation was interrupted.
        """
        self._evaluation_errors.clear()
        task = ray.remote(evaluate_trial)
        for trial in trials:
            self._start_evaluation(trial, task)
        self._store_evaluations(wait=True)
        return [self._make_result(trial) for trial in trials]

    def _make_result(self, trial: Trial) -> TrialResult:
        status, error_report = self._read_status(trial), None
        if trial.status == Trial.ERROR:
            error_report = trial.get_error() or ""
        elif status.metrics is None:
            error_report = self._evaluation_errors.get(
                trial, "TuneError: Tune ended the trial before it reached `stop`."
            )
            write_file(self._run.get_trial_directory(trial) / _ERROR_FILE, error_report.encode())
        settings = get_trial_settings(trial, self._validated.mutations)
        return TrialResult.from_trial(trial, self._run, settings, status, error_report)

    def _read_status(self, trial: Trial) -> TrialStatus:
        return TrialStatus.read(self._run.get_trial_directory(trial)) or TrialStatus("started")

    def _write_status(self, trial: Trial, state: TrialState, **fields: Any) -> None:
        mutations = self._validated.mutations
        settings = convert_to_json(get_trial_settings(trial, mutations)) if mutations else {}
        TrialStatus(state, settings, **fields).write(self._run.get_trial_directory(trial))

    def _start_evaluation(self, trial: Trial, remote_function: Any) -> None:
        status = self._read_status(trial)
        if not status.is_finished or status.metrics is not None:
            return
        path = self._run.path / status.checkpoint if status.checkpoint else None
        if path is None or not (path / METADATA_FILE).exists():
            self._store_metrics(trial, extract_training_metrics(status.last_result))
            return
        filesystem, filesystem_path = split_filesystem(path)
        checkpoint = Checkpoint(filesystem_path, filesystem)
        reference = remote_function.remote(trial.config, checkpoint, status.last_result)
        self._evaluations[reference] = trial

    def _store_evaluations(self, wait: bool) -> None:
        while self._evaluations:
            ready, _ = ray.wait(list(self._evaluations), timeout=None if wait else 0)
            if not ready:
                return
            trial = self._evaluations.pop(ready[0])
            try:
                self._store_metrics(trial, ray.get(ready[0]))
            except RayError as error:
                self._evaluation_errors[trial] = f"The final evaluation failed.\n{error}"

    def _store_metrics(self, trial: Trial, metrics: Any) -> None:
        status = replace(self._read_status(trial), metrics=metrics)
        status.write(self._run.get_trial_directory(trial))
