"""Estimates a run's peak memory, and rejects a run that cannot fit before it allocates any."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from langcomm_envs.errors import InputError
from rllib_langcomm.training.probe import MAX_PROBE_HIDDEN_SIZE, build_small_catalog
from rllib_langcomm.utils.ray_internals import measure_available_memory

# Float32 values that are live at once. They are at the low end of the measured peaks, so that the
# estimate rejects no run that fits.
_LEARNER_PARAMETER_COPIES = 4
_RUNNER_PARAMETER_COPIES = 1
_SCALAR_COLUMNS = 10
_ACTIVATIONS_PER_HIDDEN_UNIT = 14

_FLOAT_BYTES, _GIB = 4, 2**30
_FIT_HIDDEN_SIZES = (32, 64, 96)


@dataclass(frozen=True)
class MemoryEstimate:
    """Bytes over all processes of a kind, without Python, torch and the envs' own state."""

    runners: float
    learners: float
    hint: str
    """Names the settings of the largest part."""


def _count_parameters(config: Any) -> float:
    """Extrapolates from small networks, since the count is quadratic in `hidden_size`."""
    settings = config.get_settings()
    if settings.hidden_size <= MAX_PROBE_HIDDEN_SIZE:
        return 0  # A few megabytes.
    with torch.random.fork_rng(devices=[]):
        teams = [build_small_catalog(config, settings, n).build_team() for n in _FIT_HIDDEN_SIZES]
    counts = [sum(parameter.numel() for parameter in team.parameters()) for team in teams]
    return float(np.polyval(np.polyfit(_FIT_HIDDEN_SIZES, counts, 2), settings.hidden_size))


def estimate_memory(config: Any) -> MemoryEstimate:
    catalog = config.build_catalog()
    settings, shape = catalog.context.settings, catalog.shape
    runner_count, learner_count = max(config.num_env_runners, 1), max(config.num_learners, 1)
    round_steps = runner_count * settings.num_envs_per_env_runner * settings.rollout_fragment_length
    batch_steps = math.ceil(config.total_train_batch_size / round_steps) * round_steps
    minibatch_rows = min(settings.minibatch_size, batch_steps) * shape.agents
    row_size = math.prod(shape.observation) + _SCALAR_COLUMNS
    # A runner holds a fragment's steps while it stacks them.
    rollouts = (batch_steps + round_steps) * shape.agents * row_size
    targets = batch_steps * shape.agents * len(catalog.text_columns) * settings.language_dim
    parameters = _count_parameters(config)
    batch = batch_steps * shape.agents * row_size + targets
    activations = minibatch_rows * settings.hidden_size * _ACTIVATIONS_PER_HIDDEN_UNIT
    networks = parameters * _LEARNER_PARAMETER_COPIES * learner_count
    _, hint = max(
        (
            rollouts + batch,
            "`num_envs_per_env_runner`, `rollout_fragment_length` or `train_batch_size`",
        ),
        (activations, "`minibatch_size` or `hidden_size`"),
        (networks, "`hidden_size`"),
    )
    runners = rollouts + parameters * _RUNNER_PARAMETER_COPIES * runner_count
    learners = batch + activations + networks
    return MemoryEstimate(runners * _FLOAT_BYTES, learners * _FLOAT_BYTES, hint)


def check_memory(config: Any, includes_actors: bool) -> None:
    """Raises `InputError` if this machine, or its largest GPU, has too little memory.

    Args:
        config: A `TeamConfig`.
        includes_actors: Whether the remote runners and learners are on this machine too.
    """
    estimate = estimate_memory(config)
    has_runners = includes_actors or not config.num_env_runners
    has_learners = includes_actors or not config.num_learners
    required = estimate.runners * has_runners
    if not config.num_gpus_per_learner:
        required += estimate.learners * has_learners
    elif has_learners and torch.cuda.device_count():
        devices = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        capacity = max(device.total_memory for device in devices)
        per_learner = estimate.learners / max(config.num_learners, 1)
        _check_fits(per_learner, capacity, "GPU memory", estimate.hint)
    _check_fits(required, measure_available_memory(), "memory", estimate.hint)


def _check_fits(required: float, available: float, kind: str, hint: str) -> None:
    if required > available:
        raise InputError(
            f"These settings need at least {required / _GIB:,.1f} GiB of {kind}, but "
            f"{available / _GIB:,.1f} GiB is available. Lower {hint}."
        )
