"""A dataset's lookup key: the env's key, or a projection of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from langcomm_envs.errors import InputError, check_names
from langcomm_envs.keys import NULL, KeyField, Vocabulary
from langcomm_envs.vector_env import VectorEnv

Key = tuple[int, ...]
"""One code for each key field."""


@dataclass(frozen=True)
class KeyScheme:
    """A dataset's key fields, and how each is derived from the env's key."""

    fields: tuple[KeyField, ...]
    source_indices: tuple[int, ...]
    """For each field, the index of its source in `VectorEnv.key_fields`."""
    presence_mask: tuple[bool, ...]
    """For each field, whether it only indicates that its source is not NULL."""

    @classmethod
    def from_field_names(
        cls, env: VectorEnv, names: Sequence[str], presence_fields: Mapping[str, str]
    ) -> Self:
        index_by_name = {field.name: index for index, field in enumerate(env.key_fields)}
        source_names = [presence_fields.get(name, name) for name in names]
        check_names(f"key field of {env.name}", source_names, index_by_name)
        fields = tuple(
            env.key_fields[index_by_name[name]]
            if name == source_name
            else KeyField(name, (0, 1), labels=("no", "yes"))
            for name, source_name in zip(names, source_names, strict=True)
        )
        source_indices = tuple(index_by_name[name] for name in source_names)
        return cls(fields, source_indices, tuple(name in presence_fields for name in names))

    @classmethod
    def from_env(cls, env: VectorEnv) -> Self:
        """Returns the scheme with all key fields of `env`."""
        return cls.from_field_names(env, [field.name for field in env.key_fields], {})

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def is_sentence(self) -> bool:
        """Whether the key is the result of the env's `describe` function."""
        return any(field.is_sentence for field in self.fields)

    def format_key(self, key: Key) -> str:
        """Formats `key`, as in "room 3; bomb 1; no colours shown"."""
        phrases = [field.format_codes([code]) for field, code in zip(self.fields, key, strict=True)]
        return "; ".join(dict.fromkeys(phrases))

    def project(self, env_keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """Maps the result of `VectorEnv.compute_keys` to the codes of `fields`, [M, K]."""
        codes = env_keys[:, list(self.source_indices)]
        return np.where(np.array(self.presence_mask, dtype=bool), codes != NULL, codes)


def to_key_tuples(codes: NDArray[np.int64]) -> list[Key]:
    """Converts `codes`, [M, K], to M hashable keys."""
    return list(map(tuple, codes.tolist()))


def decode_values(field: KeyField, codes: NDArray[np.int64]) -> Any:
    """Maps `codes` to the nullable column of values that a dataset stores."""
    dtype = "string" if field.is_sentence or isinstance(field.values[0], str) else "Int64"
    return pd.array(list(field.values), dtype=dtype).take(codes, allow_fill=True)


def encode_values(field: KeyField, column: pd.Series) -> NDArray[np.int64]:
    """Maps a column of values to codes; the inverse of `decode_values`."""
    if isinstance(field.values, Vocabulary):
        for sentence in column.dropna().unique():
            field.values.encode(sentence)
    codes = pd.Index(field.values, dtype=object).get_indexer(column.astype(object))
    unknown_values = column[(codes == NULL) & column.notna()]
    if len(unknown_values):
        raise InputError(
            f"The dataset has {field.name} = {unknown_values.iloc[0]}, "
            "which is not a valid value in this env."
        )
    return np.asarray(codes, dtype=np.int64)
