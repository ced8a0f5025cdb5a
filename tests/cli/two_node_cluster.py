"""Starts a head node with no CPUs and one worker node. Each line on stdin replaces the worker.

Prints the cluster's address, then the ID of each new worker node. Shuts down when stdin closes.
"""

import sys
from contextlib import suppress

import psutil
from ray.cluster_utils import Cluster

from rllib_langcomm.utils.ray_internals import NO_PRESTART_SYSTEM_CONFIG, use_minimal_nodes

# With the default health checks, Ray detects a node failure only after 15 seconds.
SYSTEM_CONFIG = NO_PRESTART_SYSTEM_CONFIG | {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
}


def kill_node(cluster, node):
    """Simulates a node failure, in which the workers and agents cannot clean up."""
    (raylet,) = node.all_processes["raylet"]
    children = psutil.Process(raylet.process.pid).children(recursive=True)
    cluster.remove_node(node, allow_graceful=False)
    for process in children:
        with suppress(psutil.NoSuchProcess):
            process.kill()


with use_minimal_nodes():
    cluster = Cluster(True, head_node_args={"num_cpus": 0, "_system_config": SYSTEM_CONFIG})
    print(cluster.address, flush=True)
    while True:
        worker_node = cluster.add_node(num_cpus=5)
        print(worker_node.node_id, flush=True)
        line = sys.stdin.readline()
        kill_node(cluster, worker_node)
        if not line:
            break
    kill_node(cluster, cluster.head_node)
