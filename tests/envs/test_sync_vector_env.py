import json
import sys

import numpy as np
import pytest

from helpers.random_rollout import generate_random_steps
from langcomm_envs import InputError, make_game, with_language

MAX_ACTIONS = np.array([[1, 2]])


def test_heterogeneous_spaces_are_flattened_padded_and_masked():
    env = make_game("helpers.relay_env:Relay")
    view = env.reset()
    assert env.agents == ("sprinter", "walker")
    assert view.obs.tolist() == [[[7, 8, 0, 0], [1, 0, 0, 0]]]
    assert view.action_mask.tolist() == [[[False, True, False], [True, False, True]]]
    with pytest.raises(InputError, match="Action 2 is out of range for sprinter"):
        env.step(np.array([[2, 0]]))


@pytest.mark.parametrize("time_limit", [False, True])
def test_episode_ends_with_the_done_flag_of_its_last_agent(time_limit):
    env = make_game("helpers.relay_env:Relay", {"time_limit": time_limit})
    first_view = env.reset()
    *earlier_steps, last_step = steps = [env.step(MAX_ACTIONS) for _ in range(3)]
    assert [step.rewards.tolist() for step in steps] == [[[6, 2]], [[0, 2]], [[0, 2]]]
    for step in earlier_steps:
        assert step.view.alive.tolist() == [[False, True]]
        assert not (step.terminated | step.truncated).any()
    assert (last_step.terminated[0], last_step.truncated[0]) == (not time_limit, time_limit)
    assert last_step.final.obs.tolist() == [[[0, 0, 0, 0], [0, 0, 0, 1]]]
    assert last_step.final.alive.tolist() == [[False, time_limit]]
    assert last_step.final.action_mask.any(axis=-1).all()
    np.testing.assert_equal(vars(last_step.view), vars(first_view))


def test_sub_envs_get_distinct_seeds_derived_from_the_seed():
    def collect_observations(seed):
        env = make_game("langcomm_envs.usar:parallel_env", {"max_steps": 4}, 3, seed)
        return np.array([step.view.obs for step in generate_random_steps(env, 10)])

    assert np.array_equal(collect_observations(0), collect_observations(0))
    assert not np.array_equal(collect_observations(0)[3], collect_observations(1)[3])
    assert not np.array_equal(collect_observations(0)[3, 0], collect_observations(0)[3, 1])


def test_settings_are_converted_to_json_values():
    env = make_game("helpers.relay_env:Relay", {"time_limit": (np.int64(1), 2)})
    assert json.dumps(env.settings) == '{"time_limit": [1, 2]}'
    assert env.envs[0].time_limit == (1, 2)


def test_factory_is_imported_from_the_working_directory(working_directory, monkeypatch):
    (working_directory / "user_env.py").write_text("from helpers.relay_env import Relay as make\n")
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    assert make_game("user_env:make").name == "user_env:make"


def test_with_language_attaches_text_interface_and_key_function():
    env = make_game("helpers.relay_env:make_relay_with_language")
    env.reset()
    view = env.step(MAX_ACTIONS).view
    assert env.describe(view, 0, 1) == "It is minute 1.\nLegal actions: rest, run."
    assert env.compute_keys(view.obs[:, 1]).tolist() == [[1]]


def test_env_without_language_has_empty_keys_and_describe_raises():
    env = make_game("helpers.relay_env:Relay")
    view = env.reset()
    assert env.compute_keys(view.obs[0]).shape == (2, 0)
    with pytest.raises(InputError, match="with_language"):
        env.describe(view, 0, 0)


def test_key_function_must_match_key_fields():
    with pytest.raises(InputError, match="'minute' has no value for code 3"):
        make_game(
            "helpers.relay_env:make_relay_with_language", {"key_value_count": 2}
        ).compute_keys(np.eye(4)[3:])
    with pytest.raises(InputError, match="both `key_fields` and `keys`"):
        with_language(object(), keys=np.argmax)


@pytest.mark.parametrize(
    ("env_name", "env_config", "message_pattern"),
    [
        ("no_such_module:make", {}, "No module named 'no_such_module'"),
        ("helpers.relay_env:relay", {}, "no attribute 'relay'"),
        ("helpers.relay_env:Relay", {"laps": 2}, "unexpected keyword argument 'laps'"),
        (
            "helpers.relay_env:Relay",
            {"multi_binary_actions": True},
            "Discrete or a Box.*sprinter has MultiBinary",
        ),
        (
            "helpers.relay_env:Relay",
            {"time_limit": len},
            "`env_config.time_limit` contains <built-in.*JSON",
        ),
        (
            "helpers.relay_env:Relay",
            {"time_limit": {"a": [np.inf]}},
            "`env_config.time_limit.a` contains",
        ),
        ("helpers.relay_env:Relay", {"time_limit": {1: 2}}, "cannot be saved as JSON"),
        ("helpers.relay_env:RelayText", {}, "must return a PettingZoo parallel env"),
    ],
)
def test_invalid_external_env_is_rejected_with_the_cause(env_name, env_config, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        make_game(env_name, env_config)


def test_success_is_read_from_the_final_infos():
    env = make_game("langcomm_envs.signal:parallel_env", num_games=64, seed=0)
    symbols = env.reset().obs[..., :4].argmax(-1)
    env.step(symbols)
    success = env.step(symbols).success  # each agent outputs its own symbol
    assert success.tolist() == (symbols[:, 0] == symbols[:, 1]).tolist()
