"""Groups the trials of experiments, and writes `summary.csv`."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rllib_langcomm.analysis.replicates import (
    STOP_CRITERIA_KEY,
    Replicates,
    TrialDescription,
    group_trials,
)
from rllib_langcomm.analysis.statistics import Metrics, compute_means, compute_standard_errors
from rllib_langcomm.tune.results import ExperimentResult, TrialResult
from rllib_langcomm.utils.storage_paths import write_file
from rllib_langcomm.utils.terminal import escape_control_characters

_FORMULA_PATTERN = re.compile(r"\s*[=+\-@]")


def group_results(results: Sequence[ExperimentResult]) -> list[Replicates]:
    """Groups the trials that did not fail. Trials of different experiments are not replicates."""
    trials = [(result, trial) for result in results for trial in result.trials if not trial.error]
    descriptions = [_describe_trial(result, trial) for result, trial in trials]
    return group_trials(descriptions, [trial.metrics for _, trial in trials])


def _describe_trial(result: ExperimentResult, trial: TrialResult) -> TrialDescription:
    config = trial.last_result.get("config", {})
    return TrialDescription(
        Path(str(trial.path)),  # Only identifies the trial, which may be at a URI.
        result.directory,
        result.name,
        str(config.get("env")),
        config.get("env_config") or {},
        _get_swept_settings(trial),
        config.get("seed"),
        trial.metrics["env_steps"],
        trial.last_result.get(STOP_CRITERIA_KEY),
    )


def _get_swept_settings(trial: TrialResult) -> dict[str, Any]:
    return {name: value for name, value in trial.settings.items() if name != "seed"}


@dataclass
class SummaryRow:
    settings: dict[str, Any]
    seed_metrics: list[Metrics]
    failure_count: int = 0


def make_summary_rows(result: ExperimentResult) -> list[SummaryRow]:
    """Returns a row per group. A failed trial counts in the first row with its settings."""
    rows: dict[str, list[SummaryRow]] = {
        _make_settings_key(_get_swept_settings(trial)): [] for trial in result.trials
    }
    for group in group_results([result]):
        settings = group.trials[0].settings
        rows[_make_settings_key(settings)].append(SummaryRow(settings, group.seed_metrics))
    for trial in result.trials:
        if trial.error:
            settings = _get_swept_settings(trial)
            matching_rows = rows[_make_settings_key(settings)]
            if not matching_rows:
                matching_rows.append(SummaryRow(settings, []))
            matching_rows[0].failure_count += 1
    return [row for matching_rows in rows.values() for row in matching_rows]


def _make_settings_key(settings: dict[str, Any]) -> str:
    return repr(sorted(settings.items()))


def write_summary(result: ExperimentResult) -> None:
    """Writes a CSV row per group: each metric's mean as NAME, its standard error as NAME_se."""
    rows = []
    for group in make_summary_rows(result):
        row = group.settings | {"seeds": len(group.seed_metrics), "failed": group.failure_count}
        errors = compute_standard_errors(group.seed_metrics)
        for name, mean in compute_means(group.seed_metrics).items():
            row |= {name: mean, f"{name}_se": errors[name]}
        rows.append(row)
    names = list(dict.fromkeys(name for row in rows for name in row))
    buffer = io.StringIO()
    table: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(buffer).writerows(map(_escape_cell, cells) for cells in table)
    write_file(result.summary_path, buffer.getvalue().encode())


def _escape_cell(value: Any) -> Any:
    """Escapes text, so that a spreadsheet evaluates no formula and a terminal no escape code."""
    if isinstance(value, int | float | None):
        return value
    text = escape_control_characters(str(value))
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text
