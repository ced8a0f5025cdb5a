"""The mask of time steps that supply the contrastive loss's positives (GLC, equation 3)."""

from collections.abc import Mapping
from typing import Any, override

import torch
from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.networks.team import Team


def compute_positive_mask(first: Tensor, window: int) -> Tensor:
    """Returns [B, T, T]: True for two steps of the same episode at most `window` steps apart."""
    episode_ids, times = first.cumsum(1), torch.arange(first.shape[1], device=first.device)
    same_episode = episode_ids[:, :, None] == episode_ids[:, None]
    return same_episode & ((times[:, None] - times).abs() <= window)


class AddContrastivePositiveMask(RecordConnector):
    """Adds `positive_mask`, [B, T, T]."""

    reads, writes = frozenset({col.FIRST}), frozenset({col.POSITIVE_MASK})

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        window = self.settings.contrastive_window
        return {col.POSITIVE_MASK: compute_positive_mask(batch[col.FIRST], window)}


# Stored in version 1 pickles of methods that a script defines.
Neighbours = AddContrastivePositiveMask
