"""Replays episodes recorded in the papers' reference implementations, and compares every step."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from langcomm_envs import make_game
from langcomm_envs.backend import ArrayBackend
from langcomm_envs.coin_game.env import COIN
from langcomm_envs.coin_game.spec import COLS, NUM_CELLS
from langcomm_envs.usar.bombs import STATES, Bomb
from langcomm_envs.usar.spec import ROOMS
from rllib_langcomm.utils.torch_backend import TorchBackend

TRACE_DIRECTORY = Path(os.environ.get("LANGCOMM_TRACES") or Path(__file__).parent / "data")


@pytest.fixture(params=["numpy", "torch"])
def backend(request):
    return ArrayBackend(0) if request.param == "numpy" else TorchBackend(torch.Generator())


def load_episodes(env_name, backend):
    """Yields a new env, the initial state and the recorded steps of each episode."""
    with gzip.open(TRACE_DIRECTORY / f"{env_name}.jsonl.gz", "rt") as lines:
        recordings = [json.loads(line) for line in lines]
    assert recordings
    for recording in recordings:
        env = make_game(env_name, recording["config"]).to(backend)
        env.reset()
        yield env, recording["init"], recording["steps"]


def is_close(actual, expected):
    return np.abs(np.asarray(actual) - np.asarray(expected, dtype=np.float32)).max() <= 1e-6


def replay_step(env, recorded):
    step = env.step_without_reset(env.xp.asarray([recorded["actions"]]))
    assert is_close(step.rewards[0], recorded["rewards"])
    assert step.terminated[0] == recorded.get("terminated", False)
    assert step.truncated[0] == (recorded["done"] and not step.terminated[0])
    assert step.success is None or step.success[0] == step.terminated[0]
    return step


def test_predator_prey_matches_reference_traces(backend):
    def assert_state_matches(env, view, recorded):
        cells = [list(divmod(cell, env.config.size)) for cell in env.predators[0].tolist()]
        assert cells == recorded["predators"]
        team_obs = np.asarray(view.obs[0])
        nonzero = [[[index, obs[index]] for index in np.flatnonzero(obs)] for obs in team_obs]
        assert nonzero == recorded["obs"]

    for env, initial_state, steps in load_episodes("predator_prey", backend):
        for name in ("predators", "prey"):
            cells = np.reshape(initial_state[name], (-1, 2)) @ (env.config.size, 1)
            getattr(env, name)[0] = backend.asarray(cells)
        assert_state_matches(env, env.get_view(), initial_state)
        for recorded in steps:
            assert_state_matches(env, replay_step(env, recorded).view, recorded)
            assert (env.predators == env.prey)[0].tolist() == recorded["reached"]


def test_usar_matches_reference_traces(backend):
    def assert_state_matches(env, view, recorded, initial_bombs):
        assert [ROOMS[room] for room in env.rooms[0]] == recorded["rooms"]
        states = [STATES[env.bombs[0, ROOMS.index(bomb["room"])]] for bomb in initial_bombs]
        cuts = [
            len(bomb["sequence"]) - len(state.remaining)
            for bomb, state in zip(initial_bombs, states, strict=True)
        ]
        assert cuts == recorded["cuts"]
        assert env.charges[0, :, :3].tolist() == recorded["charges"]
        assert env.score[0] == recorded["score"]
        masks = (view.action_mask[0] * 1).tolist()
        assert ["".join(map(str, mask)) for mask in masks] == recorded["masks"]
        assert is_close(view.obs[0], recorded["obs"])

    for env, initial_state, steps in load_episodes("usar", backend):
        for bomb in initial_state["bombs"]:
            state = STATES.index(Bomb(bomb["id"], tuple(bomb["sequence"])))
            env.bombs[0, ROOMS.index(bomb["room"])] = state
        env.rooms[0] = env.xp.asarray([ROOMS.index(label) for label in initial_state["rooms"]])
        assert_state_matches(env, env.get_view(), initial_state, initial_state["bombs"])
        for recorded in steps:
            env.sample_turn_order = lambda order=recorded["order"]: backend.xp.asarray([order])
            step = replay_step(env, recorded)
            assert_state_matches(env, step.view, recorded, initial_state["bombs"])
            raw_rewards = step.events["correct_cuts"] + step.events["score"]
            assert raw_rewards[0].tolist() == recorded["raw_rewards"]


def decode_coin_observation(recorded):
    characters = np.array(list(recorded["view"])).reshape(11, 11)
    obs = np.zeros((11, 11, 14), dtype=np.uint8)
    for character, channel in {"#": 0, "r": 2, "g": 3, "G": 4, "R": 5}.items():
        obs[..., channel] = characters == character
    if recorded["rel"] is not None:
        row, col, heading = recorded["rel"]
        obs[row, col, 6 + heading] = 1
    return obs


def decode_coin_spawns(recorded):
    spawns = np.zeros((1, 2, NUM_CELLS + 1), dtype=bool)
    for colour, name in enumerate(("draw_red", "draw_green")):
        for row, col in recorded[name]:
            spawns[0, colour, row * COLS + col] = True
    return spawns


def test_coin_game_matches_reference_traces(backend):
    def assert_state_matches(env, view, recorded):
        poses = np.column_stack([*np.divmod(np.asarray(env.cells[0]), COLS), env.facings[0]])
        assert poses.tolist() == recorded["agents"]
        for colour, name in enumerate(("red", "green")):
            coins = np.flatnonzero(np.asarray(env.grid[0]) == COIN + colour)
            assert [list(divmod(cell, COLS)) for cell in coins] == recorded[name]
        assert np.array_equal(
            view.obs[0], [decode_coin_observation(obs) for obs in recorded["obs"]]
        )

    for env, initial_state, steps in load_episodes("coin_game", backend):
        poses = np.array(initial_state["agents"])
        env.cells[0] = backend.asarray(poses[:, :2] @ (COLS, 1))
        env.facings[0] = backend.asarray(poses[:, 2])
        assert_state_matches(env, env.get_view(), initial_state)
        for recorded in steps:
            spawns = backend.asarray(decode_coin_spawns(recorded))
            env.sample_spawns = lambda spawns=spawns: spawns
            env.sample_tiebreaks = lambda tie=recorded["tie"]: backend.xp.asarray([tie])
            step = replay_step(env, recorded)
            assert (2 * step.events["own_coins"][0]).tolist() == recorded["own_metric"]
            if not recorded["done"]:
                assert_state_matches(env, step.view, recorded)
