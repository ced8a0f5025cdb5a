"""Resolves the `env` setting to a `VectorEnv`."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from langcomm_envs.array_env import ArrayEnv
from langcomm_envs.coin_game import CoinGame
from langcomm_envs.errors import InputError, make_unknown_name_error
from langcomm_envs.import_paths import add_working_directory_to_path
from langcomm_envs.predator_prey import PredatorPrey
from langcomm_envs.signal import Signal
from langcomm_envs.usar import Usar
from langcomm_envs.vector_env import VectorEnv
from langcomm_envs.wrappers.sync_vector_env import SyncVectorEnv

ENVS: dict[str, type[ArrayEnv[Any]]] = {
    PredatorPrey.name: PredatorPrey,
    Usar.name: Usar,
    CoinGame.name: CoinGame,
    Signal.name: Signal,
}


def make_game(
    env: str,
    env_config: Mapping[str, Any] | None = None,
    num_games: int = 1,
    seed: Any = None,
    factory: Callable[..., Any] | None = None,
) -> VectorEnv:
    """Creates a vector env from a built-in env's name or an external env's factory.

    Args:
        env: A key of `ENVS`, or the import path `module:name` of an external env's factory or
            of a subclass of `ArrayEnv`.
        env_config: The env's options. A factory receives them as keyword arguments.
        num_games: The number of envs in the batch.
        seed: Any value that `numpy.random.default_rng` accepts.
        factory: Creates one external env. If it is given, `env` is only the env's name.

    Returns:
        The vector env. Call its `reset` before its `step`.
    """
    if num_games < 1:
        raise InputError(f"`num_games` must be at least 1, got {num_games}.")
    if not isinstance(env_config, Mapping | None):
        raise InputError(f"`env_config` must map option names to values, got {env_config!r}.")
    if factory or (isinstance(env, str) and ":" in env):
        factory = factory or _import_factory(env)
        if isinstance(factory, type) and issubclass(factory, ArrayEnv):
            return factory(env_config, num_games, seed, name=env)
        return SyncVectorEnv(env, factory, env_config, num_games, seed)
    if not isinstance(env, str) or env not in ENVS:
        raise make_unknown_name_error("env", env, ENVS)
    return ENVS[env](env_config, num_games, seed)


def _import_factory(import_path: str) -> Callable[..., Any]:
    add_working_directory_to_path()
    try:
        return pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import env {import_path!r}: {error}.") from error
