"""`rllib evaluate`."""

from typing import Annotated

from rllib_langcomm.cli.json_output import print_metrics_json
from rllib_langcomm.cli.options import (
    JsonOption,
    MuteOption,
    RunArgument,
    SeedOption,
    make_count_option,
)
from rllib_langcomm.cli.trial_table import format_trial_table
from rllib_langcomm.cli.trials import open_run
from rllib_langcomm.utils.terminal import escape_control_characters


def evaluate_run(
    run: RunArgument,
    episodes: Annotated[int, make_count_option("Episodes per trial.", 1, 1_000_000)] = 2000,
    seed: SeedOption = 0,
    mute: MuteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Evaluate each trial's latest checkpoint on new episodes."""
    with open_run(run) as checkpoints:
        from rllib_langcomm.analysis.formatting import format_metrics
        from rllib_langcomm.inference.loading import evaluate_checkpoint

        metrics = {path: evaluate_checkpoint(path, episodes, seed, mute) for path in checkpoints}

    conditions = f"{episodes:,} evaluation episodes" + (
        " without teammates' messages" if mute else ""
    )
    if as_json:
        print_metrics_json(checkpoints, list(metrics.values()))
    elif len(checkpoints) == 1:
        table = format_metrics(metrics[checkpoints[0]])
        print(escape_control_characters(f"{checkpoints[0]}, on {conditions}:\n{table}"))
    else:
        table = format_trial_table(run, metrics)
        print(escape_control_characters(f"Each on {conditions}:\n{table}"))
