"""Tunes the C library's allocator."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Has glibc reuse freed tensors' memory. Returning it costs a quarter of a step in page faults.

    Only our commands call this: importing the library changes nothing in the process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)  # This is the most that it takes.
        libc.mallopt(_TRIM_THRESHOLD, 1 << 30)
