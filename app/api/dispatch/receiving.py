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

    __slots__ = ("_receive", "_reserved_bytes", "_runtime", "body")

    def __init__(self, receive: Receive, runtime: Runtime) -> None:
        self.body: bytes | BodyFile | None = None
        self._receive = receive
        self._runtime = runtime
        self._reserved_bytes = 0

    async def read(self, declared: int) -> bytes | BodyFile:
        """Return the body, which is received on the first call. `declared` is its Content-Length, or 0 without one."""
        if self.body is None:
            self._reserve(declared)
            first, has_more = (b"", True) if self._reserved_bytes else await self._next_piece()
            self._reserve(len(first))
            self.body = await self._collected(first, declared) if has_more else first
        return self.body

    def release(self) -> None:
        """Drop the body, and give back its share of the server's memory."""
        if isinstance(self.body, BodyFile):
            self._runtime.body_files.take_back(self.body)
        self.body = None
        self._runtime.capacity.free_bytes += self._reserved_bytes

    async def _collected(self, first: bytes, declared: int) -> bytes | BodyFile:
        """Return a body that comes in pieces. Each is copied to its place while it is still in the cache."""
        file = self._runtime.body_files.lend() if declared > THREAD_BYTES else None
        if file is not None:
            try:
                await self._copy_rest(first, file)
            except BaseException:
                file.close()
                raise
            return file
        buffer = io.BytesIO(bytes(declared))
        await self._copy_rest(first, buffer)
        buffer.truncate()
        return buffer.getvalue()

    async def _copy_rest(self, first: bytes, target: io.BytesIO | BodyFile) -> None:
        """Write the first piece and all that follow. A body that holds a share of the memory must not stall."""
        target.write(first)
        size = len(first)
        has_more = True
        clock = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(None) as timeout:
                while has_more:
                    deadline = clock() + STALL_SECONDS
                    if self._reserved_bytes and (timeout.when() or 0) < deadline:
                        timeout.reschedule(deadline + _GRACE_SECONDS)
                    piece, has_more = await self._next_piece()
                    size += len(piece)
                    self._reserve(size)
                    target.write(piece)
        except TimeoutError:
            raise UnreadableError(f"The body stalled for {STALL_SECONDS} seconds. Send it again.") from None

    async def _next_piece(self) -> tuple[bytes, bool]:
        """Return the next piece of the body, and whether more follow."""
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return message.get("body", b""), message.get("more_body", False)

    def _reserve(self, size: int) -> None:
        """Raise the body's share of memory to `size` bytes, or refuse the request."""
        more = size - self._reserved_bytes
        if more <= 0:
            return
        self._runtime.limits.check_bytes(size, "The body")
        if size > FREE_BYTES:
            capacity = self._runtime.capacity
            capacity.require_room(more)
            capacity.free_bytes -= more
            self._reserved_bytes = size
