"""Runs the files of examples/mpe, the example of an external env."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from helpers.datasets import MockEmbedder
from helpers.teams import get_learner_metrics
from langcomm_envs import make_game
from rllib_langcomm import Controller, load_team
from rllib_langcomm.tune.algorithms import build_config
from rllib_langcomm.tune.files import parse_experiments, read_entries

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples/mpe"


@pytest.fixture(autouse=True)
def add_example_to_path(working_directory, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE_DIRECTORY)


def load_first_config(file_name, env_steps, **settings):
    flags = {"config": {"min_sample_timesteps_per_iteration": env_steps} | settings}
    experiment, *_ = parse_experiments(read_entries(EXAMPLE_DIRECTORY / file_name), flags).values()
    return build_config(experiment.trial_config)


def test_env_channel_is_disabled_and_observations_have_text_and_keys():
    env = make_game("speaker_listener:make", seed=0)
    view = env.reset()
    assert view.action_mask.sum(-1).tolist() == [[1, 5]]
    (goal,), (listener_key,) = env.compute_keys(view.obs[0])
    colour = env.key_fields[0].values[goal]
    assert env.describe(view, 0, 0) == f"The goal is the {colour} landmark.\nLegal actions: stay."
    assert listener_key == -1
    assert f"red landmark is {view.obs[0, 1, 2]:.1f} right" in env.describe(view, 0, 1)


def test_speaker_trained_on_scripted_dataset_names_the_goal(build_algorithm, tmp_path):
    dataset = import_module("make_dataset").collect(MockEmbedder(), episodes=8)
    assert dataset.info.results.episode_return_mean > -30  # A random policy scores about -80.
    dataset.save("speaker_listener.parquet")
    algorithm = build_algorithm(load_first_config("speaker_listener.yaml", env_steps=3200))
    assert get_learner_metrics(algorithm.train())["lookup_hit_rate"] > 0.9
    trained = load_team(algorithm.save_to_path(tmp_path / "saved"))
    controller = Controller(trained, env := import_module("speaker_listener").make())
    for seed in range(8):
        obs, _ = env.reset(seed=seed)
        controller.reset()
        controller.act(obs)
        colour = ("red", "green", "blue")[obs["speaker_0"].argmax()]
        assert controller.sentences()["speaker_0"] == f"The goal is {colour}."


@pytest.mark.parametrize(("continuous", "entropy"), [(False, np.log(5)), (True, 5 * 0.942)])
def test_spread_initial_policy_has_high_entropy(continuous, entropy, build_algorithm):
    sizes = {"num_envs_per_env_runner": 4, "train_batch_size": 100}
    config = load_first_config(
        "spread.yaml", 0, env_config={"continuous_actions": continuous}, **sizes
    )
    assert get_learner_metrics(build_algorithm(config).train())["entropy"] == pytest.approx(
        entropy, rel=0.1
    )
