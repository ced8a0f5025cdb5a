"""A cache of server responses, persisted in an append-only journal file."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from langcomm_envs.errors import InputError


def hash_request(request: Mapping[str, Any], server_id: str | None = None) -> str:
    """Returns the cache key of `request`; another parameter or server causes a cache miss."""
    if server_id is not None:
        request = {**request, "server": server_id}
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


class ResponseCache:
    """Responses keyed by `hash_request`, one JSON line each; in memory only if `path` is None."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._responses: dict[str, Any] = {}
        self._lock = threading.Lock()
        try:
            content = path.read_bytes() if path is not None and path.exists() else b""
        except OSError as error:
            raise InputError(f"Cannot read the journal {path}: {error.strerror}.") from error
        # A killed process can leave a truncated last line, which becomes a cache miss.
        self._has_partial_line = content[-1:] not in (b"", b"\n")
        for line in content.splitlines():
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                self._responses[entry["request"]] = entry["answer"]

    def get(self, key: str) -> Any:
        return self._responses.get(key)

    def find_response(self, request: Mapping[str, Any], server_id: str) -> Any:
        """Returns the response of `server_id`, or else one from release 0.1.0, or None.

        That release did not record the server.
        """
        return self.get(hash_request(request, server_id)) or self.get(hash_request(request))

    def update(self, responses: Mapping[str, Any]) -> None:
        """Adds `responses`, and blocks until they are synced to disk."""
        self._responses.update(responses)
        if self.path is None:
            return
        lines = "".join(
            json.dumps({"request": key, "answer": response}) + "\n"
            for key, response in responses.items()
        )
        try:
            with self.path.open("ab") as file:
                with self._lock:
                    file.write(b"\n" * self._has_partial_line + lines.encode())
                    file.flush()
                    self._has_partial_line = False
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Cannot write the journal {self.path}: {error.strerror}.") from error


@contextmanager
def open_response_cache(output_path: Path) -> Iterator[ResponseCache]:
    """Opens the journal of `output_path`, locked so that two runs cannot duplicate requests."""
    lock = FileLock(output_path.with_name(f".{output_path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing {output_path}.") from None
    try:
        yield ResponseCache(output_path.with_name(f"{output_path.name}.journal"))
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)
