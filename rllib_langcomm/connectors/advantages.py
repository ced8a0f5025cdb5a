"""Generalized advantage estimation (GAE), for the action policy and the message policy."""

from collections.abc import Mapping
from typing import Any, override

import torch
from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.connectors.rewards import mix_team_reward
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.networks.team import Team

MIN_MEAN_SENSITIVITY = 0.01
"""Bounds the offset of `center_rewards` when `gamma` is near 1 and few episodes terminate."""


def compute_gae(rewards: Tensor, batch: Mapping[str, Any], gamma: float, lambda_: float) -> Tensor:
    """Returns advantages, [B, T, N, critics]. Truncation bootstraps; termination does not."""
    mask, terminated, truncated = (
        batch[name].unsqueeze(-1) for name in (col.MASK, col.TERMINATEDS, col.TRUNCATEDS)
    )
    bootstrap_values = gamma * batch[col.NEXT_VF_PREDS] * ~terminated
    advantages = (rewards + bootstrap_values - batch[col.VF_PREDS]) * mask
    if lambda_:
        discounts = gamma * lambda_ * (mask & ~terminated & ~truncated)
        for t in reversed(range(rewards.shape[1] - 1)):
            advantages[:, t] += discounts[:, t] * advantages[:, t + 1]
    return advantages


def center_rewards(
    rewards: Tensor, batch: Mapping[str, Any], gamma: float, axes: tuple[int, ...]
) -> Tensor:
    """Returns rewards that are equivalent to adding the best-fitting offset to every value.

    The offset makes the TD errors sum to 0 over `axes`, and preserves the ranking of policies.
    Without it, under negative rewards, a critic initialized at 0 overestimates unvisited states.
    """
    mask = batch[col.MASK].unsqueeze(-1)
    # Adding c to every value lowers each TD error by c * sensitivity.
    sensitivity = (1 - gamma * ~batch[col.TERMINATEDS].unsqueeze(-1)) * mask
    td_error_sum = compute_gae(rewards, batch, gamma, lambda_=0).sum(axes, keepdim=True)
    lower_bound = MIN_MEAN_SENSITIVITY * mask.sum(axes, keepdim=True).clamp(min=1)
    sensitivity_sum = sensitivity.sum(axes, keepdim=True).maximum(lower_bound)
    return rewards - sensitivity * td_error_sum / sensitivity_sum


def standardize_values(values: Tensor, mask: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Returns `values` with mean 0 and variance 1 over `axes`, and 0 outside `mask`."""
    count = mask.sum(axes, keepdim=True).clamp(min=1)
    centered = (values - (values * mask).sum(axes, keepdim=True) / count) * mask
    return centered / ((centered.square().sum(axes, keepdim=True) / count).sqrt() + 1e-8)


class GeneralAdvantageEstimation(RecordConnector):
    """Adds standardized advantages and value targets for each critic."""

    writes = frozenset({col.ADVANTAGES, col.VALUE_TARGETS})

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.reads = frozenset({col.TRAINING_REWARDS, col.VF_PREDS, col.NEXT_VF_PREDS})
        if self.settings.influence_weight:
            self.reads |= {col.INFLUENCE}

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        settings, task_rewards, mask = self.settings, batch[col.TRAINING_REWARDS], batch[col.MASK]
        present = batch.get(col.PRESENT, mask)
        rewards_by_critic = [mix_team_reward(task_rewards, present, settings.team_reward)]
        if team.shape.critics > 1:
            # A message benefits its receivers, so an agent whose own task is complete still needs
            # the team's reward as an incentive to send.
            team_fraction = settings.message_team_reward
            if team_fraction is None:
                team_fraction = float(self.context.env.cooperative)
            intrinsic = settings.influence_weight * batch.get(col.INFLUENCE, 0.0)
            extrinsic = mix_team_reward(task_rewards, present, team_fraction)
            rewards_by_critic.append(settings.message_task_weight * extrinsic + intrinsic)
        # Agents with separate networks learn independently, so each has its own statistics.
        axes = (0, 1, 2) if team.shape.shared else (0, 1)
        rewards = torch.stack(rewards_by_critic, dim=-1)
        if settings.centre_values:
            rewards = center_rewards(rewards, batch, settings.gamma, axes)
        advantages = compute_gae(rewards, batch, settings.gamma, settings.lambda_)
        return {
            col.ADVANTAGES: standardize_values(advantages, mask.unsqueeze(-1), axes),
            col.VALUE_TARGETS: advantages + batch[col.VF_PREDS],
        }
