"""A run that cannot fit in memory is rejected before it allocates any."""

from types import SimpleNamespace

import pytest
import torch

from helpers.errors import raises_input_error
from helpers.experiments import make_experiment
from helpers.teams import make_config
from rllib_langcomm.training import memory
from rllib_langcomm.tune.experiment import Experiment
from rllib_langcomm.tune.validation import ValidatedExperiment
from rllib_langcomm.utils import ray_internals

GIB = 2**30


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "measure_available_memory", lambda: 4 * GIB)


@pytest.mark.parametrize("settings", [{"num_envs_per_env_runner": 65_536}, {"hidden_size": 8192}])
def test_oversized_run_is_rejected(small_machine, settings):
    fragments = (f"`{next(iter(settings))}`", "4.0 GiB is available")
    with raises_input_error(*fragments):
        make_config("GLC", rollout_fragment_length=16, **settings).build_algo()
    experiment = Experiment.parse(make_experiment(settings, env="predator_prey"), {})
    with raises_input_error(*fragments):
        ValidatedExperiment(experiment, {"CPU": 1})
    # A running cluster's nodes may be larger than the driver's machine.
    assert ValidatedExperiment(experiment).search_space.trial_count == 1


def test_only_the_processes_on_this_machine_count(small_machine):
    config = make_config("GLC", hidden_size=8192, num_env_runners=1, num_learners=1)
    memory.check_memory(config, includes_actors=False)
    with raises_input_error("`hidden_size`"):
        memory.check_memory(config, includes_actors=True)


def test_gpu_learner_is_checked_against_the_device(small_machine, monkeypatch):
    config = make_config("GLC", hidden_size=4096, num_gpus_per_learner=1)
    device = SimpleNamespace(total_memory=80 * GIB)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: device)
    memory.check_memory(config, includes_actors=True)
    device.total_memory = GIB
    with raises_input_error("of GPU memory"):
        memory.check_memory(config, includes_actors=True)


@pytest.mark.parametrize("method", ["GLC", "LGToM"])
def test_extrapolated_parameter_count_is_exact(method):
    config = make_config(method, hidden_size=300)
    expected = sum(weight.numel() for weight in config.build_catalog().build_team().parameters())
    assert memory._count_parameters(config) == pytest.approx(expected)


def test_available_memory_respects_the_cgroup_limit(monkeypatch):
    assert 0 < ray_internals.get_used_memory() < ray_internals.get_system_memory()
    monkeypatch.setattr(ray_internals, "get_system_memory", lambda: 8 * GIB)
    monkeypatch.setattr(ray_internals, "get_used_memory", lambda: 8 * GIB)
    own_bytes = ray_internals.psutil.Process().memory_info().rss
    assert ray_internals.measure_available_memory() == pytest.approx(own_bytes, rel=0.05)
