"""Formats metrics and settings as text and as plain-text tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

from rllib_langcomm.analysis.statistics import (
    Difference,
    Metrics,
    collect_values,
    compute_mean,
    compute_standard_error,
)

HEADLINE_METRICS = {
    "episode_len_mean": "length",
    "success_rate": "success",
    "episode_return_mean": "return",
    "bits_per_step": "bits",
}
"""The metrics that summary tables show, with their column titles."""

MAX_SETTINGS_PER_LABEL = 3


def format_metric(value: float | None) -> str:
    if value is None:
        return "-"
    omit_decimals = isinstance(value, int) or abs(value) >= 1000
    return f"{value:,.0f}" if omit_decimals else f"{value:z.{2 if abs(value) > 1 else 3}f}"


def format_setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def format_settings(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_setting(value)}" for name, value in settings.items())


def make_unique_labels(configs: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Labels each (name, settings) with the settings that differ among configs of that name."""
    labels, label_counts = [], Counter[str]()
    for name, settings in configs:
        peers = [peer_settings for peer_name, peer_settings in configs if peer_name == name]
        differing_keys = [
            key for key in settings if any(peer.get(key) != settings[key] for peer in peers)
        ]
        # Schedules are long, and usually differ only because the runs' lengths do.
        differing_keys.sort(key=lambda key: isinstance(settings[key], list))
        suffix = format_settings(
            {key: settings[key] for key in differing_keys[:MAX_SETTINGS_PER_LABEL]}
        )
        label = f"{name} ({suffix})" if suffix else name
        label_counts[label] += 1
        labels.append(label if label_counts[label] == 1 else f"{label} #{label_counts[label]}")
    return labels


def format_metrics(metrics: Metrics) -> str:
    """Returns one line per metric, headline metrics first, without episode and step counts."""
    ordered = dict.fromkeys(HEADLINE_METRICS) | metrics | {"episodes": None, "env_steps": None}
    return align_columns(
        [["", name, format_metric(value)] for name, value in ordered.items() if value is not None]
    )


def format_table(
    labels: Sequence[str], rows: Sequence[tuple[Sequence[str], Sequence[Metrics]]]
) -> str:
    """Returns a table of the headline metrics as mean ± standard error.

    Each of `rows` holds its cells for the columns `labels`, and the metrics of its trials.
    """
    row_values = [collect_values(trial_metrics) for _, trial_metrics in rows]
    names = [name for name in HEADLINE_METRICS if any(values.get(name) for values in row_values)]
    lines = [[*labels, "env steps", *(HEADLINE_METRICS[name] for name in names)]]
    for (cells, _), values in zip(rows, row_values, strict=True):
        env_steps = format_mean(values.get("env_steps", []))
        lines.append([*cells, env_steps, *(format_mean(values.get(name, [])) for name in names)])
    return align_columns(lines)


def format_mean(values: Sequence[float]) -> str:
    """Returns the mean ± its standard error, which is the only meaning of "±" in any output."""
    error = compute_standard_error(values)
    return format_metric(compute_mean(values)) + (f" ± {format_metric(error)}" if error else "")


def describe_mean(seed_count: int) -> str:
    """Returns the legend of `format_mean`."""
    return f"mean ± standard error of {seed_count} seeds"


def format_difference(difference: Difference | None) -> str:
    if difference is None:
        return "-"
    mean, low, high = (format_metric(float(value)) for value in astuple(difference))
    return f"{mean} [{low}, {high}]"


def align_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
