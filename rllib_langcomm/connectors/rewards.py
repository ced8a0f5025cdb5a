"""The shaped training reward. Episode metrics always report the env's unshaped reward."""

from collections.abc import Mapping
from typing import Any, override

import torch
from torch import Tensor

from langcomm_envs.errors import check_names
from rllib_langcomm import columns as col
from rllib_langcomm.connectors.base import RecordConnector
from rllib_langcomm.language.context import RunContext
from rllib_langcomm.networks.team import Team


def mix_team_reward(rewards: Tensor, mask: Tensor, team_fraction: float) -> Tensor:
    """Interpolates between each agent's reward, [B, T, N], and the mean reward over `mask`."""
    team_mean = (rewards * mask).sum(-1, keepdim=True) / mask.sum(-1, keepdim=True).clamp(min=1)
    return torch.lerp(rewards, team_mean, team_fraction)


class AddTrainingRewards(RecordConnector):
    """Adds `training_rewards`: a weighted sum of the env reward, a constant and the events."""

    reads = frozenset({col.REWARDS, col.EVENTS})
    writes = frozenset({col.TRAINING_REWARDS})

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        names = ("reward", "step", *context.env.event_names)
        weights = self.settings.reward_weights or context.env.training_reward
        check_names("`reward_weights` key", weights, names)
        self.reward_scale, self.step_reward, *event_weights = (
            weights.get(name, 0.0) for name in names
        )
        self._event_weights = torch.tensor(event_weights, dtype=torch.float64)

    @override
    def compute(
        self, batch: Mapping[str, Any], team: Team, metrics: dict[str, Any]
    ) -> dict[str, Tensor]:
        self._event_weights = self._event_weights.to(batch[col.EVENTS])
        event_rewards = batch[col.EVENTS] @ self._event_weights
        rewards = self.reward_scale * batch[col.REWARDS] + self.step_reward + event_rewards
        return {col.TRAINING_REWARDS: rewards}
