"""Offline checks of `examples/cluster.yaml`, `examples/rayjob.yaml` and their documented jobs."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config, with_envs
from ray.scripts.scripts import start as ray_start_command

from helpers.commands import run_command
from rllib_langcomm.cli.commands.train import execution
from rllib_langcomm.cli.rllib import main
from rllib_langcomm.tune.validation import ValidatedExperiment

REPOSITORY_ROOT = Path(__file__).parents[2]

# Like the real programs, `mount` and `ray start` fail if they have already taken effect.
STUB_SCRIPTS = {
    "sudo": '"$@"',
    "apt-get": ":",
    "chown": ":",
    "mountpoint": "test -e ~/mounted",
    "mount": "test ! -e ~/mounted && : > ~/mounted",
    "python3.14": 'cp -r ~/../venv_template "$3"',
}
VENV_STUB_SCRIPTS = {
    "activate": "PATH=~/venv/bin:$PATH",
    "pip": 'while [ "$1" != -c ]; do shift; done; cat "$2" > ~/pip_constraints',
    "python": ":",
    "ray": 'if [ "$1" = stop ]; then rm -f ~/ray_arguments; exit; fi\n'
    'test ! -e ~/ray_arguments && echo "${@:2}" > ~/ray_arguments',
}


class StubNode:
    """Runs commands with a temporary home directory, and no real `ray` or `sudo` on PATH."""

    def __init__(self, root):
        self.root, self.home = root, root / "home"
        self._write_scripts(root / "bin", STUB_SCRIPTS)
        self._write_scripts(root / "venv_template/bin", VENV_STUB_SCRIPTS)
        for name in ("bash", "cat", "cp", "env", "grep", "mkdir", "rm"):
            (root / "bin" / name).symlink_to(shutil.which(name))
        (self.home / "rllib-langcomm").mkdir(parents=True)
        shutil.copy(REPOSITORY_ROOT / "constraints.txt", self.home / "rllib-langcomm")
        (self.home / ".bashrc").touch()

    def _write_scripts(self, directory, scripts):
        directory.mkdir(parents=True)
        for name, script in scripts.items():
            (directory / name).write_text(f"#!{shutil.which('bash')}\n{script}\n")
            (directory / name).chmod(0o755)

    def run_commands(self, commands):
        """Runs each command in a new shell that has sourced ~/.bashrc, as Ray does."""
        for command in with_envs(commands, {"RAY_HEAD_IP": "127.0.0.1"}):
            script = f"source ~/.bashrc; ({command.replace('/mnt/', '~/mnt/')})"
            env_vars = {"HOME": str(self.home), "PATH": str(self.root / "bin")}
            subprocess.run(["bash", "--norc", "-c", script], env=env_vars, check=True)

    def read_files(self):
        return {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}


def load_example(name):
    return yaml.safe_load((REPOSITORY_ROOT / "examples" / name).read_text())


@pytest.fixture
def cluster_config():
    return prepare_config(load_example("cluster.yaml"))


@pytest.fixture
def job_spec():
    return load_example("rayjob.yaml")["spec"]


def test_cluster_matches_schema_and_sets_image_disk_and_security_group(cluster_config):
    validate_config(cluster_config)
    for node_type in cluster_config["available_node_types"].values():
        assert {"ImageId", "BlockDeviceMappings", "SecurityGroupIds"} <= {*node_type["node_config"]}


@pytest.mark.parametrize("role", ["head", "worker"])
def test_setup_and_start_commands_are_idempotent(cluster_config, tmp_path, role):
    node, start_commands = StubNode(tmp_path), cluster_config[f"{role}_start_ray_commands"]
    commands = cluster_config[f"{role}_setup_commands"] + start_commands
    node.run_commands(commands)
    expected_files = node.read_files()
    node.run_commands(commands)
    assert node.read_files() == expected_files

    # After a reboot, Ray skips the setup commands.
    for name in ("mounted", "ray_arguments"):
        (node.home / name).unlink()
    node.run_commands(start_commands)
    assert node.read_files() == expected_files

    arguments = (node.home / "ray_arguments").read_text().split()
    options = ray_start_command.make_context("start", arguments).params
    assert (options["head"], options["dashboard_host"]) == (role == "head", "127.0.0.1")


def test_setup_applies_every_constraint_except_python_dateutil(cluster_config, tmp_path):
    node = StubNode(tmp_path)
    node.run_commands(cluster_config["head_setup_commands"])
    constraints = set((REPOSITORY_ROOT / "constraints.txt").read_text().splitlines())
    omitted = constraints - set((node.home / "pip_constraints").read_text().splitlines())
    assert [line.partition("==")[0] for line in omitted] == ["python-dateutil"]


def test_python_and_ray_versions_match_the_repository(job_spec):
    version = (REPOSITORY_ROOT / ".python-version").read_text().strip()
    for name in ("cluster.yaml", "Dockerfile"):
        text = (REPOSITORY_ROOT / "examples" / name).read_text()
        assert set(re.findall(r"python:?(3\.\d+)", text)) == {version}
    assert job_spec["rayClusterSpec"]["rayVersion"] == ray.__version__


def test_ray_job_is_private_and_autoscales_gpu_workers(job_spec):
    spec = job_spec["rayClusterSpec"]
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP"
    resource = {"metadata": {"name": "sweep", "namespace": "default"}, "spec": spec}
    config = _derive_autoscaling_config_from_ray_cr(resource)
    head, worker = (
        config["available_node_types"][name] for name in (config["head_node_type"], "gpu")
    )
    assert head["resources"]["CPU"] == 0
    assert (worker["resources"]["CPU"], worker["resources"]["GPU"]) == (4, 1)


@pytest.mark.parametrize("launcher", ["kuberay", "aws"])
def test_job_command_is_valid_on_a_driver_without_a_gpu(job_spec, monkeypatch, capsys, launcher):
    if launcher == "kuberay":
        command = job_spec["entrypoint"].replace("/opt/rllib-langcomm", ".")
        monkeypatch.chdir(REPOSITORY_ROOT)
    else:
        page = (REPOSITORY_ROOT / "docs/clusters.md").read_text().replace("\\\n", "")
        directory, command = re.search(r"--working-dir (\S+) +-- (.+)", page).groups()
        monkeypatch.chdir(REPOSITORY_ROOT / directory)
    calls = []
    monkeypatch.setattr(execution, "run_experiments", lambda *args: calls.append(args) or [])
    program, *arguments = shlex.split(command)
    assert (program, run_command(main, capsys, *arguments).status) == ("rllib", 0)

    ((experiments, _, flags),) = calls
    assert (flags.ray_address, str(flags.storage_path)) == ("auto", "/mnt/results")
    trial_configs = ValidatedExperiment(experiments["seeds"]).search_space.generate_trial_configs()
    assert [config["num_gpus_per_learner"] for config in trial_configs] == [0.25] * 6
