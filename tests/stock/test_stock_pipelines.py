"""Adding a method to a PPOConfig preserves the user's connectors, callbacks and modules."""

import os
import runpy
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import tree
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.test_utils import check

from helpers.shifts_env import SHIFTS, make_shifts_dataset
from helpers.stock import (
    SEPARATE_MODULES,
    SHARED_MODULE,
    TEAM_MODULE,
    add_method,
    get_agent_steps,
    glc_and_lg_tom,
    make_learner_batches,
    make_ppo_config,
    team_and_separate_modules,
)
from helpers.teams import assert_close, get_learner
from langcomm_data.dataset import load_dataset
from langcomm_envs import make_game
from rllib_langcomm import columns as col

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("example", ["team_module.py", "agent_modules.py"])
def test_example_solves_signal(example, ray_cluster):
    # With no channel, the success rate is at most 0.25.
    script_globals = runpy.run_path(str(EXAMPLES_DIRECTORY / example), run_name="__main__")
    assert script_globals["success_rate"] > 0.9


class CallCounter(ConnectorV2):
    call_count = 0

    def __call__(self, *, batch, **kwargs):
        self.call_count += 1
        return batch


class NegateObservations(SingleAgentObservationPreprocessor):
    def preprocess(self, observation, episode):
        return observation | {"obs": -observation["obs"]}


class EpisodeCounter(RLlibCallback):
    def on_episode_end(self, *, metrics_logger, **kwargs):
        metrics_logger.log_value("episode_count", 1, reduce="sum")


class UpdateCountingLearner(PPOTorchLearner):
    update_count = 0

    def after_gradient_based_update(self, *, timesteps):
        super().after_gradient_based_update(timesteps=timesteps)
        self.update_count += 1


@team_and_separate_modules
def test_user_connectors_callbacks_and_learner_class_are_called(pipeline, build_algorithm):
    config = (
        make_ppo_config(pipeline, "signal")
        .callbacks(EpisodeCounter)
        .learners(learner_class=UpdateCountingLearner)
    )
    config.env_runners(
        env_to_module_connector=lambda *_: NegateObservations(),
        module_to_env_connector=lambda *_: CallCounter(),
    )
    algorithm = build_algorithm(add_method(config, "GLC"))
    result = algorithm.train()
    assert result["env_runners"]["episode_count"] == 5
    assert algorithm.env_runner._module_to_env[CallCounter][0].call_count >= 10
    assert get_learner(algorithm).update_count == 1
    for batch in make_learner_batches(algorithm, algorithm.env_runner.sample()).values():
        # The network reads the preprocessed observation, and the lookup reads the raw one.
        assert batch[col.OBS].min() < 0
        mask = batch[col.MASK]
        raw_obs, targets = batch[col.RAW_OBS][mask], batch[col.MESSAGE_TARGETS][mask]
        actions, symbols = batch[col.ACTIONS][mask], raw_obs[:, :4]
        assert symbols.unique().tolist() == [0, 1]
        for symbol, action, target in zip(symbols, actions, targets, strict=True):
            has_same_symbol = (symbols == symbol).all(-1)
            assert (targets[has_same_symbol & (actions == action)] == target).all()
            assert (targets[~has_same_symbol] != target).any(-1).all()


class AddRewardBonus(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes, False):
            rewards = episode.get_rewards() + 6
            self.add_n_batch_items(batch, "rewards", rewards, len(episode), episode)
        return batch


@team_and_separate_modules
def test_reward_added_by_user_connector_reaches_training_rewards(pipeline, build_algorithm):
    config = make_ppo_config(pipeline, SHIFTS).learners(
        learner_connector=lambda *_: AddRewardBonus()
    )
    algorithm = build_algorithm(add_method(config, "AEComm"))
    batches = make_learner_batches(algorithm, algorithm.env_runner.sample(num_episodes=1)).values()
    # In this env, reward equals action. A team's bonus is divided among 3 agents, then 2.
    bonus = get_agent_steps(2, col.TRAINING_REWARDS, *batches) - get_agent_steps(
        2, col.ACTIONS, *batches
    )
    assert_close(
        bonus, torch.tensor([6.0] * 4 if pipeline == SEPARATE_MODULES else [2.0, 2.0, 3.0, 3.0])
    )


@glc_and_lg_tom
def test_stock_policy_trains_with_ppo_and_sends_no_messages(method, build_algorithm):
    *communicating_agents, stock_agent = make_game("predator_prey").agents
    algorithm = build_algorithm(
        add_method(make_ppo_config(SEPARATE_MODULES), method, policies=communicating_agents)
    )
    learner_metrics = algorithm.train()["learners"]
    assert isinstance(algorithm.get_module(stock_agent), DefaultPPOTorchRLModule)
    assert (
        "mean_kl_loss" in learner_metrics[stock_agent]
        and "language_loss" not in learner_metrics[stock_agent]
    )
    assert all(learner_metrics[name]["language_loss"] > 0 for name in communicating_agents)
    batch = make_learner_batches(algorithm, algorithm.env_runner.sample())[communicating_agents[0]]
    for column in (col.PRESENT, col.MESSAGES):
        assert [bool(values.any()) for values in batch[column].unbind(2)] == [True, True, False]


def test_ppo_trains_user_specified_module(build_algorithm):
    config = make_ppo_config(SEPARATE_MODULES, "helpers.relay_env:Relay")
    spec = RLModuleSpec(model_config={"fcnet_hiddens": [7]})
    config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs={"sprinter": spec}))
    config.training(train_batch_size_per_learner=90, minibatch_size=90, num_epochs=8, lr=0.03)
    config.reporting(metrics_num_episodes_for_smoothing=30)
    algorithm = build_algorithm(add_method(config, "AEComm", policies=["walker"]))
    assert algorithm.get_module("sprinter").model_config["fcnet_hiddens"] == [7]
    # The sprinter acts once per episode, for a reward of 5 or 6.
    returns = [algorithm.train()["env_runners"]["module_episode_returns_mean"] for _ in range(5)]
    assert returns[0]["sprinter"] < 5.8 and returns[-1]["sprinter"] > 5.9


def test_ppo_settings_are_read_when_learner_is_built(build_algorithm):
    config = add_method(make_ppo_config(SEPARATE_MODULES, "signal"), "AEComm").training(
        lr=[[0, 0.01], [100, 0.0]]
    )
    config.multi_agent(algorithm_config_overrides_per_module={"bob": {"lr": 0.5}})
    learner_metrics = build_algorithm(config).train()["learners"]
    learning_rates = [learner_metrics[name]["adam_learning_rate"] for name in ("alice", "bob")]
    assert learning_rates == pytest.approx([0.009, 0.5])


def test_two_learners_stay_synchronized_and_killed_runner_restarts(build_algorithm, tmp_path):
    load_dataset("builtin:pp_v1").save(path := tmp_path / "dataset.parquet")
    config = make_ppo_config(SHARED_MODULE).env_runners(num_env_runners=1, sample_timeout_s=300)
    config.fault_tolerance(delay_between_env_runner_restarts_s=0)
    config = add_method(config.learners(num_learners=2), "GLC", dataset=path)
    path.unlink()
    algorithm = build_algorithm(config)

    def get_weights():
        states = algorithm.learner_group.foreach_learner(lambda learner: learner.module.get_state())
        return [
            np.concatenate([array.ravel() for array in tree.flatten(state.get())])
            for state in states
        ]

    initial_weights, _ = get_weights()
    learner_metrics = algorithm.train()["learners"]
    hit_rates = [
        metrics["lookup_hit_rate"]
        for metrics in learner_metrics.values()
        if "lookup_hit_rate" in metrics
    ]
    assert hit_rates == [1]
    first_weights, second_weights = get_weights()
    assert np.array_equal(first_weights, second_weights)
    assert not np.array_equal(first_weights, initial_weights)

    def get_runner_pids():
        group = algorithm.env_runner_group
        return group.foreach_env_runner(lambda _: os.getpid(), local_env_runner=False)

    (killed_pid,) = get_runner_pids()
    os.kill(killed_pid, signal.SIGKILL)
    deadline = time.monotonic() + 120
    while np.array_equal(get_weights()[0], first_weights):
        assert time.monotonic() < deadline
        algorithm.train()
    assert get_runner_pids() not in ([], [killed_pid])


@pytest.mark.parametrize(
    ("pipeline", "method"), [(TEAM_MODULE, "GLC"), (SEPARATE_MODULES, "LGToM")]
)
def test_checkpoint_restores_and_resumes_without_dataset_file(
    pipeline, method, build_algorithm, tmp_path
):
    make_shifts_dataset().save(path := tmp_path / "shifts.parquet")
    algorithm = build_algorithm(
        add_method(make_ppo_config(pipeline, SHIFTS), method, dataset=path, lookup="nearest")
    )
    algorithm.train()
    checkpoint_path = algorithm.save_to_path(tmp_path / "checkpoint")
    path.unlink()

    restored = Algorithm.from_checkpoint(checkpoint_path)
    components = ["rl_module", "optimizer"]
    saved_state = get_learner(algorithm).get_state(components)
    check(get_learner(restored).get_state(components), saved_state, rtol=0)
    for name, weights in saved_state["rl_module"].items():
        runner_weights = restored.get_module(name).get_state()
        assert all(np.array_equal(runner_weights[key], weights[key]) for key in runner_weights)
    result = restored.train()
    restored.stop()
    assert result["env_runners"]["num_env_steps_sampled_lifetime"] == 20
    assert all(
        result["learners"][name]["lookup_hit_rate"] == 1 for name in saved_state["rl_module"]
    )
