"""Records a few episodes as the JSON data of the page's episode player."""

from copy import deepcopy
from typing import Any

import numpy as np

from langcomm_envs.array_env import ArrayEnv
from langcomm_envs.rendering import PALETTE, Tile
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.recorder import InteractionRecorder
from rllib_langcomm.analysis.report.situation_labels import describe_situation
from rllib_langcomm.analysis.study import AnalysisResult
from rllib_langcomm.analysis.translated_messages import TranslatedMessages
from rllib_langcomm.inference.message_format import format_message
from rllib_langcomm.training.evaluation import EVALUATION_STREAM, make_collector
from rllib_langcomm.training.rollout_collector import RolloutCollector

NUM_REPLAY_EPISODES = 5
MAX_REPLAY_STEPS = 100


def build_replays(result: AnalysisResult, seed: int) -> dict[str, Any]:
    """Runs new evaluation episodes, and returns them all, whatever their outcome.

    A frame's `board` holds indices into `tiles`, or is None if the env cannot be rendered.
    """
    team, make_env = result.trained.team, result.trained.config.make_env
    seed_sequence = np.random.SeedSequence(seed, spawn_key=[EVALUATION_STREAM])
    tile_indices: dict[Tile, int] = {}
    episodes = [
        _record_episode(result, make_collector(team, make_env, 1, seed_sequence), tile_indices)
        for _ in range(NUM_REPLAY_EPISODES)
    ]
    tiles = [(tile.label, PALETTE[tile.colour]) for tile in tile_indices]
    return {"tiles": tiles, "episodes": episodes}


def _record_episode(
    result: AnalysisResult, collector: RolloutCollector, tile_indices: dict[Tile, int]
) -> dict[str, Any]:
    # The env resets automatically, so the final board is rendered from a copy.
    env_copy = deepcopy(collector.env) if isinstance(collector.env, ArrayEnv) else None

    def encode_board() -> list[list[int]] | None:
        if env_copy is None:
            return None
        return [
            [tile_indices.setdefault(tile, len(tile_indices)) for tile in row]
            for row in env_copy.get_board(0)
        ]

    recorder = InteractionRecorder()
    recorder.record_episodes(collector, MAX_REPLAY_STEPS)
    record, translator, frames = recorder.pop_record(), result.translator, []
    translated = TranslatedMessages.from_record(record, translator) if translator else None
    for row, actions in enumerate(record.actions):
        agent_steps = [
            _encode_agent_step(record, row, index, translated)
            for index in np.flatnonzero(record.present[row]).tolist()
        ]
        frames.append({"board": encode_board(), "agentSteps": agent_steps})
        if env_copy:
            env_copy.step_without_reset(actions[None])
    frames.append({"board": encode_board(), "agentSteps": []})
    return {"frames": frames, "ending": _describe_outcome(collector, record)}


def _encode_agent_step(
    record: Interactions, row: int, agent_index: int, translated: TranslatedMessages | None
) -> dict[str, Any]:
    agent_step = {
        "agent": record.env.agents[agent_index],
        "observation": describe_situation(record, row, agent_index),
        "code": format_message(record.messages[row, agent_index]),
        "action": record.env.format_action(record.actions[row, agent_index]),
    }
    if translated is None or not record.sent[row, agent_index]:
        return agent_step
    translation = translated.get_translation(row, agent_index)
    return agent_step | {
        "translation": translation.text,
        "isSentence": translation.sentence is not None,
        "isWrong": not translated.is_true[row, agent_index],
    }


def _describe_outcome(collector: RolloutCollector, record: Interactions) -> str:
    metrics = collector.statistics.take()
    if not metrics:
        return f"The episode continues; these were its first {MAX_REPLAY_STEPS} steps."
    outcome = {1.0: "The team succeeded", 0.0: "The team failed"}.get(metrics["success_rate"][0])
    return f"{outcome or 'The episode ended'}, with a return of {record.rewards.sum():.2f}."
