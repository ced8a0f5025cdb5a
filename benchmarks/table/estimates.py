"""Confidence intervals of means over seeds, and comparisons between them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rllib_langcomm.analysis.statistics import compute_confidence_half_width, compute_standard_error
from table.claims import EPISODE_LENGTH
from table.entries import SEEDS

CONVERGENCE_THRESHOLD = 0.02
"""A curve has not converged if its relative gain over the last fifth of training exceeds this."""

HOLDS, INCONCLUSIVE, REVERSED, NOT_RUN = "holds", "inconclusive", "reversed", "not run"
OVERLAP = "the intervals overlap"
BELOW_PUBLISHED = f"{OVERLAP}, but any lead is **smaller than published**"


@dataclass(frozen=True)
class EntryResults:
    """One entry's results, with one row per seed."""

    task: str
    name: str
    rows: pd.DataFrame

    @property
    def is_complete(self) -> bool:
        return set(SEEDS) <= set(self.rows.index)

    def get_values(self, metric: str) -> pd.Series:
        return self.rows.get(metric, pd.Series(dtype=float)).dropna()

    def compute_standard_error(self, metric: str) -> float:
        """Returns 0 for fewer than two seeds."""
        return compute_standard_error(self.get_values(metric).tolist()) or 0.0

    def compute_interval(self, metric: str) -> tuple[float, float]:
        """Returns the 95% Student's t interval of the mean."""
        values = self.get_values(metric)
        half_width = compute_confidence_half_width(values.tolist()) or 0.0
        return values.mean() - half_width, values.mean() + half_width

    @property
    def curves(self) -> NDArray[np.float64]:
        """The learning curves, [seeds, 10], with one mean per tenth of the budget."""
        return np.array([curve.split() for curve in self.get_values("curve")], dtype=float)

    @property
    def is_still_improving(self) -> bool:
        if not self.curves.size:
            return False
        previous_mean, last_mean = self.curves[:, -4:-2].mean(), self.curves[:, -2:].mean()
        gain = last_mean - previous_mean if self.task == "coin" else previous_mean - last_mean
        return bool(gain > CONVERGENCE_THRESHOLD * previous_mean)


def compare_entries(
    better: EntryResults, worse: EntryResults, metric: str, published_margin: float = 0.0
) -> tuple[str, str]:
    """Returns whether `better` outperforms `worse` on `metric`, and the reason if inconclusive."""
    if not all(
        results.is_complete and len(results.get_values(metric)) > 1 for results in (better, worse)
    ):
        return NOT_RUN, ""
    endpoint_pairs = product(better.compute_interval(metric), worse.compute_interval(metric))
    margins = [compute_margin(value, other_value, metric) for value, other_value in endpoint_pairs]
    has_converged = not (better.is_still_improving or worse.is_still_improving)
    if min(margins) <= 0 <= max(margins):
        is_below_published = has_converged and max(margins) < published_margin
        return INCONCLUSIVE, BELOW_PUBLISHED if is_below_published else OVERLAP
    if not has_converged:
        return INCONCLUSIVE, "still improving"
    return (HOLDS if min(margins) > 0 else REVERSED), ""


def compute_margin(value: float, other_value: float, metric: str) -> float:
    """Positive if `value` is better. Higher is better for every metric except episode length."""
    return other_value - value if metric == EPISODE_LENGTH else value - other_value
