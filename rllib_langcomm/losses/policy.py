"""Actor-critic terms, for the action policy and for the message policy (a gate or token)."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm, masked_mean
from rllib_langcomm.networks.actions import CATEGORICAL, Distribution
from rllib_langcomm.settings import Settings


def compute_ppo_loss(
    logp: Tensor, old_logp: Tensor, advantages: Tensor, mask: Tensor, clip_param: float
) -> Tensor:
    """Returns the clipped surrogate loss (Schulman et al., 2017, equation 7)."""
    ratio = (logp - old_logp).exp()
    clipped_ratio = ratio.clamp(1 - clip_param, 1 + clip_param)
    return -masked_mean(torch.minimum(ratio * advantages, clipped_ratio * advantages), mask)


def compute_policy_gradient_loss(logp: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
    """Returns the A2C loss; with Monte Carlo advantages, this is REINFORCE with a baseline."""
    return -masked_mean(logp * advantages, mask)


def compute_value_loss(values: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean squared error, summed over the critics on the last axis."""
    return masked_mean((values - targets).square().sum(-1), mask)


def _compute_masked_variance(values: Tensor, mask: Tensor) -> Tensor:
    return masked_mean((values - masked_mean(values, mask)).square(), mask)


class DistributionTerm(LossTerm):
    """A term on the policy in `policy_column`, which is in the format of `distribution`."""

    policy_column: ClassVar[str]

    def __init__(self, settings: Settings, distribution: Distribution = CATEGORICAL) -> None:
        super().__init__(settings)
        self.distribution = distribution


class PolicyGradientTerm(DistributionTerm):
    """The surrogate loss that `policy_loss` selects, for the samples in `sample_column`."""

    sample_column: ClassVar[str]
    old_logp_column: ClassVar[str]
    critic_index: ClassVar[int]

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        logp = self.distribution.logp(batch[self.policy_column], batch[self.sample_column])
        advantages, mask = batch[col.ADVANTAGES][..., self.critic_index], batch[col.MASK]
        if self.settings.policy_loss != "ppo":
            return compute_policy_gradient_loss(logp, advantages, mask)
        old_logp, clip_param = batch[self.old_logp_column], self.settings.clip_param
        log_ratio = logp.detach() - old_logp
        ratio_delta = log_ratio.expm1()
        metrics[f"{self.name}_kl"] = masked_mean(ratio_delta - log_ratio, mask)
        metrics[f"{self.name}_clip_fraction"] = masked_mean(ratio_delta.abs() > clip_param, mask)
        return compute_ppo_loss(logp, old_logp, advantages, mask, clip_param)


class PolicyLoss(PolicyGradientTerm):
    """The surrogate loss of the action policy."""

    name = "policy"
    policy_column, sample_column = col.LOG_POLICY, col.ACTIONS
    old_logp_column, critic_index = col.ACTION_LOGP, 0
    reads = frozenset({policy_column, sample_column, old_logp_column, col.ADVANTAGES})


class MessagePolicyLoss(PolicyGradientTerm):
    """The surrogate loss of the gate or token, which is a separate action with its own critic."""

    name, weight = "message_policy", "message_policy_weight"
    policy_column, sample_column = col.CHOICE_LOG_POLICY, col.CHOICES
    old_logp_column, critic_index = col.CHOICE_LOGP, 1
    reads = frozenset({policy_column, sample_column, old_logp_column, col.ADVANTAGES})


class ValueLoss(LossTerm):
    """The regression loss of all critics."""

    name, weight = "vf", "vf_loss_coeff"
    reads = frozenset({col.VALUES, col.VALUE_TARGETS})

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        values, targets, mask = batch[col.VALUES], batch[col.VALUE_TARGETS], batch[col.MASK]
        returns, predictions = targets[..., 0], values.detach()[..., 0]
        residual_variance = _compute_masked_variance(returns - predictions, mask)
        explained_variance = 1 - residual_variance / (
            _compute_masked_variance(returns, mask) + 1e-12
        )
        metrics["vf_explained_var"] = explained_variance.clamp(min=-1)
        return compute_value_loss(values, targets, mask)


class EntropyTerm(DistributionTerm):
    """The negative mean entropy of a policy. The entropy is logged as `name`."""

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        entropy = masked_mean(self.distribution.entropy(batch[self.policy_column]), batch[col.MASK])
        metrics[self.name] = entropy
        return -entropy


class EntropyLoss(EntropyTerm):
    """The entropy bonus of the action policy."""

    name, weight = "entropy", "entropy_coeff"
    policy_column = col.LOG_POLICY
    reads = frozenset({policy_column})


class MessageEntropyLoss(EntropyTerm):
    """The entropy bonus of the gate or token."""

    name, weight = "message_entropy", "message_entropy_coeff"
    policy_column = col.CHOICE_LOG_POLICY
    reads = frozenset({policy_column})


# Stored in version 1 pickles of methods that a script defines.
MessagePolicy = MessagePolicyLoss
MessageEntropy = MessageEntropyLoss
