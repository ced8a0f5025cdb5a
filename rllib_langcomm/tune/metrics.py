"""The names of metrics, and stop criteria. Does not import Ray."""

import math
from collections.abc import Mapping
from typing import Any

from langcomm_envs.errors import InputError

ENV_STEPS = "num_env_steps_sampled_lifetime"

LEGACY_COUNTER_NAMES = {
    "timesteps_total": ENV_STEPS,
    "num_env_steps_sampled": ENV_STEPS,
    "episodes_total": "env_runners/num_episodes_lifetime",
}
_LEGACY_EPISODE_NAMES = {
    "episode_len_mean": "episode_len_mean",
    **{f"episode_reward_{stat}": f"episode_return_{stat}" for stat in ("mean", "min", "max")},
}
_LEGACY_NAMES = LEGACY_COUNTER_NAMES | {
    f"{prefix}{section}{legacy_name}": f"{prefix}env_runners/{current_name}"
    for prefix in ("", "evaluation/")
    for section in ("", "sampler_results/", "env_runner_results/", "env_runners/")
    for legacy_name, current_name in _LEGACY_EPISODE_NAMES.items()
}


def resolve_metric_name(name: str) -> str:
    """Returns the current name of a metric, given that or its name in Ray 2.10."""
    return _LEGACY_NAMES.get(name, name)


def parse_stop_criteria(stop: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Returns the thresholds in the nested mapping `stop`, by flattened, current metric name."""
    thresholds: dict[str, float] = {}
    for key, value in stop.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and value:
            thresholds |= parse_stop_criteria(value, f"{name}/")
        elif isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
            raise InputError(f"The stop key {name!r} must be a number, got {value!r:.60}.")
        else:
            thresholds[resolve_metric_name(name)] = value
    return thresholds


def find_env_step_limit(stop: Mapping[str, float]) -> float | None:
    """Returns the env steps at which the parsed criteria `stop` end a trial, if they have any."""
    limit = min(stop.get(name, math.inf) for name in (ENV_STEPS, f"env_runners/{ENV_STEPS}"))
    return limit if 0 < limit < math.inf else None
