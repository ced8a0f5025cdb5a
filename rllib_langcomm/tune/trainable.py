"""The Tune trainable, which wraps one Algorithm and decides when to checkpoint and to stop."""

import gc
import json
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

import torch
from ray.tune import Checkpoint, PlacementGroupFactory, Trainable, with_parameters
from ray.tune.utils import flatten_dict

from rllib_langcomm.analysis.replicates import STOP_CRITERIA_KEY
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.tune.algorithms import build_config, find_algorithm
from rllib_langcomm.tune.checkpoint_manifest import write_manifest
from rllib_langcomm.tune.final_evaluation import evaluate_trial
from rllib_langcomm.tune.metrics import ENV_STEPS
from rllib_langcomm.utils.process_group import restrict_process_group_to_loopback
from rllib_langcomm.utils.ray_internals import get_trainable_storage, run_before_process_group

REGISTERED_NAME = "Trial"
"""The trainable's name in Tune's registry, and in the titles of its processes."""

MIN_CHECKPOINT_INTERVAL, MAX_CHECKPOINT_INTERVAL = 4, 20
"""Bounds in seconds on the checkpoint interval, which is a third of the training time so far."""


@dataclass(frozen=True)
class TrialOptions:
    """Options of all trials. They are not in the trial config, which PBT copies and mutates."""

    stop: Mapping[str, float]
    timed_checkpoints: bool


def has_reached_stop(result: Mapping[str, Any], stop: Mapping[str, float]) -> bool:
    metrics = flatten_dict(dict(result))
    return any(name in metrics and metrics[name] >= threshold for name, threshold in stop.items())


class AlgorithmTrainable(Trainable):
    """Its config has `run`, `env` and the user's settings. A sweep's trials reuse its actor."""

    @classmethod
    @override
    def default_resource_request(cls, config: Mapping[str, Any]) -> PlacementGroupFactory:
        values = build_config(config, {ENV_STEPS: 1}).to_dict()  # Any length will do.
        values.pop("dataset", None)  # The launcher has published the dataset's content.
        return find_algorithm(config["run"]).default_resource_request(values)

    @override
    def setup(self, config: Mapping[str, Any], options: TrialOptions) -> None:
        # Otherwise each full collection would traverse every object of torch's and Ray's modules.
        gc.freeze()
        self._options = options
        self._build_algorithm(config)

    @override
    def reset_config(self, new_config: Mapping[str, Any]) -> bool:
        self.cleanup()
        self._build_algorithm(new_config)
        return True

    def _build_algorithm(self, trial_config: Mapping[str, Any]) -> None:
        config = build_config(trial_config, self._options.stop)
        torch.set_num_threads(max(int(config.num_cpus_for_main_process), 1))
        # Without `storage`, the Algorithm would create its own directory in ~/ray_results.
        storage = get_trainable_storage(self)
        # A method's learner does this itself, but a stock algorithm's does not.
        with run_before_process_group(restrict_process_group_to_loopback):
            self.algorithm = config.algo_class(config=config, storage=storage)
        self._training_start_time = time.monotonic()
        self._next_checkpoint_time = -math.inf

    @override
    def step(self) -> dict[str, Any]:
        result = self.algorithm.train()
        # TensorBoard's horizontal axis.
        result["timesteps_total"] = int(result[ENV_STEPS])
        now = time.monotonic()
        if self._options.timed_checkpoints and now >= self._next_checkpoint_time:
            interval = max((now - self._training_start_time) / 3, MIN_CHECKPOINT_INTERVAL)
            self._next_checkpoint_time = now + min(interval, MAX_CHECKPOINT_INTERVAL)
            result["should_checkpoint"] = True
        return result

    @override
    def train(self) -> dict[str, Any]:
        # The base class adds the timers and the iteration count only after `step` returns.
        result = super().train()
        result["done"] |= has_reached_stop(result, self._options.stop)
        # A restored trial may have met `stop` earlier, so that `stop` did not set its length.
        if result["done"] and (result["iterations_since_restore"] > 1 or self.iteration == 1):
            result[STOP_CRITERIA_KEY] = json.dumps(dict(self._options.stop), sort_keys=True)
        return result

    @override
    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.algorithm.save_checkpoint(checkpoint_dir)
        write_manifest(Path(checkpoint_dir), self.get_state()["last_result"] or {})

    @override
    def load_checkpoint(self, checkpoint_dir: str) -> None:
        self.algorithm.load_checkpoint(checkpoint_dir)

    def evaluate_trial(
        self, config: Mapping[str, Any], checkpoint: Checkpoint, last_result: Mapping[str, float]
    ) -> Metrics:
        """Runs the final evaluation in this actor, which has already imported everything."""
        return evaluate_trial(config, checkpoint, last_result)

    @override
    def cleanup(self) -> None:
        self.algorithm.stop()


def make_trainable(options: TrialOptions) -> type[Trainable]:
    """Returns `AlgorithmTrainable` with `options` bound, under `REGISTERED_NAME`."""
    trainable = with_parameters(AlgorithmTrainable, options=options)
    trainable.__name__ = REGISTERED_NAME
    return trainable
