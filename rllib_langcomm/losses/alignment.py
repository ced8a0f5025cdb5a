"""The language alignment loss of GLC (equation 2) and LangGround."""

from collections.abc import Mapping
from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional as F

from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm
from rllib_langcomm.networks.heads import Phi
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.settings import Settings
from rllib_langcomm.utils.devices import is_host


def compute_alignment_loss(meanings: IndexedTensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean over `mask` of 1 - cos(meaning, reference). A lookup miss contributes 0.

    A target is the mean of an entry's unit reference embeddings, or zeros for a miss. The loss is
    linear in the target, so it equals the expected loss for one sampled reference.
    """
    hit_mask = mask & (targets.norm(dim=-1) > 0)
    is_all_active = is_host(mask.device) and mask.all()
    target_sums = meanings.sum_by_row(targets if is_all_active else targets * mask.unsqueeze(-1))
    cosine_sum = (F.normalize(meanings.values, dim=-1) * target_sums).sum()
    return (hit_mask.sum() - cosine_sum) / mask.sum().clamp(min=1)


class AlignmentLoss(LossTerm):
    """Aligns each message's embedding with the matching dataset messages."""

    name, weight, heads = "language", "language_weight", (Phi,)
    reads = frozenset({col.MEANINGS, col.MESSAGE_TARGETS})

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        meanings, targets = batch[col.MEANINGS], batch[col.MESSAGE_TARGETS]
        return compute_alignment_loss(meanings, targets, batch[col.MASK])


class RehearsalLoss(LossTerm):
    """The alignment loss on replayed observations. It requires `speak_from: observation`."""

    name, weight, heads = "rehearsal", "language_weight", (Phi,)
    reads = frozenset({col.REPLAY_MEANINGS, col.REPLAY_TARGETS})

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.scale = settings.rehearsal

    @property
    @override
    def is_on(self) -> bool:
        is_applicable = self.settings.rehearsal > 0 and self.settings.speak_from == "observation"
        return is_applicable and super().is_on

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        meanings = batch[col.REPLAY_MEANINGS]
        mask = torch.ones_like(meanings.index, dtype=torch.bool)
        return compute_alignment_loss(meanings, batch[col.REPLAY_TARGETS], mask)


# Stored in version 1 pickles of methods that a script defines.
Alignment = AlignmentLoss
Rehearsal = RehearsalLoss
