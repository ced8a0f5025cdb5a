"""Accumulates the learner's metrics, and detects a NaN, without reading a tensor on the host."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rllib_langcomm.utils.devices import is_host


class MetricSums:
    """Sums of scalar metrics, in tensors that are only updated in place."""

    def __init__(self, device: torch.device) -> None:
        self._one = torch.ones((), device=device)
        self._sums: dict[tuple[str, ...], Tensor] = {}
        """For a module ID and metric names, the number of additions and then each metric's sum."""

    def add_metrics(self, module_id: str, metrics: Mapping[str, Any]) -> None:
        """Adds one value, a number or a scalar tensor, to each sum."""
        values = torch.stack([self._one, *map(self._convert_scalar, metrics.values())])
        if (key := (module_id, *metrics)) not in self._sums:
            self._sums[key] = torch.zeros_like(values, dtype=torch.float64)
        self._sums[key] += values

    def take_means(self) -> dict[str, dict[str, float]]:
        """Returns each module's means since the last call."""
        means: dict[str, dict[str, float]] = defaultdict(dict)
        for (module_id, *names), sums in self._sums.items():
            count, *totals = sums.tolist()
            if count:
                means[module_id] |= {
                    name: total / count for name, total in zip(names, totals, strict=True)
                }
            sums.zero_()
        return means

    def _convert_scalar(self, value: Any) -> Tensor:
        if torch.is_tensor(value):
            return value.detach().reshape(()).to(self._one.device)
        return self._one.new_full((), float(value), dtype=torch.float64)


class FiniteCheck:
    """Records the first value that is not finite. Every later one is a consequence of it."""

    def __init__(self, device: torch.device) -> None:
        self._offsets: dict[tuple[str, ...], int] = {}
        self._labels: list[str] = []
        self._failure = torch.zeros(2, device=device)
        """An index into `_labels`, and its value, which is finite until a check fails."""

    def check_values(self, labels: Sequence[str], values: Tensor) -> None:
        """Checks `values`, one per label. On the host it raises at once, and otherwise later."""
        if (key := tuple(labels)) not in self._offsets:
            self._offsets[key] = len(self._labels)
            self._labels += labels
        values = values.detach().float()
        # x * 0 is 0 only for a finite x, and takes fewer kernels than `isfinite`.
        index = (values * 0 == 0).byte().argmin(0, keepdim=True)
        candidate = torch.cat([index.float() + self._offsets[key], values.gather(0, index)])
        torch.where(self._failure[1] * 0 == 0, candidate, self._failure, out=self._failure)
        if is_host(values.device):
            self.raise_failure()

    def raise_failure(self) -> None:
        """Raises `FloatingPointError` if a check has failed since the last call."""
        index, value = self._failure.tolist()
        if not math.isfinite(value):
            self._failure.zero_()
            raise FloatingPointError(f"The {self._labels[int(index)]} is {value}.")
