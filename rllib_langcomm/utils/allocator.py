"""Configures glibc's allocator to reuse the memory that each update frees."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@cache
def reuse_freed_memory() -> None:
    """Stops glibc from returning large freed blocks to the kernel, for the rest of the process.

    Paging them in and zeroing them again takes up to a third of an update's time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
