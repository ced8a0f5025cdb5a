"""Resources, timeouts and minibatches of remote runners and learners."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
import ray
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator

from helpers.teams import make_config
from langcomm_envs import InputError
from rllib_langcomm.training import actor_resources
from rllib_langcomm.training.minibatches import plan_minibatches


@pytest.mark.parametrize("key", ["num_env_runners", "evaluation_num_env_runners"])
def test_more_actors_than_cpus_are_rejected(build_algorithm, key):
    with pytest.raises(InputError, match=r"require 9 CPU, but the local cluster has 8"):
        build_algorithm("NoComm", "signal", num_learners=1, **{key: 8})


def test_cpus_that_stay_reserved_are_rejected(ray_cluster, monkeypatch):
    monkeypatch.setattr(actor_resources, "RELEASE_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(ray, "available_resources", lambda: {"CPU": 1})
    with pytest.raises(InputError, match="only 1 of 8 are free"):
        make_config("NoComm", "signal", num_env_runners=2).build_algo()


def test_slow_runner_is_awaited_unless_a_timeout_is_set(build_algorithm):
    algorithm = build_algorithm("NoComm", "signal", num_env_runners=1)
    assert algorithm.config.sample_timeout_s is None

    def delay_sampling(runner):
        sample = runner.sample
        runner.sample = lambda: time.sleep(0.3) or sample()

    algorithm.env_runner_group.foreach_env_runner(delay_sampling, local_env_runner=False)
    assert [algorithm.train()["num_env_steps_sampled_lifetime"] for _ in range(2)] == [20, 40]
    algorithm.config = algorithm.config.copy(copy_frozen=False).env_runners(sample_timeout_s=0.05)
    with pytest.raises(InputError, match=r"`sample_timeout_s`=0\.05"):
        algorithm.train()


@given(
    learners=st.integers(2, 5),
    envs_per_learner=st.integers(1, 40),
    length=st.integers(1, 20),
    fragments_per_minibatch=st.integers(1, 100),
    epochs=st.integers(1, 3),
)
def test_gradient_step_count_is_independent_of_learner_count(
    learners, envs_per_learner, length, fragments_per_minibatch, epochs
):
    config = SimpleNamespace(
        num_learners=learners,
        num_epochs=epochs,
        minibatch_size=fragments_per_minibatch * length,
        rollout_fragment_length=length,
        shuffle_batch_per_epoch=False,
    )
    env_count = envs_per_learner * learners
    columns = {"x": np.zeros((envs_per_learner, length)), "seq_lens": [length] * envs_per_learner}
    shard = SampleBatch(columns, _zero_padded=True)
    shard._slice_seq_lens_in_B = True
    batch = MultiAgentBatch({"module": shard}, len(shard))
    minibatches = MiniBatchCyclicIterator(batch, **plan_minibatches(config, env_count * length))
    sizes = [learners * len(minibatch["module"]["x"]) for minibatch in minibatches]
    expected_size = min(fragments_per_minibatch, env_count)
    assert len(sizes) == -(-epochs * env_count // expected_size)
    assert all(expected_size <= size < expected_size + learners for size in sizes)
