"""Measures the training throughput of one config."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig


@contextmanager
def open_throughput_meter(config: AlgorithmConfig) -> Iterator[Callable[[float], float]]:
    """Runs a warm-up iteration, and yields a function from a duration in seconds to env steps/s."""
    # No seed is set, since RLlib would then enable torch's slower deterministic algorithms.
    config.reporting(min_sample_timesteps_per_iteration=0).debugging(log_sys_usage=False)
    algorithm = config.build_algo()
    env_steps = algorithm.train()["num_env_steps_sampled_lifetime"]

    def measure(seconds: float) -> float:
        nonlocal env_steps
        initial_env_steps, start_time = env_steps, time.perf_counter()
        while env_steps == initial_env_steps or time.perf_counter() - start_time < seconds:
            env_steps = algorithm.train()["num_env_steps_sampled_lifetime"]
        return (env_steps - initial_env_steps) / (time.perf_counter() - start_time)

    try:
        yield measure
    finally:
        algorithm.stop()


def measure_throughput(config: AlgorithmConfig, seconds: float) -> float:
    """Returns the env steps sampled and trained on per second, from one measurement."""
    with open_throughput_meter(config) as measure:
        return measure(seconds)
