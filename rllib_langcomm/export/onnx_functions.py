"""Replacements for the torch functions that ONNX lacks, or would export as a loop."""

from collections.abc import Callable, Mapping, Sequence
from math import log, sqrt
from typing import Any, override

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtri
from torch import Tensor
from torch.overrides import TorchFunctionMode

# The normal quantile of a tail probability q is smooth in t = sqrt(-2 log q), for q in [1e-7, 1/2].
_DOMAIN = [sqrt(-2 * log(probability)) for probability in (0.5, 1e-7)]
_INTERPOLANT = Chebyshev.interpolate(lambda t: -ndtri(np.exp(-(t**2) / 2)), 13, _DOMAIN)
_COEFFICIENTS = _INTERPOLANT.convert(_DOMAIN, Polynomial).coef.real.tolist()


def compute_normal_quantile(probability: Tensor) -> Tensor:
    """`torch.special.ndtri` to float32 precision, for `probability` in [1e-7, 1 - 1e-7]."""
    low, high = _DOMAIN
    t = (-2 * torch.minimum(probability, 1 - probability).log()).sqrt()
    scaled_t, magnitude = (2 * t - low - high) / (high - low), torch.zeros_like(probability)
    for coefficient in reversed(_COEFFICIENTS):  # Horner's method
        magnitude = magnitude * scaled_t + coefficient
    return magnitude * (probability - 0.5).sign()


def _compute_pairwise_distances(x1: Tensor, x2: Tensor, *_: Any, **__: Any) -> Tensor:
    return (x1.unsqueeze(-2) - x2).square().sum(-1).sqrt()


_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    torch.special.ndtri: compute_normal_quantile,
    torch.cdist: _compute_pairwise_distances,
}


class OnnxFunctionMode(TorchFunctionMode):
    """A context in which the networks' unchanged code dispatches to the replacements."""

    @override
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return _REPLACEMENTS.get(func, func)(*args, **(kwargs or {}))
