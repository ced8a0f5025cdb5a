"""Training metrics must not favour the episodes that end first."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from helpers.teams import make_config
from rllib_langcomm.runner import BatchedRunner
from rllib_langcomm.training.episode_reporting import (
    EPISODE_BLOCKS,
    EpisodeBlockBuffer,
    EpisodeReporter,
)
from rllib_langcomm.utils import devices

UNTRAINED_SUCCESS_RATE = 0.12
"""Of near-uniform actions in Predator-Prey with `max_steps`=40, over complete episodes."""


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), num_envs=st.integers(1, 6), length=st.integers(1, 9))
def test_blocks_are_complete_and_in_start_order(seed, num_envs, length):
    rng, buffer, released = np.random.default_rng(seed), EpisodeBlockBuffer(num_envs), []
    running, next_ordinal = list(range(num_envs)), num_envs
    for _ in range(10):
        _, env_indices = np.nonzero(rng.random((length, num_envs)) < 0.3)
        ordinals = []
        for env_index in env_indices:
            ordinals.append(running[env_index])
            running[env_index], next_ordinal = next_ordinal, next_ordinal + 1
        blocks = buffer.push(env_indices, {"ordinal": np.array(ordinals)})
        released += [block["ordinal"].tolist() for block in blocks]
        block_count = min(running) // num_envs
        assert released == np.arange(block_count * num_envs).reshape(-1, num_envs).tolist()


def test_a_runner_with_short_episodes_waits_for_the_others():
    def report(lengths_by_worker):
        names = ("episode_len_mean", "bits_per_episode", "steps_per_agent")
        results = [
            {EPISODE_BLOCKS: (index, [dict.fromkeys(names, np.array([n])) for n in lengths])}
            for index, lengths in lengths_by_worker.items()
        ]
        logger = MetricsLogger(root=True)
        logger.aggregate(reporter.resolve_blocks(results))
        return logger.compile().get("episode_len_mean")

    reporter = EpisodeReporter()
    assert report({1: [2, 4], 2: []}) is None
    assert report({1: [6], 2: [10]}) == 6
    assert report({1: []}) == 5  # runner 2 has failed


@pytest.mark.parametrize("path", ["numpy", "device", "two_runners"])
def test_every_iteration_reports_the_true_success_rate_or_none(path, monkeypatch):
    if path == "device":
        monkeypatch.setattr(devices, "HOST_DEVICE_TYPES", frozenset())
    worker_indices = [1, 2] if path == "two_runners" else [0]
    config = make_config(
        "NoComm",
        env_config={"max_steps": 40},
        num_envs_per_env_runner=512 // len(worker_indices),
        rollout_fragment_length=16,
        use_cuda_graph=True,
    )
    runners = [BatchedRunner(config=config, worker_index=index) for index in worker_indices]
    reporter, logger, rates = EpisodeReporter(), MetricsLogger(root=True), []
    for _ in range(8):
        for runner in runners:
            runner.sample()
        logger.aggregate(reporter.resolve_blocks(runner.get_metrics() for runner in runners))
        rates.append(reporter.fill_missing_means(logger.compile())["success_rate"])
    assert runners[0].get_training_collector().on_device == (path == "device")
    assert np.isnan(rates[:2]).all()
    assert rates[2:] == pytest.approx([UNTRAINED_SUCCESS_RATE] * 6, abs=0.05)


def test_results_have_no_success_rate_until_the_first_episodes_end(build_algorithm):
    algorithm = build_algorithm(
        "NoComm",
        env_config={"max_steps": 40},
        num_envs_per_env_runner=256,
        rollout_fragment_length=20,
        train_batch_size=5120,
        minibatch_size=5120,
        lr=1e-9,
    )
    first, second, third = (algorithm.train()["env_runners"] for _ in range(3))
    assert first["num_episodes"] > 0
    assert np.isnan(first["success_rate"])
    assert second["success_rate"] == pytest.approx(UNTRAINED_SUCCESS_RATE, abs=0.06)
    assert third["success_rate"] == second["success_rate"]
