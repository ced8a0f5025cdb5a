"""A file system whose paths, such as `bucket/a`, are not valid on the local disk."""

from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

BUCKET_URI = "fsspec+bucketfs://bucket"


class BucketFileSystem(DirFileSystem):
    protocol = "bucketfs"
    cachable = False
    root_directory = None

    def __init__(self):
        super().__init__(self.root_directory, LocalFileSystem())

    def __reduce__(self):
        # Ray's workers cannot import the tests' modules.
        return DirFileSystem, (self.path, self.fs)
