"""Builds small teams, and collects training batches from them."""

import numpy as np
import pytest
import torch
import tree

from helpers.shifts_env import SHIFTS, make_shifts_dataset
from rllib_langcomm.methods import METHODS
from rllib_langcomm.training.evaluation import make_collector

COMMUNICATING_METHODS = [name for name in METHODS if name != "NoComm"]
DELAYED_MESSAGE_METHODS = [name for name in COMMUNICATING_METHODS if name != "InfoPG"]

every_method = pytest.mark.parametrize("method", METHODS)
shared_and_separate_weights = pytest.mark.parametrize(
    "shared", [True, False], ids=["shared", "separate"]
)

TINY = {
    "hidden_size": 16,
    "num_envs_per_env_runner": 4,
    "rollout_fragment_length": 5,
    "train_batch_size": 20,
    "minibatch_size": 20,
    "num_epochs": 1,
    "lr": 1e-3,
    "min_sample_timesteps_per_iteration": 0,
    "seed": 0,
}


def make_config(method, env="predator_prey", env_config=None, **settings):
    """Returns a config with one small update per iteration; default episodes have 4 steps."""
    config = METHODS[method].get_default_config()
    if env_config is None and env != SHIFTS:
        env_config = {"max_steps": 4}
    # Tests give every method the same settings.
    config.training(allow_unused_settings=True)
    return config.environment(env, env_config=env_config or {}).update_from_dict(TINY | settings)


class TeamHarness:
    """A method's catalog, team and rollout collector, without an Algorithm."""

    def __init__(
        self,
        method,
        env="predator_prey",
        env_config=None,
        num_envs=8,
        perturbation_stddev=0.15,
        **settings,
    ):
        if env == SHIFTS:
            settings["lookup"] = "nearest"
        self.config = config = make_config(method, env, env_config, **settings)
        config.validate()
        self.catalog = config.build_catalog()
        if env == SHIFTS:
            self.catalog.context.dataset = make_shifts_dataset()
        torch.manual_seed(0)
        self.team = self.catalog.build_team()
        # At initialization, outputs barely depend on inputs, which would hide an information leak.
        perturb_parameters(self.team, perturbation_stddev)
        self.collector = make_collector(
            self.team, config.make_env, num_envs, np.random.SeedSequence(0)
        )

    def collect_batch(self, steps=7):
        return tree.map_structure(torch.from_numpy, self.collector.collect_fragment(steps).batch)

    @torch.no_grad()
    def run_connectors(self, batch):
        """Returns a copy of `batch` with the columns that the method's connectors add."""
        batch = dict(batch)
        for connector in self.catalog.connectors:
            batch |= connector.compute(batch, self.team, {})
        return batch

    def compute_losses_and_gradients(self, batch):
        # Restore each connector's buffer and RNG state, so that repeated calls are identical.
        saved_states = [connector.get_state() for connector in self.catalog.connectors]
        data = self.run_connectors(batch)
        for connector, state in zip(self.catalog.connectors, saved_states, strict=True):
            connector.set_state(state)
        data |= self.team(data)
        losses = {term.name: term(data, {}) for term in self.catalog.terms}
        names, parameters = zip(*self.team.named_parameters(), strict=True)
        gradients = torch.autograd.grad(sum(losses.values()), parameters)
        return losses | dict(zip(names, gradients, strict=True))


@torch.no_grad()
def perturb_parameters(module, stddev):
    for parameter in module.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=stddev)


def assert_close(actual, expected):
    """Asserts equality up to float32 rounding error."""
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-5)


def tensors_differ(first, second):
    return bool((first - second).abs().max() > 1e-3)


def capture_samples(algorithm):
    """Returns a list to which each `sample()` call on the local runner appends its rollouts."""
    samples, sample = [], algorithm.env_runner.sample
    algorithm.env_runner.sample = lambda: samples.append(sample()) or samples[-1]
    return samples


def get_learner(algorithm):
    return algorithm.learner_group._learner


def get_team(algorithm):
    return get_learner(algorithm).module["default_policy"].team


def get_learner_metrics(result):
    return result["learners"]["default_policy"]
