"""Deduplicates the rows of an array, exactly and in linear time."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def canonicalize_rows(array: NDArray[Any]) -> NDArray[np.float32]:
    """Returns flat float32 rows whose bytes are equal if their values are."""
    rows = array.reshape(len(array), math.prod(array.shape[1:])).astype(np.float32)
    return rows + np.float32(0)  # turns -0.0, as from a closed gate, into 0.0


def find_unique_rows(array: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the index of one occurrence of each unique row, and the inverse mapping.

    `array[row_indices][inverse_indices]` equals `array`.
    """
    rows = np.ascontiguousarray(array).reshape(len(array), -1)
    row_type = pa.binary(rows.shape[1] * rows.itemsize)
    row_bytes = pa.FixedSizeBinaryArray.from_buffers(
        row_type, len(rows), [None, pa.py_buffer(rows)]
    )
    encoded = row_bytes.dictionary_encode()
    inverse_indices = encoded.indices.to_numpy().astype(np.int64)
    row_indices = np.empty(len(encoded.dictionary), dtype=np.int64)
    row_indices[inverse_indices] = np.arange(len(rows))
    return row_indices, inverse_indices
