"""Keeps the learners' torch process group on loopback, in a cluster that is on loopback."""

import ipaddress
import os
import socket
from importlib import import_module
from typing import Any

import ray
from torch.distributed import TCPStore

_LOOPBACK_INTERFACE_INDEX = 1


def restrict_process_group_to_loopback() -> None:
    """Call in a learner's actor before Ray Train initializes the process group."""
    if not ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback:
        return
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(variable, socket.if_indextoname(_LOOPBACK_INTERFACE_INDEX))
    # Ray Train has no option to pass a store, and torch's server binds the wildcard address.
    import_module("torch.distributed.rendezvous").TCPStore = _create_store  # type: ignore[attr-defined]


def _create_store(*, host_name: str, port: int, is_master: bool, **options: Any) -> TCPStore:
    if is_master:
        family = socket.AF_INET6 if ":" in host_name else socket.AF_INET
        server = socket.create_server((host_name, port), family=family)
        options["master_listen_fd"] = server.detach()
    return TCPStore(host_name=host_name, port=port, is_master=is_master, **options)
