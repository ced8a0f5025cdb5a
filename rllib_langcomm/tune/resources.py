"""Rejects a trial that the local cluster can never schedule. Tune would wait indefinitely."""

from collections.abc import Mapping

import torch

from langcomm_envs.errors import InputError
from rllib_langcomm.utils.ray_internals import count_available_cpus

_HINTS_BY_RESOURCE = {
    "CPU": " Lower `num_env_runners` or `num_learners`, or oversubscribe with --ray-num-cpus.",
    "GPU": " Lower `num_gpus_per_learner` or `num_gpus_per_env_runner`.",
}


def get_local_resources(num_cpus: int | None, num_gpus: int | None) -> dict[str, int]:
    """Returns the resources of a local cluster. A count that is None defaults to the machine's."""
    # CPUs can be oversubscribed, but GPUs cannot.
    device_count = torch.cuda.device_count()
    if num_gpus is not None and num_gpus > device_count:
        raise InputError(f"--ray-num-gpus is {num_gpus}, but this machine has {device_count} GPUs.")
    return {
        "CPU": num_cpus or count_available_cpus(),
        "GPU": device_count if num_gpus is None else num_gpus,
    }


def check_resources(required: Mapping[str, float], available: Mapping[str, int]) -> None:
    if insufficient := [name for name in required if required[name] > available.get(name, 0)]:
        name = insufficient[0]
        raise InputError(
            f"A trial requires {required[name]:g} {name}, "
            f"but the local cluster has {available.get(name, 0)}.{_HINTS_BY_RESOURCE.get(name, '')}"
        )
