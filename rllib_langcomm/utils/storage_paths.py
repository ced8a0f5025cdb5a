"""Paths on a local disk or on any other of pyarrow's file systems, with one interface."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, override
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from langcomm_data.storage.files import write_atomically
from langcomm_envs.errors import InputError


@dataclass(frozen=True)
class RemotePath:
    """The subset of `pathlib.Path` that a run directory needs, on a file system of pyarrow."""

    scheme: str
    filesystem: FileSystem = field(compare=False)
    path: str

    @override
    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != FileType.NotFound)

    def iterdir(self) -> Iterator[Self]:
        for info in self.filesystem.get_file_info(FileSelector(self.path)):
            yield self / info.base_name

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """Always creates the parents. Unlike on a local disk, the `exist_ok` test is not atomic."""
        if not exist_ok and self.exists():
            raise FileExistsError(str(self))
        self.filesystem.create_dir(self.path)

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_stream(self.path) as stream:
            return bytes(stream.read())

    def unlink(self) -> None:
        self.filesystem.delete_file(self.path)


type StoragePath = Path | RemotePath


def parse_storage_path(location: str | Path) -> StoragePath:
    """Returns an absolute `Path` for a local path or a `file://` URI, and else a `RemotePath`."""
    location = str(location)
    if "://" not in location:
        return Path(location).expanduser().absolute()
    try:
        parts = urlsplit(location)
        has_password = parts.password is not None
        if not has_password:
            filesystem, path = FileSystem.from_uri(location)
    except (pa.ArrowException, OSError, ImportError, ValueError) as error:
        raise InputError(f"Cannot open `storage_path`: {error}") from error
    if has_password:
        # Tune pickles the file system, with its credentials, into the run directory.
        raise InputError("`storage_path` must not contain a password. Use environment variables.")
    if isinstance(filesystem, LocalFileSystem):
        return Path(path)
    return RemotePath(parts.scheme, filesystem, path.rstrip("/"))


def split_filesystem(path: StoragePath) -> tuple[FileSystem, str]:
    """Returns the file system of `path`, and the path on it."""
    if isinstance(path, RemotePath):
        return path.filesystem, path.path
    return LocalFileSystem(), path.as_posix()


def list_children(directory: StoragePath, prefix: str) -> list[StoragePath]:
    """Returns the entries whose name starts with `prefix`, sorted; none without `directory`."""
    children: list[StoragePath] = list(directory.iterdir()) if directory.exists() else []
    return sorted((child for child in children if child.name.startswith(prefix)), key=str)


def list_file_sizes(directory: StoragePath) -> dict[str, int]:
    """Returns the size in bytes of each file under `directory`, by relative path."""
    filesystem, root = split_filesystem(directory)
    infos = filesystem.get_file_info(FileSelector(root, recursive=True))
    return {posixpath.relpath(info.path, root): info.size for info in infos if info.is_file}


def write_file(path: StoragePath, content: bytes) -> None:
    """Writes atomically: by a rename on a local disk, and as one object in an object store."""
    if isinstance(path, Path):
        write_atomically(path, content)
        return
    try:
        with path.filesystem.open_output_stream(path.path) as stream:
            stream.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}") from error
