"""Gives RLlib a local directory for a checkpoint on any of pyarrow's file systems.

RLlib parses a relative path as a malformed URI. Given a URI, it restores the learner and leaves the
env runners with their initial weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pyarrow as pa
from pyarrow.fs import FileSystem, FileType, LocalFileSystem, copy_files

from langcomm_envs.errors import InputError
from rllib_langcomm.checkpoints.discovery import METADATA_FILE


@dataclass(frozen=True)
class CheckpointLocation:
    """A directory on a file system."""

    filesystem: FileSystem
    path: str

    @classmethod
    def parse(cls, path: str | Path, filesystem: FileSystem | None = None) -> Self:
        """Takes a local path, a URI, or a path on `filesystem`."""
        path = str(path)
        if filesystem is None and "://" in path:
            try:
                filesystem, path = FileSystem.from_uri(path)
            except (pa.ArrowException, OSError, ImportError) as error:
                raise InputError(f"Cannot open the checkpoint URI {path}: {error}") from error
        if filesystem is None or isinstance(filesystem, LocalFileSystem):
            return cls(LocalFileSystem(), str(Path(path).expanduser().absolute()))
        return cls(filesystem, str(path).rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @contextmanager
    def open_for_reading(self) -> Iterator[str]:
        """Yields a local directory with the checkpoint's files."""
        if self.filesystem.get_file_info(self.path).type != FileType.Directory:
            raise FileNotFoundError(f"The checkpoint directory {self.path} does not exist.")
        if self.is_local:
            yield self.path
            return
        with TemporaryDirectory() as directory:
            copy_files(self.path, directory, source_filesystem=self.filesystem, use_threads=False)
            yield directory

    @contextmanager
    def open_for_writing(self) -> Iterator[str]:
        """Yields a local directory, whose files are at this location once the context exits."""
        if self.is_local:
            yield self.path
            return
        with TemporaryDirectory() as directory:
            yield directory
            files = [file for file in Path(directory).rglob("*") if file.is_file()]
            # The metadata is last, because its presence marks the checkpoint as complete.
            for file in sorted(files, key=lambda file: file.name == METADATA_FILE):
                destination = f"{self.path}/{file.relative_to(directory).as_posix()}"
                self.filesystem.create_dir(destination.rpartition("/")[0])
                copy_files(str(file), destination, destination_filesystem=self.filesystem)
