"""The flags that `train`, `train file` and `example run` share, declared once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from rllib_langcomm.cli.options import JsonOption, make_count_option, make_text_option


@dataclass(frozen=True)
class TrainFlags:
    """A flag that is not None overrides the field of `Experiment` with the same name."""

    env: Annotated[
        str | None, make_text_option("NAME", "Replaces the file's env.", "--env", "-e")
    ] = None
    stop: Annotated[
        str | None, make_text_option("JSON", "Replaces the file's stop criteria.", "--stop", "-s")
    ] = None
    config: Annotated[
        str | None, make_text_option("JSON", "Merged into the file's config.", "--config", "-c")
    ] = None
    num_samples: Annotated[
        int | None, make_count_option("Number of search samples, or else of seeds.", 1)
    ] = None
    storage_path: Annotated[
        str | None, make_text_option("DIR", "Output directory or URI; ~/ray_results by default.")
    ] = None
    experiment_name: Annotated[
        str | None,
        make_text_option("NAME", "Replaces the experiment's name.", "--experiment-name", "-n"),
    ] = None
    resume: Annotated[
        bool, typer.Option("--resume", help="Resume the latest run with these settings.")
    ] = False
    restore: Annotated[
        Path | None, make_text_option("CHECKPOINT", "Start a new run from this checkpoint.")
    ] = None
    checkpoint_freq: Annotated[
        int | None,
        make_count_option("Checkpoint every N iterations, instead of at time intervals."),
    ] = None
    checkpoint_at_end: Annotated[
        bool | None, typer.Option(help="Checkpoint after the last iteration; on by default.")
    ] = None
    keep_checkpoints_num: Annotated[
        int | None, make_count_option("Number of checkpoints to keep.", 1)
    ] = None
    checkpoint_score_attr: Annotated[
        str | None,
        make_text_option(
            "METRIC", "Keep the checkpoints with the highest METRIC; min-METRIC for lowest."
        ),
    ] = None
    scheduler: Annotated[
        str | None, make_text_option("NAME", "fifo, asha, hyperband, median_stopping_rule or pbt.")
    ] = None
    scheduler_config: Annotated[
        str | None, make_text_option("JSON", "Merged into the file's scheduler options.")
    ] = None
    ray_address: Annotated[
        str | None, make_text_option("HOST:PORT", "Connect to this running cluster.")
    ] = None
    ray_num_cpus: Annotated[int | None, make_count_option("CPUs of the local cluster.", 1)] = None
    ray_num_gpus: Annotated[int | None, make_count_option("GPUs of the local cluster.")] = None
    wandb_project: Annotated[
        str | None, make_text_option("NAME", "Also log to Weights & Biases.")
    ] = None
    verbose: Annotated[
        int, typer.Option("--verbose", "-v", count=True, help="Show Ray's logs; -vv to debug.")
    ] = 0
    as_json: JsonOption = False
