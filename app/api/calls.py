"""One request, as the routes see it."""

import asyncio
import io
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, TypeVar, TypeVarTuple
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app.api.bodies import is_form, unwrap
from app.api.capacity import FREE_BYTES, STALL_SECONDS, Lane
from app.api.runtime import Runtime
from app.errors import InvalidOptionError, UnreadableError, quoted
from app.registry import Expected, Registry, Stored
from app.service.catalog import checked_name
from app.service.model import Model
from app.service.reading import OptionsT, Texts, read
from app.service.scores import Scores
from app.tables import Table, is_compact

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
# Instant work stays on the event loop, where it takes less time than a hop to a thread would.
Effort = Literal["instant", "light", "heavy"]
INSTANT_BYTES, LIGHT_BYTES = 256 * 1024, 4 * 2**20
_ETAG = re.compile(r'"?(\d{1,18})"?')


class Call(Request):
    """It holds the request's share of the worker's capacity, from its first use until the answer is ready."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        self.runtime: Runtime = self.scope["app"].state.runtime
        self.registry: Registry[Model] = self.runtime.registry
        self.texts = _query_texts(self.scope["query_string"])
        # What the body's size says about the work.
        self.effort: Effort = "instant"
        self.is_one_line = False
        self._lane: Lane | None = None
        self._reserved = 0

    def header(self, name: bytes) -> str | None:
        value: bytes | None = self.scope["mahal.headers"].get(name)
        return None if value is None else value.decode("latin-1")

    @property
    def name(self) -> str:
        name = self.scope["mahal.facts"]["model"] = checked_name(self.scope["path_params"]["name"])
        return name

    def take_version(self) -> int | None:
        """The version in the path or the query, which is then no longer among the options."""
        given = {text for name, text in self.texts if name == "version"}
        self.texts = tuple(pair for pair in self.texts if pair[0] != "version") if given else self.texts
        if "version" in self.scope["path_params"]:
            given.add(self.scope["path_params"]["version"])
        if not given:
            return None
        text = given.pop()
        if given or not (text.isascii() and text.isdecimal() and len(text) < 100 and int(text)):
            raise InvalidOptionError(f"The version cannot be {quoted(text)}. Give one whole number from 1 up.")
        return int(text)

    @property
    def expected(self) -> Expected:
        """The versions that If-Match allows a write to follow."""
        if (header := self.header(b"if-match")) is None:
            return None
        tags = [tag.strip() for tag in header.split(",")]
        return "*" if "*" in tags else {int(match[1]) for match in map(_ETAG.fullmatch, tags) if match}

    async def stored(self) -> Stored[Model]:
        name, version = self.name, self.take_version()
        return self.registry.peek(name, version) or await run_in_threadpool(lambda: self.registry.get(name, version))

    async def model(self) -> Model:
        stored = await self.stored()
        return stored.model if stored.is_loaded else await run_in_threadpool(lambda: stored.model)

    async def table(self, kind: type[OptionsT], group_by: str | None = None) -> tuple[Table, OptionsT]:
        """The posted table, and the options from the query, the form and the JSON body."""
        limits = self.runtime.limits
        return await self.payload(lambda body, media_type: read(body, media_type, kind, self.texts, limits, group_by))

    async def payload(self, parse: Callable[[bytes, str | None], T]) -> T:
        """The body, unwrapped and then parsed from its bytes and media type."""
        body = await self._receive_body()
        media_type, encoding = self.header(b"content-type"), self.header(b"content-encoding")
        if media_type == "application/x-www-form-urlencoded":
            self.is_one_line = b"\n" not in body and not body.startswith((b"[", b"{"))
        if len(body) > LIGHT_BYTES or encoding:
            self.effort = "heavy"
        if encoding or is_form(media_type):
            body, media_type, texts = await self.run("light", unwrap, body, media_type, encoding, self.runtime.limits)
            self.texts += texts
        if len(body) > LIGHT_BYTES or is_compact(body):
            self.effort = "heavy"
        elif len(body) > INSTANT_BYTES and self.effort == "instant":
            self.effort = "light"
        return await self.run("instant", parse, body, media_type)

    async def run(self, effort: Effort, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Do work that takes at least this effort, or more if the body is large."""
        if effort == self.effort == "instant":
            return work(*arguments)
        capacity = self.runtime.capacity
        lane = capacity.heavy if "heavy" in (effort, self.effort) or self._lane is capacity.heavy else capacity.light
        if lane is not self._lane:
            self._leave_lane()
            await lane.enter()
            self._lane = lane
        return await asyncio.get_running_loop().run_in_executor(lane.threads, work, *arguments)

    def count(self, scores: Scores) -> None:
        counts = len(scores.squares), len(scores.flagged)
        self.runtime.metrics.count_rows(*counts)
        self.scope["mahal.facts"].update(rows=counts[0], flagged=counts[1])

    def release(self) -> None:
        self._leave_lane()
        self.runtime.capacity.free_bytes += self._reserved

    def _leave_lane(self) -> None:
        if self._lane:
            self._lane.leave()
            self._lane = None

    async def _receive_body(self) -> bytes:
        declared = int(self.header(b"content-length") or 0)
        self._reserve(declared)
        body, has_more = io.BytesIO(), True
        while has_more:
            message = await (self._receive_promptly() if self._reserved else self.receive())
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            piece: bytes = message.get("body", b"")
            if (size := body.tell() + len(piece)) > declared:
                self._reserve(size)
            if not (has_more := message.get("more_body", False)) and size == len(piece):
                return piece
            body.write(piece)
        return body.getvalue()

    async def _receive_promptly(self) -> Message:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                return await self.receive()
        except TimeoutError:
            raise UnreadableError(f"The body stalled for {STALL_SECONDS} seconds. Send it again.") from None

    def _reserve(self, size: int) -> None:
        self.runtime.limits.check_bytes(size, "The body")
        if size > FREE_BYTES:
            capacity, more = self.runtime.capacity, size - self._reserved
            capacity.require_room(more)
            capacity.free_bytes -= more
            self._reserved = size


@lru_cache(maxsize=256)
def _query_texts(query: bytes) -> Texts:
    return tuple(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))
