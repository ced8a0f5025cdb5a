from collections import Counter

import numpy as np
import pytest

from langcomm_envs import NULL, make_game
from langcomm_envs.coin_game.env import COIN
from langcomm_envs.coin_game.spec import ACTIONS, COLS, NUM_CELLS

RED, GREEN = range(2)


def make_env_with_state(red, green, coins, num_envs=1):
    """Returns an env with agents at (row, col, facing), and `coins` as {(row, col): colour}."""
    env = make_game("coin_game", {"spawn_prob": 0}, num_envs, seed=0)
    env.reset()
    poses = np.array([red, green])
    env.cells[:], env.facings[:] = poses[:, :2] @ (COLS, 1), poses[:, 2]
    for (row, col), colour in coins.items():
        env.grid[:, row * COLS + col] = COIN + colour
    return env


def step_by_names(env, *action_names):
    return env.step(np.tile([ACTIONS.index(name) for name in action_names], (env.num_envs, 1)))


def test_initial_cells_and_facings_are_uniform_and_independent():
    env = make_game("coin_game", num_games=3600, seed=0)
    env.reset()
    assert (np.sort(env.cells) == [1 * COLS + 1, 14 * COLS + 9]).all()
    assert env.facings.max() == 2
    start_counts = Counter(map(bytes, np.hstack([env.cells, env.facings])))
    assert list(start_counts.values()) == pytest.approx([200] * 18, rel=0.25)


def test_coins_spawn_at_spawn_prob_except_on_start_cells_and_green_takes_precedence():
    env = make_game("coin_game", {"spawn_prob": 0.2}, num_games=1000, seed=0)
    env.reset()
    step_by_names(env, "up", "up")
    grid = env.grid[:, :NUM_CELLS]
    # The start cells, and the cells whose coins the agents have just collected.
    assert np.flatnonzero(~grid.any(axis=0)).tolist() == [12, 23, 163, 174]
    assert (grid == COIN + GREEN).sum() / 172_000 == pytest.approx(0.2, rel=0.02)
    assert (grid == COIN + RED).sum() / 172_000 == pytest.approx(0.16, rel=0.02)


@pytest.mark.parametrize("colour", [RED, GREEN])
def test_collision_tiebreak_is_unbiased(colour):
    env = make_env_with_state((4, 5, 0), (6, 5, 0), {(5, 5): colour}, num_envs=4000)
    events = step_by_names(env, "up", "down").events
    collected = events["own_coins"] + events["stolen_coins"]
    assert (collected.sum(axis=1) == 1).all()
    assert collected.mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.03)


def test_stolen_coin_rewards_collector_and_penalizes_owner_double():
    step = step_by_names(make_env_with_state((4, 5, 0), (9, 9, 0), {(5, 5): GREEN}), "up", "stay")
    assert step.rewards.tolist() == [[2, -4]]
    assert step.events["stolen_coins"].tolist() == [[1, 0]]


def test_coins_collected_sums_own_coins_per_thousand_steps():
    totals = {"own_coins": np.array([[20, 29]]), "stolen_coins": np.array([[3, 4]])}
    assert make_game("coin_game", {"max_steps": 500}).compute_episode_metrics(totals) == {
        "own_coins_red": 20,
        "own_coins_green": 29,
        "stolen_coins_red": 3,
        "stolen_coins_green": 4,
        "coins_collected": 98,
    }


@pytest.mark.parametrize(
    ("facing", "direction"), [(0, "ahead"), (1, "right"), (2, "behind"), (3, "left")]
)
def test_key_direction_is_relative_to_facing(facing, direction):
    # At facing 1, the other agent is at `OBSERVER_PIXEL` of the rotated image.
    env = make_env_with_state((8, 1, facing), (8, 9, 3), {(9, 1): GREEN, (8, 4): RED})
    key = env.compute_keys(env.get_view().obs[0])[0]
    values = [field.values[code] for field, code in zip(env.key_fields, key, strict=True)]
    assert values == ["red", "green", direction, "near"]


def test_key_breaks_ties_by_position_and_is_null_without_a_coin():
    def compute_keys(coins):
        env = make_env_with_state((8, 5, 0), (0, 0, 2), coins)
        return env.compute_keys(env.get_view().obs[0]).tolist()

    assert compute_keys({(8, 4): RED, (8, 6): GREEN}) == [[0, RED, 3, 0], [1, 2, NULL, NULL]]
    assert compute_keys({(8, 4): GREEN, (8, 6): RED})[0] == [0, GREEN, 3, 0]


def test_description_states_pose_and_observation():
    env = make_env_with_state((2, 3, 1), (1, 5, 2), {(4, 8): RED, (2, 2): RED})
    assert env.describe(env.get_view(), 0, 0).splitlines() == [
        "You are at row 2, column 3, facing west.",
        "Cells of the field in view: 7 ahead, 1 behind, 2 to your left, 5 to your right.",
        "Red coins in view: 1 behind; 5 ahead and 2 to your right.",
        "Green coins in view: none.",
        "The green player is 2 ahead and 1 to your left, facing to your left.",
        "Legal actions: turn_left, turn_right, left, right, up, down, stay.",
    ]
