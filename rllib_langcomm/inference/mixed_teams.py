"""Mixed teams (GLC, appendix A.4.6): evaluates a trained team with one text agent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from langcomm_data.llm.prompts import get_text_interface
from langcomm_data.players import Player
from langcomm_data.scripted import make_scripted_team
from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.inference.interpreters import (
    EnglishInterpreter,
    Interpreter,
    ScriptedInterpreter,
)
from rllib_langcomm.inference.language_map import LanguageMap
from rllib_langcomm.inference.loading import TrainedTeam
from rllib_langcomm.inference.mixed_rollout import MapFunction, MixedTeamRollout, TextAgent
from rllib_langcomm.inference.sentence_encoder import SentenceEncoder
from rllib_langcomm.inference.step_format import step_and_format
from rllib_langcomm.inference.translator import Translator
from rllib_langcomm.networks.team import Channel, identity_channel
from rllib_langcomm.training.episode_statistics import average_metrics, concatenate_metrics
from rllib_langcomm.training.evaluation import EVALUATION_STREAM, MAX_PARALLEL_ENVS, make_collector

PlayerFactory = Callable[[VectorEnv, int, int, np.random.SeedSequence], Player]
"""Takes the env, the agent index, the episode index and a seed."""


@dataclass(frozen=True)
class Teammate:
    """Specifies the text agent of each episode."""

    make_player: PlayerFactory
    agent_index: int | None = None
    """The agent to replace. None means the episode index modulo the number of agents."""
    max_parallel_episodes: int = MAX_PARALLEL_ENVS
    map_function: MapFunction = map
    """Calls the players of the parallel episodes in each step."""


def make_scripted_player(
    env: VectorEnv, agent_index: int, episode_index: int, seed: np.random.SeedSequence
) -> Player:
    return make_scripted_team(env, seed)[agent_index]


def evaluate_mixed_team(
    trained: TrainedTeam,
    teammate: Teammate | None,
    episodes: int,
    seed: int = 0,
    mute: bool = False,
    show: Callable[[str], None] | None = None,
    make_sentence_encoder: Callable[[LanguageMap], SentenceEncoder] = SentenceEncoder,
) -> dict[str, float | None]:
    """Returns the metrics of `evaluate`; `bits_per_step` counts only the trained agents.

    `mute` drops the messages between teammates. `show` is called with the text of each step.
    """
    if teammate:
        _check_supports_teammate(trained, mute)
    translator = Translator.try_create(trained) if show or (teammate and not mute) else None
    interpreter: Interpreter | None = None
    if teammate and translator and not mute:
        if teammate.make_player is make_scripted_player:
            interpreter = ScriptedInterpreter(translator)
        else:
            interpreter = EnglishInterpreter(make_sentence_encoder(_require_language_map(trained)))
    channel: Channel = torch.zeros_like if mute else identity_channel
    seeds, batch_metrics = np.random.SeedSequence(seed, spawn_key=[EVALUATION_STREAM]), []
    batch_size = 1 if show else teammate.max_parallel_episodes if teammate else MAX_PARALLEL_ENVS
    map_function = teammate.map_function if teammate else map
    for start in range(0, episodes, batch_size):
        episode_indices = range(start, min(start + batch_size, episodes))
        collector = make_collector(
            trained.team, trained.config.make_env, len(episode_indices), seeds, channel=channel
        )
        text_agents = (
            [_make_text_agent(teammate, collector.env, index, seed) for index in episode_indices]
            if teammate
            else []
        )
        rollout = MixedTeamRollout(collector, text_agents, translator, interpreter, map_function)
        while not rollout.is_done:
            if show:
                show(step_and_format(rollout, start))
            else:
                rollout.step()
        batch_metrics.append(collector.statistics.take())
    metrics = average_metrics(concatenate_metrics(batch_metrics))
    # This mean includes the text agent's index, so it is not comparable with that of `evaluate`.
    del metrics["bits_per_episode"]
    return {"episodes": episodes} | metrics


def _make_text_agent(
    teammate: Teammate, env: VectorEnv, episode_index: int, seed: int
) -> TextAgent:
    agent_index = teammate.agent_index
    if agent_index is None:
        agent_index = episode_index % len(env.agents)
    player_seed = np.random.SeedSequence([seed, episode_index])
    player = teammate.make_player(env, agent_index, episode_index, player_seed)
    return TextAgent(agent_index, player)


def _check_supports_teammate(trained: TrainedTeam, mute: bool) -> None:
    team = trained.team
    get_text_interface(trained.context.env)  # Raises if the env has none.
    if team.shape.agents < 2:
        raise InputError(f"A mixed team requires 2 or more agents, got {team.shape.agents}.")
    if team.settings.rounds and not mute:
        raise InputError(
            f"This {trained.description.method} team exchanges messages within a step (`rounds`), "
            "which a text agent cannot do. Add --mute to run without messages."
        )


def _require_language_map(trained: TrainedTeam) -> LanguageMap:
    if language_map := LanguageMap.try_create(trained):
        return language_map
    raise InputError(
        f"This {trained.description.method} team has no map from sentences to its messages. "
        "Use --teammate scripted, or add --mute to run without messages."
    )
