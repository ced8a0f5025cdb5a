"""Sampling, and the learner's exact replay of a sampled fragment."""

import pytest
import torch

from helpers.shifts_env import SHIFTS
from helpers.teams import TeamHarness, assert_close, every_method, shared_and_separate_weights
from rllib_langcomm import columns as col
from rllib_langcomm.networks.layers import gather_last_axis


def assert_replay_matches_rollout(harness):
    harness.collect_batch(3)
    batch = harness.collect_batch(6)
    # The fragment starts in the middle of an episode, and contains an episode boundary.
    assert not batch[col.FIRST][:, 0].all() and batch[col.FIRST][:, 1:].any()
    outputs = harness.team(batch)
    assert_close(
        gather_last_axis(outputs[col.LOG_POLICY], batch[col.ACTIONS]), batch[col.ACTION_LOGP]
    )
    assert_close(outputs[col.VALUES], batch[col.VF_PREDS])
    assert_close(outputs[col.MESSAGES], batch[col.MESSAGES])
    if col.CHOICES in outputs:
        assert_close(
            gather_last_axis(outputs[col.CHOICE_LOG_POLICY], batch[col.CHOICES]),
            batch[col.CHOICE_LOGP],
        )


@every_method
@shared_and_separate_weights
@pytest.mark.parametrize("env", ["usar", SHIFTS])
def test_replayed_logp_matches_sampled_for_each_method(method, shared, env):
    assert_replay_matches_rollout(TeamHarness(method, env, share_weights=shared))


@pytest.mark.parametrize("speaker", ["binary", "continuous", "prototypes", "vq_vib"])
@pytest.mark.parametrize("speak_from", ["observation", "belief"])
@pytest.mark.parametrize("differentiable", [True, False])
def test_replayed_logp_matches_sampled_for_each_speaker(speaker, speak_from, differentiable):
    settings = {"speak_from": speak_from, "differentiable_channel": differentiable}
    assert_replay_matches_rollout(TeamHarness("AEComm", speaker=speaker, **settings))


def test_action_and_token_frequencies_match_policies():
    harness = TeamHarness("Proto", "signal", num_envs=4000, vocabulary_size=3, gate=True)
    batch = harness.collect_batch(1)
    outputs = harness.team(batch)
    for sample_column, policy_column in (
        (col.ACTIONS, col.LOG_POLICY),
        (col.CHOICES, col.CHOICE_LOG_POLICY),
    ):
        frequencies = batch[sample_column].flatten().bincount() / 8000
        torch.testing.assert_close(
            frequencies, outputs[policy_column].exp().mean((0, 1, 2)), atol=0.02, rtol=0
        )


def test_masked_actions_are_never_sampled():
    batch = TeamHarness("NoComm", "usar").collect_batch()
    assert not batch[col.ACTION_MASK].all()
    assert gather_last_axis(batch[col.ACTION_MASK], batch[col.ACTIONS]).all()


def test_action_is_argmax_without_exploration():
    harness = TeamHarness("GLC")
    harness.collector.explore = False
    batch = harness.collect_batch()
    assert torch.equal(batch[col.ACTIONS], harness.team(batch)[col.LOG_POLICY].argmax(-1))
