"""Parsing of experiment files into trial configs."""

import pytest

from helpers.experiments import make_experiment
from rllib_langcomm.tune.examples import find_example, list_examples
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.files import parse_experiments, read_entries
from rllib_langcomm.tune.validation import ValidatedExperiment


def validate_entry(entry, **overrides):
    return ValidatedExperiment(Experiment.parse(entry, overrides))


def test_config_override_is_merged_and_stop_override_replaces():
    config = {"env_config": {"size": 7, "vision": 1}, "lr": {"grid_search": [1, 2]}, "seed": 3}
    overrides = {"config": {"env_config": {"vision": 0}, "lr": {"choice": [4]}}, "stop": {"b": 2}}
    experiment = Experiment.parse({"run": "GLC", "stop": {"a": 1}, "config": config}, overrides)
    assert experiment.stop == {"b": 2}
    assert experiment.config == {
        "env_config": {"size": 7, "vision": 0},
        "lr": {"choice": [4]},
        "seed": 3,
    }


@pytest.mark.parametrize(
    ("overrides", "retained"), [({}, {"mode": "max"}), ({"scheduler": "pbt"}, {})]
)
def test_scheduler_options_are_merged_unless_the_scheduler_changes(overrides, retained):
    entry = make_experiment(scheduler="asha", scheduler_config={"mode": "max", "metric": "old"})
    experiment = Experiment.parse(entry, overrides | {"scheduler_config": {"metric": "new"}})
    assert experiment.scheduler_config == retained | {"metric": "new"}


def test_legacy_and_nested_stop_keys_are_normalized():
    stop = {
        "timesteps_total": 9,
        "sampler_results/episode_reward_mean": 8,
        "env_runners": {"success_rate": 0.5},
        "learners/default_policy/language_loss": 7,
    }
    assert validate_entry(make_experiment(stop=stop)).stop == {
        "num_env_steps_sampled_lifetime": 9,
        "env_runners/episode_return_mean": 8,
        "env_runners/success_rate": 0.5,
        "learners/default_policy/language_loss": 7,
    }


def test_num_samples_with_fixed_seed_uses_consecutive_seeds():
    configs = validate_entry(
        make_experiment({"seed": 5}), num_samples=3
    ).search_space.generate_trial_configs()
    assert [config["seed"] for config in configs] == [5, 6, 7]


def test_each_distribution_sample_is_combined_with_every_seed():
    config = {"seed": {"grid_search": [0, 1]}, "lr": {"loguniform": [1e-4, 1e-2]}}
    configs = list(
        validate_entry(make_experiment(config), num_samples=2).search_space.generate_trial_configs()
    )
    rates = [config["lr"] for config in configs]
    assert [config["seed"] for config in configs] == [0, 1, 0, 1]
    assert rates[0] == rates[1] != rates[2] == rates[3]


def test_checkpoint_config_key_is_parsed():
    keys = {"checkpoint_frequency": 5, "num_to_keep": 2}
    config = validate_entry(make_experiment(checkpoint_config=keys)).checkpoint_config
    assert (config.checkpoint_frequency, config.num_to_keep) == (5, 2)


@pytest.mark.parametrize("name", list_examples())
def test_example_is_valid_with_one_cpu(name):
    for experiment in parse_experiments(read_entries(find_example(name)), {}).values():
        assert ValidatedExperiment(experiment, {"CPU": 1}).stop
