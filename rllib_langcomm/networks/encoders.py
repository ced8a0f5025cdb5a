"""Observation encoders: [U, *observation_shape] to normalized features, [U, hidden]."""

from math import prod
from typing import override

from torch import Tensor, nn

from langcomm_envs.errors import InputError
from rllib_langcomm.networks.layers import make_mlp
from rllib_langcomm.networks.shape import TeamShape


class MlpEncoder(nn.Module):
    """A two-layer MLP on the flattened observation."""

    def __init__(self, shape: TeamShape) -> None:
        super().__init__()
        hidden_size = shape.settings.hidden_size
        self.layers = make_mlp(prod(shape.observation), hidden_size, hidden_size)
        self.norm = nn.LayerNorm(hidden_size)

    @override
    def forward(self, obs: Tensor) -> Tensor:
        return self.norm(self.layers(obs.flatten(1).float()))


class ConvEncoder(nn.Module):
    """Three same-padded, 32-channel convolutions and a 64-unit layer, as in LG-ToM's Coin Game."""

    def __init__(self, shape: TeamShape) -> None:
        super().__init__()
        if len(shape.observation) != 3:
            raise InputError(
                "`encoder: conv` requires images of shape (height, width, channels), "
                f"got observations of shape {shape.observation}."
            )
        height, width, channels = shape.observation
        hidden_size = shape.settings.hidden_size
        self.convolutions = nn.Sequential()
        for in_channels, kernel_size in ((channels, 5), (32, 3), (32, 3)):
            convolution = nn.Conv2d(in_channels, 32, kernel_size, padding="same")
            self.convolutions.extend([convolution, nn.ReLU()])
        self.layers = make_mlp(32 * height * width, 64, hidden_size)
        self.norm = nn.LayerNorm(hidden_size)

    @override
    def forward(self, obs: Tensor) -> Tensor:
        feature_maps = self.convolutions(obs.permute(0, 3, 1, 2).float())
        return self.norm(self.layers(feature_maps.flatten(1)))


ENCODERS: dict[str, type[nn.Module]] = {"mlp": MlpEncoder, "conv": ConvEncoder}
