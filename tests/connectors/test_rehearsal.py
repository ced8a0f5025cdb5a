"""The observation replay buffer, and the rehearsal loss on its samples."""

import numpy as np
import pytest
import torch

from helpers.teams import TeamHarness, assert_close, make_config, shared_and_separate_weights
from rllib_langcomm import columns as col
from rllib_langcomm.losses.alignment import compute_alignment_loss


def get_symbols(harness, obs):
    return harness.collector.env.compute_keys(obs.flatten(0, 2).numpy())[:, 0]


def replace_observations(harness, batch, symbol, agent_slice=slice(None)):
    """Returns a copy of `batch` in which the agents in `agent_slice` always observe `symbol`."""
    obs = batch[col.OBS].clone()
    obs[:, :, agent_slice] = obs.flatten(0, 2)[get_symbols(harness, obs) == symbol][0]
    return batch | {col.OBS: obs}


def test_unvisited_keys_are_sampled_as_often_as_visited_keys():
    harness = TeamHarness("GLC", "signal", num_envs=512)
    batch = harness.collect_batch(16)
    harness.run_connectors(batch)
    for _ in range(3):
        replay_obs = harness.run_connectors(replace_observations(harness, batch, 0))[col.REPLAY_OBS]
    frequencies = np.bincount(get_symbols(harness, replay_obs)) / replay_obs.shape[:3].numel()
    assert frequencies == pytest.approx([0.25] * 4, abs=0.05)


@shared_and_separate_weights
def test_buffer_holds_only_observations_of_its_network(shared):
    harness = TeamHarness("GLC", "signal", num_envs=32, share_weights=shared)
    batch = harness.collect_batch()
    mixed_batch = replace_observations(
        harness, replace_observations(harness, batch, 0, slice(0, 1)), 1, slice(1, 2)
    )
    replay_obs = harness.run_connectors(mixed_batch)[col.REPLAY_OBS]
    assert set(get_symbols(harness, replay_obs[:, :, :1])) == ({0, 1} if shared else {0})


def test_replayed_observation_has_matching_target_and_meaning():
    harness = TeamHarness("GLC", "signal", rehearsal=0.5)
    train_batch = harness.run_connectors(harness.collect_batch())
    replay_batch = harness.collect_batch(1) | {col.OBS: train_batch[col.REPLAY_OBS]}
    targets, meanings = (
        harness.run_connectors(replay_batch)[col.MESSAGE_TARGETS],
        harness.team(replay_batch)[col.MEANINGS],
    )
    # Signal's sentences mention no action, so a target depends almost only on the key.
    assert torch.cosine_similarity(train_batch[col.REPLAY_TARGETS], targets, dim=-1).min() > 0.8
    (term,) = (term for term in harness.catalog.terms if term.name == "rehearsal")
    expected = compute_alignment_loss(
        meanings, train_batch[col.REPLAY_TARGETS], replay_batch[col.MASK]
    )
    assert_close(term(train_batch | harness.team(train_batch), {}), expected)
    assert term.scale == 0.5


def test_held_out_keys_are_not_replayed():
    harness = TeamHarness("GLC", "signal", num_envs=32, grounded_fraction=0.5)
    replay_obs = harness.run_connectors(harness.collect_batch())[col.REPLAY_OBS]
    lookup = harness.catalog.context.get_grounding("message").lookup
    assert lookup.grounded[
        lookup.find_keys(obs := replay_obs.flatten(0, 2).numpy(), np.zeros(len(obs), int))
    ].all()


@pytest.mark.parametrize(
    "settings", [{"rehearsal": 0}, {"language_weight": 0}, {"speak_from": "belief"}]
)
def test_rehearsal_is_absent_when_disabled_or_inapplicable(settings):
    catalog = make_config("GLC", **settings).build_catalog()
    assert "rehearsal" not in [term.name for term in catalog.terms]
    assert not any(col.REPLAY_OBS in connector.writes for connector in catalog.connectors)
