"""The table of the commands that evaluate several trials."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def format_trial_table(run: Path, metrics: Mapping[Path, dict[str, Any]]) -> str:
    """Returns a row per checkpoint, a row of means per group, and the groups' differences."""
    from rllib_langcomm.analysis.comparisons import format_comparisons
    from rllib_langcomm.analysis.formatting import describe_mean, format_table
    from rllib_langcomm.analysis.replicates import group_checkpoints

    groups, rows = group_checkpoints(metrics), []
    for group in groups:
        for trial in group.trials:
            rows.append(([str(trial.path.relative_to(run.expanduser()))], [metrics[trial.path]]))
        if (seed_count := len(group.seed_metrics)) > 1:
            rows.append(([f"{group.label}: {describe_mean(seed_count)}"], group.seed_metrics))
    return "\n\n".join([format_table(["checkpoint"], rows), *format_comparisons(groups)])
