"""LG-ToM's supervised losses (equation 2), for the theory-of-mind model and for the token."""

from collections.abc import Mapping
from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional as F

from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm, masked_mean
from rllib_langcomm.networks.heads import TheoryOfMind, get_teammate_indices
from rllib_langcomm.networks.indexed_tensor import IndexedTensor
from rllib_langcomm.settings import Settings


def compute_belief_loss(
    predictions: Tensor,
    beliefs: Tensor,
    first: Tensor,
    mask: Tensor,
    teammate_mask: Tensor | None = None,
) -> Tensor:
    """Returns the mean of 1 - cos between a prediction at t and that teammate's belief at t + 1.

    `predictions` is [B, T, N, N - 1, D]. `beliefs`, [B, T, N, D], holds means of unit vectors, and
    zeros where there is no target. Pairs that cross an episode boundary are excluded. The agents in
    `mask` predict the agents in `teammate_mask` (default: `mask`).
    """
    num_envs, num_steps, num_agents = mask.shape
    # The flat [B * T * N] index of each prediction's teammate at the next step.
    flat_indices = torch.arange(mask.numel(), device=mask.device).view_as(mask)
    teammate_indices = get_teammate_indices(num_agents, mask.device)
    target_indices = flat_indices.roll(-1, dims=1)[:, :, teammate_indices]
    has_target = (mask if teammate_mask is None else teammate_mask) & (beliefs.norm(dim=-1) > 0)
    has_next_step = F.pad(~first[:, 1:], (0, 1)).view(num_envs, num_steps, 1, 1)
    pair_mask = has_target.flatten()[target_indices] & mask.unsqueeze(-1) & has_next_step
    targets = IndexedTensor(beliefs.flatten(0, 2), target_indices).dense()
    dot_products = torch.linalg.vecdot(predictions, targets)
    return masked_mean(1 - dot_products / predictions.norm(dim=-1).clamp(min=1e-12), pair_mask)


def compute_token_loss(log_policy: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean cross-entropy with `targets`. A lookup miss (all zeros) contributes 0."""
    return masked_mean(-(targets * log_policy).sum(-1), mask)


class BeliefPredictionLoss(LossTerm):
    """Trains the theory-of-mind model on belief embeddings or hidden states (`tom_target`)."""

    name, weight, heads = "tom", "tom_weight", (TheoryOfMind,)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        uses_language = settings.tom_target == "language"
        self.target_column = col.BELIEF_TARGETS if uses_language else col.BELIEFS
        self.reads = frozenset({col.PREDICTED_BELIEFS, self.target_column})

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        beliefs = batch[self.target_column]
        if self.target_column == col.BELIEFS:
            beliefs = F.normalize(beliefs.detach(), dim=-1)
        predictions, present = batch[col.PREDICTED_BELIEFS], batch.get(col.PRESENT)
        return compute_belief_loss(predictions, beliefs, batch[col.FIRST], batch[col.MASK], present)


class TokenGroundingLoss(LossTerm):
    """Trains the token to identify the sender's dataset belief. No gradient reaches a receiver."""

    name, weight = "language", "language_weight"
    reads = frozenset({col.TOKENS, col.CHOICE_LOG_POLICY, col.TOKEN_TARGETS})

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        log_policy, targets = batch[col.CHOICE_LOG_POLICY], batch[col.TOKEN_TARGETS]
        return compute_token_loss(log_policy, targets, batch[col.MASK])


# Stored in version 1 pickles of methods that a script defines.
BeliefPrediction = BeliefPredictionLoss
TokenGrounding = TokenGroundingLoss
