"""Keeps two commands from writing to one run directory."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from langcomm_envs.errors import InputError
from rllib_langcomm.utils.storage_paths import RemotePath, StoragePath, write_file

LOCK_FILE = ".lock"
HEARTBEAT_SECONDS = 5.0
MISSED_HEARTBEAT_LIMIT = 4


@contextmanager
def lock_run(directory: StoragePath) -> Iterator[None]:
    """Raises `InputError` if another command holds the lock. A killed command releases it."""
    path = directory / LOCK_FILE
    with ExitStack() as stack:
        try:
            stack.enter_context(
                FileLock(path, timeout=0) if isinstance(path, Path) else _hold_lease(path)
            )
        except Timeout as error:
            raise InputError(
                f"Another command is still running {directory}. Stop it before you use --resume."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot lock {directory}: {error}") from error
        yield


@contextmanager
def _hold_lease(path: RemotePath) -> Iterator[None]:
    """An object store has no locks, so the holder rewrites `path` periodically."""
    _wait_for_expiry(path)
    is_released = threading.Event()

    def renew_lease() -> None:
        write_file(path, secrets.token_hex().encode())

    def send_heartbeats() -> None:
        while not is_released.wait(HEARTBEAT_SECONDS):
            with suppress(InputError):
                renew_lease()

    renew_lease()
    thread = threading.Thread(target=send_heartbeats, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_released.set()
        thread.join()
        with suppress(OSError):
            path.unlink()


def _wait_for_expiry(path: RemotePath) -> None:
    """Compares contents and not timestamps, because the clocks of two machines can differ."""
    with suppress(FileNotFoundError):
        token = path.read_bytes()
        for _ in range(MISSED_HEARTBEAT_LIMIT):
            time.sleep(HEARTBEAT_SECONDS)
            if path.read_bytes() != token:
                raise Timeout(str(path))
