"""Rejects actors that this process's own cluster cannot schedule. RLlib would wait indefinitely."""

import time
from collections import defaultdict
from typing import Any

import ray

from langcomm_envs.errors import InputError
from rllib_langcomm.utils.ray_internals import is_cluster_owner, list_actor_bundles

RELEASE_TIMEOUT_SECONDS = 30
"""How long to wait for the resources of a stopped Algorithm, which Ray frees asynchronously."""


def check_actor_resources(config: Any) -> None:
    """Raises `InputError` unless the remote runners and learners of `config` can all start."""
    if not is_cluster_owner():
        return  # Tune has reserved a trial's resources, and another cluster may autoscale.
    required: dict[str, float] = defaultdict(float)
    for bundle in list_actor_bundles(config):
        for name, amount in bundle.items():
            required[name] += amount
    deadline = time.monotonic() + RELEASE_TIMEOUT_SECONDS
    for name, amount in required.items():
        summary = f"The remote runners and learners require {amount:g} {name}"
        total = ray.cluster_resources().get(name, 0)
        if round(amount, 4) > total:
            hint = f", or first call `start_ray(num_cpus={amount:g})`" if name == "CPU" else ""
            raise InputError(
                f"{summary}, but the local cluster has {total:g}. "
                f"Lower `num_env_runners` or `num_learners`{hint}."
            )
        while round(amount, 4) > (available := ray.available_resources().get(name, 0)):
            if time.monotonic() > deadline:
                raise InputError(
                    f"{summary}, but only {available:g} of {total:g} are free. "
                    "Call `stop()` on the other Algorithms first."
                )
            time.sleep(0.1)
