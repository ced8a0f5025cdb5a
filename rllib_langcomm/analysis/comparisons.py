"""Compares groups of replicates, and formats the result as a table or as JSON values."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rllib_langcomm.analysis.formatting import HEADLINE_METRICS, align_columns, format_difference
from rllib_langcomm.analysis.replicates import Replicates
from rllib_langcomm.analysis.statistics import (
    Difference,
    collect_values,
    compute_difference,
    compute_means,
    compute_standard_errors,
)

DIFFERENCES_TITLE = "Difference of means [95% Welch interval]"


@dataclass(frozen=True)
class Comparison:
    """The metrics of the group labelled `group`, minus those of the one labelled `baseline`."""

    group: str
    baseline: str
    metrics: dict[str, Difference]


def compare_groups(groups: Sequence[Replicates]) -> list[Comparison]:
    """Compares each finished group of several seeds with the first such group on the same env."""
    baselines: dict[str, Replicates] = {}
    comparisons = []
    for group in groups:
        if len(group.seed_metrics) < 2 or group.trials[0].unfinished:
            continue
        baseline = baselines.setdefault(group.trials[0].env_key, group)
        if baseline is not group:
            baseline_values = collect_values(baseline.seed_metrics)
            differences = {
                name: difference
                for name, values in collect_values(group.seed_metrics).items()
                if (difference := compute_difference(values, baseline_values.get(name, [])))
            }
            comparisons.append(Comparison(group.label, baseline.label, differences))
    return comparisons


def tabulate_comparisons(
    comparisons: Sequence[Comparison], column_titles: Mapping[str, str]
) -> list[list[str]]:
    """Returns a header row and a row per comparison, with the metrics in `column_titles`."""
    names = [name for name in column_titles if any(name in row.metrics for row in comparisons)]
    rows = [
        [f"{row.group} minus {row.baseline}"]
        + [format_difference(row.metrics.get(name)) for name in names]
        for row in comparisons
    ]
    return [["", *(column_titles[name] for name in names)], *rows]


def format_comparisons(groups: Sequence[Replicates]) -> list[str]:
    """Returns the title and the table of the headline metrics' differences; empty if none."""
    if not (comparisons := compare_groups(groups)):
        return []
    table = align_columns(tabulate_comparisons(comparisons, HEADLINE_METRICS))
    return [f"{DIFFERENCES_TITLE}:\n{table}"]


def serialize_groups(groups: Sequence[Replicates]) -> dict[str, Any]:
    """Returns the keys `groups` and `differences` of `--json`."""
    return {
        "groups": [
            {
                "label": group.label,
                "paths": [str(trial.path) for trial in group.trials],
                "seeds": len(group.seed_metrics),
                "mean": compute_means(group.seed_metrics),
                "standard_error": compute_standard_errors(group.seed_metrics),
            }
            for group in groups
        ],
        "differences": [asdict(comparison) for comparison in compare_groups(groups)],
    }
