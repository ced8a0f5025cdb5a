"""Evaluates a team on complete episodes that training never sampled."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.networks.team import Channel, Team, identity_channel
from rllib_langcomm.training.episode_statistics import (
    EpisodeMetrics,
    average_metrics,
    concatenate_metrics,
    count_episodes,
)
from rllib_langcomm.training.rollout_collector import RolloutCollector

EnvFactory = Callable[[int, np.random.SeedSequence], VectorEnv]
"""Takes `num_envs` and a seed."""

TRAINING_STREAM, EVALUATION_STREAM, CALIBRATION_STREAM = range(3)
"""Spawn keys that keep the episodes of training, of evaluation and of measuring facts disjoint."""

MAX_PARALLEL_ENVS = 512
MIN_EPISODES, MAX_EPISODES, EVALUATION_STEPS = 100, 2000, 200_000


def choose_episode_count(episode_length: float) -> int:
    """Returns how many episodes fit in `EVALUATION_STEPS`, within the episode limits."""
    return int(min(max(round(EVALUATION_STEPS / episode_length, -2), MIN_EPISODES), MAX_EPISODES))


def make_collector(
    team: Team,
    make_env: EnvFactory,
    num_envs: int,
    seeds: np.random.SeedSequence,
    explore: bool = True,
    channel: Channel = identity_channel,
    on_device: bool = False,
) -> RolloutCollector:
    """Returns a collector seeded with the next unused children of `seeds`."""
    env_seed, team_seed = seeds.spawn(2)
    env = make_env(num_envs, env_seed)
    seed = int(team_seed.generate_state(1)[0])
    return RolloutCollector(team, env, seed, explore, channel, on_device)


def split_into_batches(episodes: int) -> Iterator[int]:
    """Yields batch sizes of at most `MAX_PARALLEL_ENVS` that sum to `episodes`."""
    remaining_counts = range(episodes, 0, -MAX_PARALLEL_ENVS)
    return (min(MAX_PARALLEL_ENVS, remaining) for remaining in remaining_counts)


def make_evaluation_collectors(
    team: Team,
    make_env: EnvFactory,
    episodes: int,
    seed: int = 0,
    channel: Channel = identity_channel,
) -> Iterator[RolloutCollector]:
    """Yields collectors with `episodes` envs in total. The envs depend only on `seed`."""
    seeds = np.random.SeedSequence(seed, spawn_key=[EVALUATION_STREAM])
    for num_envs in split_into_batches(episodes):
        yield make_collector(team, make_env, num_envs, seeds, channel=channel)


def take_in_env_order(collector: RolloutCollector) -> EpisodeMetrics:
    """Returns the completed episodes' metrics by env index, so that two rollouts can be paired."""
    env_indices, metrics = collector.statistics.take_with_env_indices()
    return {name: values[env_indices.argsort()] for name, values in metrics.items()}


def collect_episode_metrics(collectors: Iterable[RolloutCollector]) -> EpisodeMetrics:
    """Completes the first episode of every env, and returns each episode's metrics."""
    parts: list[EpisodeMetrics] = []
    for collector in collectors:
        for _ in collector.iterate_first_episodes():
            pass
        parts.append(take_in_env_order(collector))
    return concatenate_metrics(parts)


def run_episodes(collectors: Iterable[RolloutCollector]) -> dict[str, float | None]:
    """Completes the first episode of every env, and returns the mean metrics."""
    metrics = collect_episode_metrics(collectors)
    return {"episodes": count_episodes(metrics)} | average_metrics(metrics)


def evaluate(
    team: Team, make_env: EnvFactory, episodes: int, seed: int = 0, mute: bool = False
) -> dict[str, float | None]:
    """Runs complete episodes, with actions sampled as in training.

    Args:
        team: The networks, such as `load_team(path).team`.
        make_env: Builds the envs from their number and a seed, such as `config.make_env`.
        episodes: The number of episodes.
        seed: Seeds the envs and the sampling.
        mute: Whether to drop the messages between teammates. An agent still reads its own.

    Returns:
        The mean of each metric, or None for one that the env does not have.
    """
    channel: Channel = torch.zeros_like if mute else identity_channel
    return run_episodes(make_evaluation_collectors(team, make_env, episodes, seed, channel))
