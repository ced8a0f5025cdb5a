"""Runs the trials of a validated experiment on Ray Tune."""

import os
import signal
from collections.abc import Callable, Sequence
from unittest.mock import patch

from ray import tune

from langcomm_envs.errors import InputError
from rllib_langcomm.training.dataset_transfer import publish_dataset
from rllib_langcomm.tune.results import TrialResult
from rllib_langcomm.tune.resumption import TrialResumer
from rllib_langcomm.tune.run_directory import RunDirectory, make_trial_directory_name
from rllib_langcomm.tune.trainable import TrialOptions, make_trainable
from rllib_langcomm.tune.trial_recorder import TrialRecorder
from rllib_langcomm.tune.validation import ValidatedExperiment
from rllib_langcomm.utils.storage_paths import split_filesystem


def run_trials(
    validated: ValidatedExperiment,
    run_directory: RunDirectory,
    callbacks: Sequence[tune.Callback],
    verbose: bool,
    print_note: Callable[[str], None],
) -> list[TrialResult]:
    """Runs and evaluates every trial, continuing from what `run_directory` holds.

    On Ctrl-C, raises `KeyboardInterrupt` after Tune has uploaded the logs.
    """
    experiment = validated.experiment
    for source, content in validated.dataset_files.items():
        publish_dataset(source, content)
    options = TrialOptions(validated.stop, timed_checkpoints=not experiment.checkpoint_freq)
    # A run that has started has its own `restore`, which only its new trials need.
    restore_path = validated.restore_path or experiment.restore
    run_directory.write_options(experiment, restore_path)
    recorder = TrialRecorder(validated, run_directory)
    experiment_directory = run_directory.path.parent
    filesystem, storage_path = split_filesystem(experiment_directory.parent)
    search_space = validated.search_space
    search_algorithm = search_space.make_search_algorithm(experiment.max_concurrent_trials)
    original_handler = signal.getsignal(signal.SIGINT)
    try:
        with (
            patch.dict(os.environ, _make_tune_environment(search_space.trial_count)),
            TrialResumer(run_directory, print_note).attach(search_algorithm),
        ):
            analysis = tune.run(
                make_trainable(options),
                config=search_space.param_space,
                num_samples=search_space.num_samples,
                search_alg=search_algorithm,
                scheduler=validated.scheduler,
                storage_filesystem=filesystem,
                storage_path=storage_path,
                # It also names Tune's staging directory, so it must differ between experiments.
                name=f"{experiment_directory.name}/{run_directory.path.name}",
                trial_dirname_creator=make_trial_directory_name,
                checkpoint_config=validated.checkpoint_config,
                restore=restore_path and str(restore_path),
                max_failures=validated.max_failures,
                reuse_actors=True,
                raise_on_failed_trial=False,
                callbacks=[*callbacks, recorder],
                verbose=int(verbose),
            )
    finally:
        last_handler = signal.signal(signal.SIGINT, original_handler)
    # Tune marks interrupted trials as terminated. The only evidence of a SIGINT is that Tune's
    # handler has restored the original one.
    if last_handler is original_handler:
        raise KeyboardInterrupt
    return recorder.collect_results(sorted(analysis.trials, key=lambda trial: trial.trial_id))


def _make_tune_environment(trial_count: int) -> dict[str, str]:
    """Returns the options that Tune reads only from environment variables."""
    return {
        # Trials resolve relative paths against the shell's working directory.
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
        # The newer reporter prints a banner even with `verbose=0`.
        "RAY_AIR_NEW_OUTPUT": "0",
        "TUNE_DISABLE_SIGINT_HANDLER": "0",
        # Metric names are already validated, and an iteration in which no episode ends omits some.
        "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
        # Seconds between snapshots of the experiment state, each of which copies all trial logs.
        "TUNE_GLOBAL_CHECKPOINT_S": str(min(2 + trial_count // 10, 20)),
    }


def make_wandb_callback(project: str, group: str) -> tune.Callback:
    """Returns a callback that logs to Weights & Biases.

    The API key comes from WANDB_API_KEY or `wandb login`; a flag would appear in Ray's logs.
    """
    from ray.air.integrations.wandb import WandbLoggerCallback

    try:
        callback = WandbLoggerCallback(project=project, group=group)
        callback.setup()
    except RuntimeError as error:
        raise InputError("--wandb-project requires `pip install wandb`.") from error
    except ValueError as error:
        raise InputError("--wandb-project requires WANDB_API_KEY or `wandb login`.") from error
    return callback
