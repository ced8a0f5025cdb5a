"""Runs episodes with a team of players, and records one row per agent and step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from langcomm_data.players import Player, Row, Turn
from langcomm_data.storage.metadata import TeamResults
from langcomm_envs.keys import get_agent_indices
from langcomm_envs.registry import make_game
from langcomm_envs.vector_env import VectorEnv

TeamFactory = Callable[[VectorEnv, int, int], Sequence[Player]]
"""Called as `make_team(env, episode_index, seed)`; returns one player per agent."""


@dataclass(frozen=True)
class Episode:
    """The rows and the statistics of one episode."""

    rows: list[Row]
    length: int
    team_return: float
    success: bool | None
    metrics: dict[str, float]


@dataclass(frozen=True)
class Match:
    """A sequence of episodes, each seeded only by `seed` and its own index.

    Args:
        env: The name of a built-in env, or "module:factory".
        env_config: The env's options.
        episodes: The number of episodes.
        seed: The root seed of the envs and the teams.
    """

    env: str
    env_config: Mapping[str, Any]
    episodes: int
    seed: int = 0

    def game(self, seed: int = 0) -> VectorEnv:
        """Creates the env.

        Args:
            seed: The env's seed.

        Returns:
            A new env with `num_envs == 1`.
        """
        return make_game(self.env, self.env_config, 1, seed)

    def play(self, episode_index: int, make_team: TeamFactory) -> Episode:
        """Runs one episode with a new env and a new team.

        Args:
            episode_index: The episode's zero-based index.
            make_team: Called as `make_team(env, episode_index, seed)`; returns the players.

        Returns:
            The episode's rows and statistics.
        """
        env_seed, team_seed = np.random.SeedSequence([self.seed, episode_index]).generate_state(2)
        env = self.game(int(env_seed))
        return run_episode(env, make_team(env, episode_index, int(team_seed)), episode_index)


def run_episode(env: VectorEnv, team: Sequence[Player], episode_index: int = 0) -> Episode:
    """Resets `env`, which has `num_envs == 1`, and steps it until the episode ends."""
    rows: list[Row] = []
    previous_messages: dict[int, str] = {}
    event_totals = {name: np.zeros((1, len(team))) for name in env.event_names}
    view, length, team_return = env.reset(), 0, 0.0
    while True:
        keys = env.compute_agent_keys(view.obs[0], get_agent_indices(view.alive[0])).tolist()
        # `env.step` requires a legal action for inactive agents too.
        actions = view.action_mask.argmax(axis=-1)
        messages = {}
        for agent in np.flatnonzero(view.alive[0]).tolist():
            obs = view.obs[0, agent]
            inbox = {sender: text for sender, text in previous_messages.items() if sender != agent}
            description = env.describe(view, 0, agent) if env.text else ""
            decision = team[agent].act(
                Turn(agent, length, obs, view.action_mask[0, agent], inbox, description)
            )
            actions[0, agent] = decision.action
            message, belief = _normalize_text(decision.message), _normalize_text(decision.belief)
            if message:
                messages[agent] = message
            rows.append(
                Row(
                    key=tuple(keys[agent]),
                    message=message,
                    belief=belief,
                    action=int(decision.action),
                    agent=agent,
                    episode=episode_index,
                    step=length,
                    invalid=decision.invalid,
                    observation=None if env.key_fields else obs.astype(np.float32).ravel(),
                )
            )
        step = env.step(actions)
        view, previous_messages, length = step.view, messages, length + 1
        team_return += float(step.rewards.sum())
        for name in event_totals:
            event_totals[name] += step.events[name]
        if step.terminated[0] or step.truncated[0]:
            metrics = {
                name: float(values[0])
                for name, values in env.compute_episode_metrics(event_totals).items()
            }
            success = None if step.success is None else bool(step.success[0])
            return Episode(rows, length, team_return, success, metrics)


def team_results(episodes: Sequence[Episode]) -> TeamResults:
    """Averages the statistics of `episodes`.

    Args:
        episodes: One or more results of `Match.play`.

    Returns:
        The means, for the `results` argument of `assemble`.
    """

    def compute_mean(get_metric: Callable[[Episode], Any]) -> float:
        return float(np.mean([get_metric(episode) for episode in episodes]))

    has_success = episodes[0].success is not None
    metric_means = np.mean([list(episode.metrics.values()) for episode in episodes], axis=0)
    return TeamResults(
        episodes=len(episodes),
        episode_len_mean=compute_mean(lambda episode: episode.length),
        episode_return_mean=compute_mean(lambda episode: episode.team_return),
        success_rate=compute_mean(lambda episode: episode.success) if has_success else None,
        metrics=dict(zip(episodes[0].metrics, metric_means.tolist(), strict=True)),
    )


def _normalize_text(text: str | None) -> str | None:
    """Strips `text`, and maps blank text to None, since embedding servers reject it."""
    return (text or "").strip() or None
