"""The `--json` output of the commands that evaluate a run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def print_metrics_json(checkpoints: list[Path], trial_metrics: Sequence[dict[str, Any]]) -> None:
    """Prints one trial's metrics, or several trials' with their groups and differences."""
    from rllib_langcomm.analysis.comparisons import serialize_groups
    from rllib_langcomm.analysis.replicates import group_checkpoints
    from rllib_langcomm.analysis.statistics import compute_means

    metrics_by_path = dict(zip(checkpoints, trial_metrics, strict=True))
    trials = [metrics | {"checkpoint": str(path)} for path, metrics in metrics_by_path.items()]
    result = trials[0]
    if len(trials) > 1:
        groups = group_checkpoints(metrics_by_path)
        means = compute_means(groups[0].seed_metrics) if len(groups) == 1 else {}
        result = means | serialize_groups(groups) | {"trials": trials}
    print(json.dumps(result, indent=2))
