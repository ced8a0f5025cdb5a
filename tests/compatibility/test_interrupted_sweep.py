"""A sweep that release 0.1.0 started resumes, in another directory.

`data/interrupted_sweep.tar.xz` is three seeds of 40 iterations, after Ctrl-C in the second, which
has checkpoints after iterations 4 and 8. The paths in its files are replaced by placeholders, and
its CSV and TensorBoard logs are omitted.
"""

import json
import os
import tarfile
from pathlib import Path

import pytest

from helpers.experiments import STEPS_PER_ITERATION, read_results
from rllib_langcomm.checkpoints.trial_status import TrialStatus
from rllib_langcomm.tune.checkpoint_manifest import read_checkpoint_result
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.run_directory import RunDirectory
from rllib_langcomm.tune.state_migration import migrate_run


@pytest.fixture
def run(tmp_path):
    with tarfile.open(Path(__file__).with_name("data") / "interrupted_sweep.tar.xz") as archive:
        archive.extractall(tmp_path)
    return tmp_path / "out/sweep/run_001"


def test_sweep_resumes_from_the_checkpoint_before_a_truncated_one(rllib, ray_cluster, run):
    finished, interrupted = sorted(run.glob("trial_*"))
    finished_results, result_count = read_results(finished), len(read_results(interrupted))
    os.truncate(interrupted / "checkpoint_000001/learner_group/learner/state.pkl", 1000)

    command = ("train", "file", "e.yaml", "--storage-path", "out", "--resume", "--json")
    result = rllib(*command, "--stop", "{training_iteration: 6}")
    assert result.status == 0, result.err
    trials = json.loads(result.out)["trials"]
    assert [trial["env_steps"] / STEPS_PER_ITERATION for trial in trials] == [40, 6, 6]
    assert [trial["episodes"] for trial in trials] == [2000] * 3
    assert read_results(finished) == finished_results
    new_results = read_results(interrupted)[result_count:]
    assert [result["training_iteration"] for result in new_results] == [5, 6]


@pytest.mark.parametrize(
    "name", ["team.npz", "team.json", "algorithm_state.pkl", "env_runner/state.pkl"]
)
def test_migration_marks_no_truncated_checkpoint_as_complete(run, name):
    first, second = sorted(run.glob("trial_00001*/checkpoint_*"))
    os.truncate(second / name, (second / name).stat().st_size - 2)
    migrate_run(RunDirectory(run), Experiment(run="NoComm"))
    assert read_checkpoint_result(first)["training_iteration"] == 4
    assert read_checkpoint_result(second) is None


def test_trial_that_tune_terminated_before_its_stop_is_not_finished(run):
    (snapshot,) = run.glob("experiment_state-*.json")
    snapshot.write_text(snapshot.read_text().replace("RUNNING", "TERMINATED"))
    migrate_run(RunDirectory(run), Experiment(run="NoComm"))
    states = [TrialStatus.read(trial).state for trial in sorted(run.glob("trial_*"))]
    assert states == ["reached_stop", "started"]
