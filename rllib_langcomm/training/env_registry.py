"""Builds the env that a config names, including by `register_env` or as a class."""

from collections.abc import Callable, Mapping
from typing import Any

from langcomm_envs import ENVS, VectorEnv, make_game
from langcomm_envs.wrappers.multi_agent import make_keyword_factory
from rllib_langcomm.utils.ray_internals import find_registered_env_creator
from rllib_langcomm.utils.user_scripts import (
    is_defined_in_script,
    make_script_required_error,
    run_named_script,
)

_factories: dict[str, Callable[..., Any]] = {}
"""Ray clears its registry at shutdown, and a run's checkpoints are evaluated after that."""


def make_vector_env(env: Any, env_config: Mapping[str, Any], num_envs: int, seed: Any) -> VectorEnv:
    """Extends `make_game`, which resolves the built-in envs and `module:factory`."""
    if isinstance(env, type):
        env = _register_class(env)
    return make_game(env, env_config, num_envs, seed, _find_factory(env))


def ensure_env_registered(name: str) -> None:
    """Registers a checkpoint's script-defined env, or raises an error that says how to."""
    if name in ENVS or ":" in name or _find_factory(name):
        return
    if isinstance(defined := run_named_script().get(name), type):
        _factories[name] = defined
    if not _find_factory(name):
        raise make_script_required_error("env", name)


def _register_class(env: type) -> str:
    """Returns the import path of `env` or, for a script's class, its bare name."""
    name = env.__name__ if is_defined_in_script(env) else f"{env.__module__}:{env.__qualname__}"
    _factories[name] = env
    return name


def _find_factory(name: Any) -> Callable[..., Any] | None:
    if not isinstance(name, str) or name in ENVS:
        return None
    if (creator := find_registered_env_creator(name)) is not None:
        _factories[name] = make_keyword_factory(creator)
    return _factories.get(name)
