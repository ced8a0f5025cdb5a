"""Row deduplication of NumPy arrays."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rllib_langcomm.utils.unique_rows import find_unique_rows

sizes = st.integers(1, 4)


@given(arrays(np.int8, st.tuples(st.integers(1, 20), sizes, sizes), elements=st.integers(0, 1)))
def test_unique_rows_are_distinct_and_reconstruct_array(array):
    unique_indices, index = find_unique_rows(array)
    assert np.array_equal(array[unique_indices][index], array)
    assert len(unique_indices) == len(np.unique(array, axis=0))
