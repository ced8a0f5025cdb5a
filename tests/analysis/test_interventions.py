import numpy as np
import pytest
import torch
from pytest import approx

from helpers.checkpoints import save_random_team, save_signal_team
from helpers.protocols import make_coarse_signal_dataset, make_signal_translator
from helpers.teams import TeamHarness
from rllib_langcomm.analysis.findings import state_findings
from rllib_langcomm.analysis.interventions import make_shuffling_channel
from rllib_langcomm.analysis.lockstep import run_in_lockstep
from rllib_langcomm.analysis.round_trip import RoundTripChannel
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.training.evaluation import (
    collect_episode_metrics,
    evaluate,
    make_evaluation_collectors,
)

CONDITIONS = ("", "muted_", "shuffled_", "roundtrip_")


@pytest.fixture
def hiding_team(tmp_path):
    """An optimal team, which sends one of four symbols. Each sentence is true of two symbols."""
    dataset_path = tmp_path / "coarse.parquet"
    dataset_path.write_bytes(make_coarse_signal_dataset().to_bytes())
    return save_signal_team(tmp_path / "team", 0, str(dataset_path))


def test_round_trip_exposes_hidden_bit_that_listener_uses(hiding_team):
    metrics = analyze(hiding_team, 1000).metrics
    assert metrics["success_rate"] == metrics["translation_accuracy"] == 1
    assert metrics["facts_precision"] == 1
    assert metrics["residual_bits"] == approx(1, abs=0.01)
    # Each of the two agents then guesses the hidden bit.
    assert metrics["roundtrip_success_rate"] == approx(1 / 4, abs=0.04)
    assert metrics["roundtrip_success_rate_change_stderr"] == approx(
        (3 / 16 / 1000) ** 0.5, rel=0.1
    )
    benefit, truth, hidden, _ = state_findings(metrics)
    assert benefit.startswith("Messages help:")
    assert truth.startswith("The translation is true 100.0% of the time.")
    assert hidden.startswith("The bits hide something that the team uses:")


@torch.no_grad()
def test_round_trip_is_harmless_if_listener_ignores_hidden_bit(hiding_team):
    # The first of two symbols with the same sentence is the answer to both.
    policy = hiding_team.team.agents[0].policy
    policy.weight[::2] += policy.weight[1::2]
    policy.weight[1::2] = 0
    metrics = analyze(hiding_team, 200).metrics
    assert metrics["residual_bits"] == approx(1, abs=0.03)
    assert metrics["roundtrip_success_rate"] == metrics["success_rate"] == approx(1 / 4, abs=0.08)
    assert metrics["roundtrip_success_rate_change_stderr"] == 0
    assert state_findings(metrics)[2].startswith("The bits hide nothing")


@torch.no_grad()
def test_interventions_preserve_own_message(tmp_path):
    trained = save_signal_team(tmp_path, 0)
    # Each agent reads its own message in place of its teammate's, and so names its own symbol.
    embedding = trained.team.agents[0].agent_action_embedding.weight.view(2, 5, 48)
    embedding[:] = embedding.flip(0)
    metrics = analyze(trained, 200).metrics
    assert {metrics[f"{prefix}success_rate"] for prefix in CONDITIONS} == {metrics["success_rate"]}
    assert metrics["success_rate"] == approx(1 / 4, abs=0.08)
    assert state_findings(metrics)[0].startswith("Messages do not measurably help")


def test_round_trip_samples_sender_codes_with_same_text_by_frequency(tmp_path):
    # Agent 0 sends tokens 0 and 1 (3 to 1) for one sentence, and token 2 or silence for the other.
    symbols = np.repeat([[0, 0], [0, 0], [0, 0], [1, 1], [2, 0], [3, 0]], 40, axis=0)
    tokens = np.repeat([[0, 3], [0, 3], [0, 3], [1, 3], [2, 3], [-1, 3]], 40, axis=0)
    translator = make_signal_translator(tmp_path, symbols, tokens, make_coarse_signal_dataset())
    channel = RoundTripChannel(translator, np.random.default_rng(0))
    codes = torch.eye(5, 4)
    for sent_token, expected_mean in ((1, [0.75, 0.25, 0, 0]), (2, codes[2]), (-1, codes[-1])):
        messages = codes[[sent_token, 3]].repeat(2000, 1, 1, 1)
        received = channel(messages)
        np.testing.assert_allclose(received[:, 0, 0].mean(0), expected_mean, atol=0.03)
        assert (received[:, 0, 1] == codes[3]).all()
        assert (messages == codes[[sent_token, 3]]).all()


@pytest.mark.parametrize("method", ["LGToM", "InfoPG"])
def test_lockstep_matches_separate_rollouts(method):
    harness = TeamHarness(method, env_config={"size": 2, "max_steps": 8}, perturbation_stddev=0.5)

    def make_collectors():
        channels = [torch.zeros_like, make_shuffling_channel(np.random.default_rng(0))]
        return [
            next(make_evaluation_collectors(harness.team, harness.config.make_env, 30, 1, channel))
            for channel in channels
        ]

    muted, shuffled = (collect_episode_metrics([collector]) for collector in make_collectors())
    np.testing.assert_equal(run_in_lockstep(make_collectors()), [muted, shuffled])
    assert (np.diff(muted["episode_len_mean"]) < 0).any(), "Episodes are in env order."
    assert (muted["episode_return_mean"] != shuffled["episode_return_mean"]).any()


def test_muted_metrics_match_muted_evaluation_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("rllib_langcomm.training.evaluation.MAX_PARALLEL_ENVS", 16)
    trained = save_random_team(tmp_path, "AEComm", env_config={"size": 2, "max_steps": 8})
    expected = evaluate(trained.team, trained.config.make_env, 40, mute=True)
    metrics = analyze(trained, 40).metrics
    for name in ("episode_len_mean", "success_rate", "episode_return_mean"):
        assert metrics[f"muted_{name}"] == expected[name]
