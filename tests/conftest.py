"""Shared fixtures, a private Ray cluster, one thread, and deterministic property tests."""

import inspect
import os
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

# Before Ray or torch is imported, and for every process that a test starts.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", OMP_NUM_THREADS="1"
)
os.environ.pop("RAY_ADDRESS", None)

settings.register_profile("deterministic", derandomize=True, deadline=None, database=None)
settings.load_profile("deterministic")

# Each of RLlib's connectors calls `inspect.stack()`. For a frame with no file, such as xdist's,
# that searches every loaded module unless the name is in this cache.
for _frame in inspect.stack(0):
    if not Path(_frame.filename).exists():
        inspect.modulesbyfile[_frame.filename] = "__main__"


@pytest.fixture(scope="session")
def ray_cluster(tmp_path_factory):
    """One local cluster for all tests that build an Algorithm, which would start its own."""
    import ray

    from rllib_langcomm import start_ray

    # Ray's CPUs are logical, and each remote runner or learner reserves one.
    start_ray(num_cpus=8, log_to_driver=False)
    with pytest.MonkeyPatch.context() as patch:
        # Every Algorithm creates a results directory, by default under the user's home.
        storage_path = str(tmp_path_factory.getbasetemp() / "ray_results")
        patch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", storage_path)
        yield
    ray.shutdown()


@pytest.fixture
def build_algorithm(ray_cluster):
    """Builds Algorithms from a config or the arguments of `make_config`, and stops them later."""
    from helpers.teams import make_config

    algorithms = []

    def build(method, *args, **settings):
        config = make_config(method, *args, **settings) if isinstance(method, str) else method
        algorithms.append(config.build_algo())
        return algorithms[-1]

    yield build
    for algorithm in algorithms:
        algorithm.stop()


@pytest.fixture(scope="session")
def signal_teams(tmp_path_factory):
    """Two optimal Signal teams in one run directory, with no code in common."""
    from helpers.checkpoints import save_signal_team

    run_directory = tmp_path_factory.mktemp("signal_teams")
    return [save_signal_team(run_directory / f"shift_{shift}", shift) for shift in (0, 1)]


@pytest.fixture
def server(monkeypatch):
    """A mock OpenAI server. It is also the default server, so a test cannot reach a real one."""
    from helpers.mock_server import MockServer

    with MockServer() as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield mock


@pytest.fixture
def working_directory(monkeypatch, tmp_path):
    """Changes to `tmp_path`, and undoes what a command adds to `sys.path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def langcomm(capsys, server, working_directory):
    """Runs `langcomm` in this process; see `run_command`."""
    from helpers.commands import run_command
    from rllib_langcomm.cli.langcomm import main

    return partial(run_command, main, capsys)


@pytest.fixture
def rllib(capsys, monkeypatch, working_directory):
    """Runs `rllib` in this process, with the working directory as the home directory."""
    from helpers.commands import run_command
    from rllib_langcomm.cli.rllib import main

    monkeypatch.setenv("HOME", str(working_directory))
    return partial(run_command, main, capsys)
