"""Starts Ray on the loopback interface. A plain `ray.init()` listens on every interface."""

import os
import socket
from typing import Any

import ray

from langcomm_envs.errors import InputError
from rllib_langcomm.utils.ray_internals import (
    canonicalize_address,
    is_cluster_owner,
    restrict_to_loopback,
    split_address,
    start_minimal_cluster,
)

_CONNECT_TIMEOUT_SECONDS = 5


def get_cluster_address(address: str | None = None) -> str | None:
    """Returns `address` or else RAY_ADDRESS, or None if a local cluster is to be started."""
    address = address or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def is_cluster_local() -> bool:
    """Returns whether this process has started its own cluster, or `start_ray` would."""
    return is_cluster_owner() if ray.is_initialized() else get_cluster_address() is None


def check_reachable(address: str) -> None:
    """Raises `InputError` if the head node accepts no connection. Ray would retry for minutes."""
    if "://" in address:
        return
    try:
        address = canonicalize_address(address)
        host, port = split_address(address)
        socket.create_connection((host, int(port)), timeout=_CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Ray head at {address}: {error}") from error


def start_ray(address: str | None = None, **options: Any) -> None:
    """Connects to a cluster, or starts one on loopback with no dashboard and no usage report.

    Does nothing if Ray is already initialized.

    Args:
        address: The address of a running cluster. Defaults to RAY_ADDRESS. If neither is set, or
            the address is "local", a local cluster is started.
        **options: Keyword arguments for `ray.init`, such as `num_cpus`.
    """
    if ray.is_initialized():
        return
    if address := get_cluster_address(address):
        ray.init(address, **options)
        return
    restrict_to_loopback()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    start_minimal_cluster(**options)
