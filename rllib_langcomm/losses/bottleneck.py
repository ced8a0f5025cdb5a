"""The bottleneck terms of VQ-VIB (Tucker et al., 2022). Its speaker computes them per step."""

from collections.abc import Mapping
from typing import Any, override

from torch import Tensor

from rllib_langcomm import columns as col
from rllib_langcomm.losses.term import LossTerm, masked_mean


class ColumnMeanTerm(LossTerm):
    """The masked mean of the column `name`, [B, T, N]."""

    @override
    def __call__(self, batch: Mapping[str, Any], metrics: dict[str, Tensor]) -> Tensor:
        return masked_mean(batch[self.name], batch[col.MASK])


class ComplexityLoss(ColumnMeanTerm):
    """The KL divergence of the latent's distribution from a unit Gaussian."""

    name, weight = col.COMPLEXITY, "complexity_weight"
    reads = frozenset({name})


class QuantizationLoss(ColumnMeanTerm):
    """The codebook and commitment losses: the distance from each latent to its codebook entry."""

    name, weight = col.QUANTIZATION, "quantization_weight"
    reads = frozenset({name})


# Stored in version 1 pickles of methods that a script defines.
Complexity = ComplexityLoss
Quantization = QuantizationLoss
