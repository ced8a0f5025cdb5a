"""Builds the interaction record from rollouts, in bounded memory."""

from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rllib_langcomm import columns as col
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.networks.team import Team
from rllib_langcomm.training.rollout_collector import Batch, RolloutCollector

MAX_RECORD_BYTES = 2**28
_ROWS_PER_CHUNK = 512

_COLUMNS_BY_FIELD = {
    "present": col.MASK,
    "obs": col.OBS,
    "messages": col.MESSAGES,
    "bits": col.BITS,
    "actions": col.ACTIONS,
    "rewards": col.REWARDS,
}

StepChunk = dict[str, NDArray[Any]]
"""The fields of `Interactions` for some of its rows."""


class InteractionRecorder:
    """Records complete episodes in the order in which they start, up to `max_bytes`."""

    def __init__(self, max_bytes: int = MAX_RECORD_BYTES) -> None:
        self._max_bytes, self._num_bytes = max_bytes, 0
        self._chunks: list[StepChunk] = []
        self._num_started_episodes = self._num_retained_episodes = 0

    @torch.inference_mode()
    def record_episodes(
        self, collector: RolloutCollector, max_steps: int | None = None
    ) -> RolloutCollector:
        """Runs and records each env's first episode, and returns `collector`.

        Once `max_bytes` has been reached, `collector` is returned without being stepped.
        """
        episode_ids = self._num_started_episodes + np.arange(collector.env.num_envs)
        is_full = self._num_retained_episodes < self._num_started_episodes
        self._num_started_episodes += len(episode_ids)
        if is_full:
            return collector
        self._num_retained_episodes = self._num_started_episodes
        self._env, pending_chunks = collector.env, list[StepChunk]()
        predicts_beliefs = col.PREDICTED_BELIEFS in collector.team.agents[0].heads
        in_flight = collector.state[col.IN_FLIGHT].numpy()
        for step, columns in enumerate(islice(collector.iterate_first_episodes(), max_steps)):
            chunk = {field: columns[name] for field, name in _COLUMNS_BY_FIELD.items()}
            chunk |= {"episode": episode_ids, "step": np.full(len(episode_ids), step)}
            chunk["hidden_states"] = collector.state[col.HIDDEN_STATE].numpy()
            if predicts_beliefs:
                chunk |= {col.IN_FLIGHT: in_flight, col.CHOICES: columns[col.CHOICES]}
                in_flight = chunk["messages"]
            env_mask = chunk["present"].any(axis=1) & (episode_ids < self._num_retained_episodes)
            if env_mask.any():
                pending_chunks.append(_select_rows(chunk, env_mask))
            if len(pending_chunks) * len(episode_ids) >= _ROWS_PER_CHUNK:
                self._add_chunks(pending_chunks, collector.team)
                pending_chunks = []
        if pending_chunks:
            self._add_chunks(pending_chunks, collector.team)
        return collector

    def pop_record(self) -> Interactions:
        """Returns the record, and frees each field's chunks as soon as they are concatenated."""
        chunks = self._chunks
        order = np.argsort(np.concatenate([chunk["episode"] for chunk in chunks]), kind="stable")
        fields = {
            name: np.concatenate([chunk.pop(name) for chunk in chunks])[order]
            for name in list(chunks[0])
        }
        return Interactions(self._env, **fields)

    def _add_chunks(self, parts: list[StepChunk], team: Team) -> None:
        """Stores `parts` as one chunk, whose beliefs are predicted in one forward pass."""
        chunk = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if col.CHOICES in chunk:
            chunk["predicted_beliefs"] = _predict_beliefs(team, chunk)
            del chunk[col.CHOICES], chunk[col.IN_FLIGHT]
        self._chunks.append(chunk)
        self._num_bytes += _count_bytes(chunk)
        # Evict by episode id: evicting unfinished episodes would bias the record to short ones.
        while self._num_bytes > self._max_bytes and self._num_retained_episodes > 1:
            self._num_retained_episodes = self._num_retained_episodes * 7 // 8
            for index, stored_chunk in enumerate(self._chunks):
                is_retained = stored_chunk["episode"] < self._num_retained_episodes
                if not is_retained.all():
                    self._chunks[index] = _select_rows(stored_chunk, is_retained)
            self._num_bytes = sum(map(_count_bytes, self._chunks))


def _select_rows(chunk: StepChunk, row_mask: NDArray[np.bool_]) -> StepChunk:
    return {name: values[row_mask] for name, values in chunk.items()}


def _count_bytes(chunk: StepChunk) -> int:
    return sum(values.nbytes for values in chunk.values())


def _predict_beliefs(team: Team, chunk: StepChunk) -> NDArray[np.float32]:
    """Replays each row as a sequence of length 1, since inference runs no auxiliary head."""
    arrays = {
        col.OBS: chunk["obs"],
        col.MESSAGES: chunk["messages"],
        col.CHOICES: chunk[col.CHOICES],
        col.FIRST: chunk["step"] == 0,
    }
    batch: Batch = {name: torch.from_numpy(values[:, None]) for name, values in arrays.items()}
    batch[col.STATE_IN] = {col.IN_FLIGHT: torch.from_numpy(chunk[col.IN_FLIGHT])}
    predictions = [
        agent.heads[col.PREDICTED_BELIEFS](
            features | {col.TOKENS: batch[col.CHOICES][:, :, agent.agent_slice]}, agent.agent_slice
        )
        for agent, features in zip(team.agents, team.encode_inputs(batch), strict=True)
    ]
    return torch.cat(predictions, dim=2)[:, 0].numpy()
