"""Every method with a channel solves Signal. With no channel, accuracy is at chance level."""

import pytest

from helpers.teams import COMMUNICATING_METHODS, get_team
from rllib_langcomm import evaluate

FAST_SETTINGS = {
    "hidden_size": 32,
    "num_envs_per_env_runner": 512,
    "rollout_fragment_length": 2,
    "train_batch_size": 1024,
    "minibatch_size": 1024,
    "min_sample_timesteps_per_iteration": 10_240,
    "optimizer_name": "muon",
    "lr": 0.01,
    # Communication emerges sooner with a small entropy bonus. A large one later keeps listeners
    # exploring all 4 actions; otherwise a method can converge to 3, with a success rate of 9/16.
    "entropy_coeff": [[0, 0.01], [100_000, 0.01], [180_000, 0.2]],
}


def train_until_solved(algorithm, max_iterations):
    for _ in range(max_iterations):
        # Evaluate too, since at this learning rate the last update can lower the success rate.
        training_success_rate = algorithm.train()["env_runners"]["success_rate"]
        if training_success_rate > 0.97 and evaluate_team(algorithm, seed=1)["success_rate"] > 0.97:
            break


def evaluate_team(algorithm, **options):
    return evaluate(get_team(algorithm), algorithm.config.make_env, 1000, **options)


def assert_chance_level(metrics):
    """Each agent is correct with probability 1/4, so both are with probability at most 1/4."""
    assert metrics["episode_return_mean"] == pytest.approx(2 / 4, abs=0.1)
    assert metrics["success_rate"] < 0.3


@pytest.mark.parametrize("method", COMMUNICATING_METHODS)
def test_method_solves_signal_and_fails_when_muted(method, build_algorithm):
    algorithm = build_algorithm(method, "signal", {"max_steps": 2}, **FAST_SETTINGS)
    train_until_solved(algorithm, 45)
    assert evaluate_team(algorithm)["success_rate"] > 0.95
    assert_chance_level(evaluate_team(algorithm, mute=True))


def test_no_comm_stays_at_chance_level(build_algorithm):
    algorithm = build_algorithm("NoComm", "signal", {"max_steps": 2}, **FAST_SETTINGS)
    train_until_solved(algorithm, 10)
    assert_chance_level(evaluate_team(algorithm))
