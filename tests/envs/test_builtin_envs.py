"""Invariants of every built-in env."""

from copy import deepcopy
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.random_rollout import (
    VARIANTS,
    generate_random_steps,
    parametrize_variants,
    sample_legal_actions,
)
from langcomm_envs import ENVS, InputError, make_game

STATE_ATTRIBUTES = {
    "predator_prey": ("predators", "prey"),
    "usar": ("rooms", "bombs"),
    "coin_game": ("cells", "facings"),
    "signal": ("symbols",),
}


def test_variants_cover_the_registry():
    assert {env_name for env_name, _ in VARIANTS.values()} == set(ENVS)


def synchronize_random_events(batch, singles):
    """Samples the batch's next random events, and injects each env's slice into its single copy."""
    if batch.name == "usar":
        order = type(batch).sample_turn_order(batch)
        batch.sample_turn_order = lambda: order
        for env_index, single in enumerate(singles):
            single.sample_turn_order = lambda env_index=env_index: order[env_index, None]
    if batch.name == "coin_game":
        spawns, tiebreaks = type(batch).sample_spawns(batch), type(batch).sample_tiebreaks(batch)
        batch.sample_spawns, batch.sample_tiebreaks = lambda: spawns, lambda: tiebreaks
        for env_index, single in enumerate(singles):
            single.sample_spawns = lambda env_index=env_index: spawns[env_index, None]
            single.sample_tiebreaks = lambda env_index=env_index: tiebreaks[env_index, None]


@parametrize_variants
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), num_envs=st.integers(2, 4))
def test_batched_env_matches_single_envs_across_resets(env_name, env_config, seed, num_envs):
    batch, rng = make_game(env_name, env_config, num_envs, seed), np.random.default_rng(seed)
    singles = [make_game(env_name, env_config, seed=0) for _ in range(num_envs)]
    view, was_reset = batch.reset(), np.ones(num_envs, dtype=bool)
    for _ in range(25):
        for env_index in np.flatnonzero(was_reset):
            singles[env_index].reset()
            for name in STATE_ATTRIBUTES[env_name]:
                getattr(singles[env_index], name)[0] = getattr(batch, name)[env_index]
            for name, single_value in vars(singles[env_index].get_view()).items():
                assert np.array_equal(single_value[0], getattr(view, name)[env_index])
        synchronize_random_events(batch, singles)
        actions = sample_legal_actions(view, rng)
        step = batch.step(actions)
        for env_index, single in enumerate(singles):
            single_step = single.step_without_reset(actions[env_index, None])
            for field_name in ("obs", "action_mask"):
                assert np.array_equal(
                    getattr(single_step.view, field_name)[0],
                    getattr(step.final, field_name)[env_index],
                )
            for field_name in ("rewards", "terminated", "truncated"):
                assert np.array_equal(
                    getattr(single_step, field_name)[0], getattr(step, field_name)[env_index]
                )
            assert all(
                np.array_equal(single_step.events[event][0], step.events[event][env_index])
                for event in step.events
            )
        view, was_reset = step.view, step.terminated | step.truncated
        assert np.array_equal(view.obs[~was_reset], step.final.obs[~was_reset])


@parametrize_variants
def test_step_results_are_valid_and_not_mutated_by_later_steps(env_name, env_config):
    env = make_game(env_name, env_config, num_games=8, seed=0)
    snapshots = [(step, deepcopy(asdict(step))) for step in generate_random_steps(env, 30)]
    for step, snapshot in snapshots:
        np.testing.assert_equal(asdict(step), snapshot)
        assert step.view.obs.dtype == env.observation_space.dtype
        assert all(obs in env.observation_space for obs in step.final.obs[0])
        assert step.rewards.dtype == np.float32
        assert step.view.action_mask.any(axis=-1).all()
        assert not (step.terminated & step.truncated).any()
        assert (step.final is step.view) == (not (step.terminated | step.truncated).any())
        assert tuple(step.events) == env.event_names
    assert set(env.training_reward) <= {"reward", "step", *env.event_names}


@parametrize_variants
def test_observations_are_determined_by_the_seed(env_name, env_config):
    def collect_observations(seed):
        return [
            step.view.obs
            for step in generate_random_steps(make_game(env_name, env_config, 8, seed), 20)
        ]

    assert np.array_equal(collect_observations([1, 2]), collect_observations([1, 2]))
    assert not np.array_equal(collect_observations([1, 2]), collect_observations([1, 3]))


@parametrize_variants
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_description_depends_only_on_observation_and_action_mask(env_name, env_config, seed):
    env, descriptions = make_game(env_name, env_config, num_games=8, seed=seed), {}
    for step in generate_random_steps(env, 20, seed):
        for env_index, agent_index in np.ndindex(step.view.alive.shape):
            obs = step.view.obs[env_index, agent_index]
            mask = step.view.action_mask[env_index, agent_index]
            text = env.describe(step.view, env_index, agent_index)
            if env_name == "coin_game":
                pose, text = text.split("\n", 1)
                assert pose.startswith("You are at row")
            assert (
                descriptions.setdefault((agent_index, obs.tobytes(), mask.tobytes()), text) == text
            )
            assert mask[env.text.harmless_action(mask)]
    if env_name in ("predator_prey", "signal"):  # other envs encode one state in several ways
        assert len(
            {(agent_index, text) for (agent_index, *_), text in descriptions.items()}
        ) == len(descriptions)


@parametrize_variants
def test_rules_state_agent_name_and_max_steps(env_name, env_config):
    env = make_game(env_name, env_config)
    assert len(set(env.text.action_names)) == env.action_space.n
    for agent_index, name in enumerate(env.agents):
        assert name in env.text.rules(agent_index).lower().split(".")[0]
        assert f"{env.settings['max_steps']} rounds" in env.text.rules(agent_index)


def test_settings_include_defaults():
    assert make_game("predator_prey", {"vision": 0}).settings == {
        "size": 5,
        "vision": 0,
        "n_predators": 3,
        "max_steps": 20,
    }


@pytest.mark.parametrize(
    ("arguments", "message_pattern"),
    [
        (("predator_pray",), "Did you mean 'predator_prey'"),
        ((None,), "Unknown env None"),
        (("predator_prey", {"vison": 1}), "option 'vison'. Did you mean 'vision'"),
        (("predator_prey", {"size": 1000}), "`size`=1000.*26"),
        (
            ("predator_prey", {"size": 2, "n_predators": 4}),
            "`n_predators`=4 must be less than the 4 cells",
        ),
        (("usar", {"rules": "scouts"}), "'reference' or 'scout'"),
        (("usar", {"time_penalty": float("nan")}), "`time_penalty`=nan"),
        (("usar", ["rules"]), "`env_config` must map"),
        (("coin_game", {"spawn_prob": 2}), "`spawn_prob`=2"),
        (("signal", {"max_steps": 1}), "`max_steps`=1"),
        (("signal", {}, 0), "`num_games` must be at least 1"),
    ],
)
def test_make_game_rejects_invalid_arguments_by_name(arguments, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        make_game(*arguments)


@pytest.mark.parametrize(
    ("actions", "message_pattern"),
    [
        ([[0, 4]], "Action 4 is out of range"),
        ([[-1, 0]], "Action -1 is out of range"),
        ([[0.0, 1.0]], "integer actions"),
        ([0, 1], r"shape \(1, 2\)"),
    ],
)
def test_step_rejects_invalid_actions(actions, message_pattern):
    env = make_game("signal")
    env.reset()
    with pytest.raises(InputError, match=message_pattern):
        env.step(np.array(actions))
