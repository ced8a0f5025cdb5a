"""Validates output paths, and writes files atomically."""

import os
import tempfile
from pathlib import Path

from langcomm_envs.errors import InputError


def prepare_output(path: Path, force: bool) -> None:
    """Creates the parent directory; raises if `path` is not writable, or exists without `force`."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a directory. Expected a file path.")
        if path.exists() and not force:
            raise InputError(f"{path} already exists. Add --force to overwrite it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _make_write_error(path, error) from error


def write_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise _make_write_error(path, error) from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def _make_write_error(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}.")
