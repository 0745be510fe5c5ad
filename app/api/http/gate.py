"""Gives every request an id, an access check, a problem if it fails, a count and a log line."""

import random
import re
from collections.abc import Awaitable
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api import logs
from app.api.http.access import PROBES, Access
from app.api.http.problems import problem, refusal
from app.api.monitoring.metrics import Metrics
from app.settings import Settings
from mahal.errors import MahalError

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_LIST_HEADERS = b"if-match", b"accept", b"content-encoding"
CLIENT_CLOSED = 499


class Gate:
    """The middleware that every request passes.

    It adds two keys to the scope: `mahal.headers`, the headers by name, and `mahal.facts`, fields for the log line.
    """

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._access = Access(settings)
        self._metrics = metrics
        self._log = logs.RequestLog() if settings.log_requests else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = perf_counter()
        status = 0
        facts: dict[str, object] = {}
        headers = _by_name(scope["headers"])
        scope["mahal.headers"] = headers
        scope["mahal.facts"] = facts
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        client = scope.get("client")
        request_id = headers.get(b"x-request-id")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = b"%016x" % random.getrandbits(64)

        def send_stamped(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                stamp = (b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message.get("headers", ()), *stamp]
            return send(message)

        try:
            self._access.check(scope["method"], path, headers, client and client[0])
            await self._app(scope, receive, send_stamped)
        except MahalError as error:
            facts["problem"] = error.code
            await refusal(path, error)(scope, receive, send_stamped)
        except ClientDisconnect:
            status = CLIENT_CLOSED
        except Exception as error:
            logs.log("error", "failure", request_id=request_id.decode(), **logs.trace(error))
            if not status:
                detail = "The service failed. Report this with the log lines that hold this reply's X-Request-Id."
                await problem(path, 500, "internal", detail)(scope, receive, send_stamped)
        seconds = perf_counter() - began
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(scope["method"], route, status, seconds)
        if self._log and path not in PROBES:
            fields = {"method": scope["method"], "route": route, "status": status, "ms": round(seconds * 1000, 2)}
            self._log.add({"request_id": request_id.decode(), **fields, **facts})
        return None


def _by_name(lines: list[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    """Return the headers by name, with the lines of a list joined."""
    headers = dict(lines)
    if len(headers) < len(lines):
        for name in headers.keys() & _LIST_HEADERS:
            headers[name] = b", ".join(value for own, value in lines if own == name)
    return headers
