"""GLC's contrastive loss (equations 3 and 4)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional as F

from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm, masked_mean
from rllib_langcomm.networks.heads import Phi
from rllib_langcomm.networks.indexed_tensor import IndexedTensor


def compute_contrastive_loss(
    meanings: IndexedTensor,
    positive_mask: Tensor,
    mask: Tensor,
    temperature: float,
    anchors: Tensor | None = None,
) -> Tensor:
    """Returns equation 4, averaged over the `anchors` (default: `mask`) that have a positive.

    An anchor's positives are the other agents' messages at the steps in `positive_mask`, [B, T, T].
    The denominator is summed over distinct rows, weighted by their counts, which is exact.
    """
    normalized = meanings.map(lambda values: F.normalize(values, dim=-1))
    similarity = normalized.values @ normalized.values.T / temperature
    # The denominator covers every message in the batch except the anchor.
    counts = normalized.sum_by_row(mask) - torch.eye(len(similarity), device=mask.device)
    log_counts = counts.clamp(min=1).log().masked_fill_(counts < 1, -1e9)
    log_denominator = (similarity + log_counts).logsumexp(-1)

    def sum_positives(values: Tensor) -> Tensor:
        window_sums = (positive_mask.to(values.dtype) @ values.flatten(2)).view_as(values)
        return window_sums.sum(2, keepdim=True) - window_sums

    float_mask = mask.to(similarity.dtype)
    messages = normalized.dense() * float_mask.unsqueeze(-1)
    positive_counts = sum_positives(float_mask)
    mean_cosines = (messages * sum_positives(messages)).sum(-1) / positive_counts.clamp(min=1)
    losses = replace(normalized, values=log_denominator).dense() - mean_cosines / temperature
    return masked_mean(losses, (mask if anchors is None else anchors) & (positive_counts > 0))


class ContrastiveLoss(LossTerm):
    """Increases the similarity of teammates' messages within `contrastive_window` steps."""

    name, weight, heads = "contrastive", "contrastive_weight", (Phi,)
    reads = frozenset({col.MEANINGS, col.POSITIVE_MASK})

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        # The cost is quadratic in the number of messages. Envs are exchangeable, so a prefix of
        # them is an unbiased sample; negatives require at least two.
        mask, meanings = batch[col.MASK], batch[col.MEANINGS]
        env_slice = slice(max(2, self.settings.contrastive_limit // mask[0].numel()))
        return compute_contrastive_loss(
            meanings.select_envs(env_slice),
            batch[col.POSITIVE_MASK][env_slice],
            batch.get(col.PRESENT, mask)[env_slice],
            self.settings.contrastive_temperature,
            anchors=mask[env_slice],
        )


# Stored in version 1 pickles of methods that a script defines.
Contrastive = ContrastiveLoss
