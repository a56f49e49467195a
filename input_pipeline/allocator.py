"""Spares work on a CPU the page faults of asking the system for the same memory at every step."""

import ctypes
import functools
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc serve the main thread's large blocks from its heap, and keep them when freed."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
