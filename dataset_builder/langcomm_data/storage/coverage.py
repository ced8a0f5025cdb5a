"""Measures which of an env's turns and situations have a sentence in a dataset."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from langcomm_data.dataset import Dataset
from langcomm_data.scripted import enumerate_keys
from langcomm_data.storage.keys import Key, to_key_tuples
from langcomm_data.storage.metadata import (
    Coverage,
    DatasetInfo,
    SituationCounts,
    SituationCoverage,
)
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv

_NUM_ENV_STEPS = 2000
_ANY_ACTION = -1


def sample_random_turns(
    env: VectorEnv, num_env_steps: int = _NUM_ENV_STEPS, seed: int = 0
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Steps `env` with random actions, and returns each turn's key, [M, K], and action, [M]."""
    rng = np.random.default_rng(seed)
    keys, turn_actions = [], []
    view = env.reset()
    for _ in range(max(1, num_env_steps // env.num_envs)):
        samples = rng.random(view.action_mask.shape) * view.action_mask
        actions = samples.argmax(axis=-1)
        keys.append(env.compute_agent_keys(view.obs[view.alive], view.alive.nonzero()[1]))
        turn_actions.append(actions[view.alive])
        view = env.step(2 * samples - 1 if env.continuous else actions).view
    return np.concatenate(keys), np.concatenate(turn_actions)


def measure_coverage(env: VectorEnv, dataset: Dataset) -> DatasetInfo:
    """Returns the metadata of `dataset`, with new values of `coverage` and `situations`."""
    scheme, sentence_mask = dataset.get_key_scheme(env), dataset.sentence_mask
    covered_pairs = set(
        zip(
            to_key_tuples(dataset.compute_keys(env)[1][sentence_mask]),
            dataset.frame["action"][sentence_mask].fillna(_ANY_ACTION).tolist(),
            strict=True,
        )
    )
    covered_keys = {key for key, _ in covered_pairs}
    env_keys, actions = sample_random_turns(env)
    hits = [
        (key in covered_keys, (key, action) in covered_pairs or (key, _ANY_ACTION) in covered_pairs)
        for key, action in zip(
            to_key_tuples(scheme.project(env_keys)), actions.tolist(), strict=True
        )
    ]
    key_fraction, pair_fraction = np.mean(hits, axis=0)
    return dataset.info.model_copy(
        update={
            "coverage": Coverage(key=key_fraction, key_and_action=pair_fraction),
            "situations": count_situations(env, dataset, env_keys),
        }
    )


def count_situations(
    env: VectorEnv, dataset: Dataset, sampled_env_keys: NDArray[np.int64] | None = None
) -> SituationCoverage:
    """Counts a built-in env's keys, or else those in `sampled_env_keys` and in `dataset`."""
    scheme, row_keys = dataset.get_key_scheme(env), dataset.compute_keys(env)[1]
    env_keys = enumerate_keys(env)
    is_exhaustive = len(env_keys) > 0
    if not is_exhaustive and sampled_env_keys is not None:
        env_keys = sampled_env_keys
    all_keys = set(to_key_tuples(scheme.project(env_keys)))
    if not is_exhaustive:
        all_keys.update(to_key_tuples(row_keys))
    covered_keys = set(to_key_tuples(row_keys[dataset.sentence_mask]))
    described_keys = set(to_key_tuples(row_keys[dataset.description_mask]))

    def count_keys(keys: set[Key]) -> SituationCounts:
        return SituationCounts(
            total=len(keys), covered=len(keys & covered_keys), described=len(keys & described_keys)
        )

    # A presence field is 0 where its source is NULL.
    null_codes = [0 if is_presence_field else NULL for is_presence_field in scheme.presence_mask]
    salient_keys = {key for key in all_keys if np.not_equal(key, null_codes).all()}
    is_nullable = any(env.key_fields[index].nullable for index in scheme.source_indices)
    return SituationCoverage(
        all=count_keys(all_keys),
        salient=count_keys(salient_keys) if is_nullable else None,
        exhaustive=is_exhaustive,
    )
