"""Serializes the team's columns of one step into a byte array in the next observation.

Only the batch adapters read the array. Infos cannot hold the columns, because RLlib drops a
multi-agent episode's infos when it shards the episode across learners. RLlib also processes one
array faster than seven.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from langcomm_envs.errors import InputError
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm import columns as col

PACKED_STEP = "turn"
"""The array's key in the observation. Checkpoints store this value."""


def make_step_dtype(env: VectorEnv) -> np.dtype[np.void]:
    """Returns the structured dtype of one step of `env`."""
    num_agents, observation_space = len(env.agents), env.observation_space
    flag_columns = (col.PRESENT, col.TERMINATEDS, col.TRUNCATEDS)
    return np.dtype(
        [
            (col.RAW_OBS, observation_space.dtype, (num_agents, *observation_space.shape)),
            (col.ACTIONS, np.int64, (num_agents,)),
            (col.REWARDS, np.float32, (num_agents,)),
            (col.EVENTS, np.float32, (num_agents, len(env.event_names))),
            *((name, bool, (num_agents,)) for name in flag_columns),
        ]
    )


def pack_step(
    columns: Mapping[str, NDArray[Any]], step_dtype: np.dtype[np.void]
) -> NDArray[np.uint8]:
    """Serializes the columns of one env, [1, N, ...]. Missing columns are filled with zeros."""
    step = np.zeros(1, step_dtype)
    for name, values in columns.items():
        step[name] = values
    return step.view(np.uint8)


def unpack_steps(packed_steps: Tensor, step_dtype: np.dtype[np.void]) -> dict[str, Tensor]:
    """Deserializes [B, T, bytes] into columns, [B, T, N, ...]."""
    if packed_steps.dtype != torch.uint8:
        raise InputError(
            f"A connector must not modify the observation's `{PACKED_STEP}`: "
            f"expected dtype torch.uint8, got {packed_steps.dtype}."
        )
    steps, device = packed_steps.cpu().numpy().view(step_dtype)[..., 0], packed_steps.device
    # `flatten` is required: a copy of an empty field would keep strides that torch rejects.
    return {
        name: torch.tensor(steps[name].flatten(), device=device).view(steps[name].shape)
        for name in step_dtype.names or ()
    }
