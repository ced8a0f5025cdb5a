"""Rejects a trial that would spend its env steps with a learning rate of 0."""

import math

from langcomm_envs.errors import InputError
from rllib_langcomm.config import TeamConfig

MAX_FROZEN_FRACTION = 0.1
"""The fraction of a trial's env steps that may follow the end of its `lr` schedule at 0."""


def _find_freezing_step(lr: float | list[tuple[float, float]]) -> float:
    """Returns the env step from which `lr` stays 0, which is infinite if there is none."""
    freezing_step = math.inf
    for step, rate in reversed(lr if isinstance(lr, list) else [(0, lr)]):
        if rate > 0:
            break
        freezing_step = step
    return freezing_step


def check_learning_rate(config: TeamConfig, first_step: int, last_step: float | None) -> None:
    """Checks a trial from `first_step`, 0 unless it is restored, to `last_step`, if known."""
    freezing_step = _find_freezing_step(config.get_settings().lr)
    hint = "Give the schedule's steps as percentages, as in [[0%, 0.01], [100%, 0]]"
    if freezing_step == 0:
        raise InputError("`lr` is 0 at every step, so no weight would change.")
    if freezing_step <= first_step:
        raise InputError(
            f"`lr` is 0 from env step {freezing_step:,.0f} and the checkpoint is at "
            f"{first_step:,}, so no weight would change. {hint}, and raise `stop`."
        )
    if last_step is None:
        return
    tolerance = max(MAX_FROZEN_FRACTION * (last_step - first_step), config.total_train_batch_size)
    if last_step - freezing_step > tolerance:
        raise InputError(
            f"`lr` is 0 from env step {freezing_step:,.0f}, so no weight would change from there "
            f"to the `stop` at {last_step:,.0f}. {hint}, or stop at {freezing_step:.0f}."
        )
