"""The interaction record, which every metric of messages and beliefs reads."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from langcomm_data.dataset import Dataset
from langcomm_data.storage.files import write_atomically
from langcomm_data.storage.keys import decode_values
from langcomm_envs.keys import NULL, get_agent_indices
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.networks.heads import get_teammate_indices
from rllib_langcomm.utils.unique_rows import find_unique_rows

ROWS_PER_BLOCK = 8192


@dataclass(frozen=True)
class AgentPairs:
    """Index arrays of equal length: an agent at one row, and a teammate in the same episode."""

    row: Indices
    agent: Indices
    teammate_row: Indices
    teammate: Indices
    teammate_slot: Indices
    """The teammate's index in the agent's row of `get_teammate_indices`."""


@dataclass(frozen=True)
class Interactions:
    """M steps of N agents, sorted by episode and step."""

    env: VectorEnv
    episode: Indices  # [M]
    step: Indices  # [M]
    present: NDArray[np.bool_]  # [M, N]; False once an agent has terminated
    obs: NDArray[Any]  # [M, N, ...]
    messages: Vectors  # [M, N, message_dim]; zeros are silence
    bits: Vectors  # [M, N]
    actions: NDArray[Any]  # [M, N], or [M, N, action_dim] if continuous
    rewards: Vectors  # [M, N]
    hidden_states: Vectors  # [M, N, hidden_size]; the policy's input at that step
    predicted_beliefs: Vectors | None = None  # [M, N, N - 1, D]; each teammate's, at the next step

    @property
    def sent(self) -> NDArray[np.bool_]:
        """[M, N]: whether the agent sent a message."""
        return self.present & (self.bits > 0)

    @cached_property
    def keys(self) -> Indices:
        """[M, N, key fields]: the key of each observation."""
        flat_obs = self.obs.reshape(self.present.size, *self.obs.shape[2:])
        # Blocks bound the memory, since a key function may make several copies of its input.
        block_count = len(flat_obs) // ROWS_PER_BLOCK + 1
        obs_blocks = np.array_split(flat_obs, block_count)
        agent_blocks = np.array_split(get_agent_indices(self.present), block_count)
        keys = np.concatenate(
            list(map(self.env.compute_agent_keys, obs_blocks, agent_blocks, strict=True))
        )
        return keys.reshape(*self.present.shape, len(self.env.key_fields))

    @cached_property
    def situations(self) -> Indices:
        """[M, N]: an id per distinct key, or per distinct observation if the env has no key."""
        return self._factorize(self.keys if self.env.key_fields else self.obs)

    def get_lookup_ids(self, dataset: Dataset | None) -> Indices:
        """Returns [M, N] ids that are equal only where both the key and `dataset`'s key are."""
        if dataset is None or dataset.info.key_fields:
            return self.situations
        return self._factorize(np.stack([self.situations, self._factorize(self.obs)], axis=-1))

    def _factorize(self, features: NDArray[Any]) -> Indices:
        _, inverse = find_unique_rows(features.reshape(self.present.size, -1))
        return inverse.reshape(self.present.shape)

    @property
    def salient(self) -> NDArray[np.bool_]:
        """[M, N]: whether the key has nullable fields and none of them is `NULL`."""
        is_nullable = [field.nullable for field in self.env.key_fields]
        return (self.keys[..., is_nullable] != NULL).all(axis=-1) & any(is_nullable)

    def find_pairs(self, lag: int) -> AgentPairs:
        """Pairs each agent with each teammate that is present `lag` steps later in the episode."""
        rows = np.arange(max(-lag, 0), len(self.episode) - max(lag, 0))
        rows = rows[self.episode[rows] == self.episode[rows + lag]]
        teammates = get_teammate_indices(self.present.shape[1]).numpy()
        both_present = self.present[rows][:, :, None] & self.present[rows + lag][:, teammates]
        row_indices, agents, slots = np.nonzero(both_present)
        rows = rows[row_indices]
        return AgentPairs(rows, agents, rows + lag, teammates[agents, slots], slots)

    def write_parquet(
        self, path: Path, text_columns: Mapping[str, NDArray[np.object_]] | None = None
    ) -> None:
        """Writes one row per agent and step. `text_columns` are additional columns, [M, N]."""
        indices = np.argwhere(self.present)
        blocks = np.array_split(indices, len(indices) // ROWS_PER_BLOCK + 1)
        tables = (
            self._build_table(block[:, 0], block[:, 1], text_columns or {}) for block in blocks
        )
        first_table, buffer = next(tables), io.BytesIO()
        with pq.ParquetWriter(buffer, first_table.schema, compression="zstd") as writer:
            writer.write_table(first_table)
            for table in tables:
                writer.write_table(table)
        write_atomically(path, buffer.getvalue())

    def _build_table(
        self, rows: Indices, agents: Indices, text_columns: Mapping[str, NDArray[np.object_]]
    ) -> pa.Table:
        columns = {
            "episode": self.episode[rows],
            "step": self.step[rows],
            "agent": agents,
            "action": self.actions[rows, agents].tolist(),
            "reward": self.rewards[rows, agents],
            "bits": self.bits[rows, agents],
        }
        for name, texts in text_columns.items():
            columns[name] = pa.array(texts[rows, agents], pa.string())
        vector_columns = {
            "observation": self.obs,
            "message": self.messages,
            "belief": self.hidden_states,
            "predicted_beliefs": self.predicted_beliefs,
        }
        for name, values in vector_columns.items():
            if values is not None and values.size:
                vectors = values[rows, agents].reshape(len(rows), -1)
                columns[name] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        key_columns = {}
        for field_index, field in enumerate(self.env.key_fields):
            # The name of a custom env's key field may collide with a built-in column.
            name = f"key_{field.name}" if field.name in columns else field.name
            key_columns[name] = pa.array(decode_values(field, self.keys[rows, agents, field_index]))
        return pa.table(key_columns | columns)
