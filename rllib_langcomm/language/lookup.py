"""Finds the dataset rows that match an agent's observation and action."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from langcomm_data.dataset import Dataset
from langcomm_data.storage.texts import TextColumn
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.settings import Settings
from rllib_langcomm.utils.unique_rows import canonicalize_rows, find_unique_rows

Indices = NDArray[np.int64]

MISS = 0
"""The index of the empty entry."""


class Lookup:
    """Groups the rows with text in `column` into entries, indexed by key and action.

    The entry of a key and an action holds the rows that match both, and the rows that match the
    key and have a null action.
    """

    def __init__(
        self, dataset: Dataset, column: TextColumn, env: VectorEnv, settings: Settings
    ) -> None:
        self._env, self._use_nearest = env, settings.lookup == "nearest"
        self.scheme = dataset.get_key_scheme(env)
        _, keys = dataset.compute_keys(env)
        self.texts = dataset.texts(column)
        self.rows = np.flatnonzero(self.texts.index >= 0)
        keys = canonicalize_rows(keys[self.rows])
        unique_indices, self.key_of_row = find_unique_rows(keys)
        self.keys = keys[unique_indices]
        self._key_indices = {key.tobytes(): i for i, key in enumerate(self.keys)}
        self.grounded = np.zeros(len(self.keys), dtype=bool)
        # The seed is fixed, so that training and analysis hold out the same keys.
        permutation = np.random.default_rng(0).permutation(len(self.keys))
        self.grounded[permutation[: round(settings.grounded_fraction * len(permutation))]] = True
        actions = dataset.frame["action"].to_numpy(dtype=np.int64, na_value=NULL)[self.rows]
        self._build_entries(actions, env.action_dim)

    def _build_entries(self, actions: Indices, action_count: int) -> None:
        """Sets `_entry_table`, [keys, actions], and the 0/1 `_membership`, [entries, rows]."""
        key_count, row_count = len(self.keys), len(self.rows)

        def build_membership(
            groups: Indices, group_count: int, row_mask: NDArray[np.bool_]
        ) -> sparse.csr_array:
            ones = np.ones(len(groups), dtype=np.float32)
            coordinates = (groups, np.flatnonzero(row_mask))
            return sparse.csr_array((ones, coordinates), shape=(group_count, row_count))

        has_action = actions != NULL
        pairs, pair_indices = np.unique(
            self.key_of_row[has_action] * action_count + actions[has_action], return_inverse=True
        )
        null_action_rows = build_membership(self.key_of_row[~has_action], key_count, ~has_action)
        pair_rows = build_membership(pair_indices, len(pairs), has_action)
        pair_rows = pair_rows + null_action_rows[pairs // action_count]
        # A key's fallback entry serves the actions that never occur with it in the dataset.
        fallback_rows = null_action_rows
        if self._use_nearest:
            fallback_rows = build_membership(self.key_of_row, key_count, np.full(row_count, True))
        miss_rows = sparse.csr_array((1, row_count))
        self._membership = sparse.vstack([miss_rows, fallback_rows, pair_rows]).tocsr()
        fallback_entries = np.where(fallback_rows.sum(axis=1) > 0, 1 + np.arange(key_count), MISS)
        self._entry_table = np.repeat(fallback_entries[:, None], action_count, axis=1)
        self._entry_table.flat[pairs] = 1 + key_count + np.arange(len(pairs))
        self._entry_table[~self.grounded] = MISS

    def compute_fractions(self, row_labels: Indices, label_count: int) -> sparse.csr_array:
        """Returns the fraction of each entry's rows with each label, [entries, label_count]."""
        row_count = len(row_labels)
        one_hot = sparse.csr_array(
            (np.ones(row_count), (np.arange(row_count), row_labels)), shape=(row_count, label_count)
        )
        entry_sizes = np.maximum(self._membership.sum(axis=1), 1)
        return (sparse.diags_array(1 / entry_sizes) @ self._membership @ one_hot).astype(np.float32)

    def compute_means(self, values: Vectors, row_labels: Indices) -> Vectors:
        """Returns each entry's mean of `values[row_labels]`, [entries, D]; zeros for `MISS`."""
        return self.compute_fractions(row_labels, len(values)) @ values

    def find_keys(self, obs: NDArray[Any], agent_indices: Indices) -> Indices:
        """Returns each observation's index in `keys`, or `NULL` if none matches."""
        if not self.scheme.fields:
            return self.match_keys(obs)
        return self.match_keys(
            self.scheme.project(self._env.compute_agent_keys(obs, agent_indices))
        )

    def match_keys(self, keys: NDArray[Any]) -> Indices:
        """Returns the index in `self.keys` of each row of `keys`, or `NULL` if none matches."""
        keys = canonicalize_rows(keys)
        unique_indices, inverse = find_unique_rows(keys)
        keys = keys[unique_indices]
        indices = np.array([self._key_indices.get(key.tobytes(), NULL) for key in keys], np.int64)
        # Sentences from `describe` have no distance between them.
        has_distance = not any(field.is_sentence for field in self.scheme.fields)
        if self._use_nearest and has_distance and (is_missing := indices == NULL).any():
            indices[is_missing] = self._tree.query(self._embed_keys(keys[is_missing]), p=1)[1]
        return indices[inverse]

    def find_entries(self, key_indices: Indices, actions: NDArray[Any]) -> Indices:
        """Returns the entry index of each key index and action."""
        # A dataset stores no continuous actions, so a key then has the same entry for all actions.
        entries = self._entry_table[key_indices, 0 if self._env.continuous else actions]
        return np.where(key_indices == NULL, MISS, entries)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._embed_keys(self.keys))

    def _embed_keys(self, keys: Vectors) -> NDArray[Any]:
        """Returns coordinates for the L1 nearest-neighbor search.

        Two values of a field differ by at most 1. A null and a value differ by at least the number
        of fields.
        """
        if not self.scheme.fields:
            return keys
        coordinates = []
        for field, codes in zip(self.scheme.fields, keys.T[:, :, None], strict=True):
            size = len(field.values)
            coordinates.append(
                codes.clip(min=0) / size if field.ordered else (codes == np.arange(size)) / 2
            )
            coordinates.append((codes == NULL) * len(self.scheme.fields))
        return np.concatenate(coordinates, axis=1)
