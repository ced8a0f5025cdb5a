"""The array library of an `ArrayEnv`: its namespace, random numbers and in-place updates."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

type Array = Any
"""A NumPy array or a torch tensor, according to the backend."""
type Shape = tuple[int, ...]


class ArrayBackend:
    """The NumPy backend, and the interface of the others.

    The methods are the operations that the array API standard lacks, or whose standard form is
    slow for small NumPy arrays.

    Args:
        seed: Any value that `numpy.random.default_rng` accepts.
    """

    xp: ClassVar[Any] = np
    """The array API namespace."""
    static_shapes: ClassVar[bool] = False
    """Whether shapes and control flow must be independent of array values, as in a CUDA graph."""
    device: Any = "cpu"

    def __init__(self, seed: Any = None) -> None:
        self.generator: Any = np.random.default_rng(seed)

    def asarray(self, array: NDArray[Any]) -> Array:
        """Converts a NumPy array to this backend's array type, on `device`."""
        return array

    def to_numpy(self, array: Array) -> NDArray[Any]:
        """Converts an array of this backend to NumPy, which synchronizes with `device`."""
        return array

    def random(self, shape: Shape) -> Array:
        """Samples floats uniformly from [0, 1)."""
        return self.generator.random(shape)

    def integers(self, high: int, shape: Shape) -> Array:
        """Samples int64 values uniformly from 0 to `high` - 1."""
        return self.generator.integers(high, size=shape)

    def bernoulli(self, probability: float, shape: Shape) -> Array:
        """Samples independent booleans, each True with `probability`."""
        # A binomial count of distinct indices has the same distribution as one trial per index,
        # and is much faster for a small `probability`.
        outcomes = np.zeros(trial_count := math.prod(shape), dtype=bool)
        success_count = self.generator.binomial(trial_count, probability)
        outcomes[self.generator.choice(trial_count, success_count, replace=False)] = True
        return outcomes.reshape(shape)

    def take(self, table: Array, indices: Array) -> Array:
        """Returns the rows `table[indices]`. `indices` may have any shape, and be boolean."""
        return table.take(indices, axis=0)

    def flip(self, array: Array) -> Array:
        """Reverses the last axis. The result may share memory with `array`."""
        return array[..., ::-1]

    def copy_where(self, destination: Array, source: Array, mask: Array) -> None:
        """Copies `source`, an array or a scalar, into `destination` where `mask` is True."""
        np.copyto(destination, source, where=mask)

    def add_at(self, flat: Array, indices: Array, values: Array) -> None:
        """Adds `values` to the 1-D `flat` at `indices`, which have one shape and may repeat."""
        np.add.at(flat, indices.ravel(), values.ravel().astype(flat.dtype, copy=False))

    def maximum_at(self, flat: Array, indices: Array, values: Array) -> None:
        """Like `add_at`, but keeps the maximum."""
        np.maximum.at(flat, indices.ravel(), values.ravel())
