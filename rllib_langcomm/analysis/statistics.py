"""Means, standard errors and 95% intervals of metrics across trials."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scipy.special import stdtrit

Metrics = dict[str, Any]
"""Values by metric name; None for a metric that does not apply."""


def collect_values(trial_metrics: Sequence[Mapping[str, Any]]) -> dict[str, list[float]]:
    """Returns each metric's values across trials, without those that are missing or None."""
    names = dict.fromkeys(name for metrics in trial_metrics for name in metrics)
    return {
        name: [metrics[name] for metrics in trial_metrics if metrics.get(name) is not None]
        for name in names
    }


def compute_mean(values: Sequence[float]) -> float | None:
    return statistics.mean(values) if values else None


def compute_standard_error(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else None


def compute_confidence_half_width(values: Sequence[float]) -> float | None:
    """Returns half the width of the mean's 95% Student's t interval."""
    error = compute_standard_error(values)
    return None if error is None else error * _compute_t_quantile(len(values) - 1)


def compute_means(trial_metrics: Sequence[Metrics]) -> Metrics:
    return {name: compute_mean(values) for name, values in collect_values(trial_metrics).items()}


def compute_standard_errors(trial_metrics: Sequence[Metrics]) -> Metrics:
    values_by_name = collect_values(trial_metrics)
    return {name: compute_standard_error(values) for name, values in values_by_name.items()}


def average_repeats(seeds: Sequence[int | None], trial_metrics: Sequence[Metrics]) -> list[Metrics]:
    """Returns the mean metrics of each distinct seed. Trials with seed None are all distinct."""
    repeats: dict[tuple[int | None, int], list[Metrics]] = {}
    for index, (seed, metrics) in enumerate(zip(seeds, trial_metrics, strict=True)):
        repeats.setdefault((seed, index if seed is None else 0), []).append(metrics)
    return [compute_means(seed_metrics) for seed_metrics in repeats.values()]


@dataclass(frozen=True)
class Difference:
    """A difference of means, with the bounds of its 95% interval."""

    mean: float
    low: float
    high: float


def compute_difference(values: Sequence[float], baseline: Sequence[float]) -> Difference | None:
    """Returns mean(values) - mean(baseline) with Welch's interval; None unless each has two."""
    error, baseline_error = compute_standard_error(values), compute_standard_error(baseline)
    if error is None or baseline_error is None:
        return None
    mean, half_width = statistics.mean(values) - statistics.mean(baseline), 0.0
    if total_error := math.hypot(error, baseline_error):
        # The Welch-Satterthwaite equation.
        degrees_of_freedom = 1 / (
            (error / total_error) ** 4 / (len(values) - 1)
            + (baseline_error / total_error) ** 4 / (len(baseline) - 1)
        )
        half_width = total_error * _compute_t_quantile(degrees_of_freedom)
    return Difference(mean, mean - half_width, mean + half_width)


def _compute_t_quantile(degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975))
