"""Plug-in estimates of entropy and conditional mutual information (CMI), in bits."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from rllib_langcomm.analysis.record import AgentPairs, Interactions
from rllib_langcomm.analysis.sample_counts import compute_counted_metric
from rllib_langcomm.analysis.statistics import Metrics
from rllib_langcomm.analysis.symbols import has_continuous_messages
from rllib_langcomm.language.lookup import Indices

NUM_PERMUTATIONS = 5


def factorize_columns(first: Indices, *others: Indices) -> Indices:
    """Returns one id per distinct combination of values in non-negative integer columns."""
    ids = first
    for column in others:
        ids = pd.factorize(ids * (column.max() + 1) + column)[0]
    return ids


def estimate_entropy(*columns: Indices) -> float:
    """Returns the joint entropy of `columns`."""
    return float(stats.entropy(np.bincount(factorize_columns(*columns)), base=2))


def estimate_cmi(x: Indices, y: Indices, condition: Indices) -> float:
    """Returns I(x; y | condition). It is biased upwards: compare with `estimate_permuted_cmi`."""
    condition_and_x = factorize_columns(condition, x)
    cmi = (
        estimate_entropy(condition_and_x)
        + estimate_entropy(condition, y)
        - estimate_entropy(condition_and_x, y)
        - estimate_entropy(condition)
    )
    return max(cmi, 0.0)


def estimate_permuted_cmi(
    x: Indices, y: Indices, condition: Indices, rng: np.random.Generator
) -> float:
    """Returns the estimator's bias: the CMI with `x` permuted within each value of `condition`."""
    order = np.argsort(condition, kind="stable")
    x, y, condition = x[order], y[order], condition[order]
    permutations = (np.argsort(condition + rng.random(len(x)) / 2) for _ in range(NUM_PERMUTATIONS))
    estimates = [estimate_cmi(x[permutation], y, condition) for permutation in permutations]
    return float(np.mean(estimates))


def compute_information_metrics(
    record: Interactions, symbols: Indices, rng: np.random.Generator
) -> Metrics:
    """Returns the message entropy, and the two CMI estimates of LG-ToM's Table 2."""
    metrics = Metrics()
    if not has_continuous_messages(record):
        agents, codes = np.nonzero(record.present)[1], symbols[record.present]
        entropy = estimate_entropy(agents, codes) - estimate_entropy(agents)
        metrics |= compute_counted_metric("message_entropy", len(codes), lambda: [entropy])
        metrics["distinct_messages"] = len(np.unique(symbols[record.sent]))

    def compute_with_control(pairs: AgentPairs, targets: Indices) -> tuple[float, float]:
        x, y = symbols[pairs.row, pairs.agent], targets[pairs.teammate_row, pairs.teammate]
        # Condition on the sender and receiver too; otherwise differences between the agents'
        # policies would count as information.
        condition = factorize_columns(
            pairs.agent, pairs.teammate, record.situations[pairs.row, pairs.teammate]
        )
        return estimate_cmi(x, y, condition), estimate_permuted_cmi(x, y, condition, rng)

    for name, lag, targets in (
        ("cmi_action", 1, record.actions),
        ("cmi_observation", -1, record.situations),
    ):
        if targets.dtype.kind != "f":
            pairs = record.find_pairs(lag)
            compute = partial(compute_with_control, pairs, targets)
            metrics |= compute_counted_metric(name, len(pairs.row), compute, "permuted")
    return metrics
