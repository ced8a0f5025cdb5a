"""Assigns meanings to LG-ToM's tokens, from the dataset alone and independently of the env.

A belief is worth a token if it predicts a residual: the part of a teammate's next belief and action
that the teammate's own observation does not explain. Belief embeddings are mapped to their
predicted residuals by ridge regression, and clustered in that space.

That regression needs hundreds of episodes. An annotated dataset with fewer is clustered on its
descriptions: the salient keys share the tokens, and all other keys get one token or silence.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree

from langcomm_envs.keys import NULL
from rllib_langcomm.language.grounding import Grounding
from rllib_langcomm.language.lookup import Indices
from rllib_langcomm.language.space import Vectors
from rllib_langcomm.settings import Settings

RIDGE_PENALTY = 1e-5
"""The L2 penalty, as a fraction of the trace of the inputs' Gram matrix."""
MIN_PAIRS = 20
"""With fewer step pairs, as in a dataset without episodes, beliefs are clustered directly."""
MIN_PAIRS_PER_KEY = 50
"""With fewer, an annotated dataset is clustered on its descriptions."""
CLUSTER_SAMPLE_SIZE = 2000
"""The number of points passed to Ward's method, whose cost is quadratic in it."""


def compute_token_targets(grounding: Grounding, frame: pd.DataFrame, settings: Settings) -> Vectors:
    """Returns, for each lookup key, a distribution over no message (column 0) and the tokens."""
    lookup, cluster_count = grounding.lookup, settings.vocabulary_size + settings.gate
    frame, row_keys = frame.iloc[lookup.rows], lookup.key_of_row
    key_counts, step_pairs = np.bincount(row_keys), find_next_step_pairs(frame)
    if grounding.is_annotated and len(step_pairs[0]) < MIN_PAIRS_PER_KEY * len(lookup.keys):
        labels, is_salient = _cluster_descriptions(grounding, frame, cluster_count)
        key_counts = np.where(is_salient, 1, len(is_salient))  # ranks the other keys first
    else:
        points = _predict_residuals(grounding, frame, *step_pairs)
        # The square root prevents frequent keys from occupying every cluster.
        labels = cluster_points(points, np.sqrt(key_counts), cluster_count)
    # The most frequent cluster gets rank 0, which with a gate is no message and costs no bits.
    ranks = np.argsort(np.argsort(-np.bincount(labels, key_counts, cluster_count), kind="stable"))
    one_hot = np.eye(cluster_count, dtype=np.float32)[ranks[labels]]
    targets = (1 - settings.token_smoothing) * one_hot + settings.token_smoothing / cluster_count
    return targets if settings.gate else np.pad(targets, ((0, 0), (1, 0)))


def _predict_residuals(
    grounding: Grounding, frame: pd.DataFrame, sender_rows: Indices, receiver_rows: Indices
) -> Vectors:
    """Returns each key's predicted residuals or, with too few step pairs, its mean belief."""
    beliefs, row_keys = grounding.vectors[grounding.sentence_of_row], grounding.lookup.key_of_row
    key_beliefs = _compute_key_means(beliefs, row_keys)
    if len(sender_rows) < MIN_PAIRS:
        return key_beliefs
    actions = pd.get_dummies(frame["action"]).to_numpy(dtype=np.float32)
    sender_keys, receiver_keys = row_keys[sender_rows], row_keys[receiver_rows]
    predictions = []
    for outcomes in (beliefs[receiver_rows], actions[receiver_rows]):
        residuals = outcomes - _compute_key_means(outcomes, receiver_keys)[receiver_keys]
        prediction = key_beliefs @ _fit_ridge(key_beliefs[sender_keys], residuals)
        predictions.append(prediction / (np.linalg.norm(prediction) + 1e-9))
    return np.concatenate(predictions, axis=1)


def _cluster_descriptions(
    grounding: Grounding, frame: pd.DataFrame, cluster_count: int
) -> tuple[Indices, NDArray[np.bool_]]:
    """Returns each key's label, and whether the key is salient: all its nullable fields are set."""
    lookup, row_keys = grounding.lookup, grounding.lookup.key_of_row
    is_description = frame["action"].isna().to_numpy()
    rows = is_description | ~np.isin(row_keys, row_keys[is_description])
    points = _compute_key_means(grounding.vectors[grounding.sentence_of_row[rows]], row_keys[rows])
    nullable = {index: field for index, field in enumerate(lookup.scheme.fields) if field.nullable}
    is_salient = (lookup.keys[:, list(nullable)] != NULL).all(axis=1)
    if is_salient.all() or not is_salient.any():
        return cluster_points(points, np.ones(len(points)), cluster_count), is_salient
    # Wording dominates the embedding of a few sentences. Regressing on the nullable fields keeps
    # only what was observed, and makes neighbouring values of an ordered field similar.
    columns = (lookup.keys[is_salient][:, [index]] for index in nullable)
    features = np.hstack(
        [
            codes if field.ordered else codes == np.arange(len(field.values))
            for field, codes in zip(nullable.values(), columns, strict=True)
        ],
        dtype=np.float32,
    )
    features -= features.mean(axis=0)
    points = features @ _fit_ridge(features, points[is_salient])
    labels = np.zeros(len(is_salient), dtype=np.int64)
    labels[is_salient] = 1 + cluster_points(points, np.ones(len(points)), cluster_count - 1)
    return labels, is_salient


def find_next_step_pairs(frame: pd.DataFrame) -> tuple[Indices, Indices]:
    """Returns the row indices of all pairs of a row and a teammate's row at the next step."""
    rows = frame[["episode", "step", "agent"]].assign(row=np.arange(len(frame))).dropna()
    pairs = rows.merge(rows.assign(step=rows["step"] - 1), on=["episode", "step"])
    pairs = pairs[pairs["agent_x"] != pairs["agent_y"]]
    return pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()


def cluster_points(points: Vectors, weights: NDArray[np.float64], cluster_count: int) -> Indices:
    """Returns each point's label in [0, `cluster_count`), by Ward's method on a weighted sample.

    k-means would assign rare points to the largest cluster, as they are also far from each other.
    """
    cdf = weights.cumsum() / weights.sum()
    quantiles = (np.arange(CLUSTER_SAMPLE_SIZE) + 0.5) / CLUSTER_SAMPLE_SIZE
    sample = points[np.searchsorted(cdf, quantiles)]
    labels = fcluster(ward(sample), cluster_count, criterion="maxclust") - 1
    return labels[KDTree(sample).query(points)[1]].astype(np.int64)


def _compute_key_means(values: Vectors, row_keys: Indices) -> Vectors:
    weights = 1 / np.bincount(row_keys)[row_keys]
    averaging_matrix = sparse.csr_array((weights, (row_keys, np.arange(len(row_keys)))))
    return averaging_matrix.astype(np.float32) @ values


def _fit_ridge(inputs: Vectors, outputs: Vectors) -> Vectors:
    gram = inputs.T @ inputs
    penalty = RIDGE_PENALTY * np.trace(gram) + 1e-9
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), inputs.T @ outputs)
