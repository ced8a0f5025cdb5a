import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.random_rollout import generate_random_steps
from langcomm_envs import NULL, make_game


def test_initial_cells_are_distinct_and_uniform():
    env = make_game("predator_prey", {"vision": 0}, num_games=20_000, seed=0)
    env.reset()
    cells = np.hstack([env.predators, env.prey])
    assert (np.diff(np.sort(cells), axis=1) > 0).all()
    for column in cells.T:
        assert np.bincount(column) == pytest.approx([800] * 25, rel=0.15)


def test_optimal_mean_episode_length_with_known_prey_is_4_677():
    positions = np.argwhere(np.ones((5, 5)))
    distances = np.abs(positions[:, None] - positions).sum(axis=-1)
    prey, *predators = np.indices((25,) * 4).reshape(4, -1)
    distinct = (np.diff(np.sort([prey, *predators], axis=0), axis=0) > 0).all(axis=0)
    lower_bound = distances[prey, predators].max(axis=0)[distinct].mean()
    assert lower_bound == pytest.approx(4.677, abs=5e-4)

    env = make_game("predator_prey", {"vision": 0}, num_games=20_000, seed=0)
    env.reset()
    assert distances[env.prey, env.predators].max(axis=1).mean() == pytest.approx(
        lower_bound, abs=0.04
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(size=st.integers(2, 8), vision=st.integers(0, 3), seed=st.integers(0, 2**32))
def test_key_has_own_cell_and_prey_cell_only_if_visible(size, vision, seed):
    env = make_game("predator_prey", {"size": size, "vision": vision}, 16, seed)
    for step in generate_random_steps(env, 5, seed):
        own_positions = np.stack(np.divmod(env.predators[:, 0], size), axis=1)
        prey = np.stack(np.divmod(env.prey[:, 0], size), axis=1)
        prey[np.abs(own_positions - prey).max(axis=1) > vision] = NULL
        assert np.array_equal(
            env.compute_keys(step.view.obs[:, 0]), np.hstack([own_positions, prey])
        )


def test_description_lists_window_contents():
    env = make_game("predator_prey")
    env.predators[0], env.prey[0] = [7, 7, 24], 13
    assert env.describe(env.get_view(), 0, 0).splitlines() == [
        "You are at row B, column 3.",
        "You see the prey at row C, column 4.",
        "Other predators in view: 1 at row B, column 3.",
        "Legal actions: up, right, down, left, stay.",
    ]
