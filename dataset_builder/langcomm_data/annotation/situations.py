"""Selects the situations to describe: distinct keys, most frequent first."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from langcomm_data.dataset import Dataset
from langcomm_data.scripted import enumerate_keys
from langcomm_data.storage.coverage import sample_random_turns
from langcomm_data.storage.keys import Key, KeyScheme, to_key_tuples
from langcomm_envs.errors import InputError
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv

NUM_ENVS = 16
NUM_ENV_STEPS = 20_000
"""The sample size of each policy, summed over the envs."""


def get_key_scheme(env: VectorEnv, dataset: Dataset | None) -> KeyScheme:
    """Returns the scheme under which descriptions are stored; raises if `env` has no key."""
    if not env.key_fields:
        raise InputError(
            f"{env.name} has no key, so it has no situations to describe. In its factory, call "
            "`langcomm_envs.with_language(env, describe=function)`, where `function(agent, "
            "observation)` returns a sentence, or pass `key_fields` and `keys` to it."
        )
    if dataset is None:
        return KeyScheme.from_env(env)
    dataset.check_env(env)
    return dataset.get_key_scheme(env)


class SituationCounter:
    """Sums each key's relative frequency over samples, so that all policies have equal weight.

    It starts with a random policy's sample, and with every key of a built-in env.
    """

    def __init__(self, env: VectorEnv, scheme: KeyScheme, seed: int = 0) -> None:
        self.env, self.scheme = env, scheme
        self._frequencies = dict.fromkeys(to_key_tuples(scheme.project(enumerate_keys(env))), 0.0)
        self._described_keys: set[Key] = set()
        self.add_env_keys(sample_random_turns(env, NUM_ENV_STEPS, seed)[0])

    def add_env_keys(self, env_keys: NDArray[np.int64]) -> None:
        """Adds one policy's turns, [M, K]."""
        self._add_sample(self.scheme.project(env_keys))

    def add_dataset(self, dataset: Dataset) -> None:
        """Adds the rows of `dataset` as a sample, and excludes the keys that it describes."""
        keys = dataset.compute_keys(self.env)[1]
        self._add_sample(keys)
        self._described_keys.update(to_key_tuples(keys[dataset.description_mask]))

    def list_keys(self) -> list[Key]:
        """Returns the keys that need a description, by descending frequency."""
        keys = sorted(self._frequencies, key=lambda key: -self._frequencies[key])
        return [key for key in keys if key not in self._described_keys]

    def _add_sample(self, keys: NDArray[np.int64]) -> None:
        for key, count in Counter(to_key_tuples(keys)).items():
            self._frequencies[key] = self._frequencies.get(key, 0) + count / len(keys)


def get_own_descriptions(scheme: KeyScheme, keys: list[Key]) -> dict[Key, list[str]]:
    """Returns the sentences of an env with `describe`, which are the values of its key."""
    (field,) = scheme.fields
    return {key: [field.values[key[0]]] for key in keys if key[0] != NULL}
