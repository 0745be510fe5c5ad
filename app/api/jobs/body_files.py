"""Keeps a large body in a file in memory, which it fills as it arrives, and which a worker reads without a copy."""

import asyncio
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

    def rewind(self) -> None:
        """Make way for the next body."""
        self._pages.seek(0)

    def close(self) -> None:
        if sys.platform == "linux":
            self._pages.madvise(mmap.MADV_REMOVE)  # Workers may still have it mapped, which would keep its pages.
        self._pages.close()
        super().close()


class BodyFiles:
    """Lends out files for bodies, and keeps the last that came back. It is used on the event loop alone.

    Each has `room` for the largest body, and takes memory only for the pages that have been written.
    """

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: BodyFile | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def lend(self) -> BodyFile | None:
        """Return an empty file, or None if there can be none in memory, as the event loop must not wait for a disk."""
        file = self._take_kept()
        if file is None and can_share_memory():
            with suppress(OSError, OverflowError):  # A limit on files' sizes may leave room for the body itself.
                file = BodyFile(self._room)
        return file

    def take_back(self, file: BodyFile) -> None:
        """Keep a file for the next body. Workers only read it, so one whose job was given up can do that no harm."""
        self.close()
        file.rewind()
        self._kept = file
        self._expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, self.close)

    def close(self) -> None:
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
