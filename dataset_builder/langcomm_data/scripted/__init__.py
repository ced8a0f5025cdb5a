"""Scripted teams: rule-based players that send and parse templated English messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from langcomm_data.players import Player, Row
from langcomm_data.scripted.coin_game import CoinGamePlayer
from langcomm_data.scripted.player import ScriptedPlayer
from langcomm_data.scripted.predator_prey import PredatorPreyPlayer
from langcomm_data.scripted.signal import SignalPlayer
from langcomm_data.scripted.templates import NUM_STYLES
from langcomm_data.scripted.usar import UsarPlayer
from langcomm_envs import InputError, VectorEnv

PLAYER_CLASSES: dict[str, type[ScriptedPlayer]] = {
    "predator_prey": PredatorPreyPlayer,
    "usar": UsarPlayer,
    "coin_game": CoinGamePlayer,
    "signal": SignalPlayer,
}
_MAX_KEYS_FOR_ALL_STYLES = 250


def make_scripted_team(game: VectorEnv, seed: Any = None) -> list[Player]:
    """Creates the scripted players for one episode. They never read the env's state.

    Args:
        game: A built-in env, as `make_game` returns it.
        seed: Any value that `numpy.random.default_rng` accepts.

    Returns:
        One player per agent, in the order of `game.agents`.
    """
    player_class = _get_player_class(game)
    rngs = np.random.default_rng(seed).spawn(len(game.agents))
    return [player_class(game, agent_index, rng) for agent_index, rng in enumerate(rngs)]


def enumerate_keys(env: VectorEnv) -> NDArray[np.int64]:
    """Returns every key of a built-in env, [M, K]; M is 0 for an external env."""
    player_class, rng = PLAYER_CLASSES.get(env.name), np.random.default_rng(0)
    keys = list(player_class(env, 0, rng).enumerate_keys()) if player_class else []
    return np.array(keys, dtype=np.int64).reshape(len(keys), len(env.key_fields))


def enumerate_rows(env: VectorEnv, seed: Any = None) -> list[Row]:
    """Returns rows with a null action for every key, each from a player with no other history."""
    player_class, rng = _get_player_class(env), np.random.default_rng(seed)
    keys = list(player_class(env, 0, rng).enumerate_keys())
    rows = []
    for key in keys:
        player = player_class(env, 0, rng)
        player.observe_key(key)
        styles = rng.permutation(NUM_STYLES).tolist()
        for style in styles if len(keys) <= _MAX_KEYS_FOR_ALL_STYLES else styles[:1]:
            message = player.templates.render(player.describe_key(key), style)
            rows.append(Row(key, message, player.templates.render(player.get_belief(), style)))
    return rows


def _get_player_class(env: VectorEnv) -> type[ScriptedPlayer]:
    if env.name not in PLAYER_CLASSES:
        raise InputError(
            f"No scripted team exists for env {env.name!r}. "
            f"Supported envs: {', '.join(PLAYER_CLASSES)}."
        )
    return PLAYER_CLASSES[env.name]
