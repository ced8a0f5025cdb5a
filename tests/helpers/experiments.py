"""Small experiments, and helpers to run `rllib` as a subprocess and to read its result files."""

import ipaddress
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml

RLLIB_EXECUTABLE = str(Path(sys.executable).with_name("rllib"))
STEPS_PER_ITERATION = 128
SMALL_TRIAL_CONFIG = {
    "seed": 0,
    "hidden_size": 16,
    "num_envs_per_env_runner": 16,
    "rollout_fragment_length": 8,
    "train_batch_size": STEPS_PER_ITERATION,
    "minibatch_size": STEPS_PER_ITERATION,
    "min_sample_timesteps_per_iteration": STEPS_PER_ITERATION,
}


def make_experiment(config=(), **keys):
    entry = {"run": "GLC", "env": "signal", "stop": {"training_iteration": 2}}
    return entry | {"config": SMALL_TRIAL_CONFIG | dict(config)} | keys


def write_experiments(path, **experiments):
    Path(path).write_text(yaml.safe_dump(experiments, sort_keys=False))
    return path


@contextmanager
def start_command(directory, *args, **env_vars):
    """Starts `rllib` as a shell would: in its own process group, without RAY_* variables."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    options = {"cwd": directory, "env": env | env_vars, "process_group": 0}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([RLLIB_EXECUTABLE, *args], **options, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_results(trial_directory):
    """Parses the complete lines of result.json, to which a running trial may be appending."""
    log = trial_directory / "result.json"
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def wait_until(condition, process=None, timeout=300):
    """Polls `condition`. Fails after `timeout` seconds, or if `process` exits."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def assert_only_loopback(processes):
    """Asserts that `processes` listen on at least one socket, and only on loopback addresses."""
    pids = {process.pid for process in processes}
    addresses = [
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == "LISTEN"
    ]
    assert addresses
    for address in addresses:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
