"""Validates the experiments of `rllib train`, runs them on one cluster, and evaluates them."""

import logging
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from langcomm_envs.errors import InputError
from rllib_langcomm.cli.commands.train.flags import TrainFlags
from rllib_langcomm.cli.commands.train.progress import ProgressCallback, ProgressDisplay
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.files import prefix_input_errors
from rllib_langcomm.tune.launcher import make_wandb_callback, run_trials
from rllib_langcomm.tune.resources import get_local_resources
from rllib_langcomm.tune.results import ExperimentResult
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.tune.run_lock import lock_run
from rllib_langcomm.tune.state_migration import migrate_run
from rllib_langcomm.tune.summary import write_summary
from rllib_langcomm.tune.validation import ValidatedExperiment
from rllib_langcomm.utils.ray_startup import check_reachable, get_cluster_address
from rllib_langcomm.utils.temporary_ray import temporary_ray


def run_experiments(
    experiments: Mapping[str, Experiment],
    resumed_runs: Mapping[str, RunDirectory],
    flags: TrainFlags,
) -> list[ExperimentResult]:
    """The caller holds the locks of `resumed_runs`."""
    resources = _resolve_resources(flags)
    validated, logger_callbacks = {}, {}
    for name, experiment in experiments.items():
        with prefix_input_errors(name):
            if run := resumed_runs.get(name):
                migrate_run(run, experiment)
            complete_experiment = run.apply_options(experiment) if run else experiment
            validated[name] = ValidatedExperiment(complete_experiment, resources, run)
        project = flags.wandb_project
        logger_callbacks[name] = [make_wandb_callback(project, name)] if project else []
    runs, results = dict(resumed_runs), []
    try:
        with ExitStack() as stack:
            # Created up front, or --resume would find an older run of one that had not started.
            for name, experiment in experiments.items():
                if name not in runs:
                    runs[name] = RunDirectory.create(
                        name, experiment, validated[name].dataset_files
                    )
                    stack.enter_context(lock_run(runs[name].path))
            display = stack.enter_context(ProgressDisplay(live=not flags.verbose))
            ray_options = _make_ray_options(flags.verbose, resources)
            stack.enter_context(temporary_ray(flags.ray_address, **ray_options))
            for name, run in runs.items():
                display.print_line(f"Training {name} in {run.path}")
                progress = ProgressCallback(display, validated[name])
                callbacks = [progress, *logger_callbacks[name]]
                trials = run_trials(
                    validated[name], run, callbacks, flags.verbose > 0, display.print_line
                )
                if resumed_runs and not progress.has_run_trial:
                    display.print_line(
                        "The run had already finished. --restore trains a trial further."
                    )
                results.append(ExperimentResult(name, run.path, trials))
                write_summary(results[-1])
    except KeyboardInterrupt:
        print("Interrupted. Add --resume to the same command to continue.", file=sys.stderr)
        raise
    return results


def _resolve_resources(flags: TrainFlags) -> dict[str, int] | None:
    """Returns the local cluster's resources, or None if a running cluster is set and reachable."""
    if not (address := get_cluster_address(flags.ray_address)):
        return get_local_resources(flags.ray_num_cpus, flags.ray_num_gpus)
    if flags.ray_num_cpus is not None or flags.ray_num_gpus is not None:
        raise InputError("--ray-num-cpus and --ray-num-gpus do not apply to a running cluster.")
    check_reachable(address)
    return None


def _make_ray_options(verbosity: int, resources: Mapping[str, int] | None) -> dict[str, Any]:
    counts = {"num_cpus": resources["CPU"], "num_gpus": resources["GPU"]} if resources else {}
    logging_level = logging.DEBUG if verbosity > 1 else logging.INFO
    return counts | {"log_to_driver": verbosity > 0, "logging_level": logging_level}
