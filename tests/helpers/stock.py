"""Builds small teams under a plain PPOConfig, and reads their learners' batches."""

from copy import deepcopy

import pytest
import torch
from ray.rllib.algorithms.ppo import PPOConfig

from helpers.teams import get_learner
from langcomm_envs import make_game
from rllib_langcomm import Settings
from rllib_langcomm import columns as col
from rllib_langcomm.stock import with_agent_modules, with_team_module

TEAM_MODULE, SEPARATE_MODULES, SHARED_MODULE = "team_module", "separate_modules", "shared_module"

every_pipeline = pytest.mark.parametrize("pipeline", [TEAM_MODULE, SEPARATE_MODULES, SHARED_MODULE])
team_and_separate_modules = pytest.mark.parametrize("pipeline", [TEAM_MODULE, SEPARATE_MODULES])
glc_and_lg_tom = pytest.mark.parametrize("method", ["GLC", "LGToM"])


def make_ppo_config(pipeline, env="predator_prey", env_config=None, max_seq_len=5):
    """One small update per iteration, with the default `gamma`, `lambda_` and `entropy_coeff`."""
    if env_config is None:
        env_config = {"max_steps": 4} if env == "predator_prey" else {}
    defaults = Settings()
    config = (
        PPOConfig()
        .environment(env, env_config=env_config)
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=10, minibatch_size=10, num_epochs=1, lr=1e-3)
        .training(gamma=defaults.gamma, lambda_=defaults.lambda_)
        .training(entropy_coeff=defaults.entropy_coeff)
        .rl_module(model_config={"max_seq_len": max_seq_len, "fcnet_hiddens": [8]})
        .debugging(seed=0, log_sys_usage=False)
    )
    if pipeline == SEPARATE_MODULES:
        agents = set(make_game(env, env_config).agents)
        config.multi_agent(policies=agents, policy_mapping_fn=lambda agent, *_, **__: agent)
    if pipeline == SHARED_MODULE:
        config.multi_agent(policies={"all"}, policy_mapping_fn=lambda *_, **__: "all")
    return config


def add_method(config, method, **settings):
    configure = with_agent_modules if config.is_multi_agent else with_team_module
    return configure(config, method, hidden_size=16, allow_unused_settings=True, **settings)


def get_teams(algorithm):
    return {module_id: module.team for module_id, module in get_learner(algorithm).module.items()}


def sync_runner_weights(algorithm):
    algorithm.env_runner_group.sync_weights(from_worker_or_learner_group=algorithm.learner_group)


def make_learner_batches(algorithm, episodes):
    """Returns a batch per module id. Copies `episodes`, which PPO's connectors mutate."""
    learner = get_learner(algorithm)
    return learner._learner_connector(rl_module=learner.module, episodes=deepcopy(episodes))


def compute_losses(algorithm, module_id, batch):
    learner = get_learner(algorithm)
    data = batch | learner.module[module_id].forward_train(batch)
    return {term.name: term(data, {}) for term in learner.get_catalog(module_id).terms}


def get_agent_steps(agent_index, column, *batches):
    """Returns the values of `column` at the steps in which the agent was active, in order."""
    return torch.cat(
        [batch[column][:, :, agent_index][batch[col.MASK][:, :, agent_index]] for batch in batches]
    )
