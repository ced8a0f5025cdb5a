"""A `Lookup` as dense tables on a device."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langcomm_envs.array_env import ArrayEnv
from langcomm_envs.keys import NULL
from langcomm_envs.vector_env import VectorEnv
from rllib_langcomm.language.lookup import Lookup
from rllib_langcomm.utils.torch_backend import TorchBackend

MAX_TABLE_KEYS = 2**21


def _get_key_space_shape(env: VectorEnv) -> list[int]:
    """Returns the number of codes of each key field, including `NULL`."""
    return [len(field.values) + 1 for field in env.key_fields]


def can_tabulate_keys(env: VectorEnv) -> bool:
    """Returns whether `env` computes keys on a device, and has few enough to list them all."""
    has_keys = isinstance(env, ArrayEnv) and bool(env.key_fields)
    return has_keys and math.prod(_get_key_space_shape(env)) <= MAX_TABLE_KEYS


class DeviceLookup:
    """Holds the results of `lookup` for every key of an env for which `can_tabulate_keys` holds."""

    def __init__(self, lookup: Lookup, env: ArrayEnv, device: torch.device) -> None:
        self.device = device
        self._env: Any = deepcopy(env).to(TorchBackend(torch.Generator(device)))
        shape = _get_key_space_shape(env)
        env_keys = np.indices(shape).reshape(len(shape), -1).T + NULL
        key_table = lookup.match_keys(lookup.scheme.project(env_keys)).reshape(shape)
        self._key_table = torch.tensor(key_table, device=device)
        # `NULL` indexes the last row.
        key_indices = np.append(np.arange(len(lookup.keys)), NULL)
        grid = np.meshgrid(key_indices, np.arange(env.action_dim), indexing="ij")
        self._entry_table = torch.tensor(lookup.find_entries(*grid), device=device)

    def find_indices(self, obs: Tensor, actions: Tensor, mask: Tensor) -> Tensor:
        """Returns the key index and the entry index, [B, T, N, 2]."""
        agent_indices = torch.arange(mask.shape[2], device=mask.device).masked_fill(~mask, NULL)
        env_keys = self._env.compute_agent_keys(obs.flatten(0, 2), agent_indices.flatten())
        keys = self._key_table[(env_keys - NULL).unbind(1)].view_as(mask)
        entries = self._entry_table[keys, 0 if self._env.continuous else actions]
        return torch.stack([keys, entries], dim=-1)
