"""`rllib train` on a two-node cluster whose working directory lacks the experiment's files."""

import json
import os
import secrets
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from helpers.datasets import MockEmbedder
from helpers.experiments import (
    SMALL_TRIAL_CONFIG,
    STEPS_PER_ITERATION,
    assert_only_loopback,
    read_results,
    start_command,
    wait_until,
)
from langcomm_data.assemble import assemble
from langcomm_data.players import Row
from langcomm_envs import SyncVectorEnv, signal

SCRIPT_TEMPLATE = """
import os, time
from pathlib import Path
import ray
from ray import tune
from langcomm_envs import signal
from rllib_langcomm import GLCConfig

def on_train_result(*, algorithm, result, **_):
    result["node"] = ray.get_runtime_context().get_node_id()
    result["has_dataset_file"] = Path("dataset.parquet").exists()
{callback_body}

tune.register_env("script_env", lambda config: signal.parallel_env(**config))
config = GLCConfig().environment("script_env").callbacks(on_train_result=on_train_result)
config.update_from_dict({settings} | {{"dataset": "dataset.parquet", "lookup": "nearest"}})
stop = {{"should_stop": 1}}
"""

KILL_ENV_RUNNER = """
    def call_runners(function):
        return algorithm.env_runner_group.foreach_env_runner(function, local_env_runner=False)

    if result["training_iteration"] == 1:
        os.kill(call_runners(lambda runner: os.getpid())[0], 9)
    else:
        weight_sums = call_runners(
            lambda runner: sum(weight.sum().item() for weight in runner.module.parameters())
        )
        result["weight_versions"] = len(set(weight_sums))
        result["should_stop"] = len(weight_sums) == 4
"""

RUN_UNTIL_NODE_CHANGES = """
    result["should_stop"] = algorithm.config.seed != 1 or result["node"] != {node!r}
    time.sleep(0.2)
"""


@dataclass
class ClusterHandle:
    process: psutil.Popen
    env_vars: dict[str, str]
    worker_node_id: str

    def replace_worker_node(self):
        print(file=self.process.stdin, flush=True)
        self.worker_node_id = self.process.stdout.readline().strip()


@pytest.fixture(scope="module")
def cluster():
    # pytest's temporary directory exceeds the length limit of a Unix socket path.
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        env_vars = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": directory,
        }
        command = [sys.executable, Path(__file__).with_name("two_node_cluster.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen(command, cwd=directory, env=os.environ | env_vars, **pipes) as process:
            address, worker_node_id = (process.stdout.readline().strip() for _ in range(2))
            assert_only_loopback(process.children(recursive=True))
            yield ClusterHandle(process, env_vars | {"RAY_ADDRESS": address}, worker_node_id)
            process.stdin.close()
            process.wait()


def start_training(directory, cluster, callback_body, *flags, **settings):
    env = SyncVectorEnv("script_env", signal.parallel_env, seed=0)
    rows = [Row((), "Hello.", observation=obs) for obs in env.reset().obs[0]]
    assemble(env, rows, MockEmbedder(), "imported").save(directory / "dataset.parquet")
    (directory / "e.py").write_text(
        SCRIPT_TEMPLATE.format(callback_body=callback_body, settings=SMALL_TRIAL_CONFIG | settings)
    )
    command = ("train", "file", "e.py", "--json", "--storage-path", "out", *flags)
    return start_command(directory, *command, **cluster.env_vars)


def wait_for_trials(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return json.loads(out)["trials"]


def test_killed_env_runner_restarts_and_checkpoint_evaluates_on_one_cpu(cluster, tmp_path):
    with start_training(
        tmp_path, cluster, KILL_ENV_RUNNER, num_env_runners=4, sample_timeout_s=300
    ) as process:
        (trial,) = wait_for_trials(process)
    first, *_, last = read_results(Path(trial["path"]))
    assert (last["node"], last["has_dataset_file"], last["pid"]) == (
        cluster.worker_node_id,
        False,
        first["pid"],
    )
    assert last["learners"]["default_policy"]["lookup_hit_rate"] == 1
    assert (last["fault_tolerance"]["num_remote_worker_restarts"], last["weight_versions"]) == (
        1,
        1,
    )
    assert trial["env_steps"] > first["timesteps_total"] == 4 * STEPS_PER_ITERATION

    (tmp_path / "dataset.parquet").unlink()
    with start_command(tmp_path, "evaluate", "out", "--json", LANGCOMM_SCRIPT="e.py") as process:
        os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
        metrics = json.loads(process.communicate()[0])
    assert metrics["episode_return_mean"] == trial["episode_return_mean"]


def test_node_failure_resumes_trial_from_latest_checkpoint(cluster, tmp_path):
    failed_node_id, run = cluster.worker_node_id, tmp_path / "out/e/run_001"
    options = ("--num-samples", "3", "--checkpoint-freq", "2")
    callback_body = RUN_UNTIL_NODE_CHANGES.format(node=failed_node_id)
    # The node has 5 CPUs, so trials with 3 CPUs run sequentially.
    with start_training(
        tmp_path, cluster, callback_body, *options, num_cpus_for_main_process=3
    ) as process:
        wait_until(lambda: len(read_results(run / "trial_00001_seed=1")) >= 3, process)
        results_before_failure = read_results(run / "trial_00000_seed=0")
        cluster.replace_worker_node()
        trials = wait_for_trials(process)

    first_results, (*interrupted, resumed), third_results = (
        read_results(Path(trial["path"])) for trial in trials
    )
    assert first_results == results_before_failure
    assert [(result["node"], result["done"]) for result in first_results + third_results] == [
        (failed_node_id, 1),
        (cluster.worker_node_id, 1),
    ]
    assert ({result["node"] for result in interrupted}, resumed["node"]) == (
        {failed_node_id},
        cluster.worker_node_id,
    )
    assert resumed["training_iteration"] >= max(3, len(interrupted) - 1)
    steps = [trial["env_steps"] for trial in trials]
    assert steps == [
        STEPS_PER_ITERATION,
        STEPS_PER_ITERATION * resumed["training_iteration"],
        STEPS_PER_ITERATION,
    ]
