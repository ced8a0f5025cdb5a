from importlib import import_module

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from helpers.random_rollout import parametrize_variants
from langcomm_envs import InputError, coin_game, predator_prey, signal, usar
from langcomm_envs.rendering import PALETTE, TILE_PIXELS
from langcomm_envs.usar.bombs import STATES, Bomb


@parametrize_variants
@pytest.mark.filterwarnings("error")
def test_wrapper_passes_pettingzoo_api_and_seed_tests(env_name, env_config):
    factory = import_module(f"langcomm_envs.{env_name}").parallel_env
    parallel_api_test(factory(**env_config), num_cycles=50)
    parallel_seed_test(lambda: factory(**env_config), num_cycles=20)


@parametrize_variants
def test_wrapper_renders_ansi_and_rgb_array(env_name, env_config):
    factory = import_module(f"langcomm_envs.{env_name}").parallel_env
    envs = [factory(render_mode=mode, **env_config) for mode in ("ansi", "rgb_array", None)]
    for env in envs:
        env.reset(seed=0)
    text, image, no_output = (env.render() for env in envs)
    assert image.shape[::2] == (len(text.splitlines()) * TILE_PIXELS, 3)
    assert image.dtype == np.uint8
    assert no_output is None


def test_final_state_is_rendered_until_reset():
    env = predator_prey.parallel_env(size=2, n_predators=1, render_mode="ansi")
    env.reset()
    env.vector_env.predators[0], env.vector_env.prey[0] = 0, 1
    assert env.render() == "0 *\n. ."
    _, rewards, terminated, _, infos = env.step({"predator_0": 1})
    assert (rewards, terminated) == ({"predator_0": 0}, {"predator_0": True})
    assert infos["predator_0"]["success"]
    assert env.render() == ". *0\n. ."
    with pytest.raises(InputError, match="reset"):
        env.step({"predator_0": 1})


def test_usar_renders_rooms_and_returns_masks_in_infos():
    env = usar.parallel_env(rules="scout", render_mode="ansi")
    env.reset(seed=0)
    env.vector_env.bombs[0, 1] = STATES.index(Bomb(3, (2, 0)))
    *_, infos = env.step(dict.fromkeys(env.agents, 2))
    assert infos["bravo"]["action_mask"].tolist() == [0, 1, 0, 0, 0, 1, 0, 1, 1]
    assert " ".join(env.render().splitlines()[1].split()) == (
        "room 3 alpha bravo charlie bomb 3: blue red"
    )


def test_coin_game_renders_north_at_the_top():
    env = coin_game.parallel_env(render_mode="rgb_array")
    env.reset(seed=0)
    env.vector_env.cells[0] = 175, 0
    tiles = env.render()[TILE_PIXELS // 2 :: TILE_PIXELS, TILE_PIXELS // 2 :: TILE_PIXELS]
    assert tuple(tiles[0, 0]) == PALETTE["dark red"]
    assert tuple(tiles[-1, -1]) == PALETTE["dark green"]


def test_wrapper_rejects_invalid_options_and_actions():
    with pytest.raises(InputError, match="render mode 'human'"):
        signal.parallel_env(render_mode="human")
    with pytest.raises(InputError, match="Did you mean 'rules'"):
        usar.parallel_env(rule="scout")
    env = signal.parallel_env()
    env.reset()
    with pytest.raises(InputError, match="expects actions for"):
        env.step({"alice": 0})
    with pytest.raises(InputError, match="out of range"):
        env.step({"alice": 0, "bob": 9})
