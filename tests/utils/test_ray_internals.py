"""Contract tests, which fail if a release of Ray changes a private API that this package uses."""

import inspect
import ipaddress
import os
import subprocess
import sys

import psutil
import pytest
import ray
from ray import tune
from ray._private import node, ray_constants
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.train._internal.storage import StorageContext
from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator

from helpers.experiments import assert_only_loopback
from rllib_langcomm.utils import ray_internals
from rllib_langcomm.utils.process_group import restrict_process_group_to_loopback


@pytest.mark.parametrize("method_name", ["start_api_server", "start_monitor"])
def test_minimal_node_overrides_methods_that_ray_calls(method_name):
    original_class = node.Node
    assert f"self.{method_name}(" in inspect.getsource(original_class)
    with ray_internals.use_minimal_nodes():
        assert getattr(node.Node, method_name) is not getattr(original_class, method_name)
    assert node.Node is original_class


def test_minimal_cluster_has_no_dashboard_or_autoscaler_and_listens_on_loopback(ray_cluster):
    processes_by_type = ray._private.worker._global_node.all_processes
    omitted_types = {ray_constants.PROCESS_TYPE_DASHBOARD, ray_constants.PROCESS_TYPE_MONITOR}
    assert not omitted_types & processes_by_type.keys()
    assert_only_loopback([info.process for infos in processes_by_type.values() for info in infos])


def test_restrict_to_loopback_changes_the_node_ip_address(monkeypatch):
    monkeypatch.setenv(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, "1")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    ray_internals.restrict_to_loopback()
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback


def test_canonicalize_address_keeps_the_port_of_a_loopback_address():
    assert ray_internals.canonicalize_address("127.0.0.1:1234") == "127.0.0.1:1234"


@pytest.mark.parametrize(("address", "host"), [("127.0.0.1:80", "127.0.0.1"), ("[::1]:80", "::1")])
def test_split_address_returns_host_and_port(address, host):
    assert tuple(ray_internals.split_address(address)) == (host, "80")


def test_count_available_cpus_is_within_the_machine_count():
    assert 1 <= ray_internals.count_available_cpus() <= os.cpu_count()


def test_list_raylet_children_includes_workers(ray_cluster):
    worker_pid = ray.get(ray.remote(lambda: os.getpid()).remote())
    assert worker_pid in {process.pid for process in ray_internals.list_raylet_children()}


def test_shut_down_with_children_shuts_down_ray_and_kills_the_children(monkeypatch):
    shutdown_signature, calls = inspect.signature(ray.shutdown), []
    # The session's cluster must keep running, so only the arguments are checked.
    monkeypatch.setattr(
        ray, "shutdown", lambda **kwargs: calls.append(shutdown_signature.bind(**kwargs))
    )
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        children = [psutil.Process(child.pid)]
        monkeypatch.setattr(ray_internals, "list_raylet_children", lambda: children)
        ray_internals.shut_down_with_children()
        assert child.poll() == -9
    assert len(calls) == 1


def test_env_registry_functions_see_register_env():
    assert not ray_internals.is_env_registered("contract_test_env")
    assert ray_internals.find_registered_env_creator("contract_test_env") is None
    tune.register_env("contract_test_env", lambda config: config["size"])
    assert ray_internals.is_env_registered("contract_test_env")
    assert ray_internals.find_registered_env_creator("contract_test_env")({"size": 3}) == 3


def test_search_rng_matches_basic_variant_generator():
    rngs = ray_internals.make_search_rng(7), BasicVariantGenerator(random_state=7)._random_state
    actual, expected = (
        [tune.uniform(0, 1).sample(random_state=rng) for _ in range(3)] for rng in rngs
    )
    assert actual == expected
    assert len(set(actual)) == 3


def test_get_trainable_storage_returns_the_constructor_argument():
    source = inspect.getsource(tune.Trainable.__init__)
    assert "self._storage = storage" in source
    trainable = object.__new__(tune.Trainable)
    trainable._storage = storage = object()
    assert ray_internals.get_trainable_storage(trainable) is storage


def make_trial(storage_path):
    storage = StorageContext(storage_path, storage_path.name)
    return Trial("Trial", stub=True, storage=storage, trial_dirname_creator=lambda _: "a:b")


def test_assign_trial_directory_gives_the_same_path_each_time(tmp_path, ray_cluster):
    first = make_trial(tmp_path)
    second = Trial("Trial", stub=True, storage=first.storage, trial_dirname_creator=lambda _: "a:b")
    for trial in (first, second):
        ray_internals.assign_trial_directory(trial)
    assert first.path == second.path == f"{tmp_path}/{tmp_path.name}/a_b"


def test_registered_checkpoint_is_the_latest_and_survives_serialization(tmp_path, ray_cluster):
    trial, checkpoint = make_trial(tmp_path), tune.Checkpoint.from_directory(tmp_path)
    ray_internals.register_checkpoint(trial, checkpoint, {"training_iteration": 3})
    assert trial.checkpoint is checkpoint
    metadata = ray_internals.parse_run_metadata(trial.run_metadata.get_json_state())
    assert metadata.checkpoint_manager.latest_checkpoint_result.metrics == {"training_iteration": 3}


def test_list_deprecated_keys_excludes_current_keys():
    keys = ray_internals.list_deprecated_keys(AlgorithmConfig())
    assert "buffer_size" in keys
    assert "lr" not in keys


def test_get_custom_module_spec_is_none_unless_set():
    spec = RLModuleSpec()
    assert ray_internals.get_custom_module_spec(PPOConfig()) is None
    assert ray_internals.get_custom_module_spec(PPOConfig().rl_module(rl_module_spec=spec)) is spec


def test_get_custom_model_config_excludes_defaults():
    config = PPOConfig().rl_module(model_config={"use_lstm": True})
    assert ray_internals.get_custom_model_config(config) == {"use_lstm": True}


def test_get_custom_learner_class_is_none_unless_set():
    config = PPOConfig()
    assert ray_internals.get_custom_learner_class(config) is None
    config.learners(learner_class=Learner)
    assert ray_internals.get_custom_learner_class(config) is Learner


def test_update_from_dict_accepts_the_renamed_model_config_key():
    values = ray_internals.rename_model_config_key({"model_config": {"use_lstm": True}})
    assert PPOConfig().update_from_dict(values).model_config["use_lstm"] is True


def test_stock_learner_listens_on_loopback_after_the_process_group_hook(build_algorithm):
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    with ray_internals.run_before_process_group(restrict_process_group_to_loopback):
        algorithm = build_algorithm(config.learners(num_learners=1))
    (process_id,) = algorithm.learner_group.foreach_learner(lambda _: os.getpid())
    assert_only_loopback([psutil.Process(process_id.get())])


def test_custom_learner_connector_is_none_unless_set():
    assert ray_internals.get_custom_learner_connector(PPOConfig()) is None
    config = PPOConfig().learners(learner_connector=list)
    assert ray_internals.get_custom_learner_connector(config) is list
