"""Collects one update's rollouts from the env runners."""

from typing import Any

from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample

from langcomm_envs.errors import InputError

MAX_CONSECUTIVE_TIMEOUTS = 3


def sample_rollouts(runners: EnvRunnerGroup, config: Any) -> tuple[list[Any], list[Any]]:
    """Returns rollouts and the runners' metrics. Both are empty if runners need a restart.

    Raises:
        InputError: If every runner repeatedly exceeds `sample_timeout_s`. RLlib discards late
            samples and keeps the runners, so the iteration would never end.
    """
    for _ in range(MAX_CONSECUTIVE_TIMEOUTS):
        rollouts, runner_results = synchronous_parallel_sample(
            worker_set=runners,
            max_env_steps=config.total_train_batch_size,
            sample_timeout_s=config.sample_timeout_s,
            _uses_new_env_runners=True,
            _return_metrics=True,
        )
        if rollouts or runners.num_healthy_remote_workers() < runners.num_remote_workers():
            return rollouts, runner_results
    raise InputError(
        f"No env runner returned a fragment within `sample_timeout_s`={config.sample_timeout_s}, "
        f"{MAX_CONSECUTIVE_TIMEOUTS} times in a row. Raise it, or set it to None."
    )
