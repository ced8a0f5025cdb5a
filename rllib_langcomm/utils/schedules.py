"""Schedules whose steps are percentages of the run, such as [["0%", 0.01], ["100%", 0]]."""

import math
from collections.abc import Mapping
from typing import Any

from langcomm_envs.errors import InputError


def _is_percentage(step: Any) -> bool:
    return isinstance(step, str) and step.endswith("%")


def is_relative_schedule(value: Any) -> bool:
    """Returns whether `value` is a list of [step, value] pairs with a percentage as a step."""
    return (
        isinstance(value, list | tuple)
        and all(isinstance(point, list | tuple) and len(point) == 2 for point in value)
        and any(_is_percentage(step) for step, _ in value)
    )


def contains_relative_schedule(value: Any) -> bool:
    """Searches nested mappings and lists, such as a config with a `grid_search`."""
    if isinstance(value, Mapping):
        value = list(value.values())
    return isinstance(value, list | tuple) and (
        is_relative_schedule(value) or any(map(contains_relative_schedule, value))
    )


def resolve_schedules(values: Mapping[str, Any], total_env_steps: Any) -> dict[str, Any]:
    """Returns `values` with each schedule's percentages converted to env steps."""
    return {
        name: [[_resolve_step(name, step, total_env_steps), level] for step, level in value]
        if is_relative_schedule(value)
        else value
        for name, value in values.items()
    }


def _resolve_step(name: str, step: Any, total_env_steps: Any) -> float:
    if step == 0:
        return 0
    try:
        percentage = float(step[:-1]) if _is_percentage(step) else math.nan
    except ValueError:
        percentage = math.nan
    if not math.isfinite(percentage):
        raise InputError(
            f"Every step of the `{name}` schedule must be a percentage such as 50% if one is, "
            f"got {step!r:.60}."
        )
    if total_env_steps is None:
        raise InputError(
            f"The `{name}` schedule has percentages, but the run's length is unknown. Set "
            "`total_env_steps`, or in an experiment, `num_env_steps_sampled_lifetime` in `stop`."
        )
    env_steps = percentage * total_env_steps / 100
    return int(env_steps) if env_steps.is_integer() else env_steps
