"""Arranges metrics in tables, with each metric's controls, count and definition in its row."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rllib_langcomm.analysis.definitions import (
    INTERVENTION_DEFINITIONS,
    TASK_DEFINITIONS,
    TERM_DEFINITIONS,
    TRANSLATION_DEFINITIONS,
    get_definition,
)
from rllib_langcomm.analysis.formatting import format_metric
from rllib_langcomm.analysis.statistics import Metrics


class MetricTable(NamedTuple):
    rows: list[list[str]]
    """Rows of cells. The first row is the header, and the last column has the definitions."""
    notes: list[str]
    """The definitions of the controls and terms that the table uses."""


def tabulate_with_controls(means: Metrics, format_value: Callable[[str], str]) -> list[MetricTable]:
    """Returns one table per kind of control, and one for the metrics that have no control.

    A metric with too few samples keeps its row, which shows the count.

    Args:
        means: Each metric's mean over trials, or None.
        format_value: Maps a metric's name to the text of its cell.
    """
    remaining_names, tables = dict.fromkeys(means), list[MetricTable]()

    def add_table(
        title: str, names: Iterable[str], controls: dict[str, str], terms: Sequence[str] = ()
    ) -> None:
        """`controls` maps a column's title to a format string for its metric's name."""
        rows, names = [], list(names)
        for name in names:
            columns = [name, *(pattern.format(name) for pattern in controls.values())]
            count = means["episodes"] if name in TASK_DEFINITIONS else means.get(f"{name}_count")
            if means[name] is not None or means.get(f"{name}_count"):
                count_cell = "" if count is None else format_metric(round(count))
                rows.append([name, *map(format_value, columns), count_cell, get_definition(name)])
            for column in columns:
                for suffix in ("", "_count", "_stderr", "_change_stderr"):
                    remaining_names.pop(column + suffix, None)
        if rows:
            notes = [f"{term}: {TERM_DEFINITIONS[term]}." for term in (*controls, *terms)]
            header = [title, "team", *controls, "count", "definition"]
            tables.append(MetricTable([header, *rows], notes))

    has_channel = means["muted_episode_len_mean"] is not None
    interventions = {name: f"{name}_{{}}" for name in INTERVENTION_DEFINITIONS}
    add_table("task", TASK_DEFINITIONS, interventions if has_channel else {})
    add_table("translation", TRANSLATION_DEFINITIONS, {}, ["salient", "exact"])
    for title, control, terms in (
        ("language", "constant", ["references"]),
        ("structure", "permuted", []),
    ):
        names = [name for name in remaining_names if f"{name}_{control}" in means]
        add_table(title, names, {control: f"{{}}_{control}"}, terms)
    add_table("other", [name for name in remaining_names if not _is_count(name, means)], {})
    return tables


def _is_count(name: str, means: Metrics) -> bool:
    return name.endswith("_count") and name.removesuffix("_count") in means
