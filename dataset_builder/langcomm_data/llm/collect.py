"""Collects a dataset from the episodes of a scripted team or an LLM team."""

from collections.abc import Callable
from functools import partial

from langcomm_data import defaults
from langcomm_data.assemble import assemble
from langcomm_data.dataset import Dataset
from langcomm_data.embedders import Embedder, check_embedder
from langcomm_data.episodes import Episode, Match, team_results
from langcomm_data.llm.chat import ChatModel
from langcomm_data.llm.player import ModelPlayer
from langcomm_data.llm.workers import map_concurrently
from langcomm_data.players import Player
from langcomm_data.scripted import enumerate_rows, make_scripted_team
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv

EpisodeCallback = Callable[[], None]


def collect_scripted(
    match: Match, embedder: Embedder, on_episode: EpisodeCallback | None = None
) -> Dataset:
    """Collects complete episodes, and appends enumerated rows for keys that they may not visit."""

    def make_team(env: VectorEnv, episode_index: int, seed: int) -> list[Player]:
        return make_scripted_team(env, seed)

    counter, episodes = _RowCounter(on_episode), []
    for index in range(match.episodes):
        episodes.append(match.play(index, make_team))
        counter.add_episode(episodes[-1])
    env = match.game()
    rows = [row for episode in episodes for row in episode.rows]
    rows += enumerate_rows(env, match.seed)
    results = team_results(episodes)
    return assemble(env, rows, embedder, "scripted", seed=match.seed, results=results)


def collect_llm(
    match: Match,
    embedder: Embedder,
    chat_model: ChatModel,
    concurrency: int = defaults.CONCURRENCY,
    memory: int = defaults.MEMORY,
    corrections: int = defaults.CORRECTIONS,
    on_episode: EpisodeCallback | None = None,
) -> Dataset:
    """Runs `concurrency` episodes concurrently, each with one request in flight.

    A second call resumes: the envs are seeded, so the response cache replays the earlier replies.
    """

    def make_team(env: VectorEnv, episode_index: int, seed: int) -> list[Player]:
        return [
            ModelPlayer(env, chat_model, episode_index, memory, corrections) for _ in env.agents
        ]

    chat_model.set_preflight_check(lambda: check_embedder(embedder))
    episodes = map_concurrently(
        partial(match.play, make_team=make_team),
        range(match.episodes),
        chat_model,
        concurrency,
        _RowCounter(on_episode).add_episode,
    )
    return assemble(
        match.game(),
        [row for episode in episodes for row in episode.rows],
        embedder,
        "llm",
        model=chat_model.model,
        seed=match.seed,
        results=team_results(episodes),
        chat=chat_model.usage.model_copy(),
    )


class _RowCounter:
    """Enforces `MAX_ROWS`, and calls `on_episode` for each episode."""

    def __init__(self, on_episode: EpisodeCallback | None) -> None:
        self._on_episode = on_episode
        self._row_count = self._episode_count = 0

    def add_episode(self, episode: Episode) -> None:
        self._row_count += len(episode.rows)
        if self._row_count > defaults.MAX_ROWS:
            raise InputError(
                f"A dataset is limited to {defaults.MAX_ROWS:,} rows, "
                f"which is about {self._episode_count} episodes of this env."
            )
        self._episode_count += 1
        if self._on_episode:
            self._on_episode()
