"""Sending a reply's head and its body in one write.

uvicorn writes them apart, and each write wakes the client, which costs a tenth of a short score. The class is changed
in place, for the reason given in `upgrades`.
"""

from collections.abc import Awaitable
from typing import Any

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

_send = RequestResponseCycle.send


class _HeldHead:
    """Stands in for a cycle's transport from the head to the next write. No reply here pauses between the two."""

    __slots__ = ("_cycle", "_head", "_transport")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport, self._head = cycle, cycle.transport, b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.writelines((self._head, data))
        else:
            self._head = data


def join_writes() -> None:
    RequestResponseCycle.send = _send_joined  # type: ignore[method-assign, assignment]


def _send_joined(self: RequestResponseCycle, message: Any) -> Awaitable[None]:
    if not self.response_started and self.scope["method"] == "POST":
        self.transport = _HeldHead(self)  # type: ignore[assignment]
    return _send(self, message)
