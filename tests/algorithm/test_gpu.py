"""GPU training matches CPU training, and its checkpoints load without a GPU."""

import json
import os
import subprocess
import sys

import pytest
import torch
import tree

from helpers.archery_env import ARCHERY
from helpers.stock import add_method, every_pipeline, get_teams, glc_and_lg_tom, make_ppo_config
from helpers.teams import (
    TeamHarness,
    assert_close,
    every_method,
    get_learner_metrics,
    get_team,
    shared_and_separate_weights,
)
from rllib_langcomm import columns as col
from rllib_langcomm import evaluate, load_team
from rllib_langcomm.networks.precision import use_tf32
from rllib_langcomm.training.cuda_graph import GraphedFunction
from rllib_langcomm.training.rollout_collector import RolloutCollector

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU_SETTINGS = {"num_gpus_per_learner": 0.25, "use_cuda_graph": True}


def is_on_gpu(module):
    return all(parameter.is_cuda for parameter in module.parameters())


def assert_gpu_matches_cpu(harness):
    batch = harness.collect_batch()
    expected = harness.compute_losses_and_gradients(batch)
    harness.team.cuda()
    # By default cuDNN uses TF32, which rounds convolution inputs to 10 mantissa bits.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        actual = harness.compute_losses_and_gradients(tree.map_structure(torch.Tensor.cuda, batch))
    assert_close({name: value.cpu() for name, value in actual.items()}, expected)


@every_method
@shared_and_separate_weights
def test_losses_and_gradients_match_cpu(method, shared):
    # The replay buffer has another random stream on a GPU.
    assert_gpu_matches_cpu(
        TeamHarness(method, share_weights=shared, rehearsal=0, allow_unused_settings=True)
    )


@pytest.mark.parametrize("settings", [{"encoder": "conv"}, {"influence": "true_beliefs"}], ids=str)
def test_lg_tom_variants_match_cpu(settings):
    assert_gpu_matches_cpu(TeamHarness("LGToM", "coin_game", **settings))


def test_continuous_actions_match_cpu():
    assert_gpu_matches_cpu(TeamHarness("AEComm", ARCHERY, {}))


@pytest.mark.parametrize(
    ("method", "env", "settings"),
    [
        *((method, "predator_prey", {}) for method in every_method.args[1]),
        ("GLC", "usar", {"optimizer_name": "rmsprop", "train_batch_size": 40}),
        ("LGToM", "coin_game", {"encoder": "conv", "num_epochs": 2, "minibatch_size": 15}),
    ],
    ids=str,
)
def test_graph_equals_eager_training(method, env, settings, build_algorithm, monkeypatch, tmp_path):
    def train_algorithm():
        settings.update(lr=[[0, 0.002], [200, 0]], min_sample_timesteps_per_iteration=60)
        # TF32 would amplify the rounding differences between the orders of atomic additions.
        algorithm = build_algorithm(method, env, bfloat16=False, **settings, **GPU_SETTINGS)
        assert algorithm.train()["uses_cuda_graph"]
        algorithm.restore_from_path(algorithm.save_to_path(tmp_path))
        algorithm.train()
        return get_team(algorithm).state_dict()

    actual = train_algorithm()
    monkeypatch.setattr(GraphedFunction, "__call__", lambda self: self._function())
    torch.testing.assert_close(actual, train_algorithm(), rtol=0, atol=2e-4)


def test_nan_in_a_graph_names_its_loss(build_algorithm):
    algorithm = build_algorithm("GLC", min_sample_timesteps_per_iteration=60, **GPU_SETTINGS)
    assert get_learner_metrics(algorithm.train())["reconstruction_loss"] > 0
    with torch.no_grad():
        next(get_team(algorithm).agents[0].heads[col.DECODED].parameters()).fill_(torch.nan)
    with pytest.raises(FloatingPointError, match="The reconstruction loss is nan"):
        algorithm.train()


def test_binary_message_replays_as_sent_under_tf32():
    harness = TeamHarness("GLC", "predator_prey", {}, num_envs=512, hidden_size=128)
    harness.team.cuda()
    collector = RolloutCollector(harness.team, harness.config.make_env(512), 0, on_device=True)
    with use_tf32(True):
        batch = collector.collect_fragment(16).batch
        assert harness.team(batch)[col.MESSAGES].equal(batch[col.MESSAGES])


@every_method
def test_restored_run_resumes_on_gpu_and_cpu(method, build_algorithm, tmp_path):
    algorithm = build_algorithm(method, **GPU_SETTINGS)
    algorithm.train()
    assert is_on_gpu(get_team(algorithm)) and is_on_gpu(algorithm.env_runner.module)
    algorithm.save_to_path(tmp_path / "team")
    saved_weights = load_team(tmp_path / "team").team.state_dict()
    assert_close(
        {name: weights.cpu() for name, weights in get_team(algorithm).state_dict().items()},
        saved_weights,
    )
    for index, settings in enumerate((GPU_SETTINGS, {}, GPU_SETTINGS)):
        restored = build_algorithm(method, min_sample_timesteps_per_iteration=40, **settings)
        restored.restore_from_path(tmp_path / "team")
        assert restored.train()["num_env_steps_sampled_lifetime"] == 60 + 40 * index
        restored.save_to_path(tmp_path / "team")


@pytest.mark.parametrize(
    "actor_settings",
    [
        {"evaluation_interval": 1},
        {"num_env_runners": 1, "num_gpus_per_env_runner": 0.25},
        {"num_learners": 1},
    ],
    ids=["local", "remote runner", "remote learner"],
)
def test_team_learns_signal(actor_settings, build_algorithm, tmp_path):
    sizes = {"num_envs_per_env_runner": 32, "train_batch_size": 160, "minibatch_size": 160}
    algorithm = build_algorithm(
        "GLC", "signal", {}, lr=0.01, **sizes, **actor_settings, **GPU_SETTINGS
    )
    for _ in range(150):
        algorithm.train()
    trained = load_team(algorithm.save_to_path(tmp_path / "team"))
    # With no channel, the success rate is at most 0.25.
    assert evaluate(trained.team, trained.config.make_env, 500)["success_rate"] > 0.5


@every_pipeline
@glc_and_lg_tom
def test_stock_pipeline_trains(pipeline, method, build_algorithm):
    algorithm = build_algorithm(
        add_method(make_ppo_config(pipeline).learners(num_gpus_per_learner=0.25), method)
    )
    learner_metrics = algorithm.train()["learners"]
    for name, team in get_teams(algorithm).items():
        assert is_on_gpu(team) and learner_metrics[name]["language_loss"] > 0


def test_cli_resumes_gpu_checkpoint_without_gpu(tmp_path):
    def run_rllib(*args, **environment_variables):
        program = "from rllib_langcomm.cli.rllib import main; main()"
        command = [sys.executable, "-c", program, *map(str, args), "--json"]
        env = os.environ | {"HOME": str(tmp_path)} | environment_variables
        return json.loads(subprocess.check_output(command, env=env, cwd=tmp_path))

    def train_trial(num_gpus, *args, **environment_variables):
        config = json.dumps(GPU_SETTINGS | {"hidden_size": 16, "num_gpus_per_learner": num_gpus})
        flags = ["--algo", "GLC", "--env", "signal", "--stop", "{timesteps_total: 1}"]
        (trial,) = run_rllib("train", *flags, "--config", config, *args, **environment_variables)[
            "trials"
        ]
        return trial

    first_trial = train_trial(1)
    assert (
        run_rllib("evaluate", first_trial["path"], "--episodes", 5, CUDA_VISIBLE_DEVICES="")[
            "episodes"
        ]
        == 5
    )
    resumed_trial = train_trial(0, "--restore", first_trial["path"], CUDA_VISIBLE_DEVICES="")
    assert resumed_trial["env_steps"] == 2 * first_trial["env_steps"]
