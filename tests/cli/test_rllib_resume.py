"""`--resume` and `--storage-path`, on the test session's Ray cluster."""

import json
import os
import shutil
from pathlib import Path

import fsspec
import pytest

from helpers.bucket_filesystem import BUCKET_URI, BucketFileSystem
from helpers.experiments import (
    SMALL_TRIAL_CONFIG,
    STEPS_PER_ITERATION,
    make_experiment,
    read_results,
    write_experiments,
)
from langcomm_data.dataset import list_builtin_datasets
from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune import run_lock
from rllib_langcomm.utils.storage_paths import parse_storage_path

SCRIPT = """
import argparse, os, pathlib
from ray import tune
from langcomm_envs import signal
from rllib_langcomm import NoCommConfig, TeamAlgorithm

argparse.ArgumentParser().parse_args()
DIRECTORY = pathlib.Path({directory!r})

def make_env(options):
    env = signal.parallel_env()
    original_step = env.step

    def step(actions):
        (DIRECTORY / f"stepped_in_{{os.getpid()}}").touch()
        return original_step(actions)

    env.step = step
    return env

class MyConfig(NoCommConfig):
    pass

class MyAlgorithm(TeamAlgorithm):
    config_class = MyConfig

    def save_checkpoint(self, directory):
        if (DIRECTORY / f"disk_full_at_{{self.iteration}}").exists():
            raise OSError(28, "No space left on device")
        super().save_checkpoint(directory)

tune.register_env("pid_env", make_env)
config = MyConfig().environment("pid_env").update_from_dict({settings})
stop = {{"training_iteration": 4}}
"""


def get_iterations(trial_directory):
    return [result["training_iteration"] for result in read_results(trial_directory)]


def test_failure_while_saving_leaves_trial_unfinished_until_it_reaches_stop(
    rllib, ray_cluster, tmp_path, monkeypatch
):
    Path("e.py").write_text(SCRIPT.format(directory=str(tmp_path), settings=SMALL_TRIAL_CONFIG))
    monkeypatch.setenv("LANGCOMM_SCRIPT", "e.py")
    command, trial = ("train", "file", "e.py", "--json"), Path("ray_results/e/run_001/trial_00000")
    # The second failure is in saving the final checkpoint.
    for iteration, flags in ((2, ["--checkpoint-freq", 1]), (4, ["--resume"])):
        (marker := Path(f"disk_full_at_{iteration}")).touch()
        failed = rllib(*command, *flags)
        assert (failed.status, "No space left" in failed.err) == (1, True)
        assert "env_steps" not in json.loads(failed.out)
        assert TrialStatus.read(trial).state == "failed"
        assert "has not finished" in rllib("evaluate", trial, "--episodes", 1).err
        marker.unlink()

    for path in tmp_path.glob("stepped_in_*"):
        path.unlink()
    # A full disk also truncates Tune's snapshot.
    os.truncate(max(trial.parent.glob("experiment_state-*")), 100)
    resumed = rllib(*command, "--resume")
    assert (resumed.status, json.loads(resumed.out)["env_steps"]) == (0, 4 * STEPS_PER_ITERATION)
    assert get_iterations(trial) == [1, 2, 2, 3, 4, 4]
    assert TrialStatus.read(trial).state == "reached_stop"
    # The run's `checkpoint_freq` still applies, and with it the retention of every checkpoint.
    assert len(list(trial.glob("checkpoint_*"))) == 4
    # Only the trial's own process stepped an env, so the evaluation ran there.
    (pid_file,) = tmp_path.glob("stepped_in_*")
    assert pid_file.name == f"stepped_in_{read_results(trial)[-1]['pid']}"

    pid_file.unlink()
    assert rllib(*command, "--resume").out == resumed.out
    assert not list(tmp_path.glob("stepped_in_*"))


def test_damaged_final_checkpoint_is_trained_again_and_lost_status_is_recovered(
    rllib, ray_cluster, tmp_path
):
    entry = make_experiment(run="NoComm", num_samples=3, checkpoint_freq=1, max_concurrent_trials=1)
    file = write_experiments("e.yaml", sweep=entry)
    command = ("train", "file", file, "--json", "--storage-path", (tmp_path / "out").as_uri())
    original = json.loads(rllib(*command).out)["trials"]
    truncated, incomplete, killed = trials = [Path(trial["path"]) for trial in original]
    assert len({result["pid"] for trial in trials for result in read_results(trial)}) == 1

    os.truncate(truncated / "checkpoint_000001/algorithm_state.pkl", 100)
    shutil.rmtree(incomplete / "checkpoint_000001/env_runner")
    TrialStatus("started").write(killed)
    result = rllib(*command, "--resume")
    assert result.status == 0
    assert f"Skipped {truncated}/checkpoint_000001: it is incomplete." in result.err
    assert list(map(get_iterations, trials)) == [[1, 2, 2], [1, 2, 2], [1, 2]]
    resumed = json.loads(result.out)["trials"]
    assert resumed[0]["checkpoint"] == f"{truncated}/checkpoint_000002"
    assert resumed[2] == original[2]


def test_hyperband_stops_paused_trials_and_resumes_beside_finished_ones(rllib, ray_cluster):
    options = {"metric": "episode_reward_mean", "mode": "max", "time_attr": "training_iteration"}
    options |= {"max_t": 2, "reduction_factor": 2}
    keys = {"scheduler": "hyperband", "scheduler_config": options, "num_samples": 2}
    file = write_experiments("e.yaml", sweep=make_experiment(run="NoComm", stop={}, **keys))
    trials = json.loads(rllib("train", "file", file, "--json").out)["trials"]
    assert [trial["env_steps"] for trial in trials] == [2 * STEPS_PER_ITERATION] * 2
    assert {TrialStatus.read(Path(trial["path"])).state for trial in trials} == {
        "stopped_by_scheduler"
    }
    shutil.rmtree(trials[1]["path"])
    result = rllib("train", "file", file, "--json", "--resume")
    assert (result.status, json.loads(result.out)["trials"]) == (0, trials)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The local directory that stores the files of `BUCKET_URI`."""
    monkeypatch.setattr(BucketFileSystem, "root_directory", str(tmp_path / "server"))
    fsspec.register_implementation("bucketfs", BucketFileSystem, clobber=True)
    (directory := tmp_path / "server/bucket").mkdir(parents=True)
    return directory


def test_remote_run_resumes_and_is_evaluated(rllib, ray_cluster, bucket):
    shutil.copy(list_builtin_datasets()["builtin:signal"], "dataset.parquet")
    entry = make_experiment({"dataset": "dataset.parquet"}, checkpoint_freq=1)
    command = ("train", "file", write_experiments("e.yaml", example=entry))
    command += ("--storage-path", BUCKET_URI)
    trial = bucket / "example/run_001/trial_00000"
    first = rllib(*command)
    assert first.status == 0, first.err
    assert first.out.endswith(f"{BUCKET_URI}/example/run_001/trial_00000/checkpoint_000001\n")

    Path("dataset.parquet").unlink()
    os.truncate(trial / "checkpoint_000001/team.npz", 100)
    resumed = rllib(*command, "--resume", "--json", "--stop", "{training_iteration: 3}")
    assert get_iterations(trial) == [1, 2, 2, 3]
    evaluated = json.loads(rllib("evaluate", bucket, "--json").out)
    del evaluated["checkpoint"]
    assert evaluated.items() <= json.loads(resumed.out)["trials"][0].items()
    assert (trial.parent / "summary.csv").exists()
    assert sorted(path.name for path in Path().iterdir()) == ["e.yaml", "server"]


def test_remote_lock_rejects_a_second_command_and_expires_after_a_kill(bucket, monkeypatch):
    monkeypatch.setattr(run_lock, "HEARTBEAT_SECONDS", 0.2)
    run = parse_storage_path(BUCKET_URI)
    (bucket / run_lock.LOCK_FILE).write_text("the token of a killed command")
    with run_lock.lock_run(run), pytest.raises(InputError, match="still running"):
        run_lock.lock_run(run).__enter__()
    assert not list(bucket.iterdir())
