"""Selects the training episodes that an iteration reports, independently of their outcomes.

The episodes that have ended by a given step are a biased sample: short ones end first, and envs
that start together reach `max_steps` together. So a runner numbers its episodes as they start, and
releases them in that order, in blocks of `num_envs`, once a whole block has ended.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_langcomm.training.episode_statistics import (
    EpisodeMetrics,
    average_metrics,
    concatenate_metrics,
    count_episodes,
)

EPISODE_BLOCKS = "episode_blocks"
"""The key, in a training runner's metrics, of its worker index and its released blocks."""


class EpisodeBlockBuffer:
    """Holds a runner's ended episodes until their block and all earlier blocks are complete."""

    def __init__(self, num_envs: int) -> None:
        self._running_ordinals = np.arange(num_envs)
        self._ordinals = np.empty(0, dtype=np.int64)
        self._metrics: EpisodeMetrics = {}

    def push(self, env_indices: NDArray[np.int64], metrics: EpisodeMetrics) -> list[EpisodeMetrics]:
        """Adds episodes, in the order in which they ended. Returns the completed blocks."""
        if not len(env_indices):
            return []
        ordinals = np.concatenate([self._ordinals, self._assign_ordinals(env_indices)])
        metrics, order = concatenate_metrics([self._metrics, metrics]), ordinals.argsort()
        block_size = len(self._running_ordinals)
        completed_count = np.count_nonzero(ordinals < self._running_ordinals.min())
        *blocks, retained = np.split(order, range(block_size, completed_count + 1, block_size))
        self._ordinals, self._metrics = ordinals[retained], _select_episodes(metrics, retained)
        return [_select_episodes(metrics, block) for block in blocks]

    def _assign_ordinals(self, env_indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the ordinals of ended episodes. Each one's successor gets the next unused one."""
        order = env_indices.argsort(kind="stable")
        sorted_envs, successors = env_indices[order], self._running_ordinals.max() + 1 + order
        is_first_of_env = np.diff(sorted_envs, prepend=-1) > 0
        ordinals = np.empty_like(order)
        ordinals[order] = np.where(
            is_first_of_env, self._running_ordinals[sorted_envs], np.roll(successors, 1)
        )
        np.maximum.at(self._running_ordinals, sorted_envs, successors)
        return ordinals


class EpisodeReporter:
    """Reports the same number of blocks from every runner, however soon each completes them."""

    def __init__(self) -> None:
        self._queues: defaultdict[int, list[EpisodeMetrics]] = defaultdict(list)
        self._last_means: dict[str, float] = {}

    def resolve_blocks(self, runner_results: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Replaces the `EPISODE_BLOCKS` of `runner_results` with means, for `aggregate`.

        A runner that is absent from `runner_results` does not delay the others.
        """
        results, queues = [], {}
        for result in map(dict, runner_results):
            worker_index, blocks = result.pop(EPISODE_BLOCKS)
            queues[worker_index] = self._queues[worker_index]
            queues[worker_index] += blocks
            results.append(result)
        block_count = min(map(len, queues.values()), default=0)
        reported = [queue.pop(0) for queue in queues.values() for _ in range(block_count)]
        mean_stats = reduce_episode_metrics(concatenate_metrics(reported))
        self._last_means |= {name: stats.peek() for name, stats in mean_stats.items()}
        return [*results, mean_stats]

    def fill_missing_means(self, runner_results: dict[str, Any]) -> dict[str, Any]:
        """Returns an iteration's `runner_results`, with the last means if it completed no block."""
        missing = {
            name: mean
            for name, mean in self._last_means.items()
            if np.isnan(runner_results.get(name, np.nan))
        }
        return runner_results | missing


def reduce_episode_metrics(metrics: EpisodeMetrics) -> dict[str, Any]:
    """Returns the means of `metrics` as the `Stats` that `MetricsLogger.aggregate` takes."""
    if not metrics:
        return {}
    means = {name: mean for name, mean in average_metrics(metrics).items() if mean is not None}
    logger = MetricsLogger()
    logger.log_dict(means, reduce="mean")
    results = logger.reduce()
    # RLlib averages the values unweighted, so repeat each mean once per episode.
    for stats in results.values():
        stats.values *= count_episodes(metrics)
    return results


def _select_episodes(metrics: EpisodeMetrics, indices: NDArray[np.int64]) -> EpisodeMetrics:
    return {name: values[indices] for name, values in metrics.items()}
