"""Maps a record's messages to integer symbols, for count-based estimates."""

import numpy as np
from scipy.cluster.vq import kmeans, vq

from rllib_langcomm.analysis.record import Interactions
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.networks.speakers import FLOAT_BITS
from rllib_langcomm.utils.unique_rows import find_unique_rows

SILENCE_SYMBOL = 0
NUM_KMEANS_CLUSTERS = 32
KMEANS_SAMPLE_SIZE = 2000


def has_continuous_messages(record: Interactions) -> bool:
    """Returns whether messages are sent as floats, in which case they rarely repeat."""
    return 0 < FLOAT_BITS * record.messages.shape[2] <= record.bits.max()


def discretize_messages(record: Interactions, rng: np.random.Generator) -> Indices:
    """Returns [M, N] ids: `SILENCE_SYMBOL`, or one per distinct message or k-means cluster."""
    symbols = np.full(record.present.shape, SILENCE_SYMBOL)
    messages = record.messages[record.sent]
    if has_continuous_messages(record):
        sample = messages[rng.permutation(len(messages))[:KMEANS_SAMPLE_SIZE]]
        centroids, _ = kmeans(sample, sample[:NUM_KMEANS_CLUSTERS])
        symbols[record.sent] = 1 + vq(messages, centroids)[0]
    elif len(messages):
        symbols[record.sent] = 1 + find_unique_rows(messages)[1]
    return symbols
