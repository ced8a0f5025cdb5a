import numpy as np
import pytest

from langcomm_envs import make_game


def test_correct_symbol_is_rewarded_only_on_the_last_step():
    env = make_game("signal", {"max_steps": 3}, num_games=32, seed=0)
    actions = env.compute_keys(env.reset().obs.reshape(64, -1)).reshape(32, 2)[:, ::-1].copy()
    actions[0, 0] = (actions[0, 0] + 1) % 4
    *earlier_steps, last_step = [env.step(actions) for _ in range(3)]
    assert not any(step.rewards.any() or step.terminated.any() for step in earlier_steps)
    assert last_step.terminated.all()
    assert last_step.success.tolist() == [False] + [True] * 31
    assert last_step.rewards.tolist() == [[0.5, 0.5]] + [[1, 1]] * 31


def test_observation_is_independent_of_the_other_agent():
    env = make_game("signal", num_games=16_000, seed=0)
    first_obs = env.reset().obs
    assert np.bincount(env.symbols @ (4, 1)) == pytest.approx([1000] * 16, rel=0.12)
    second_obs = env.step(env.symbols.copy()).view.obs
    assert np.array_equal(second_obs - first_obs, np.broadcast_to([0, 0, 0, 0, 1], first_obs.shape))
    assert env.step(env.symbols * 0).success.mean() == pytest.approx(1 / 16, abs=0.01)
