"""Every use of Ray's private modules and attributes.

Each function has a contract test in `tests/utils/test_ray_internals.py`, which fails if a release
of Ray changes what the function relies on.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, override
from unittest.mock import patch

import ray
from ray._common.deprecation import DEPRECATED_VALUE
from ray._common.network_utils import parse_address
from ray._common.utils import get_system_memory
from ray._private import node, ray_constants, services, worker
from ray._private.utils import get_num_cpus, get_used_memory, psutil  # Ray vendors psutil.
from ray.train._internal.session import _TrainingResult
from ray.tune import Checkpoint, Trainable
from ray.tune.experiment import Trial
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.tune.search.sample import _BackwardsCompatibleNumpyRng
from ray.tune.trainable.metadata import _TrainingRunMetadata

if TYPE_CHECKING:
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

# Tune requests workers with its own runtime environment, so prestarted workers would stay idle.
NO_PRESTART_SYSTEM_CONFIG = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}

_EXIT_TIMEOUT_SECONDS = 30


# Ray Core


class _MinimalNode(node.Node):
    """A node without the API server and the autoscaler, which Ray has no option to omit."""

    @override
    def start_api_server(self, **options: Any) -> None:
        # Without a dashboard it only serves the usage report, and `ray.init` waits for it.
        self._webui_url = None

    @override
    def start_monitor(self) -> None:
        """Does not start the autoscaler."""


@contextmanager
def use_minimal_nodes() -> Iterator[None]:
    """Omits the API server and the autoscaler from the nodes that start in this context."""
    with patch.object(node, "Node", _MinimalNode):
        yield


def start_minimal_cluster(**options: Any) -> None:
    """Starts a local cluster with no dashboard, autoscaler or prestarted workers."""
    system_config = dict(NO_PRESTART_SYSTEM_CONFIG)
    with use_minimal_nodes():
        ray.init("local", include_dashboard=False, _system_config=system_config, **options)


def restrict_to_loopback() -> None:
    """Makes the clusters that this process starts listen on the loopback interface only."""
    # Child processes read the environment variable; this process read it when it imported Ray.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False


def canonicalize_address(address: str) -> str:
    """Returns the HOST:PORT that `ray.init(address)` connects to.

    Ray replaces a loopback host with the node's IP address.
    """
    return services.canonicalize_bootstrap_address(address)


def split_address(address: str) -> tuple[str, str]:
    """Returns the host and the port of `address`."""
    return parse_address(address)


def count_available_cpus() -> int:
    """Returns the default `num_cpus` of `ray.init`, which respects a container's CPU limit."""
    return get_num_cpus()


def measure_available_memory() -> int:
    """Returns the bytes that this process can hold, within the machine's and its cgroup's limit."""
    free_bytes = min(psutil.virtual_memory().available, get_system_memory() - get_used_memory())
    # A trial reuses the memory that the previous trial in its process has freed.
    return free_bytes + psutil.Process().memory_info().rss


def is_cluster_owner() -> bool:
    """Returns whether this process started the cluster that it is connected to."""
    return bool(worker._global_node and worker._global_node.is_head())


def list_raylet_children() -> list[psutil.Process]:
    """Returns the workers and agents of the cluster that this process started, if any."""
    processes_by_type = worker._global_node.all_processes if worker._global_node else {}
    for raylet in processes_by_type.get(ray_constants.PROCESS_TYPE_RAYLET, []):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(raylet.process.pid).children(recursive=True)
    return []


def shut_down_with_children() -> None:
    """Calls `ray.shutdown`, then ends the workers and agents, which Ray does not wait for."""
    children = list_raylet_children()
    try:
        ray.shutdown(wait_for_processes=True)
    finally:
        for process in children:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    # A killed process exists until it has been scheduled and has freed its memory.
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while any(map(_is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_alive(process: psutil.Process) -> bool:
    """`psutil.wait_procs` would wait for a zombie, which a container's init may never reap."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


# Tune


def find_registered_env_creator(name: str) -> Callable[..., Any] | None:
    """Returns the creator that `tune.register_env` registered as `name`, or None."""
    if _global_registry.contains(ENV_CREATOR, name):
        return _global_registry.get(ENV_CREATOR, name)
    return None


def is_env_registered(name: str) -> bool:
    """Returns whether `tune.register_env` registered `name`, without unpickling its creator."""
    return _global_registry.contains(ENV_CREATOR, name)


def make_search_rng(seed: int) -> Any:
    """Returns the random generator that `BasicVariantGenerator(random_state=seed)` samples with."""
    return _BackwardsCompatibleNumpyRng(seed)


def assign_trial_directory(trial: Trial) -> None:
    """Sets `trial.path` now, and without the random suffix that Tune adds to a name in use."""
    trial.relative_logdir = trial.storage.trial_dir_name = trial._generate_dirname()
    trial.init_local_path()


def register_checkpoint(trial: Trial, checkpoint: Checkpoint, result: Mapping[str, Any]) -> None:
    """Makes `checkpoint` the one that `trial` starts from, and applies `num_to_keep`."""
    manager = trial.run_metadata.checkpoint_manager
    manager.register_checkpoint(_TrainingResult(checkpoint, dict(result)))


def parse_run_metadata(serialized: str) -> Any:
    """Unpickles a trial's `run_metadata` from Tune's snapshot of the experiment state."""
    return _TrainingRunMetadata.from_json_state(serialized)


def get_trainable_storage(trainable: Trainable) -> Any:
    """Returns the `StorageContext` that Tune passed to `trainable`."""
    return trainable._storage


# RLlib


def list_deprecated_keys(config: AlgorithmConfig) -> list[str]:
    """Returns the attributes of `config` that hold RLlib's sentinel for a deprecated setting."""
    return [key for key, value in vars(config).items() if value == DEPRECATED_VALUE]


def list_actor_bundles(config: AlgorithmConfig) -> list[dict[str, float]]:
    """Returns the resources of each remote env runner, evaluation runner and learner."""
    from ray.rllib.algorithms.utils import _get_env_runner_bundles, _get_learner_bundles

    evaluation_bundles = _get_env_runner_bundles(config.get_evaluation_config_object())
    return _get_env_runner_bundles(config) + evaluation_bundles + _get_learner_bundles(config)


@contextmanager
def run_before_process_group(function: Callable[[], None]) -> Iterator[None]:
    """Runs `function` on the learners that start in this context, before their process group."""
    from ray.train.torch.config import _TorchBackend

    start_group = _TorchBackend.on_start

    def run_and_start_group(backend: Any, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(function)
        start_group(backend, worker_group, backend_config)

    with patch.object(_TorchBackend, "on_start", run_and_start_group):
        yield


def get_custom_module_spec(config: AlgorithmConfig) -> Any:
    """Returns the `rl_module_spec` that the user set, or None. The property adds defaults."""
    return config._rl_module_spec


def get_custom_model_config(config: AlgorithmConfig) -> Any:
    """Returns the `model_config` that the user set. The property adds defaults."""
    return config._model_config


def get_custom_learner_class(config: AlgorithmConfig) -> type | None:
    """Returns the `learner_class` that the user set, or None. The property returns a default."""
    return config._learner_class


def get_custom_learner_connector(config: AlgorithmConfig) -> Any:
    """Returns the `learner_connector` that the user set, or None."""
    return config._learner_connector


def rename_model_config_key(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `values` with `model_config` under the key that `update_from_dict` accepts."""
    renamed = dict(values)
    if "model_config" in renamed:
        renamed["_model_config"] = renamed.pop("model_config")
    return renamed
