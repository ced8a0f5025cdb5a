"""The first Learner connector of the vectorized pipeline: rollouts to one tensor batch."""

from typing import Any, override

import numpy as np
import torch
import tree
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns

from rllib_langcomm import columns as col
from rllib_langcomm.training.rollout_collector import Batch, Rollout


def concatenate_rollouts(rollouts: list[Rollout], device: torch.device | None) -> Batch:
    """Concatenates the arrays or tensors of `rollouts` along the env axis, on `device`."""

    def concatenate_parts(*parts: Any) -> torch.Tensor:
        if not torch.is_tensor(parts[0]):
            return torch.from_numpy(np.concatenate(parts)).to(device)
        return (torch.cat(parts) if len(parts) > 1 else parts[0].contiguous()).to(device)

    return tree.map_structure(concatenate_parts, *(rollout.batch for rollout in rollouts))


class RolloutsToBatch(ConnectorV2):
    def __init__(self, device: torch.device | None) -> None:
        super().__init__()
        self.device = device

    @override
    def __call__(
        self, *, episodes: list[Rollout], shared_data: dict[str, Any], **kwargs: Any
    ) -> dict[str, Any]:
        batch = concatenate_rollouts(episodes, self.device)
        # With these, RLlib counts a minibatch in env steps and never splits a fragment.
        num_envs, steps = batch[col.FIRST].shape
        batch[Columns.SEQ_LENS] = torch.full((num_envs,), steps)
        shared_data[f"_zero_padded_for_mid={DEFAULT_MODULE_ID}"] = True
        return {DEFAULT_MODULE_ID: batch}
