"""Action distributions. A policy is a tensor, [B, T, N, ...], in its distribution's own format."""

from abc import ABC, abstractmethod
from math import log, pi
from typing import override

import torch
from torch import Tensor

from rllib_langcomm.networks.layers import gather_last_axis, to_gumbel_noise, to_normal_noise


class Distribution(ABC):
    """A stateless family of action distributions. `action_dim` is the size of the action mask."""

    @abstractmethod
    def get_output_dim(self, action_dim: int) -> int:
        """Returns the output size of the policy layer."""

    @abstractmethod
    def count_previous_actions(self, action_dim: int) -> int:
        """Returns the number of codes of `encode_previous_action`, including the initial code 0."""

    @abstractmethod
    def encode_previous_action(self, actions: Tensor) -> Tensor:
        """Returns the integer codes, [B, T, N], that the agents receive at the next step."""

    @abstractmethod
    def build_policy(self, outputs: Tensor, mask: Tensor) -> Tensor:
        """Returns the policy for the policy layer's `outputs` and the action `mask`."""

    @abstractmethod
    def sample(self, policy: Tensor, uniform: Tensor) -> Tensor:
        """Samples each action from `action_dim` uniform samples; all 0.5 gives the mode."""

    @abstractmethod
    def logp(self, policy: Tensor, actions: Tensor) -> Tensor:
        """Returns the log-probabilities of `actions`, [B, T, N]."""

    @abstractmethod
    def entropy(self, policy: Tensor) -> Tensor:
        """Returns the entropy of `policy`, [B, T, N]."""


class Categorical(Distribution):
    """A distribution over the legal discrete actions. The policy holds their log-probabilities."""

    @override
    def get_output_dim(self, action_dim: int) -> int:
        return action_dim

    @override
    def count_previous_actions(self, action_dim: int) -> int:
        return action_dim + 1

    @override
    def encode_previous_action(self, actions: Tensor) -> Tensor:
        return actions + 1

    @override
    def build_policy(self, outputs: Tensor, mask: Tensor) -> Tensor:
        return outputs.masked_fill(~mask, -1e9).log_softmax(-1)

    @override
    def sample(self, policy: Tensor, uniform: Tensor) -> Tensor:
        return (policy + to_gumbel_noise(uniform)).argmax(-1)

    @override
    def logp(self, policy: Tensor, actions: Tensor) -> Tensor:
        return gather_last_axis(policy, actions)

    @override
    def entropy(self, policy: Tensor) -> Tensor:
        return -(policy.exp() * policy).sum(-1)


class Gaussian(Distribution):
    """A diagonal Gaussian, whose samples the env clips.

    Masked dimensions are 0, and are excluded from the log-probability and the entropy. The policy
    is [B, T, N, action_dim, 3]: the mean, the log standard deviation, and the mask.
    """

    half_log_2pi = log(2 * pi) / 2

    @override
    def get_output_dim(self, action_dim: int) -> int:
        return 2 * action_dim

    @override
    def count_previous_actions(self, action_dim: int) -> int:
        return 1

    @override
    def encode_previous_action(self, actions: Tensor) -> Tensor:
        return actions.new_zeros(actions.shape[:-1], dtype=torch.int64)

    @override
    def build_policy(self, outputs: Tensor, mask: Tensor) -> Tensor:
        # A policy is far more sensitive to a mean than to a logit. Scaling the outputs down lets
        # one learning rate suit both distributions.
        mean, raw_std = (outputs / 5).chunk(2, dim=-1)
        # The standard deviation starts at 0.6 and stays in (0.02, 1). Clipping hides the effect of
        # a larger one, so the entropy bonus would raise it without bound.
        log_std = -4 * (raw_std - 2).sigmoid()
        return torch.stack([mean, log_std, mask.to(mean.dtype)], dim=-1)

    @override
    def sample(self, policy: Tensor, uniform: Tensor) -> Tensor:
        mean, log_std, mask = policy.unbind(-1)
        return (mean + log_std.exp() * to_normal_noise(uniform)) * mask

    @override
    def logp(self, policy: Tensor, actions: Tensor) -> Tensor:
        mean, log_std, mask = policy.unbind(-1)
        z_scores = (actions - mean) / log_std.exp()
        return -((z_scores.square() / 2 + log_std + self.half_log_2pi) * mask).sum(-1)

    @override
    def entropy(self, policy: Tensor) -> Tensor:
        _, log_std, mask = policy.unbind(-1)
        return ((0.5 + log_std + self.half_log_2pi) * mask).sum(-1)


CATEGORICAL, GAUSSIAN = Categorical(), Gaussian()
