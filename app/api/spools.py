"""Files in memory that carry a job to a worker process, and its result back.

The pool's own pipe is shared by all jobs and copies a body five times, so only a spool's address goes through it.
"""

import os
import pickle
import struct
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

# A spool keeps this much memory between jobs, as writing to fresh pages takes several times as long.
KEPT_BYTES = 32 * 2**20
# A spool begins with the id of the process that has taken its job, or 0, and that process's CPU time by then.
STAMP = struct.Struct("qd")


class Address(NamedTuple):
    path: str
    inode: int

    def open(self) -> IO[bytes]:
        """A spool whose job was given up is closed, and its path may by now lead to another file."""
        file = Path(self.path).open("r+b")  # noqa: SIM115
        if os.fstat(file.fileno()).st_ino != self.inode:
            file.close()
            raise FileNotFoundError(self.path)
        return file


class Spool:
    """After the stamp it holds a pickled value and then a body. The worker writes its pickled result over them."""

    def __init__(self) -> None:
        self._file: IO[bytes]
        cleanup = ExitStack()
        if sys.platform == "linux" and hasattr(os, "memfd_create"):  # Conda's Python lacks it.
            self._file = os.fdopen(os.memfd_create("mahal-job"), "r+b", buffering=0)
            path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        else:
            # Not a NamedTemporaryFile, which Windows lets nobody open a second time.
            descriptor, path = tempfile.mkstemp(prefix="mahal-job-")
            self._file = os.fdopen(descriptor, "r+b", buffering=0)
            cleanup.callback(_remove, path)
        cleanup.enter_context(self._file)
        self.address = Address(path, os.fstat(self._file.fileno()).st_ino)
        self._file.write(STAMP.pack(0, 0))
        self.close = weakref.finalize(self, cleanup.close)

    def write(self, value: object, body: Sequence[bytes]) -> None:
        self._file.seek(STAMP.size)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.writelines(body)

    def read(self) -> Any:
        self._file.seek(0)
        self._file.write(STAMP.pack(0, 0))
        result = pickle.load(self._file)  # Reading a frame at a time, it lets other threads run.
        if self._file.seek(0, os.SEEK_END) > KEPT_BYTES:
            self._file.truncate(KEPT_BYTES)
        return result

    def cpu_seconds(self) -> float:
        """How long the worker has worked on this job. Unlike the clock, that leaves out all waiting."""
        with self.address.open() as file:
            worker, began = STAMP.unpack(file.read(STAMP.size))
        try:
            return sum(psutil.Process(worker).cpu_times()[:2]) - began if worker else 0.0
        except psutil.NoSuchProcess:
            return 0.0


def _remove(path: str) -> None:
    with suppress(OSError):  # Windows keeps a file that a stopped worker still has open.
        Path(path).unlink()
