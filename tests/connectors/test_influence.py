"""The batched influence reward, compared with a loop over tokens and teammates."""

from itertools import product

import pytest
import torch
from torch.distributions import Categorical, kl_divergence
from torch.nn.functional import cosine_similarity, one_hot

from helpers.shifts_env import SHIFTS
from helpers.teams import TeamHarness, assert_close, perturb_parameters, shared_and_separate_weights
from rllib_langcomm import columns as col

VOCABULARY_SIZE, NUM_AGENTS, NUM_STEPS = 3, 3, 6
INFLUENCE_MODES = ["predicted_beliefs", "true_beliefs", "true_actions"]


def make_harness(mode, **settings):
    return TeamHarness(
        "LGToM",
        SHIFTS,
        influence=mode,
        influence_weight=0.1,
        tom_weight=1.0,
        language_weight=0.0,
        vocabulary_size=VOCABULARY_SIZE,
        **{"differentiable_channel": False} | settings,
    )


def compute_rewards(harness, batch):
    return harness.run_connectors(batch)[col.INFLUENCE]


def replace_token(batch, t, sender, token):
    """Returns `batch` with one token replaced in every env. Token 0 means no message."""
    choices, messages = batch[col.CHOICES].clone(), batch[col.MESSAGES].clone()
    choices[:, t, sender] = token
    messages[:, t, sender] = one_hot(torch.tensor(token), VOCABULARY_SIZE + 1)[1:]
    return batch | {col.CHOICES: choices, col.MESSAGES: messages}


@torch.no_grad()
def compute_reference_rewards(team, batch, mode):
    """Replays the whole fragment for each step, sender and token."""
    mask, factual = batch[col.MASK], team(batch)
    rewards = torch.zeros(mask.shape)
    for t, sender in product(range(NUM_STEPS), range(NUM_AGENTS)):
        counterfactuals = [
            team(replace_token(batch, t, sender, token)) for token in range(VOCABULARY_SIZE + 1)
        ]
        token_probs = factual[col.CHOICE_LOG_POLICY][:, t, sender].exp()
        for receiver in set(range(NUM_AGENTS)) - {sender}:
            if mode == "predicted_beliefs":
                column, index = (
                    col.PREDICTED_BELIEFS,
                    (slice(None), t, sender, (receiver - sender - 1) % NUM_AGENTS),
                )
                receiver_mask = mask[:, t, receiver]
            elif t + 1 < NUM_STEPS:
                column = col.BELIEFS if mode == "true_beliefs" else col.LOG_POLICY
                index = (slice(None), t + 1, receiver)
                receiver_mask = mask[:, t + 1, receiver] & ~batch[col.FIRST][:, t + 1]
            else:
                continue
            conditional, *alternatives = (
                outputs[column][index] for outputs in (factual, *counterfactuals)
            )
            if mode == "true_actions":
                marginal = sum(
                    token_probs[:, [token]] * alternative.exp()
                    for token, alternative in enumerate(alternatives)
                )
                influence = kl_divergence(
                    Categorical(logits=conditional), Categorical(probs=marginal)
                )
            else:
                marginal = sum(
                    token_probs[:, [token]] * alternative
                    for token, alternative in enumerate(alternatives)
                )
                influence = 1 - cosine_similarity(conditional, marginal)
            rewards[:, t, sender] += influence * receiver_mask * mask[:, t, sender]
    return rewards


@pytest.mark.parametrize("mode", INFLUENCE_MODES)
@pytest.mark.parametrize(
    "settings",
    [
        {"share_weights": True, "gate": True},
        {"share_weights": False, "gate": False},
        {"share_weights": True, "gate": True, "differentiable_channel": True},
    ],
    ids=["shared", "separate and ungated", "differentiable"],
)
def test_batched_reward_matches_loop_over_tokens_and_teammates(mode, settings):
    harness = make_harness(mode, **settings)
    harness.collect_batch(1)
    batch = harness.collect_batch(NUM_STEPS)
    expected = compute_reference_rewards(harness.team, batch, mode)
    assert expected.max() > 1e-3
    assert_close(compute_rewards(harness, batch), expected)


@pytest.mark.parametrize("mode", INFLUENCE_MODES)
@shared_and_separate_weights
@torch.no_grad()
def test_reward_is_zero_when_token_is_ignored(mode, shared):
    harness = make_harness(mode, share_weights=shared)
    for agent in harness.team.agents:
        if mode == "predicted_beliefs":
            agent.heads[col.PREDICTED_BELIEFS].token_embedding.weight[:] = 0.5
        else:
            agent.message_projection.weight.zero_()
    assert compute_rewards(harness, harness.collect_batch()).abs().max() < 1e-5


@pytest.mark.parametrize("mode", INFLUENCE_MODES)
@pytest.mark.parametrize("perturbation", ["weights", "hidden state"])
def test_only_true_influence_modes_depend_on_teammate_network(mode, perturbation):
    harness = make_harness(mode, share_weights=False)
    harness.collect_batch(1)
    batch = harness.collect_batch()
    before = compute_rewards(harness, batch)[:, :, 0]
    if perturbation == "weights":
        perturb_parameters(harness.team.agents[1], 0.5)
    else:
        batch[col.STATE_IN][col.HIDDEN_STATE][:, 1].normal_(std=3)
    after = compute_rewards(harness, batch)[:, :, 0]
    assert torch.equal(after, before) == (mode == "predicted_beliefs")
