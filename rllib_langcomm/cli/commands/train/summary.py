"""Prints the results of `rllib train`, as text or JSON."""

import json
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from rllib_langcomm.analysis.comparisons import format_comparisons, serialize_groups
from rllib_langcomm.analysis.formatting import format_metrics, format_setting, format_table
from rllib_langcomm.analysis.statistics import compute_means
from rllib_langcomm.tune.results import ExperimentResult, TrialResult
from rllib_langcomm.tune.summary import SummaryRow, group_results, make_summary_rows
from rllib_langcomm.utils.storage_paths import RemotePath
from rllib_langcomm.utils.terminal import escape_control_characters

MAX_PRINTED_FAILURES = 5


def print_results(results: Sequence[ExperimentResult], as_json: bool) -> None:
    trials = [trial for result in results for trial in result.trials]
    if as_json:
        print(json.dumps(_serialize_results(results), indent=2, default=str))
    else:
        for result in results:
            if any(trial.metrics for trial in result.trials):
                print(escape_control_characters(f"\n{_format_experiment(result)}"))
    failed_trials = [trial for trial in trials if trial.error]
    for trial in failed_trials[:MAX_PRINTED_FAILURES]:
        print(escape_control_characters(_format_failure(trial)), file=sys.stderr)
    if len(failed_trials) > MAX_PRINTED_FAILURES:
        print(f"In total, {len(failed_trials)} trials failed.", file=sys.stderr)


def _serialize_results(results: Sequence[ExperimentResult]) -> dict[str, Any]:
    """Has top-level means only if all trials, including the failed ones, form one group."""
    trials = [_serialize_trial(result.name, trial) for result in results for trial in result.trials]
    rows = [row for result in results for row in make_summary_rows(result)]
    means = compute_means(rows[0].seed_metrics) if len(rows) == 1 else {}
    return means | serialize_groups(group_results(results)) | {"trials": trials}


def _serialize_trial(experiment_name: str, trial: TrialResult) -> dict[str, Any]:
    fields = {
        name: value for name, value in vars(trial).items() if name not in ("metrics", "last_result")
    }
    return {"experiment": experiment_name} | fields | trial.metrics


def _format_experiment(result: ExperimentResult) -> str:
    first_trial = next(trial for trial in result.trials if trial.metrics)
    metrics = first_trial.metrics
    episodes = metrics.get("episodes")
    if len(result.trials) == 1:
        source = f"{episodes:,} evaluation episodes" if episodes else "its last training episodes"
        lines = [
            f"{result.name} after {metrics['env_steps']:,} env steps, on {source}:",
            format_metrics(metrics) or "  No episode has ended.",
        ]
        paths = {
            "Checkpoint": first_trial.checkpoint,
            "Best checkpoint": first_trial.best_checkpoint,
        }
    else:
        source = "evaluation episodes" if episodes else "the last training episodes"
        lines = [
            f"{result.name} on {source}, mean ± standard error over seeds:",
            _format_sweep_table(make_summary_rows(result)),
            *format_comparisons(group_results([result])),
        ]
        paths = {"Table": result.summary_path}
    lines += [f"{label}: {path}" for label, path in paths.items() if path]
    if isinstance(result.directory, RemotePath):
        return "\n".join(lines)  # The other commands read local directories only.
    directory = shlex.quote(str(result.directory))
    if episodes:
        sends_messages = any(trial.metrics.get("bits_per_step") for trial in result.trials)
        next_command = f"rllib evaluate {directory}{' --mute' if sends_messages else ''}"
    else:
        next_command = f"tensorboard --logdir {directory}"
    return "\n".join([*lines, f"Next: {next_command}"])


def _format_sweep_table(summary_rows: Sequence[SummaryRow]) -> str:
    names = list(dict.fromkeys(name for row in summary_rows for name in row.settings))
    rows = []
    for row in summary_rows:
        cells = [format_setting(row.settings.get(name, "-")) for name in names]
        rows.append(([*cells, str(len(row.seed_metrics))], row.seed_metrics))
    return format_table([*names, "seeds"], rows)


def _format_failure(trial: TrialResult) -> str:
    lines = [
        f"Trial {trial.path.name} failed: {trial.error}",
        f"  Details: {trial.path / 'error.txt'}",
    ]
    if trial.checkpoint:
        lines.append(f"  Last good checkpoint: {trial.checkpoint}")
    return "\n".join(lines)
