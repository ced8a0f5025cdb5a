"""Validation of `env_config`."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from langcomm_envs.errors import InputError
from langcomm_envs.validation import parse_model

MAX_EPISODE_LENGTH = 100_000


class EnvConfig(BaseModel):
    """The validated `env_config` of an `ArrayEnv`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    max_steps: int

    @classmethod
    def parse(cls, env_name: str, env_config: Mapping[str, Any]) -> Self:
        """Validates `env_config`, and raises `InputError` for the first invalid option."""
        return parse_model(cls, env_config, f"{env_name} option")


def to_json_value(value: Any, key_path: str = "env_config") -> Any:
    """Converts an external env's options to the JSON values that checkpoints and datasets store.

    Raises `InputError`, naming `key_path`, if `value` is not JSON-serializable.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json_value(item, f"{key_path}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item, key_path) for item in value]
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(
        f"`{key_path}` contains {value!r:.60}, which cannot be saved as JSON. "
        "Pass a number or a string, and construct the value in the env's factory."
    )
