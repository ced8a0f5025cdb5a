"""Fault tolerance of `rllib train`, run as a subprocess that starts its own cluster."""

import json
import os
import re
import shutil
import signal
from contextlib import suppress

import psutil

from helpers.experiments import (
    STEPS_PER_ITERATION,
    assert_only_loopback,
    make_experiment,
    read_results,
    start_command,
    wait_until,
    write_experiments,
)
from langcomm_data.dataset import list_builtin_datasets

NAN_REWARD_ENV = """
import math
from langcomm_envs import signal

def make_env(finite_steps):
    env, steps = signal.parallel_env(), iter(range(finite_steps))
    original_step = env.step

    def step(actions):
        obs, rewards, *rest = original_step(actions)
        return obs, rewards if next(steps, -1) >= 0 else dict.fromkeys(rewards, math.nan), *rest

    env.step = step
    return env
"""


def filter_running(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


def test_nan_loss_fails_only_its_trial_and_names_the_loss(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/__init__.py").write_text(NAN_REWARD_ENV)
    config = {"env_config": {"finite_steps": {"grid_search": [8, 999]}}}
    entry = make_experiment(config, run="NoComm", env="envs:make_env", max_concurrent_trials=1)
    write_experiments(tmp_path / "e.yaml", nan_reward=entry)
    with start_command(tmp_path, "train", "file", "e.yaml", "--storage-path", "out") as process:
        out, err = process.communicate()

    run = tmp_path / "out/nan_reward/run_001"
    failed_trial = run / "trial_00000_finite_steps=8"
    assert process.returncode == 1
    # Ignore progress lines, and the notice that Ray prints once per machine about its token.
    ignored_pattern = re.compile(r"^\d+:\d\d  |Generated new authentication token")
    assert [line for line in err.splitlines() if not ignored_pattern.search(line)] == [
        f"Training nan_reward in {run}",
        f"Trial {failed_trial.name} failed: FloatingPointError: The policy loss is nan.",
        f"  Details: {failed_trial}/error.txt",
        f"  Last good checkpoint: {failed_trial}/checkpoint_000000",
    ]
    assert (
        json.loads((failed_trial / "checkpoint_000000/team.json").read_text())["env_steps"]
        == STEPS_PER_ITERATION
    )
    assert re.search(rf"^999 +1 +{2 * STEPS_PER_ITERATION}\b", out, re.MULTILINE)


def test_sweep_resumes_after_sigkill_move_dataset_deletion_and_sigint(tmp_path, rllib, ray_cluster):
    shutil.copy(list_builtin_datasets()["builtin:signal"], tmp_path / "dataset.parquet")
    config = {"dataset": "dataset.parquet", "env_config": {"max_steps": {"grid_search": [3, 2, 4]}}}
    # The first trial reaches this threshold in one iteration, and the second never does.
    # The third has not started when the directory moves.
    entry = make_experiment(config, stop={"episode_len_mean": 3}, max_concurrent_trials=1)
    command = (
        "train",
        "file",
        write_experiments(tmp_path / "e.yaml", sweep=entry).name,
        "--storage-path",
    )
    first, second = "sweep/run_001/trial_00000_max_steps=3", "sweep/run_001/trial_00001_max_steps=2"

    def train_until(storage, flags, result_count, terminate):
        """Calls `terminate` once the second trial has `result_count` results.

        Returns the command's processes, its stderr and its exit status.
        """
        with start_command(tmp_path, *command, storage, *flags) as process:
            wait_until(
                lambda: len(read_results(tmp_path / storage / second)) >= result_count, process
            )
            driver = psutil.Process(process.pid)
            processes = [driver, *driver.children(recursive=True)]
            assert_only_loopback(processes)
            concurrent = rllib(*command, storage, "--resume")
            assert (concurrent.status, "still running" in concurrent.err) == (2, True)
            terminate(process)
            return processes, process.communicate()[1], process.returncode

    processes, *_ = train_until("out", [], 3, lambda process: process.kill())
    wait_until(lambda: not filter_running(processes), timeout=30)
    first_results = read_results(tmp_path / "out" / first)
    assert [result["done"] for result in first_results] == [True]

    moved = (tmp_path / "out").rename(tmp_path / "moved")
    (tmp_path / "dataset.parquet").unlink()
    result_count = len(read_results(moved / second))
    processes, err, status = train_until(
        "moved",
        ["--resume"],
        result_count + 3,
        lambda process: os.killpg(process.pid, signal.SIGINT),
    )
    assert (status, filter_running(processes)) == (130, [])
    assert err.endswith("Add --resume to the same command to continue.\n")
    assert read_results(moved / second)[result_count]["training_iteration"] > 1

    mismatched = rllib(*command, "moved", "--resume", "--config", '{"hidden_size": 8}')
    assert (mismatched.status, "had `hidden_size` 16, not 8" in mismatched.err) == (2, True)

    metadata = json.loads(max((moved / second).glob("checkpoint_*/team.json")).read_text())
    resumed = rllib(*command, "moved", "--resume", "--json", "--stop", '{"timesteps_total": 1}')
    steps = [trial["env_steps"] for trial in json.loads(resumed.out)["trials"]]
    assert (resumed.status, steps) == (
        0,
        [STEPS_PER_ITERATION, metadata["env_steps"] + STEPS_PER_ITERATION, STEPS_PER_ITERATION],
    )
    assert "had already finished" not in resumed.err
    assert read_results(moved / first) == first_results
    assert not (tmp_path / "out").exists()
