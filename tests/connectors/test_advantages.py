"""Rewards, bootstrapping and GAE."""

from itertools import product

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.shifts_env import SHIFTS
from helpers.teams import (
    TeamHarness,
    assert_close,
    every_method,
    shared_and_separate_weights,
    tensors_differ,
)
from rllib_langcomm import columns as col
from rllib_langcomm.connectors.advantages import center_rewards, compute_gae

UNSHAPED_REWARD = {"reward_weights": {"reward": 1.0}, "team_reward": 0.0, "centre_values": False}
fractions = st.sampled_from([0.0, 0.5, 0.9, 1.0])


@settings(max_examples=25)
@given(steps=st.integers(1, 6), gamma=fractions, lambda_=fractions, seed=st.integers(0, 2**16))
def test_gae_equals_discounted_td_error_sum_within_episode(steps, gamma, lambda_, seed):
    torch.manual_seed(seed)
    rewards, values, next_values = torch.randn(3, 2, steps, 2, 2)
    masked, terminated, truncated = torch.rand(3, 2, steps, 2) < 0.2
    batch = {
        col.MASK: ~masked,
        col.TERMINATEDS: terminated,
        col.TRUNCATEDS: truncated,
        col.VF_PREDS: values,
        col.NEXT_VF_PREDS: next_values,
    }
    expected = torch.zeros_like(rewards)
    for env_index, start, agent in product(range(2), range(steps), range(2)):
        for t in range(start, steps):
            index = (env_index, t, agent)
            if masked[index]:
                break
            td_error = (
                rewards[index]
                + (0 if terminated[index] else gamma * next_values[index])
                - values[index]
            )
            expected[env_index, start, agent] += (gamma * lambda_) ** (t - start) * td_error
            if terminated[index] or truncated[index]:
                break
    assert_close(compute_gae(rewards, batch, gamma, lambda_), expected)


@settings(max_examples=25)
@given(gamma=st.sampled_from([0.0, 0.5, 0.97]), offset=st.floats(-20, 20), seed=st.integers(0, 99))
def test_centered_advantages_are_invariant_to_value_offset(gamma, offset, seed):
    torch.manual_seed(seed)
    rewards, values, next_values = torch.randn(3, 4, 6, 2, 1, dtype=torch.float64)
    masked, terminated, truncated = torch.rand(3, 4, 6, 2) < 0.2
    episode_flags = {col.MASK: ~masked, col.TERMINATEDS: terminated, col.TRUNCATEDS: truncated}

    def compute_advantages(offset, lambda_):
        batch = episode_flags | {
            col.VF_PREDS: values + offset,
            col.NEXT_VF_PREDS: next_values + offset,
        }
        return compute_gae(center_rewards(rewards, batch, gamma, (0, 1, 2)), batch, gamma, lambda_)

    assert abs(compute_advantages(offset, 0).mean()) < 1e-5
    assert_close(compute_advantages(offset, 0.8), compute_advantages(0, 0.8))


def test_centering_is_identity_without_discount_or_termination():
    batch = TeamHarness("NoComm", "coin_game", {"max_steps": 9}).collect_batch()
    rewards = batch[col.REWARDS].unsqueeze(-1)
    assert_close(center_rewards(rewards, batch, 1.0, (0, 1)), rewards)


@every_method
def test_truncated_episode_bootstraps_from_final_observation(method):
    # Both harnesses have the same seeds; only the first reaches `max_steps`.
    truncated_harness, reference_harness = (
        TeamHarness(method, env_config={"size": 9, "max_steps": max_steps}, num_envs=3)
        for max_steps in (3, 9)
    )
    batch, reference_batch = truncated_harness.collect_batch(5), reference_harness.collect_batch(5)
    assert batch[col.TRUNCATEDS][:, 2].all() and not reference_batch[col.FIRST][:, 1:].any()
    assert_close(batch[col.NEXT_VF_PREDS][:, :3], reference_batch[col.VF_PREDS][:, 1:4])
    assert tensors_differ(batch[col.NEXT_VF_PREDS][:, 2], batch[col.VF_PREDS][:, 3])
    assert_close(
        batch[col.NEXT_VF_PREDS][:, -1], truncated_harness.collect_batch(1)[col.VF_PREDS][:, 0]
    )


def test_termination_does_not_bootstrap():
    harness = TeamHarness("NoComm", "signal", {"max_steps": 2}, **UNSHAPED_REWARD)
    batch = harness.run_connectors(harness.collect_batch(4))
    assert_close(batch[col.VALUE_TARGETS][:, 1::2, :, 0], batch[col.REWARDS][:, 1::2])


def test_only_truncated_agent_bootstraps_when_agents_finish_together():
    harness = TeamHarness("NoComm", SHIFTS, gamma=0.9, **UNSHAPED_REWARD)
    batch = harness.run_connectors(harness.collect_batch(6))
    bootstrap_values = batch[col.VALUE_TARGETS][..., 0] - batch[col.REWARDS]
    terminated_early, terminated_at_limit, truncated_at_limit = (
        bootstrap_values[:, 1, 0],
        bootstrap_values[:, 3, 1],
        bootstrap_values[:, 3, 2],
    )
    assert_close(terminated_early, torch.zeros(8))
    assert_close(terminated_at_limit, torch.zeros(8))
    assert_close(truncated_at_limit, 0.9 * batch[col.NEXT_VF_PREDS][:, 3, 2, 0])
    assert batch[col.TRUNCATEDS][0, 3].tolist() == [False, False, True]


def test_training_reward_is_weighted_sum_of_reward_step_and_events():
    weights = {"reward": 0.5, "step": -0.25, "own_coins": 2.0}
    harness = TeamHarness(
        "NoComm", "coin_game", {"max_steps": 99}, num_envs=32, reward_weights=weights
    )
    batch = harness.run_connectors(harness.collect_batch(40))
    coins = batch[col.EVENTS][..., harness.collector.env.event_names.index("own_coins")]
    assert coins.any()
    assert_close(batch[col.TRAINING_REWARDS], 0.5 * batch[col.REWARDS] - 0.25 + 2 * coins)


def test_message_critic_target_combines_task_and_influence_rewards():
    harness = TeamHarness(
        "SocialInfluence",
        SHIFTS,
        gamma=0,
        centre_values=False,
        reward_weights={"reward": 1.0},
        team_reward=0.25,
        message_team_reward=1.0,
        message_task_weight=0.5,
        influence_weight=3.0,
    )
    batch = harness.run_connectors(harness.collect_batch())
    agent_rewards, mask = batch[col.REWARDS], batch[col.MASK]
    team_rewards = agent_rewards.sum(-1, keepdim=True) / mask.sum(-1, keepdim=True)
    expected = torch.stack(
        [0.75 * agent_rewards + 0.25 * team_rewards, 0.5 * team_rewards + 3 * batch[col.INFLUENCE]],
        -1,
    )
    assert_close(batch[col.VALUE_TARGETS][mask], expected[mask])


@shared_and_separate_weights
def test_advantages_are_standardized_per_network(shared):
    harness = TeamHarness("IC3Net", SHIFTS, share_weights=shared)
    batch = harness.run_connectors(harness.collect_batch())
    raw_advantages = batch[col.VALUE_TARGETS] - batch[col.VF_PREDS]
    for agent in harness.team.agents:
        mask = batch[col.MASK][:, :, agent.agent_slice]
        agent_advantages = raw_advantages[:, :, agent.agent_slice][mask]
        centered = agent_advantages - agent_advantages.mean(0)
        expected = centered / agent_advantages.std(0, correction=0)
        assert_close(batch[col.ADVANTAGES][:, :, agent.agent_slice][mask], expected)
