"""Applies the process-wide settings that suit a server."""

import ctypes
import gc
import os
import platform
import sys

# A small score takes the GIL several times, and behind a busy thread it waits this long each time.
SWITCH_SECONDS = 0.0005
# The numbers of mallopt's parameters, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8


def tune_process() -> None:
    """Tune the GIL, the garbage collector and glibc's allocator, in the server or in a worker."""
    sys.setswitchinterval(SWITCH_SECONDS)
    # The libraries' own objects never die, and scanning them in a full collection would pause every request.
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # By default each large request's memory goes back to the kernel, and faulting it in again is slow.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)
        libc.mallopt(M_ARENA_MAX, 1)  # A thread's own arena is trimmed whatever the threshold.


def tune_server() -> None:
    """Tune the server's process, and the environment that its workers inherit."""
    tune_process()
    # For the workers, as glibc reads it at the start: large bodies then fault in as huge pages, as NumPy's arrays do.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
