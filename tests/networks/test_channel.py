"""Information flow: agents share only messages, and envs and episodes are isolated."""

from math import log2

import pytest
import torch

from helpers.shifts_env import SHIFTS
from helpers.teams import (
    COMMUNICATING_METHODS,
    DELAYED_MESSAGE_METHODS,
    TeamHarness,
    assert_close,
    every_method,
    shared_and_separate_weights,
    tensors_differ,
)
from rllib_langcomm import columns as col
from rllib_langcomm.networks.team import concatenate_columns, identity_channel
from rllib_langcomm.training.evaluation import evaluate


@torch.no_grad()
def replay_batch(team, batch, channel=identity_channel):
    """Replays the observations, actions and noise of `batch`, and recomputes the messages."""
    inputs = {name: batch[name] for name in batch.keys() - {col.MESSAGES, col.CHOICES}}
    return concatenate_columns(team.unroll(inputs, channel))


def compute_outputs(team, batch, channel=identity_channel):
    """Returns the concatenated log-policy, values and hidden states, [B, T, N, ...]."""
    columns = replay_batch(team, batch, channel)
    return torch.cat([columns[name] for name in (col.LOG_POLICY, col.VALUES, col.BELIEFS)], dim=-1)


def randomize_observations(batch, *index):
    obs = batch[col.OBS].clone()
    obs[index] = 3 * torch.randn(obs[index].shape)
    return batch | {col.OBS: obs}


def randomize_teammate_observations(batch, step):
    """Randomizes the observations of all agents except agent 0 at `step`."""
    return randomize_observations(batch, slice(None), step, slice(1, None))


class RecordingChannel(list):
    """An identity channel that records the messages of each call."""

    def __call__(self, messages):
        self.append(messages)
        return messages

    def make_playback_channel(self):
        inboxes = iter(self)
        return lambda messages: next(inboxes)


@pytest.mark.parametrize("method", DELAYED_MESSAGE_METHODS)
@shared_and_separate_weights
def test_teammate_observation_affects_outputs_after_one_step(method, shared):
    harness = TeamHarness(method, share_weights=shared)
    batch = harness.collect_batch(4)
    before = compute_outputs(harness.team, batch)[:, :, 0]
    after = compute_outputs(harness.team, randomize_teammate_observations(batch, 1))[:, :, 0]
    assert_close(after[:, :2], before[:, :2])
    assert tensors_differ(after[:, 2], before[:, 2])


@every_method
@shared_and_separate_weights
def test_outputs_are_independent_of_teammate_observations_given_messages(method, shared):
    harness, recorder = TeamHarness(method, share_weights=shared), RecordingChannel()
    batch = harness.collect_batch()
    before = compute_outputs(harness.team, batch, recorder)
    after = compute_outputs(
        harness.team,
        randomize_teammate_observations(batch, slice(None)),
        recorder.make_playback_channel(),
    )
    assert_close(after[:, :, 0], before[:, :, 0])
    assert tensors_differ(after[:, :, 1], before[:, :, 1])


@pytest.mark.parametrize("method", COMMUNICATING_METHODS)
def test_muted_channel_blocks_teammate_observations(method):
    harness = TeamHarness(method)
    batch = harness.collect_batch()
    changed = randomize_teammate_observations(batch, slice(None))
    unmuted, muted = (
        [compute_outputs(harness.team, variant, channel)[:, :, 0] for variant in (batch, changed)]
        for channel in (identity_channel, torch.zeros_like)
    )
    assert tensors_differ(*unmuted)
    assert_close(*muted)


def test_infopg_delivers_messages_within_step_only():
    harness = TeamHarness("InfoPG", rounds=2)
    batch = harness.collect_batch(4)
    before = compute_outputs(harness.team, batch)[:, :, 0]
    after = compute_outputs(harness.team, randomize_teammate_observations(batch, 1))[:, :, 0]
    assert_close(after[:, 0], before[:, 0])
    assert tensors_differ(after[:, 1], before[:, 1])
    state = batch[col.STATE_IN] | {col.IN_FLIGHT: batch[col.STATE_IN][col.IN_FLIGHT] + 1}
    continuing_batch = batch | {col.FIRST: torch.zeros_like(batch[col.FIRST])}
    assert_close(
        compute_outputs(harness.team, continuing_batch | {col.STATE_IN: state}),
        compute_outputs(harness.team, continuing_batch),
    )


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_infopg_round_affects_later_rounds_and_final_outputs(rounds):
    harness, recorder = TeamHarness("InfoPG", "signal", rounds=rounds), RecordingChannel()
    batch = harness.collect_batch(1)
    before = compute_outputs(harness.team, batch, recorder)[:, :, 0]
    assert len(recorder) == rounds
    for perturbed_round in range(rounds):
        perturbed_recorder = RecordingChannel()

        def perturb_one_round(
            messages, perturbed_round=perturbed_round, perturbed_recorder=perturbed_recorder
        ):
            """Perturbs agent 0's message in `perturbed_round` only."""
            messages = perturbed_recorder(messages).clone()
            messages[:, :, 0] += 3.0 * (len(perturbed_recorder) - 1 == perturbed_round)
            return messages

        after = compute_outputs(harness.team, batch, perturb_one_round)[:, :, 0]
        changed = [
            tensors_differ(actual[:, :, 1], expected[:, :, 1])
            for actual, expected in zip(perturbed_recorder, recorder, strict=True)
        ]
        assert changed == [round_index > perturbed_round for round_index in range(rounds)]
        # The perturbation reaches agent 0 only through agent 1's message in a later round.
        assert tensors_differ(after, before) == (perturbed_round < rounds - 1)


@every_method
@shared_and_separate_weights
def test_envs_are_isolated(method, shared):
    harness = TeamHarness(method, share_weights=shared)
    batch = harness.collect_batch()
    before, after = (
        compute_outputs(harness.team, variant)
        for variant in (batch, randomize_observations(batch, 0))
    )
    assert_close(after[1:], before[1:])
    assert tensors_differ(after[0], before[0])


@every_method
def test_episodes_are_isolated(method):
    harness = TeamHarness(method, "signal", {"max_steps": 3})
    harness.collect_batch(1)
    batch = harness.collect_batch(6)
    assert batch[col.FIRST][0].tolist() == [False, False, True, False, False, True]
    perturbed_batch = randomize_observations(batch, slice(None), slice(2))
    perturbed_batch[col.ACTIONS] = batch[col.ACTIONS].clone()
    perturbed_batch[col.ACTIONS][:, :2] = 3 - batch[col.ACTIONS][:, :2]
    perturbed_batch[col.STATE_IN] = {
        name: state.flip(0) for name, state in batch[col.STATE_IN].items()
    }
    before, after = (compute_outputs(harness.team, variant) for variant in (batch, perturbed_batch))
    assert_close(after[:, 2:], before[:, 2:])
    assert tensors_differ(after[:, :2], before[:, :2])


@every_method
def test_done_agent_sends_no_message_and_adds_no_loss(method):
    harness = TeamHarness(method, SHIFTS)
    batch = harness.collect_batch()
    is_done = ~batch[col.MASK]
    assert is_done[0, :, 0].tolist() == [False, False, True, True, False, False, True]
    assert not batch[col.MESSAGES][is_done].any() and not batch[col.BITS][is_done].any()
    perturbed_batch = randomize_observations(batch, is_done)
    for name in batch.keys() & {col.ACTIONS, col.CHOICES}:
        perturbed_batch[name] = torch.where(is_done, 1, batch[name])
    for name in (col.REWARDS, col.ACTION_LOGP, col.VF_PREDS, col.NEXT_VF_PREDS):
        perturbed_batch[name] = batch[name].clone()
        perturbed_batch[name][is_done] -= 1
    assert_close(
        harness.compute_losses_and_gradients(perturbed_batch),
        harness.compute_losses_and_gradients(batch),
    )


@pytest.mark.parametrize(
    ("method", "differentiable"),
    [(method, True) for method in COMMUNICATING_METHODS]
    + [(method, False) for method in DELAYED_MESSAGE_METHODS],
)
def test_receiver_gradient_reaches_sender_only_if_channel_is_differentiable(method, differentiable):
    harness = TeamHarness(
        method, "signal", share_weights=False, differentiable_channel=differentiable
    )
    receiver, sender = harness.team.agents
    harness.team(harness.collect_batch())[col.LOG_POLICY][:, :, 0, 0].sum().backward()

    def has_gradient(module):
        return any(
            parameter.grad is not None and bool(parameter.grad.any())
            for parameter in module.parameters()
        )

    assert has_gradient(receiver.listener)
    assert has_gradient(sender.speaker) == has_gradient(sender.encoder) == differentiable
    assert differentiable or not has_gradient(sender)


@pytest.mark.parametrize(
    ("method", "settings", "bits"),
    [
        ("NoComm", {}, 0),
        ("GLC", {"message_size": 32}, 32),
        ("AEComm", {"message_size": 24}, 24),
        ("AEComm", {"speaker": "prototypes", "vocabulary_size": 10}, log2(10)),
        ("IC3Net", {"message_size": 8, "gate": False, "message_policy_weight": 0}, 8 * 32),
        ("VQVIB", {"vocabulary_size": 58}, log2(58)),
        ("Proto", {"vocabulary_size": 36, "gate": False}, log2(36)),
        ("InfoPG", {"message_size": 8, "rounds": 3}, 3 * 8 * 32),
    ],
)
def test_bit_metrics_count_message_size_per_active_agent_step(method, settings, bits):
    harness = TeamHarness(method, SHIFTS, **settings)
    metrics = evaluate(harness.team, harness.config.make_env, episodes=3)
    assert metrics["bits_per_step"] == pytest.approx(bits)
    assert metrics["bits_per_episode"] == pytest.approx(bits * (2 + 4 + 4) / 3)


@pytest.mark.parametrize(
    ("method", "settings", "bits"),
    [
        ("IC3Net", {"message_size": 8}, 8 * 32),
        ("LangGround", {"message_size": 8, "language_dim": 8}, 8 * 32),
        ("SocialInfluence", {"vocabulary_size": 4}, 2),
        ("LGToM", {"vocabulary_size": 4}, 2),
    ],
)
def test_closed_gate_sends_no_message(method, settings, bits):
    batch = TeamHarness(method, gate=True, **settings).collect_batch()
    is_open = batch[col.CHOICES] > 0
    assert is_open.any() and not is_open.all()
    assert torch.equal(batch[col.BITS], bits * is_open.float())
    assert torch.equal(batch[col.MESSAGES].any(-1), is_open)


def test_discrete_messages_take_only_vocabulary_values():
    def collect_messages(method, **settings):
        return TeamHarness(method, **settings).collect_batch()[col.MESSAGES].flatten(0, 2)

    assert collect_messages("GLC").unique().tolist() == [-1, 1]
    assert len(collect_messages("VQVIB", vocabulary_size=3).unique(dim=0)) in (2, 3)
    assert collect_messages("Proto", vocabulary_size=2, gate=False).unique(dim=0).tolist() == [
        [0, 1],
        [1, 0],
    ]
