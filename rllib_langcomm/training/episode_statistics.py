"""Accumulates per-episode totals, and turns those of completed episodes into metrics."""

from collections.abc import Iterable, Sequence
from typing import Any, override

import numpy as np
import torch
from numpy.typing import NDArray

from langcomm_envs.backend import Array, ArrayBackend
from langcomm_envs.vector_env import Step, VectorEnv

EpisodeMetrics = dict[str, NDArray[Any]]
"""One value for each episode, under the name that their mean is reported by."""


class EpisodeStatistics:
    def __init__(self, env: VectorEnv, backend: ArrayBackend) -> None:
        self.env, self._backend = env, backend
        self.counted = np.ones(env.num_envs, dtype=bool)
        """The envs whose episodes are recorded."""
        # Per env and agent: env steps, success, reward, bits, own steps, and then the events.
        shape = (env.num_envs, len(env.agents), 5 + len(env.event_names))
        self._totals = backend.asarray(np.zeros(shape))
        self._no_success = backend.asarray(np.full(1, np.nan))
        self._has_success = False
        self._finished: list[tuple[NDArray[np.int64], NDArray[np.float64]]] = []

    def add(self, result: Step, events: Array, bits: Array, alive: Array) -> None:
        self._has_success |= result.success is not None
        success = self._no_success if result.success is None else result.success
        self._totals[..., 1] = success[:, None]
        increments = (0, 1), (2, result.rewards), (3, bits), (4, alive), (slice(5, None), events)
        for index, values in increments:
            totals = self._totals[..., index]
            totals += values
        self._record_ended(result.terminated | result.truncated)

    def _record_ended(self, ended: Array) -> None:
        (env_indices,) = (ended & self.counted).nonzero()
        if len(env_indices):
            self._finished.append((env_indices, self._totals[env_indices]))
        self._totals[ended] = 0

    def take(self) -> EpisodeMetrics:
        """Returns the metrics of the episodes that ended since the last call; empty if none did."""
        return self.take_with_env_indices()[1]

    def take_with_env_indices(self) -> tuple[NDArray[np.int64], EpisodeMetrics]:
        """Like `take`, but also returns each episode's env. Episodes are ordered by their end."""
        if not self._finished:
            return np.empty(0, dtype=np.int64), {}
        env_indices, totals = map(np.concatenate, zip(*self._finished, strict=True))
        self._finished = []
        return env_indices, self._compute_metrics(totals)

    def list_metric_names(self) -> list[str]:
        """Returns the names of the reported means, even if no episode has ended."""
        names = average_metrics(self._compute_metrics(np.ones((1, *self._totals.shape[1:]))))
        return [name for name in names if name != "success_rate" or self._has_success]

    def _compute_metrics(self, totals: NDArray[np.float64]) -> EpisodeMetrics:
        length, success, reward, bits, agent_steps, *events = totals.transpose(2, 0, 1)  # [E, N]
        metrics = {
            "episode_len_mean": length[:, 0],
            "success_rate": success[:, 0],
            "episode_return_mean": reward.sum(1),
            "bits_per_episode": bits.mean(1),
            "steps_per_agent": agent_steps.mean(1),
        }
        event_totals = dict(zip(self.env.event_names, events, strict=True))
        return metrics | self.env.compute_episode_metrics(event_totals)


class DeviceEpisodeStatistics(EpisodeStatistics):
    """Records every step's totals in fixed-shape tensors. Only `take` synchronizes."""

    def __init__(self, env: VectorEnv, backend: ArrayBackend) -> None:
        super().__init__(env, backend)
        self._steps: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._queued_fragments: list[list[torch.Tensor]] = []

    @override
    def _record_ended(self, ended: Array) -> None:
        self._steps.append((ended, self._totals.clone()))
        self._totals.masked_fill_(ended[:, None, None], 0)

    def end_fragment(self) -> list[torch.Tensor]:
        """Returns the done flags, [T, B], and the totals of the steps since the last call."""
        columns, self._steps = zip(*self._steps, strict=True), []
        return [torch.stack(column) for column in columns]

    def queue_fragment(self, records: Sequence[torch.Tensor]) -> None:
        """Copies a result of `end_fragment`, which a graph's next replay overwrites, for `take`."""
        self._queued_fragments.append([column.clone() for column in records])

    @override
    def take_with_env_indices(self) -> tuple[NDArray[np.int64], EpisodeMetrics]:
        if self._queued_fragments:
            ended, totals = map(torch.cat, zip(*self._queued_fragments, strict=True))
            self._queued_fragments = []
            times, env_indices = ended.nonzero(as_tuple=True)
            if len(times):
                to_numpy = self._backend.to_numpy
                self._finished.append((to_numpy(env_indices), to_numpy(totals[times, env_indices])))
        return super().take_with_env_indices()


def count_episodes(metrics: EpisodeMetrics) -> int:
    return len(metrics.get("episode_len_mean", ()))


def concatenate_metrics(parts: Iterable[EpisodeMetrics]) -> EpisodeMetrics:
    """Returns the metrics of all the episodes in `parts`."""
    parts = [part for part in parts if part]
    names = parts[0] if parts else ()
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def average_metrics(metrics: EpisodeMetrics) -> dict[str, float | None]:
    """Returns the means over episodes. `success_rate` is None if the env has no success."""
    means = {name: float(values.mean()) for name, values in metrics.items()}
    means["bits_per_step"] = means["bits_per_episode"] / means.pop("steps_per_agent")
    return {name: None if np.isnan(mean) else mean for name, mean in means.items()}
