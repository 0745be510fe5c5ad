"""Takes a request to its route directly, as scoring a row takes less time than FastAPI's own way there."""

from asyncio import CancelledError, current_task, sleep
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.dispatch.calls import Call
from app.api.dispatch.pacing import PIECE_BYTES, Paced
from app.api.jobs.body_files import BodyFile
from mahal.errors import UnusableDataError

# Room for the most columns that a table may have, at 100 bytes each.
_LONGEST_FIRST_LINE = 2**20


class CallRoute(APIRoute):
    """Hands its endpoint a `Call`, in place of bound parameters."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            return await self.answer(request.scope, request.receive)

        return handle

    async def answer(self, scope: Scope, receive: Receive) -> Response:
        """Return the endpoint's response, and release the request's body whatever happens."""
        call = Call(scope, receive)
        try:
            response: Response = await self.endpoint(call)
        except UnusableDataError as error:
            if not _lost_line_ends(call):
                raise
            hint = "If you sent a file with curl -d, it lost its line ends: use --data-binary."
            raise type(error)(f"{error} {hint}", error.places) from None
        except CancelledError:
            task = current_task()
            if call.has_left and task and not task.uncancel():
                raise ClientDisconnect from None
            raise
        finally:
            call.release()
        return Paced(response, call.runtime.capacity) if len(response.body) > PIECE_BYTES else response


def _lost_line_ends(call: Call) -> bool:
    """Return whether the body looks like a file that `curl -d` has joined into one line."""
    body = call.receiver.body
    if call.header(b"content-type") != "application/x-www-form-urlencoded" or body is None:
        return False
    text = body.head(_LONGEST_FIRST_LINE) if isinstance(body, BodyFile) else body
    return not text.startswith((b"[", b"{")) and b"\n" not in text


class Shortcut:
    """Takes POSTs to the busiest routes through the gate alone, past FastAPI's middleware and router.

    They stay in the router, for all else that it does.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[CallRoute], gated: Callable[[ASGIApp], ASGIApp]) -> None:
        self._app = app
        self._routes = routes
        self._direct = gated(_answer_directly)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            for route in self._routes:
                match = route.path_regex.match(scope["path"])
                if match:
                    scope["mahal.match"] = route, match
                    return await self._direct(scope, receive, send)
        return await self._app(scope, receive, send)


async def _answer_directly(scope: Scope, receive: Receive, send: Send) -> None:
    route, match = scope["mahal.match"]
    scope["route"] = route
    scope["path_params"] = match.groupdict()
    response = await route.answer(scope, receive)
    # Requests that came together are all scored before any is sent. A write wakes the client and empties the
    # processor's caches, which would slow each score that follows one.
    await sleep(0)
    await response(scope, receive, send)
