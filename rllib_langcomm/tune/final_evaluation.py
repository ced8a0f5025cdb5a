"""Evaluates a finished trial's checkpoint, in a worker."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ray.tune import Checkpoint
from threadpoolctl import threadpool_limits

from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.inference.loading import evaluate_checkpoint
from rllib_langcomm.training.evaluation import choose_episode_count
from rllib_langcomm.tune.algorithms import build_config
from rllib_langcomm.tune.metrics import ENV_STEPS
from rllib_langcomm.utils.user_scripts import expose_script_class


def extract_training_metrics(last_result: Mapping[str, float]) -> Metrics:
    """Returns the final metrics of a trial that has no team's checkpoint to evaluate."""
    metrics: dict[str, float | None] = {}
    for name in ("episode_len_mean", "episode_return_mean"):
        value = last_result.get(f"env_runners/{name}", math.nan)
        metrics[name] = None if math.isnan(value) else float(value)
    return metrics | {"env_steps": int(last_result.get(ENV_STEPS, 0))}


def evaluate_trial(
    trial_config: Mapping[str, Any], checkpoint: Checkpoint, last_result: Mapping[str, float]
) -> Metrics:
    """Returns what `rllib evaluate` does for `checkpoint`: on the CPU, with one thread."""
    # If no episode ended in the last iteration, the episodes are long.
    episode_length = extract_training_metrics(last_result)["episode_len_mean"] or math.inf
    torch.set_num_threads(1)
    # A checkpoint has only the names of a script's classes, and the config has the classes.
    config = build_config(trial_config, {ENV_STEPS: 1})  # Schedules are not used.
    if isinstance(config.env, type):
        config.make_env()  # Registers the class under its name.
    with (
        threadpool_limits(1),
        expose_script_class(config.algo_class),
        checkpoint.as_directory() as directory,
    ):
        return evaluate_checkpoint(Path(directory), choose_episode_count(episode_length))
