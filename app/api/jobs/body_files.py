"""Keeps a large body in a file in memory, which it fills as it arrives, and which a worker reads without a copy."""

import asyncio
import math
import mmap
import sys
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from app.api.jobs.spools import Address, SharedFile, can_share_memory

# The last body's file waits this long for another, as writing to fresh pages takes several times as long.
KEPT_SECONDS = 30


class SharedBody(NamedTuple):
    """Tells a worker that a body is the first `size` bytes of a file."""

    address: Address
    size: int

    def mapped(self) -> memoryview:
        """Return a read-only view of the body."""
        return _whole_file(self.address)[: self.size]


class BodyFile(SharedFile):
    """A file with `room` bytes that takes one body after another. Its `len` is that of the present body."""

    def __init__(self, room: int) -> None:
        super().__init__()
        with self.address.open() as file:
            file.truncate(room)
            # The kernel's own `write` looks every page up, which takes longer than the copy.
            self._pages = mmap.mmap(file.fileno(), room)
        self._free_pages_from(0)  # Some sandboxes refuse that, and there no such file must be used.

    def __len__(self) -> int:
        return self._pages.tell()

    @property
    def shared(self) -> SharedBody:
        return SharedBody(self.address, len(self))

    def head(self, size: int) -> bytes:
        """Return a copy of at most this many of the body's first bytes."""
        return self._pages[: min(size, len(self))]

    def write(self, piece: bytes) -> None:
        self._pages.write(piece)

    def make_way(self, size: int) -> None:
        """Rewind for a body of this size, and keep only the pages that it will fill."""
        self._pages.seek(0)
        self._free_pages_from(math.ceil(size / mmap.PAGESIZE) * mmap.PAGESIZE)

    def close(self) -> None:
        self._free_pages_from(0)  # Workers may still have the file mapped, which would keep its pages.
        self._pages.close()
        super().close()

    def _free_pages_from(self, start: int) -> None:
        if sys.platform == "linux" and start < len(self._pages):
            self._pages.madvise(mmap.MADV_REMOVE, start)


class BodyFiles:
    """Lends out files for bodies, and keeps the last that came back. It is used on the event loop alone.

    Each has `room` for the largest body, and takes memory only for the pages that have been written.
    """

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: BodyFile | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def lend(self, size: int) -> BodyFile | None:
        """Return a file for a body of this size, or None if it would be on a disk, which the loop must not wait for."""
        file = self._take_kept()
        if file is not None:
            file.make_way(size)
        elif can_share_memory():
            with suppress(OSError, OverflowError):  # A limit on files' sizes may leave room for the body itself.
                file = BodyFile(self._room)
        return file

    def take_back(self, file: BodyFile) -> None:
        """Keep a file for the next body. A cancelled job may still read it, but its result is dropped."""
        self.drop_kept()
        self._kept = file
        self._expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, self.drop_kept)

    def drop_kept(self) -> None:
        """Give the kept file's memory back to the system."""
        file = self._take_kept()
        if file is not None:
            file.close()

    def _take_kept(self) -> BodyFile | None:
        file = self._kept
        self._kept = None
        if self._expiry:
            self._expiry.cancel()
        return file


@lru_cache(maxsize=1)
def _whole_file(address: Address) -> memoryview:
    """Map a file in a worker. The next body is likely to be in the same one, and mapping takes as long as a copy."""
    with address.open() as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
