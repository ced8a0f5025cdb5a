"""LG-ToM's token targets, which are computed from the dataset alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langcomm_envs import NULL, make_game
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.language.vocabulary import (
    cluster_points,
    compute_token_targets,
    find_next_step_pairs,
)
from rllib_langcomm.settings import Settings


def compute_keys_and_targets(env, env_config=None, has_episodes=True, **overrides):
    context = RunContext(Settings(language_dim=64, **overrides), make_game(env, env_config))
    grounding, frame = context.get_grounding("belief"), context.dataset.frame
    if not has_episodes:
        frame = frame.assign(episode=pd.NA, step=pd.NA)
    return grounding.lookup.keys, compute_token_targets(grounding, frame, context.settings)


def test_vision_0_tokens_cluster_prey_positions_and_token_0_means_no_prey():
    keys, targets = compute_keys_and_targets("predator_prey", {"vision": 0}, gate=True)
    tokens, prey = targets.argmax(1), keys[:, 2:]
    assert ((tokens == 0) == (prey[:, 0] == NULL)).all()
    assert set(tokens) == set(range(11))
    distances = [
        np.abs(prey[i] - prey[tokens == tokens[i]].mean(0)).sum() for i in range(len(keys))
    ]
    # For ten random clusters, the mean L1 distance to the centroid is about 1.7.
    assert np.mean(distances, where=tokens > 0) < 1.0


@pytest.mark.parametrize("has_episodes", [True, False])
def test_ungated_vocabulary_assigns_one_nonzero_token_per_symbol(has_episodes):
    _, targets = compute_keys_and_targets("signal", has_episodes=has_episodes, token_smoothing=0.1)
    assert sorted(targets.argmax(1)) == [1, 2, 3, 4]
    assert targets.max(1) == pytest.approx(0.91)
    assert targets.sum(1) == pytest.approx(1)
    assert not targets[:, 0].any()


def test_rows_pair_with_teammate_rows_at_next_step_of_same_episode():
    rows = [(0, 0, "a"), (0, 0, "b"), (0, 1, "a"), (0, 1, "b"), (1, 2, "b"), (None, None, "a")]
    frame = pd.DataFrame(rows, columns=["episode", "step", "agent"])
    assert sorted(zip(*find_next_step_pairs(frame), strict=True)) == [(0, 3), (1, 2)]


@settings(max_examples=10)
@given(st.integers(2, 6), st.integers(0, 1000))
def test_separated_clusters_are_recovered_despite_unequal_weights(cluster_count, seed):
    rng = np.random.default_rng(seed)
    expected = np.repeat(np.arange(cluster_count), 3)
    points = np.eye(cluster_count)[expected] + rng.normal(
        scale=0.005, size=(len(expected), cluster_count)
    )
    labels = cluster_points(points, rng.uniform(1, 30, cluster_count)[expected], cluster_count)
    assert ((labels[:, None] == labels) == (expected[:, None] == expected)).all()


def test_descriptions_without_episodes_give_silence_for_no_prey_and_compact_patches():
    keys, targets = compute_keys_and_targets(
        "predator_prey", {"vision": 0}, gate=True, dataset="builtin:pp_v0_llm"
    )
    tokens, prey = targets.argmax(1), keys[:, 2:]
    assert ((tokens == 0) == (prey[:, 0] == NULL)).all()
    for token in range(1, 11):
        assert np.ptp(prey[tokens == token], axis=0).sum() <= 2
