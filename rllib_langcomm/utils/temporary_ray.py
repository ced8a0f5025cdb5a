"""A Ray cluster for one command. None of its processes outlives the command, even on SIGKILL."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray

from langcomm_envs.errors import InputError
from rllib_langcomm.utils.ray_internals import list_raylet_children, shut_down_with_children
from rllib_langcomm.utils.ray_startup import start_ray

# Kills the processes in `argv` when its stdin closes, which happens when its parent dies.
_WATCHDOG_SOURCE = """
import os, sys
sys.stdin.read()
for pid in sys.argv[1:]:
    try:
        os.kill(int(pid), 9)
    except OSError:
        pass
"""


@contextmanager
def temporary_ray(address: str | None, **options: Any) -> Iterator[None]:
    """Calls `start_ray`, and shuts Ray down on exit unless the caller had initialized it."""
    with ExitStack() as cleanup:
        if not ray.is_initialized():
            cleanup.callback(shut_down_with_children)
            try:
                start_ray(address, **options)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"Cannot start or reach Ray: {error}") from error
            # After a SIGKILL, Ray's agents would spend a minute trying to report the failure.
            agent_pids = [str(process.pid) for process in list_raylet_children()]
            command = [sys.executable, "-I", "-S", "-c", _WATCHDOG_SOURCE, *agent_pids]
            watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            cleanup.enter_context(watchdog)
            cleanup.callback(watchdog.kill)
        yield
