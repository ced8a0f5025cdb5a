"""Layer factories and tensor functions that the networks share."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def make_linear(input_dim: int, output_dim: int, gain: float = 1.0, bias: bool = True) -> nn.Linear:
    """Returns a linear layer with orthogonal weights, scaled by `gain`, and a zero bias."""
    layer = nn.Linear(input_dim, output_dim, bias=bias)
    nn.init.orthogonal_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def make_hidden_layers(*dims: int) -> list[nn.Module]:
    """Returns a linear layer and a ReLU for each consecutive pair of `dims`."""
    return [
        layer
        for input_dim, output_dim in pairwise(dims)
        for layer in (make_linear(input_dim, output_dim, 2**0.5), nn.ReLU(inplace=True))
    ]


def make_mlp(*dims: int) -> nn.Sequential:
    """Returns an MLP with ReLU hidden layers and a linear output layer."""
    return nn.Sequential(*make_hidden_layers(*dims[:-1]), make_linear(dims[-2], dims[-1]))


def apply_straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """Returns exactly the value of `hard`, with the gradient of `soft`."""
    return hard.detach() + (soft - soft.detach())


def to_gumbel_noise(uniform: Tensor) -> Tensor:
    """Returns Gumbel noise: the argmax of logits plus this noise is a sample of their softmax."""
    return -torch.log(-torch.log(uniform.clamp(min=1e-20)))


def to_normal_noise(uniform: Tensor) -> Tensor:
    """Returns standard normal noise, by inverse transform sampling."""
    return torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6))


def compute_cosine(left: Tensor, right: Tensor) -> Tensor:
    """Returns `F.cosine_similarity` along the last axis, without its normalized copies."""
    norm_product = left.norm(dim=-1) * right.norm(dim=-1)
    return torch.linalg.vecdot(left, right) / norm_product.clamp(min=1e-12)


def gather_last_axis(values: Tensor, index: Tensor) -> Tensor:
    """Returns `values[..., index]` for each position of the leading axes."""
    return values.gather(-1, index.unsqueeze(-1)).squeeze(-1)
