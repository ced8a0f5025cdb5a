"""Integration with RLlib: seeds, workers, evaluation, connectors and Tune."""

import os

import numpy as np
import psutil
import pytest
import torch
from ray import cloudpickle, tune
from ray.rllib.connectors.connector_v2 import ConnectorV2

from helpers.experiments import assert_only_loopback
from helpers.teams import (
    TINY,
    capture_samples,
    get_learner,
    get_learner_metrics,
    get_team,
    make_config,
)
from rllib_langcomm import (
    GLC,
    GLCConfig,
    TeamAlgorithm,
    TeamConfig,
    evaluate,
    find_checkpoints,
    load_team,
)
from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.runner import BatchedRunner

ENV_STEPS = "num_env_steps_sampled_lifetime"


def flatten_weights(team):
    return torch.cat([weights.flatten() for weights in team.state_dict().values()])


class SetRewardsTo100(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        batch["default_policy"][col.REWARDS].fill_(100)
        return batch


@pytest.mark.parametrize("method", ["GLC", "LGToM"])
def test_training_is_deterministic_given_seed(method, build_algorithm):
    def train_weights(seed):
        algorithm = build_algorithm(method, "signal", seed=seed, num_epochs=2, minibatch_size=10)
        for _ in range(3):
            algorithm.train()
        return flatten_weights(get_team(algorithm))

    expected = train_weights(1)
    assert not torch.equal(train_weights(2), expected)
    assert torch.equal(train_weights(1), expected)


def test_first_gradient_step_is_on_policy_and_env_steps_are_counted(build_algorithm):
    algorithm = build_algorithm("IC3Net", train_batch_size=40, minibatch_size=40, lr=0.05)
    for iteration in (1, 2, 3):
        result = algorithm.train()
        assert get_learner_metrics(result)["policy_kl"] == pytest.approx(0, abs=1e-6)
        assert get_learner_metrics(result)["message_policy_kl"] == pytest.approx(0, abs=1e-6)
        assert result[ENV_STEPS] == 40 * iteration


def test_epochs_and_minibatches_count_env_steps(build_algorithm):
    algorithm = build_algorithm("NoComm", optimizer_name="adam", num_epochs=3, minibatch_size=10)
    algorithm.train()
    (adam,) = get_learner(algorithm)._named_optimizers.values()
    assert {int(state["step"]) for state in adam.state.values()} == {6}


def test_remote_runners_have_distinct_seeds_and_learners_stay_synchronized(build_algorithm):
    algorithm = build_algorithm("GLC", num_env_runners=2, num_learners=2, train_batch_size=40)
    runners, learners = algorithm.env_runner_group, algorithm.learner_group

    def get_weights():
        results = learners.foreach_learner(
            lambda learner: learner.module.get_state()["default_policy"]
        )
        return [result.get() for result in results]

    observations = runners.foreach_env_runner(
        lambda runner: runner.sample()[0].batch["obs"][:, 0], local_env_runner=False
    )
    assert not np.array_equal(*observations)
    rollout = BatchedRunner(config=algorithm.config, worker_index=2).sample()[0]
    assert np.array_equal(rollout.batch[col.OBS][:, 0], observations[1])

    initial_weights = get_weights()[0]
    assert get_learner_metrics(algorithm.train())["lookup_hit_rate"] > 0.9
    adam_states = learners.foreach_learner(
        lambda learner: list(learner.get_optimizer(optimizer_name="adam").state.values())
    )
    assert {int(state["step"]) for result in adam_states for state in result.get()} == {2}
    process_ids = learners.foreach_learner(lambda _: os.getpid())
    assert_only_loopback([psutil.Process(result.get()) for result in process_ids])
    first_weights, second_weights = get_weights()
    assert all(np.array_equal(first_weights[name], second_weights[name]) for name in first_weights)
    assert not any(
        np.array_equal(first_weights[name], initial_weights[name]) for name in first_weights
    )
    for runner_weights in runners.foreach_env_runner(lambda runner: runner.module.get_state()):
        assert all(
            np.array_equal(runner_weights[name], first_weights[name]) for name in runner_weights
        )


def test_evaluation_runs_at_its_interval_and_on_demand(build_algorithm):
    algorithm = build_algorithm(
        "GLC", "signal", evaluation_interval=2, evaluation_duration=7, message_size=5
    )
    first, second = algorithm.train(), algorithm.train()
    assert "evaluation" not in first
    for metrics in (second["evaluation"]["env_runners"], algorithm.evaluate()["env_runners"]):
        assert (metrics["num_episodes"], metrics["num_env_steps_sampled"]) == (7, 28)
        assert (metrics["episode_len_mean"], metrics["bits_per_step"]) == (4, 5)
    assert algorithm.train()[ENV_STEPS] == 60


def test_evaluation_duration_may_exceed_max_fragment_length(build_algorithm):
    algorithm = build_algorithm(
        "NoComm",
        "signal",
        evaluation_interval=1,
        evaluation_duration=4100,
        evaluation_duration_unit="timesteps",
    )
    assert algorithm.evaluate()["env_runners"]["num_episodes"] == 1025


def test_reported_means_weight_episodes_equally(build_algorithm):
    algorithm = build_algorithm(
        "NoComm",
        env_config={"size": 2, "n_predators": 1, "max_steps": 9},
        rollout_fragment_length=2,
        train_batch_size=8,
        min_sample_timesteps_per_iteration=80,
    )
    samples = capture_samples(algorithm)
    metrics = algorithm.train()["env_runners"]
    done_flags = [
        rollout.batch[col.TERMINATEDS] | rollout.batch[col.TRUNCATEDS] for (rollout,) in samples
    ]
    dones_by_env = np.concatenate(done_flags, axis=1)
    episodes, running = [], []
    for env_index, dones in enumerate(dones_by_env[..., 0]):
        starts = np.append(0, np.flatnonzero(dones) + 1)
        episodes += zip(starts, [env_index] * len(starts), np.diff(starts), strict=False)
        running.append((starts[-1], env_index))
    assert metrics["num_episodes"] == len(episodes)
    # Whole blocks of 4 are reported, out of the episodes that started before any running one.
    lengths = [length for *start, length in sorted(episodes) if tuple(start) < min(running)]
    assert metrics["episode_len_mean"] == pytest.approx(np.mean(lengths[: len(lengths) // 4 * 4]))


def test_evaluation_completes_every_started_episode():
    config = make_config("NoComm", env_config={"size": 2, "n_predators": 1, "max_steps": 99})
    metrics = evaluate(config.build_catalog().build_team(), config.make_env, episodes=2000)
    # On a 2 x 2 grid, a random walk's expected hitting time is 7.5 steps from a cell adjacent to
    # the prey, and 10 from the diagonal cell.
    assert metrics["episodes"] == 2000
    assert metrics["episode_len_mean"] == pytest.approx((7.5 + 7.5 + 10) / 3, abs=0.5)


def test_user_learner_connector_runs_before_method_connectors(build_algorithm):
    config = make_config("NoComm", "signal", gamma=0, reward_weights={"reward": 1})
    config.training(centre_values=False)
    algorithm = build_algorithm(config.learners(learner_connector=lambda *_: SetRewardsTo100()))
    assert get_learner_metrics(algorithm.train())["vf_loss"] == pytest.approx(100**2, rel=0.02)


def test_non_finite_loss_raises_with_its_name_before_weights_update(build_algorithm):
    algorithm = build_algorithm("GLC", "signal", reconstruction_weight=0.1)
    team = get_team(algorithm)
    with torch.no_grad():
        for weights in team.agents[0].heads[col.DECODED].parameters():
            weights.fill_(torch.nan)
    with pytest.raises(FloatingPointError, match="The reconstruction loss is nan"):
        algorithm.train()
    assert team.agents[0].policy.weight.isfinite().all()


def test_custom_method_trains_after_pickle_round_trip(build_algorithm):
    class DecayLoss(LossTerm):
        name, reads = "decay", frozenset({col.BELIEFS})

        def __call__(self, data, log):
            return 3 + 0 * data[col.BELIEFS].sum()

    class CustomConfig(TeamConfig):
        losses = (DecayLoss,)

    class CustomAlgorithm(TeamAlgorithm):
        config_class = CustomConfig

    config = cloudpickle.loads(cloudpickle.dumps(CustomConfig))().environment("signal")
    algorithm = build_algorithm(config.update_from_dict(TINY))
    assert type(algorithm).__name__ == "CustomAlgorithm"
    assert get_learner_metrics(algorithm.train())["decay_loss"] == 3


def test_tune_runs_config_object_and_saves_checkpoint(ray_cluster, tmp_path):
    config = (
        GLCConfig()
        .environment("signal")
        .env_runners(num_envs_per_env_runner=4, rollout_fragment_length=4)
        .training(hidden_size=16, train_batch_size=16, message_size=tune.grid_search([5]))
        .reporting(min_sample_timesteps_per_iteration=0)
    )
    run_config = tune.RunConfig(
        storage_path=str(tmp_path),
        stop={ENV_STEPS: 32},
        verbose=0,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
    )
    (result,) = tune.Tuner(GLC, param_space=config, run_config=run_config).fit()
    assert result.error is None
    assert result.metrics["env_runners"]["bits_per_step"] == 5
    (checkpoint,) = find_checkpoints(tmp_path)
    assert load_team(checkpoint).description.env_steps == 32
