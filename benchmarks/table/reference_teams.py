"""The untrained reference teams: a uniform random policy and the scripted team."""

from dataclasses import replace
from typing import Any

import numpy as np

from langcomm_data.episodes import Match, team_results
from langcomm_data.players import Decision, Turn
from langcomm_data.scripted import make_scripted_team
from langcomm_envs import VectorEnv
from table.entries import BenchmarkEntry, list_entries

RANDOM, SCRIPTED = "Random", "Scripted"


class RandomPlayer:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def act(self, turn: Turn) -> Decision:
        legal_actions = np.flatnonzero(turn.action_mask)
        return Decision(int(legal_actions[self.rng.integers(len(legal_actions))]), None, None)


def list_reference_entries() -> list[BenchmarkEntry]:
    entry_by_task = {entry.task: entry for entry in list_entries()}
    return [
        replace(entry, name=name, search_lr=False, experiment=_make_env_only_experiment(entry))
        for entry in entry_by_task.values()
        for name in (RANDOM, SCRIPTED)
    ]


def _make_env_only_experiment(entry: BenchmarkEntry) -> dict[str, Any]:
    return {"env": entry.experiment["env"], "config": entry.config.get("env_config", {})}


def _get_episode_count(task: str) -> int:
    return 5 if task == "coin" else 200


def evaluate_reference_team(entry: BenchmarkEntry, seed: int) -> dict[str, Any]:
    def make_team(env: VectorEnv, episode_index: int, team_seed: int) -> Any:
        if entry.name == SCRIPTED:
            return make_scripted_team(env, team_seed)
        return [RandomPlayer(np.random.default_rng(team_seed))] * len(env.agents)

    match = Match(
        entry.experiment["env"], entry.config, _get_episode_count(entry.task), 1000 + seed
    )
    results = team_results(
        [match.play(episode_index, make_team) for episode_index in range(match.episodes)]
    )
    return {
        "episode_len_mean": results.episode_len_mean,
        "success_rate": results.success_rate,
        "coins_collected": results.metrics.get("coins_collected"),
    }
