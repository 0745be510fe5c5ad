"""Carries a job to a worker process, and its result back, in files that are in memory where possible.

The pool's own pipe is shared by all jobs and copies a body five times, so only a spool's address goes through it.
"""

import os
import pickle
import struct
import sys
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from mahal.tables.scratch import scratch_folder

# A spool keeps this much memory between jobs, as writing to fresh pages takes several times as long.
KEPT_BYTES = 32 * 2**20
# A spool begins with the id of the process that has taken its job, or 0, and that process's CPU time by then.
STAMP = struct.Struct("qd")


class Address(NamedTuple):
    """Tells another process where a shared file is."""

    path: str
    inode: int

    def open(self) -> IO[bytes]:
        """Open the spool with a buffer, which writes everything or raises, where a bare file may write a part.

        A spool whose job was given up is closed, and its path may by now lead to another file.
        """
        file = Path(self.path).open("r+b")  # noqa: SIM115
        if os.fstat(file.fileno()).st_ino != self.inode:
            file.close()
            raise FileNotFoundError(self.path)
        return file


class SharedFile:
    """A file that workers can open by its `address`. It is in memory if that can be shared, and else temporary."""

    def __init__(self) -> None:
        with ExitStack() as cleanup:
            self.is_in_memory = can_share_memory()
            if sys.platform == "linux" and self.is_in_memory:
                descriptor = os.memfd_create("mahal-job")
                cleanup.callback(os.close, descriptor)
                path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
            else:
                path = cleanup.enter_context(scratch_folder()) / "job"
            path.write_bytes(b"")
            self.address = Address(str(path), path.stat().st_ino)
            self._remove = weakref.finalize(self, cleanup.pop_all().close)

    def close(self) -> None:
        self._remove()


class Spool(SharedFile):
    """A file that holds the stamp, a pickled value and a body. The worker's result replaces the last two."""

    def write(self, value: object, body: bytes) -> None:
        """Write the value and the whole body, or raise OSError."""
        with self.address.open() as file:
            file.write(STAMP.pack(0, 0))
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
            file.write(body)

    def read(self) -> Any:
        """Return the worker's result, and make the spool ready for another job."""
        with self.address.open() as file:
            file.write(STAMP.pack(0, 0))
            result = pickle.load(file)  # Reading a frame at a time, it lets other threads run.
            if file.seek(0, os.SEEK_END) > KEPT_BYTES:
                file.truncate(KEPT_BYTES)
        return result

    def cpu_seconds(self) -> float:
        """Return how long the worker has worked on this job. Unlike the clock, that leaves out all waiting."""
        try:
            with self.address.open() as file:
                worker, began = STAMP.unpack(file.read(STAMP.size))
            return sum(psutil.Process(worker).cpu_times()[:2]) - began if worker else 0.0
        except (OSError, struct.error, psutil.NoSuchProcess):  # It has not begun, or its outcome reports the loss.
            return 0.0


def can_share_memory() -> bool:
    """Return whether workers can open this process's files in memory through /proc."""
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):  # Conda's Python lacks it.
        return False
    # Once a process has dropped privileges, its descriptors belong to root, and its children may not open them.
    descriptors = Path(f"/proc/{os.getpid()}/fd")
    return descriptors.exists() and descriptors.stat().st_uid == os.geteuid()
