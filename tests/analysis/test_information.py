from collections import Counter
from itertools import product
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from helpers.protocols import make_record, make_signal_env, make_signal_record
from langcomm_envs import make_game
from rllib_langcomm.analysis.information import (
    compute_information_metrics,
    estimate_cmi,
    estimate_permuted_cmi,
)
from rllib_langcomm.analysis.symbols import NUM_KMEANS_CLUSTERS, discretize_messages
from rllib_langcomm.analysis.topographic_similarity import compute_topsim_metrics

xyz_rows = st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=60)


def compute_metrics(record):
    rng = np.random.default_rng(0)
    return compute_information_metrics(record, discretize_messages(record, rng), rng)


def make_symbol_pairs(num_repeats=50):
    """Returns every pair of symbols, each repeated for a two-step episode."""
    return np.repeat(list(product(range(4), repeat=2)) * num_repeats, 2, axis=0)


@given(xyz_rows)
def test_cmi_matches_definition(rows):
    xyz_counts, z_counts = Counter(rows), Counter(z for _, _, z in rows)
    xz_counts = Counter((x, z) for x, _, z in rows)
    yz_counts = Counter((y, z) for _, y, z in rows)
    terms = (
        count * log2(count * z_counts[z] / (xz_counts[x, z] * yz_counts[y, z]))
        for (x, y, z), count in xyz_counts.items()
    )
    assert estimate_cmi(*np.array(rows).T) == approx(sum(terms) / len(rows), abs=1e-9)


@given(xyz_rows)
def test_cmi_and_bias_are_zero_when_condition_determines_message(rows):
    _, y, z = np.array(rows).T
    assert estimate_cmi(3 - z, y, z) == approx(0, abs=1e-9)
    assert estimate_permuted_cmi(3 - z, y, z, np.random.default_rng(0)) == approx(0, abs=1e-9)


def test_permuted_cmi_matches_estimate_for_independent_variables():
    rng = np.random.default_rng(0)
    x, y, z = rng.integers(20, size=(3, 1000))
    estimate = estimate_cmi(x, y, z)
    assert estimate > 1
    assert estimate_permuted_cmi(x, y, z, rng) == approx(estimate, abs=0.05)


@pytest.mark.parametrize(("uses_message", "expected_bits"), [(True, 2), (False, 0)])
def test_cmi_action_is_nonzero_only_if_action_depends_on_message(uses_message, expected_bits):
    symbols = make_symbol_pairs()
    actions = symbols[:, ::-1] if uses_message else symbols
    metrics = compute_metrics(
        make_signal_record(symbols, symbols, episode_length=2, actions=actions)
    )
    assert metrics["cmi_action"] == approx(expected_bits, abs=1e-9)
    assert metrics["cmi_action_permuted"] < 0.05
    assert metrics["cmi_observation"] == approx(0, abs=1e-9)
    assert (metrics["message_entropy"], metrics["distinct_messages"]) == (approx(2), 4)


def test_cmi_observation_is_two_bits_when_message_copies_teammate_observation():
    symbols = make_symbol_pairs()
    tokens = symbols[:, ::-1].copy()
    symbols[1::2] = 0
    metrics = compute_metrics(make_signal_record(symbols, tokens, episode_length=2))
    assert metrics["cmi_observation"] == approx(2)


def test_pairs_do_not_cross_episode_boundaries():
    symbols = make_symbol_pairs()
    metrics = compute_metrics(make_signal_record(symbols, symbols, episode_length=1))
    assert metrics["cmi_action"] is None


def test_message_entropy_counts_silence_and_conditions_on_agent():
    symbols = np.zeros((16, 2), dtype=int)
    for tokens, expected_entropy in (([[0, 1]] * 16, 0), ([[0, 1], [-1, -1]] * 8, 1)):
        metrics = compute_metrics(make_signal_record(symbols, tokens))
        assert metrics["message_entropy"] == approx(expected_entropy)


def test_continuous_messages_are_clustered_and_have_null_entropy():
    symbols, rng = make_symbol_pairs(), np.random.default_rng(0)
    noisy_messages = np.eye(4)[symbols] + rng.normal(0, 0.01, (*symbols.shape, 4))
    record = make_record(
        make_signal_env(), np.eye(4, 5)[symbols], noisy_messages, 2, 128, actions=symbols[:, ::-1]
    )
    assert discretize_messages(record, rng).max() <= NUM_KMEANS_CLUSTERS
    metrics = compute_metrics(record)
    assert (metrics.get("message_entropy"), metrics["cmi_action"]) == (None, approx(2))


def test_topsim_is_one_for_isometric_messages_and_zero_for_random_or_constant():
    env, rng = make_game("predator_prey", {}, 100, 0), np.random.default_rng(0)
    obs = env.reset().obs
    cells = env.compute_keys(obs.reshape(300, -1))[:, :2].reshape(100, 3, 2)

    def compute_grid_metrics(messages):
        return compute_topsim_metrics(make_record(env, obs, messages), None, rng)

    # On a small region of the unit sphere, cosine distance is monotonic in grid distance.
    metrics = compute_grid_metrics(np.concatenate([cells - 2, np.full((100, 3, 1), 40)], axis=2))
    assert metrics["topsim"] == metrics["topsim_symbols"] == approx(1, abs=0.005)
    assert metrics["topsim_permuted"] == approx(0, abs=0.05)
    assert compute_grid_metrics(rng.normal(size=(100, 3, 8)))["topsim"] == approx(0, abs=0.05)
    assert compute_grid_metrics(np.ones((100, 3, 8)))["topsim"] == 0
    assert compute_grid_metrics(np.zeros((100, 3, 8)))["topsim"] is None


def test_topsim_uses_hamming_distance_without_position_fields():
    symbols = make_symbol_pairs(2)
    metrics = compute_topsim_metrics(
        make_signal_record(symbols, symbols), None, np.random.default_rng(0)
    )
    assert metrics["topsim"] == approx(1)
