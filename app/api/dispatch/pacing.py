"""Sends a large response no faster than its client takes it."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from app.api.jobs.capacity import STALL_SECONDS, Capacity

PIECE_BYTES = 2**20


class Paced(Response):
    """A large response, which is sent as fast as the client takes it and counts as buffered until then."""

    def __init__(self, response: Response, capacity: Capacity) -> None:
        self.status_code = response.status_code
        self.raw_headers = response.raw_headers
        self.body = response.body
        self.background = None
        self._capacity = capacity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = len(self.body)
        self._capacity.free_bytes -= size
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for start in range(0, size, PIECE_BYTES):
                end = start + PIECE_BYTES
                async with asyncio.timeout(STALL_SECONDS):
                    await send({"type": "http.response.body", "body": self.body[start:end], "more_body": end < size})
        except TimeoutError:
            raise ClientDisconnect from None
        finally:
            self._capacity.free_bytes += size
