"""The built-in envs on torch tensors: equal to NumPy, and replayable by a CUDA graph."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
import tree

from helpers.random_rollout import parametrize_variants, sample_legal_actions
from helpers.replay_graph import ReplayGraph
from langcomm_envs import make_game
from langcomm_envs.backend import ArrayBackend
from rllib_langcomm.utils.torch_backend import TorchBackend

NUM_ENVS = 16


def make_torch_backend(seed=0):
    return TorchBackend(torch.Generator().manual_seed(seed))


def assert_equal(actual, expected):
    """Compares two structures of arrays or tensors exactly, including their dtypes."""
    for pair in zip(tree.flatten(actual), tree.flatten(expected), strict=True):
        np.testing.assert_array_equal(*map(np.asarray, pair), strict=True)


def get_fields(step):
    return vars(step) | {"view": vars(step.view), "final": vars(step.final)}


class TorchSampledBackend(ArrayBackend):
    """NumPy with torch's random stream. It samples for every env, and keeps those in `rows`."""

    def __init__(self):
        self.source, self.rows = make_torch_backend(), slice(None)

    def random(self, shape):
        return self.source.random((NUM_ENVS, *shape[1:])).numpy()[self.rows]

    def integers(self, high, shape):
        return self.source.integers(high, (NUM_ENVS, *shape[1:])).numpy()[self.rows]

    def bernoulli(self, probability, shape):
        return self.random(shape) < probability


@parametrize_variants
def test_torch_matches_numpy_across_resets(env_name, env_config):
    backend, rng = TorchSampledBackend(), np.random.default_rng(0)
    numpy_env = make_game(env_name, env_config, NUM_ENVS).to(backend)
    torch_env = make_game(env_name, env_config, NUM_ENVS).to(make_torch_backend())
    view, reset_count = numpy_env.reset(), 0
    assert_equal(vars(torch_env.reset()), vars(view))
    # Different step counts make the envs reset at different steps.
    numpy_env.step_counts[:] = rng.integers(numpy_env.config.max_steps, size=NUM_ENVS)
    torch_env.step_counts[:] = torch.from_numpy(numpy_env.step_counts)
    reset_at = numpy_env._reset_at

    def reset_selected_rows(env_indices, count):
        backend.rows = env_indices
        reset_at(env_indices, count)
        backend.rows = slice(None)

    numpy_env._reset_at = reset_selected_rows
    for _ in range(40):
        actions = sample_legal_actions(view, rng)
        expected, actual = numpy_env.step(actions), torch_env.step(torch.from_numpy(actions))
        assert_equal(get_fields(actual), asdict(expected))
        backend.source.generator.set_state(torch_env.backend.generator.get_state())
        view, obs = expected.view, actual.view.obs.flatten(0, 1)
        assert_equal(torch_env.compute_keys(obs), numpy_env.compute_keys(obs.numpy()))
        reset_count += np.count_nonzero(expected.terminated | expected.truncated)
    assert reset_count


@parametrize_variants
def test_replayed_steps_match_eager_steps(env_name, env_config):
    env_config = env_config | {"max_steps": 5}
    eager_env, replayed_env = (
        make_game(env_name, env_config, NUM_ENVS).to(make_torch_backend()) for _ in range(2)
    )
    eager_env.reset(), replayed_env.reset()
    actions = torch.zeros(NUM_ENVS, len(eager_env.agents), dtype=torch.int64)

    def step_with_keys(env):
        step = env.step(actions)
        return get_fields(step), env.compute_keys(step.view.obs.flatten(0, 1))

    with ReplayGraph() as graph:
        outputs = step_with_keys(replayed_env)
    for _ in range(12):
        assert_equal(outputs, step_with_keys(eager_env))
        actions.random_(eager_env.action_dim)
        graph.replay()


@pytest.mark.parametrize("make_backend", [ArrayBackend, make_torch_backend])
def test_random_samples_have_the_specified_distributions(make_backend):
    backend, shape = make_backend(0), (200, 100)
    assert np.asarray(backend.random(shape)).mean() == pytest.approx(0.5, abs=0.01)
    assert np.asarray(backend.bernoulli(0.1, shape)).mean() == pytest.approx(0.1, abs=0.01)
    counts = np.bincount(np.asarray(backend.integers(4, shape)).ravel())
    assert counts / counts.sum() == pytest.approx([0.25] * 4, abs=0.01)
