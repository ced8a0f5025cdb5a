"""Topographic similarity (GLC, appendix A.3.3): situation distances against message distances."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from rllib_langcomm.analysis.message_meanings import MessageMeanings
from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.analysis.sample_counts import compute_counted_metric
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors, normalize

TOPSIM_SAMPLE_SIZE = 1000
"""The number of messages that are compared pairwise; the cost is quadratic in it."""


def sample_true_indices(
    mask: NDArray[np.bool_], size: int, rng: np.random.Generator
) -> tuple[Indices, ...]:
    """Returns one index array per axis, for up to `size` random True elements of `mask`."""
    return tuple(rng.permutation(np.argwhere(mask))[:size].T)


def compute_situation_distances(record: Interactions, index: tuple[Indices, ...]) -> NDArray[Any]:
    """Returns pairwise Euclidean distances between positions: ordered, non-nullable key fields.

    With no such field, they are Hamming distances between keys; with no key, Euclidean distances
    between observations.
    """
    fields = record.env.key_fields
    if not fields:
        return pdist(record.obs[index].reshape(len(index[0]), -1))
    is_position = [field.ordered and not field.nullable for field in fields]
    keys = record.keys[index]
    return pdist(keys[:, is_position]) if any(is_position) else pdist(keys, "hamming")


def compute_topsim(distances: NDArray[Any], vectors: Vectors) -> float:
    """Returns Spearman's rho of `distances` and the cosine distances; 0 if either is constant."""
    # Round so that equal distances tie despite floating-point error.
    vector_distances = pdist(normalize(vectors), "sqeuclidean").round(5)
    if not (np.ptp(vector_distances) and np.ptp(distances)):
        return 0.0
    return float(spearmanr(distances, vector_distances).statistic)


def compute_topsim_metrics(
    record: Interactions, meanings: MessageMeanings | None, rng: np.random.Generator
) -> Metrics:
    """Returns `topsim_symbols` of the raw messages, and `topsim` of their meanings, if any."""
    index = sample_true_indices(record.sent, TOPSIM_SAMPLE_SIZE, rng)
    sample_size = len(index[0])
    permutation = rng.permutation(sample_size)

    def compute_with_control(vectors: Vectors) -> tuple[float, float]:
        distances = compute_situation_distances(record, index)
        return compute_topsim(distances, vectors), compute_topsim(distances, vectors[permutation])

    messages, metrics = record.messages[index], Metrics()
    meaning_vectors = meanings.vectors[meanings.indices[index]] if meanings else messages
    for name, vectors in (("topsim", meaning_vectors), ("topsim_symbols", messages)):
        compute = partial(compute_with_control, vectors)
        metrics |= compute_counted_metric(name, sample_size, compute, "permuted")
    return metrics
