from collections import Counter

import numpy as np
import pytest

from helpers.random_rollout import generate_random_steps
from langcomm_envs import NULL, make_game
from langcomm_envs.usar.bombs import CLEARED_STATES, STATES, Bomb
from langcomm_envs.usar.spec import ACTIONS, SEQUENCES

RED, GREEN, BLUE = range(3)


def make_env_with_bomb(bomb, rules):
    """Returns an env with the team and the only `bomb` in room 0, and a fixed turn order."""
    env = make_game("usar", {"rules": rules, "explore_bonus": 0, "time_penalty": 0})
    env.reset()
    env.rooms[:], env.bombs[0] = 0, [STATES.index(bomb), 0, 0, 0, 0]
    env.sample_turn_order = lambda: np.array([[0, 1, 2]])
    return env


def step_by_names(env, *action_names):
    return env.step_without_reset(np.array([[ACTIONS.index(name) for name in action_names]]))


def test_bomb_rooms_sequences_and_start_room_are_uniform():
    env = make_game("usar", num_games=12_000, seed=0)
    env.reset()
    assert (env.rooms == env.rooms[:, :1]).all()
    assert np.bincount(env.rooms[:, 0]) == pytest.approx([2400] * 5, rel=0.08)
    ids = np.array([bomb.id for bomb in STATES])[env.bombs]
    assert (np.sort(ids) == [1, 2, 3, 4, 5]).all()
    assert list(Counter(map(bytes, ids)).values()) == pytest.approx([100] * 120, rel=0.4)
    for bomb_id, sequence_count in {1: 3, 2: 3, 3: 6, 4: 6, 5: 6}.items():
        counts = Counter(env.bombs[ids == bomb_id].tolist())
        assert list(counts.values()) == pytest.approx(
            [12_000 / sequence_count] * sequence_count, rel=0.08
        )
        assert not any(STATES[state].cut_count for state in counts)
    pairs = Counter(zip(env.bombs[ids == 3], env.bombs[ids == 4], strict=True))
    assert list(pairs.values()) == pytest.approx([12_000 / 36] * 36, rel=0.25)


def test_turn_order_is_uniform():
    orders = Counter(map(bytes, make_game("usar", num_games=12_000, seed=0).sample_turn_order()))
    assert list(orders.values()) == pytest.approx([2000] * 6, rel=0.08)


@pytest.mark.parametrize(("rules", "observers"), [("reference", [0, 1, 2]), ("scout", [0])])
def test_inspection_reveals_colours_for_one_step(rules, observers):
    env = make_env_with_bomb(Bomb(4, (BLUE, RED)), rules)
    env.charges[:] = 0  # so that a cut is a no-op
    obs = step_by_names(env, "inspect", "cut_blue", "cut_red").view.obs[0]
    colours_code = env.key_fields[2].values.index("blue red")
    assert env.compute_keys(obs).tolist() == [
        [0, 3, colours_code if agent in observers else NULL] for agent in range(3)
    ]
    assert (np.delete(obs, observers, axis=0)[:, 20:] == -1).all()
    obs = step_by_names(env, "cut_red", "cut_blue", "cut_red").view.obs[0]
    assert env.compute_keys(obs).tolist() == [[0, 3, NULL]] * 3


def test_key_has_remaining_colours_without_the_repeated_colour():
    env, checked_codes = make_game("usar", num_games=256, seed=0), set()
    for step in generate_random_steps(env, 30):
        keys = env.compute_keys(step.view.obs[:, 0])
        for (room, bomb, colours), states in zip(keys, env.bombs, strict=True):
            expected_bomb = STATES[states[room]]
            assert bomb == expected_bomb.id - 1
            if colours != NULL and CLEARED_STATES[states[room]]:
                # Teammates may have cut after the inspection.
                assert (
                    SEQUENCES[colours][-len(expected_bomb.remaining) :] == expected_bomb.remaining
                )
                assert expected_bomb.sequence[-len(SEQUENCES[colours]) :] == SEQUENCES[colours]
                checked_codes.add(colours)
    assert len(checked_codes) == len(SEQUENCES)


def test_only_the_scout_can_inspect_under_scout_rules():
    env = make_env_with_bomb(Bomb(1, (BLUE,)), "scout")
    assert env.get_view().action_mask[0, :, 0].tolist() == [True, False, False]
    step = step_by_names(env, "go_to_3", "inspect", "inspect")
    assert (step.view.obs[0, 1:, 20:] == -1).all()
    assert not step.rewards.any()


def test_wrong_cut_destroys_the_bomb_once_under_scout_rules():
    env = make_env_with_bomb(Bomb(3, (BLUE, RED)), "scout")
    step = step_by_names(env, "cut_red", "cut_blue", "cut_red")
    assert step.rewards.tolist() == [[-1, -1, -1]]
    assert {name: counts.tolist() for name, counts in step.events.items() if counts.any()} == {
        "destroyed": [[1, 1, 1]]
    }
    assert step.terminated[0]
    assert not step.success[0]


def test_cut_without_cutter_or_after_defusal_does_not_destroy_the_bomb():
    env = make_env_with_bomb(Bomb(1, (GREEN,)), "scout")
    env.score[:] = 80
    step = step_by_names(env, "cut_blue", "cut_green", "cut_red")
    assert step.rewards.tolist() == [[11, 11, 11]]
    assert step.success[0]
    metrics = env.compute_episode_metrics(step.events)
    assert metrics == {"correct_cuts": 1, "defused": 1, "score": 10, "destroyed": 0}


def test_description_matches_observation_and_fallback_action_is_not_a_cut():
    env = make_env_with_bomb(Bomb(5, (RED, BLUE, GREEN), cut_count=1), "scout")
    view = step_by_names(env, "inspect", "inspect", "go_to_8").view
    assert env.describe(view, 0, 0).splitlines() == [
        "You are in room 0, with Bravo.",
        "Bomb 5 is here. It is partly cut.",
        "An inspection in the last round showed that it needs first blue and then green.",
        "Your cutters with charge left: red and green.",
        "Legal actions: inspect, go_to_3, go_to_5, go_to_6, go_to_8, cut_red, cut_green.",
    ]
    assert "needs" not in env.describe(view, 0, 1)
    fallback_actions = [ACTIONS[env.text.harmless_action(mask)] for mask in view.action_mask[0]]
    assert fallback_actions == ["inspect", "go_to_3", "go_to_0"]
