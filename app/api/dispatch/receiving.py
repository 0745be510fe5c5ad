"""Receives a request's body, within the limits of its size, of the server's memory and of the client's pauses."""

import asyncio
import io

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from app.api.dispatch.placement import THREAD_BYTES
from app.api.dispatch.runtime import Runtime
from app.api.jobs.body_files import BodyFile
from app.api.jobs.capacity import FREE_BYTES, STALL_SECONDS
from mahal.errors import UnreadableError

# Moving the deadline for every piece would take as long as copying it, so it is set this much later, and moved seldom.
_GRACE_SECONDS = 0.1


class Receiver:
    """Holds one request's `body`, and its share of the server's memory. A body for a worker alone may be a file."""

    def __init__(self, receive: Receive, runtime: Runtime) -> None:
        self.body: bytes | BodyFile | None = None
        self._receive = receive
        self._runtime = runtime
        self._declared = 0
        self._size = 0
        self._reserved_bytes = 0

    async def read(self, declared: int) -> bytes | BodyFile:
        """Return the body, which is received on the first call. `declared` is its Content-Length, or 0 without one."""
        if self.body is None:
            self._declared = declared
            self._reserve(declared)
            takes_no_share = 0 < declared <= FREE_BYTES  # Then it keeps nobody waiting, and needs no deadline.
            self.body = await (self._whole(None) if takes_no_share else self._whole_promptly())
        return self.body

    def release(self) -> None:
        """Drop the body, and give back its share of the server's memory."""
        if isinstance(self.body, BodyFile):
            self._runtime.body_files.take_back(self.body)
        self.body = None
        self._runtime.capacity.free_bytes += self._reserved_bytes

    async def _whole_promptly(self) -> bytes | BodyFile:
        """Return a body that may take a share of the memory, and must not stall once it does."""
        try:
            async with asyncio.timeout(None) as timeout:
                return await self._whole(timeout)
        except TimeoutError:
            raise UnreadableError(f"The body stalled for {STALL_SECONDS} seconds. Send it again.") from None

    async def _whole(self, timeout: asyncio.Timeout | None) -> bytes | BodyFile:
        """Return the body. If it comes in pieces, each is copied to its place while it is still in the cache."""
        piece, has_more = await self._next_piece(timeout)
        if not has_more:
            return piece
        file = self._runtime.body_files.lend(self._declared) if self._declared > THREAD_BYTES else None
        # A buffer that has its full size from the start is never moved.
        target = io.BytesIO(bytes(self._declared)) if file is None else file
        try:
            target.write(piece)
            while has_more:
                piece, has_more = await self._next_piece(timeout)
                target.write(piece)
        except BaseException:
            target.close()
            raise
        return target if isinstance(target, BodyFile) else target.getvalue()[: self._size]

    async def _next_piece(self, timeout: asyncio.Timeout | None) -> tuple[bytes, bool]:
        """Return the next piece of the body, and whether more follow."""
        if timeout and self._reserved_bytes:
            deadline = asyncio.get_running_loop().time() + STALL_SECONDS
            if (timeout.when() or 0) < deadline:
                timeout.reschedule(deadline + _GRACE_SECONDS)
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        piece = message.get("body", b"")
        self._size += len(piece)
        if self._size > self._declared:
            self._reserve(self._size)
        return piece, message.get("more_body", False)

    def _reserve(self, size: int) -> None:
        """Raise the body's share of memory to `size` bytes, or refuse the request."""
        self._runtime.limits.check_bytes(size, "The body")
        if size > FREE_BYTES:
            capacity = self._runtime.capacity
            more = size - self._reserved_bytes
            capacity.require_room(more)
            capacity.free_bytes -= more
            self._reserved_bytes = size
