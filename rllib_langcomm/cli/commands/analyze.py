"""`langcomm analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_langcomm.cli.errors import print_note
from rllib_langcomm.cli.json_output import print_metrics_json
from rllib_langcomm.cli.options import (
    ForceOption,
    JsonOption,
    RunArgument,
    SeedOption,
    make_analysis_episodes_option,
)
from rllib_langcomm.cli.trials import find_single_checkpoint, open_run
from rllib_langcomm.utils.terminal import escape_control_characters

if TYPE_CHECKING:
    from rllib_langcomm.analysis.replicates import Replicates


def analyze_run(
    run: RunArgument,
    episodes: Annotated[int | None, make_analysis_episodes_option("2,000")] = None,
    seed: SeedOption = 0,
    record_path: Annotated[
        Path | None,
        typer.Option("--record", metavar="FILE", help="Save the interaction log as Parquet."),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compute a trained team's message metrics and their controls."""
    from langcomm_data.storage.files import prepare_output

    if record_path:
        find_single_checkpoint(run)  # The file can hold the log of only one trial.
        prepare_output(record_path, force)
    with open_run(run) as checkpoints:
        from rllib_langcomm.analysis.comparisons import format_comparisons
        from rllib_langcomm.analysis.replicates import group_checkpoints

        metrics = {
            path: _analyze_checkpoint(path, episodes, seed, record_path) for path in checkpoints
        }

    if as_json:
        print_metrics_json(checkpoints, list(metrics.values()))
    else:
        groups = group_checkpoints(metrics)
        sections = [*map(_format_replicates, groups), *format_comparisons(groups)]
        print(escape_control_characters("\n\n".join(sections)))


def _analyze_checkpoint(
    checkpoint: Path, episodes: int | None, seed: int, record_path: Path | None
) -> dict[str, float | None]:
    from rllib_langcomm.analysis.study import analyze
    from rllib_langcomm.inference.loading import load_team

    result = analyze(load_team(checkpoint), episodes, seed)
    if record_path:
        result.save_record(record_path)
        saved_count, total_count = result.metrics["recorded_episodes"], result.metrics["episodes"]
        print_note(f"Wrote {record_path}, with {saved_count:,} of the {total_count:,} episodes.")
    return result.metrics


def _format_replicates(group: Replicates) -> str:
    from rllib_langcomm.analysis.controls import tabulate_with_controls
    from rllib_langcomm.analysis.findings import state_findings
    from rllib_langcomm.analysis.formatting import align_columns, describe_mean, format_mean
    from rllib_langcomm.analysis.statistics import collect_values, compute_means

    values, means = collect_values(group.seed_metrics), compute_means(group.seed_metrics)
    tables = [
        "\n  ".join([align_columns(table.rows), *table.notes])
        for table in tabulate_with_controls(means, lambda name: format_mean(values[name]))
    ]
    title = "\n".join(str(trial.path) for trial in group.trials)
    if len(group.seed_metrics) > 1:
        title += f"\n{group.label}, {describe_mean(len(group.seed_metrics))}"
    return "\n\n".join([f"{title}:", "\n".join(state_findings(means)), *tables])
