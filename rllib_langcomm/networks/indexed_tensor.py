"""Tensors stored once per distinct observation.

Observations repeat often in the built-in envs, so a function of the observation alone is computed
once per distinct row. Values and gradients equal those of the dense computation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rllib_langcomm.utils.devices import is_host
from rllib_langcomm.utils.unique_rows import find_unique_rows


@dataclass(frozen=True)
class IndexedTensor:
    """A compact representation of the tensor `values[index]`, [B, T, N, ...].

    Args:
        values: The stored rows, [U, ...].
        index: The row of each env, time step and agent, [B, T, N].
        needs_gather: False if `index` is `arange(U)`, so that a reshape gives the dense tensor.
    """

    values: Tensor
    index: Tensor
    needs_gather: bool = True

    @classmethod
    def from_dense(cls, tensor: Tensor) -> IndexedTensor:
        """Wraps a dense tensor without merging rows.

        Args:
            tensor: [B, T, N, ...].

        Returns:
            An `IndexedTensor` with B * T * N rows.
        """
        values = tensor.flatten(0, 2)
        index = torch.arange(len(values), device=tensor.device).view(tensor.shape[:3])
        return cls(values, index, needs_gather=False)

    @classmethod
    def deduplicate(cls, tensor: Tensor) -> IndexedTensor:
        """Merges the equal rows of `tensor`, except on a GPU, where that would force a sync."""
        # A single row needs no merging, and the ONNX exporter cannot trace through NumPy.
        if not is_host(tensor.device) or tensor.shape[:3].numel() == 1:
            return cls.from_dense(tensor)
        values = tensor.flatten(0, 2)
        unique_indices, index = map(torch.from_numpy, find_unique_rows(values.numpy()))
        return cls(values.index_select(0, unique_indices), index.view(tensor.shape[:3]))

    @classmethod
    def concatenate(cls, tensors: Sequence[IndexedTensor], axis: int) -> IndexedTensor:
        """Concatenates `tensors` along `axis` of their dense form."""
        indices, offset = [], 0
        for tensor in tensors:
            indices.append(tensor.index + offset)
            offset += len(tensor.values)
        return cls(torch.cat([tensor.values for tensor in tensors]), torch.cat(indices, axis))

    def map(self, function: Callable[[Tensor], Tensor]) -> IndexedTensor:
        """Applies a row-wise function once per stored row.

        Args:
            function: Maps [U, ...] to [U, ...], and treats each row independently.

        Returns:
            An `IndexedTensor` with the new values and the same `index`.
        """
        return IndexedTensor(function(self.values), self.index, self.needs_gather)

    def dense(self) -> Tensor:
        """Expands the stored rows.

        Returns:
            `values[index]`, [B, T, N, ...].
        """
        rows = self.values
        if self.needs_gather:
            rows = rows.index_select(0, self.index.flatten())
        return rows.unflatten(0, self.index.shape)

    def select_envs(self, selection: slice | Tensor) -> IndexedTensor:
        """Indexes the first axis of the dense form, and drops the rows that are then unused."""
        index = self.index[selection]
        if not is_host(index.device):
            return IndexedTensor.from_dense(IndexedTensor(self.values, index).dense())
        rows, index = index.unique(return_inverse=True)
        return IndexedTensor(self.values.index_select(0, rows), index)

    def sum_by_row(self, tensor: Tensor) -> Tensor:
        """Sums `tensor`, [B, T, N, ...], over the positions with equal `index`: [U, ...]."""
        flattened = tensor.flatten(0, 2).to(self.values.dtype)
        if not self.needs_gather:
            return flattened
        sums = flattened.new_zeros(len(self.values), *flattened.shape[1:])
        return sums.index_add_(0, self.index.flatten(), flattened)


def sum_dense(tensors: Sequence[IndexedTensor]) -> Tensor:
    """Returns the sum of the dense forms of `tensors`, with broadcasting."""
    return sum((tensor.dense() for tensor in tensors[1:]), tensors[0].dense())
