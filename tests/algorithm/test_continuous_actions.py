"""Training supports Box actions, and every other consumer supports or rejects them."""

import numpy as np
import pandas as pd
import pytest
import torch

from helpers.archery_env import ARCHERY, Archery, make_archery_dataset, make_archery_env
from helpers.datasets import CountdownText
from helpers.teams import assert_close, get_learner_metrics, make_config
from langcomm_data.importing.table import read_table
from langcomm_envs import InputError, SyncVectorEnv, make_game
from rllib_langcomm import Controller, evaluate, load_team
from rllib_langcomm.analysis.report.replays import build_replays
from rllib_langcomm.analysis.study import analyze
from rllib_langcomm.export.writer import export_team
from rllib_langcomm.inference.mixed_teams import evaluate_mixed_team
from rllib_langcomm.networks.actions import GAUSSIAN


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    make_archery_dataset().save(
        path := tmp_path_factory.mktemp("make_archery_env") / "dataset.parquet"
    )
    return str(path)


@pytest.mark.parametrize(
    ("raw_action", "expected_action"),
    [([0.5, -7, 7], [7.5, -7, 7]), ([-3, 7, -7], [0, 7, 0])],
    ids=str,
)
def test_actions_are_rescaled_if_bounded_and_clipped_to_finite_bounds(raw_action, expected_action):
    env = make_game(ARCHERY)
    assert env.reset().action_mask.tolist() == [[[True, False, False], [True, True, True]]]
    env.step(np.float32([[[0, 9, 9], raw_action]]))
    env_actions = env.envs[0].last_actions
    assert (env_actions["spotter"].tolist(), env_actions["archer"].tolist()) == (
        [0.5],
        [expected_action],
    )


def test_discrete_agent_in_continuous_env_takes_masked_argmax():
    env = make_game(ARCHERY, {"discrete_spotter": True})
    env.reset()
    env.step(np.float32([[[-2, -1, 0], [0, 0, 0]]]))
    assert env.envs[0].last_actions["spotter"] == 6


def test_gaussian_matches_torch_normal_on_unmasked_dimensions():
    torch.manual_seed(0)
    policy = GAUSSIAN.build_policy(
        torch.randn(6).expand(20_000, 6), torch.ones(20_000, 3).cumsum(1) < 3
    )
    normal = torch.distributions.Normal(policy[0, :2, 0], policy[0, :2, 1].exp())
    actions = GAUSSIAN.sample(policy, torch.rand(20_000, 3))
    assert not actions[:, 2].any()
    assert actions[:, :2].mean(0).tolist() == pytest.approx(normal.mean.tolist(), abs=0.02)
    assert actions[:, :2].std(0).tolist() == pytest.approx(normal.stddev.tolist(), abs=0.02)
    assert_close(GAUSSIAN.logp(policy, actions), normal.log_prob(actions[:, :2]).sum(-1))
    assert_close(GAUSSIAN.entropy(policy)[0], normal.entropy().sum())
    assert_close(GAUSSIAN.sample(policy, torch.full((3,), 0.5))[0, :2], normal.mean)


@pytest.mark.parametrize(
    ("method", "settings", "has_influence_reward"),
    [
        ("LGToM", {}, True),
        ("SocialInfluence", {"influence": "true_beliefs"}, True),
        ("InfoPG", {}, False),
    ],
)
def test_replayed_logp_matches_sampled(
    method, settings, has_influence_reward, build_algorithm, dataset_path
):
    metrics = get_learner_metrics(
        build_algorithm(method, ARCHERY, {}, dataset=dataset_path, **settings).train()
    )
    assert metrics["policy_kl"] == pytest.approx(0, abs=1e-6)
    assert ("influence_reward" in metrics) == has_influence_reward
    if has_influence_reward:
        assert metrics["influence_reward"] > 0


def test_team_learns_archery_and_supports_analysis_and_inference(
    build_algorithm, dataset_path, tmp_path
):
    sizes = {"num_envs_per_env_runner": 32, "rollout_fragment_length": 4, "hidden_size": 32}
    sizes |= {"train_batch_size": 128, "minibatch_size": 128, "language_dim": 4}
    training_settings = {"lr": 0.01, "min_sample_timesteps_per_iteration": 6400}
    algorithm = build_algorithm(
        "GLC", ARCHERY, {}, dataset=dataset_path, **sizes, **training_settings
    )
    assert get_learner_metrics(algorithm.train())["lookup_hit_rate"] == 1
    trained = load_team(algorithm.save_to_path(tmp_path))

    # Without messages, the archer's expected error is at least 3.
    muted_metrics = evaluate(trained.team, trained.config.make_env, 200, mute=True)
    analysis = analyze(trained, 200)
    assert (
        analysis.metrics["episode_return_mean"] > -1.5 > -2.5 > muted_metrics["episode_return_mean"]
    )
    assert (analysis.metrics["translation_accuracy"], analysis.metrics["cmi_action"]) == (1, None)
    analysis.save_record(tmp_path / "record.parquet")
    actions = np.stack(pd.read_parquet(tmp_path / "record.parquet")["action"])
    assert np.array_equal(actions, analysis.record.actions.reshape(-1, 3))

    spotter, _ = build_replays(analysis, 0)["episodes"][0]["frames"][0]["agentSteps"]
    assert spotter["action"].endswith(", 0.00, 0.00)")
    evaluate_mixed_team(trained, None, 1, show=(output_lines := []).append)
    assert "archer: action (" in output_lines[0]

    controller = Controller(trained, env := Archery(), explore=False)
    obs, _ = env.reset(seed=0)
    for _ in range(2):
        obs, rewards, *_ = env.step(controller.act(obs))
    assert rewards["archer"] > -0.5
    with pytest.raises(InputError, match="An export needs discrete actions"):
        export_team(trained, tmp_path / "export")


def test_features_that_require_discrete_actions_are_rejected(tmp_path):
    with pytest.raises(InputError, match="`influence: true_actions` needs discrete actions"):
        make_config("SocialInfluence", ARCHERY, {}).validate()
    with pytest.raises(InputError, match="A text interface needs discrete actions"):
        SyncVectorEnv("spoken", lambda: make_archery_env(CountdownText()))
    (csv_path := tmp_path / "dataset.csv").write_text(
        "target,action,message\nnear,,Near.\nfar,1,Far.\n"
    )
    with pytest.raises(InputError, match=r"line 3.*`action` cell needs discrete actions"):
        read_table(csv_path, make_game(ARCHERY))
