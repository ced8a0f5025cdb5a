"""`RolloutCollector` with `on_device`, on CPU tensors."""

import numpy as np
import pytest
import torch
import tree

from helpers.replay_graph import ReplayGraph
from helpers.teams import TeamHarness, assert_close
from rllib_langcomm import columns as col
from rllib_langcomm.training.rollout_collector import RolloutCollector
from rllib_langcomm.utils import devices

NUM_ENVS, LENGTH = 8, 5
VIEWS = ("view", "final")
every_env = pytest.mark.parametrize(
    ("env_name", "env_config"),
    [
        ("predator_prey", {"size": 2, "n_predators": 2, "max_steps": 4}),
        ("signal", {}),
        ("usar", {"rules": "scout", "max_steps": 7}),
        ("coin_game", {"max_steps": 7, "spawn_prob": 0.2}),
    ],
)


@pytest.fixture(autouse=True)
def treat_cpu_as_device(monkeypatch):
    monkeypatch.setattr(devices, "HOST_DEVICE_TYPES", frozenset())


def make_device_collector(harness):
    return RolloutCollector(harness.team, harness.config.make_env(NUM_ENVS), 0, on_device=True)


@every_env
def test_replayed_fragments_and_statistics_match_eager_ones(env_name, env_config):
    harness = TeamHarness("IC3Net", env_name, env_config)
    eager, replayed = make_device_collector(harness), make_device_collector(harness)
    for collector in (eager, replayed):
        collector.statistics.queue_fragment(collector.collect_fragment(LENGTH).episode_records)
    with ReplayGraph() as graph:
        rollout = replayed.collect_fragment(LENGTH)
    for _ in range(3):
        expected = eager.collect_fragment(LENGTH)
        torch.testing.assert_close(rollout.batch, expected.batch, rtol=0, atol=0)
        eager.statistics.queue_fragment(expected.episode_records)
        replayed.statistics.queue_fragment(rollout.episode_records)
        graph.replay()
    metrics = replayed.statistics.take()
    assert len(metrics["episode_len_mean"]) >= 2 * NUM_ENVS
    np.testing.assert_equal(metrics, eager.statistics.take())


@every_env
def test_device_fragments_match_numpy_fragments_of_the_same_steps(env_name, env_config):
    harness = TeamHarness("IC3Net", env_name, env_config, num_envs=NUM_ENVS)
    device, host = make_device_collector(harness), harness.collector

    def to_numpy(view):
        return type(view)(**tree.map_structure(lambda values: values.numpy().copy(), vars(view)))

    # The host collector receives the device env's steps, and acts with the same noise.
    steps, generator_states, step_device_env = [], [], device.env.step

    def record_step(actions):
        step = step_device_env(actions)
        fields = {name: values for name, values in vars(step).items() if name not in VIEWS}
        fields = tree.map_structure(
            lambda values: values if values is None else values.numpy(), fields
        )
        steps.append(type(step)(to_numpy(step.view), to_numpy(step.final), **fields))
        generator_states.append(device.generator.get_state())
        return step

    def replay_step(actions):
        host.generator.set_state(generator_states.pop(0))
        return steps.pop(0)

    device.env.step, host.env.step, host.view = record_step, replay_step, to_numpy(device.view)
    for _ in range(3):
        host.generator.set_state(device.generator.get_state())
        rollout = device.collect_fragment(LENGTH)
        device.statistics.queue_fragment(rollout.episode_records)
        assert len(rollout) == NUM_ENVS * LENGTH
        assert_close(rollout.batch, harness.collect_batch(LENGTH))
    assert rollout.batch[col.FIRST].any()
    np.testing.assert_equal(device.statistics.take(), host.statistics.take())
