"""Runs an `ArrayEnv` on torch tensors."""

from typing import Any, ClassVar, override

import array_api_compat.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from langcomm_envs.backend import ArrayBackend, Shape


class TorchBackend(ArrayBackend):
    """Computes on `generator.device`. A CUDA graph can capture all but the two conversions."""

    xp: ClassVar[Any] = array_api_compat.torch
    static_shapes = True

    def __init__(self, generator: torch.Generator) -> None:
        self.generator, self.device = generator, generator.device

    @override
    def asarray(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array.copy()).to(self.device)

    @override
    def to_numpy(self, array: Tensor) -> NDArray[Any]:
        return array.cpu().numpy()

    @override
    def random(self, shape: Shape) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    @override
    def integers(self, high: int, shape: Shape) -> Tensor:
        return torch.randint(high, shape, generator=self.generator, device=self.device)

    @override
    def bernoulli(self, probability: float, shape: Shape) -> Tensor:
        return self.random(shape) < probability

    @override
    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        return table[indices.long()]  # torch reads uint8 and bool indices as masks

    @override
    def flip(self, array: Tensor) -> Tensor:
        return array.flip(-1)

    @override
    def copy_where(self, destination: Tensor, source: Tensor | float, mask: Tensor) -> None:
        if isinstance(source, Tensor):
            torch.where(mask, source.to(destination.dtype), destination, out=destination)
        else:
            destination.masked_fill_(mask, source)

    @override
    def add_at(self, flat: Tensor, indices: Tensor, values: Tensor) -> None:
        flat.scatter_add_(0, indices.reshape(-1), values.reshape(-1).to(flat.dtype))

    @override
    def maximum_at(self, flat: Tensor, indices: Tensor, values: Tensor) -> None:
        flat.scatter_reduce_(0, indices.reshape(-1), values.reshape(-1), "amax")
