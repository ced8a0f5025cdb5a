"""Parses the experiments of `rllib train` before importing RLlib, so input errors come early."""

import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from langcomm_envs.errors import InputError
from rllib_langcomm.cli.commands.train.flags import TrainFlags
from rllib_langcomm.cli.library_output import suppress_library_output
from rllib_langcomm.cli.startup import import_rllib
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.files import parse_experiments, prefix_input_errors, read_entries
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.tune.run_lock import lock_run
from rllib_langcomm.tune.yaml_loader import parse_yaml

TRIAL_FAILED_EXIT_STATUS = 1


def train_file(path: Path, flags: TrainFlags) -> None:
    with suppress_library_output(flags.verbose):
        entries = read_entries(path)
    _train_experiments(entries, flags)


def train_algorithm(algo: str, flags: TrainFlags) -> None:
    name = re.sub(r"[^\w-]+", "_", f"{algo}-{flags.env or 'run'}")[:60]
    _train_experiments({name: {"run": algo}}, flags)


def _train_experiments(entries: Mapping[Any, Any], flags: TrainFlags) -> None:
    if flags.experiment_name is not None:
        if len(entries) > 1:
            raise InputError("--experiment-name requires a file with one experiment.")
        entries = {flags.experiment_name: next(iter(entries.values()))}
    experiments = parse_experiments(entries, _parse_overrides(flags))
    resumed_runs = {}
    with ExitStack() as locks, suppress_library_output(flags.verbose):
        if flags.resume:
            for name, experiment in experiments.items():
                with prefix_input_errors(name):
                    resumed_runs[name] = RunDirectory.find_resumable(name, experiment)
                    locks.enter_context(lock_run(resumed_runs[name].path))

        import_rllib()
        from rllib_langcomm.cli.commands.train.execution import run_experiments
        from rllib_langcomm.cli.commands.train.summary import print_results

        results = run_experiments(experiments, resumed_runs, flags)
    print_results(results, flags.as_json)
    if any(trial.error for result in results for trial in result.trials):
        sys.exit(TRIAL_FAILED_EXIT_STATUS)


def _parse_overrides(flags: TrainFlags) -> dict[str, Any]:
    """Returns the fields of `Experiment` that `flags` override."""
    overrides = {
        name: value
        for name, value in vars(flags).items()
        if name in Experiment.model_fields and value is not None
    }
    for name in overrides.keys() & {"stop", "config", "scheduler_config"}:
        flag = f"--{name.replace('_', '-')}"
        overrides[name] = parse_yaml(overrides[name], flag)
        if not isinstance(overrides[name], dict):
            raise InputError(f"""{flag} must be a JSON object, as in '{{"name": 1}}'.""")
    if "env" in overrides:
        # A Python file sets `env` in its config, which takes precedence over the `env` key.
        overrides["config"] = overrides.get("config", {}) | {"env": overrides.pop("env")}
    return overrides
