"""One request on the event loop: its body, its model, and where its job runs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app.api.catalog import checked_name
from app.api.dispatch.placement import place_score, suits_server
from app.api.dispatch.runtime import Runtime
from app.api.http.conditions import expected_by
from app.api.jobs.capacity import FREE_BYTES, STALL_SECONDS
from app.api.jobs.job import Job, ModelKey, ModelNeededError, StreamState
from app.api.options import VersionOptions
from app.reading import RawOptions
from app.registry import Expected, Registry, Stored
from mahal import Model
from mahal.errors import UnreadableError
from mahal.tables import NotPlainError, is_plain_arrow

T = TypeVar("T")
# Of a write that other processes keep coming before.
MOST_ATTEMPTS = 100


class Call(Request):
    """It holds the body, and its share of the server's memory, until the answer is ready."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        self.runtime: Runtime = self.scope["app"].state.runtime
        self.registry: Registry[Model] = self.runtime.registry
        self.raw_options = _query_options(self.scope["query_string"])
        if "version" in self.scope["path_params"]:
            self.raw_options += (("version", self.scope["path_params"]["version"]),)
        self.pieces: list[bytes] = []
        self.stream_state: StreamState | None = None
        self.has_left = False
        self._asked: int | str | None = None
        self._reserved = 0
        self._watcher: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        value: bytes | None = self.scope["mahal.headers"].get(name)
        return None if value is None else value.decode("latin-1")

    @property
    def name(self) -> str:
        name = self.scope["mahal.facts"]["model"] = checked_name(self.scope["path_params"]["name"])
        return name

    @property
    def expected(self) -> Expected:
        return expected_by(self.header(b"if-match"), self.header(b"if-none-match"))

    async def stored(self, *, fresh: bool = False) -> Stored[Model]:
        """The version that the path and the query name. `fresh` asks the database first."""
        self._asked = _version_in(self.raw_options)
        if fresh:
            return await run_in_threadpool(self.registry.get, self.name, self._asked, fresh=True)
        return await self.runtime.find(self.name, self._asked)

    async def read_body(self) -> None:
        if self.pieces:
            return
        size, declared, has_more = 0, int(self.header(b"content-length") or 0), True
        self._reserve(declared)
        while has_more:
            message = await (self._receive_promptly() if self._reserved else self.receive())
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            self.pieces.append(piece := message.get("body", b""))
            if (size := size + len(piece)) > declared:
                self._reserve(size)
            has_more = message.get("more_body", False)

    async def run(self, work: Callable[[Job], T], stored: Stored[Model] | None = None, *, is_score: bool = False) -> T:
        """Do the work in a worker process, unless it is a short score, whose time the trip would double."""
        await self.read_body()
        sends_document = False
        while True:
            try:
                job = self._job(stored)
                if stored and is_score and suits_server(job, self.pieces):
                    model = stored.loaded or await self.runtime.load(stored)
                    place = place_score(job, self.pieces, model)
                    if place != "worker":
                        # Only its reader can tell that a body holds more than plain numbers. It then stops at once.
                        with suppress(NotPlainError):
                            return await self._run_in_server(work, job, model, in_thread=place == "thread")
                return await self._run_in_worker(work, stored, sends_document, is_score)
            except ModelNeededError as needed:
                name, version = needed.args
                if not (stored and (stored.name, stored.version) == needed.args):
                    stored, self._asked = await self.runtime.find(name, version), version
                sends_document = True

    def stop_on_hang_up(self) -> None:
        """From now on, the request is cancelled if its client leaves. The body must have been read."""

        async def watch(request: "asyncio.Task[object] | None") -> None:
            while (await self.receive())["type"] != "http.disconnect":
                pass
            self.has_left = True
            if request:
                request.cancel()

        self._watcher = self._watcher or asyncio.create_task(watch(asyncio.current_task()))

    def count(self, n_rows: int, n_flagged: int) -> None:
        model = self.scope["path_params"].get("name")
        self.runtime.metrics.count_rows(n_rows, n_flagged, model, self.registry.newest)
        self.scope["mahal.facts"].update(rows=n_rows, flagged=n_flagged)

    def release(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self.pieces = []
        self.runtime.capacity.free_bytes += self._reserved

    def _job(self, stored: Stored[Model] | None) -> Job:
        alias = self._asked if isinstance(self._asked, str) else None
        key = ModelKey(stored.name, stored.version, stored.token, alias) if stored else None
        return Job(
            self.scope["mahal.headers"], self.raw_options, self.runtime.limits, key=key, stream=self.stream_state
        )

    async def _run_in_server(self, work: Callable[[Job], T], job: Job, model: Model, in_thread: bool) -> T:
        """Score plain numbers on the event loop or in a thread. Raise NotPlainError if the body holds anything else."""
        job.limits = self.runtime.plain_limits
        job.loaded = model
        job.is_in_thread = in_thread

        def score() -> T:
            job.body = b"".join(self.pieces)
            if not (job.body.startswith((b"[", b"{")) or is_plain_arrow(job.body)):
                raise NotPlainError
            return work(job)

        if not in_thread:
            return score()
        self.stop_on_hang_up()
        async with self.runtime.capacity.thread_for(sum(map(len, self.pieces))).turn():
            return await asyncio.to_thread(score)

    async def _run_in_worker(
        self, work: Callable[[Job], T], stored: Stored[Model] | None, sends_document: bool, is_score: bool
    ) -> T:
        self.stop_on_hang_up()
        job = self._job(stored)
        if stored and (sends_document or len(stored.document) <= FREE_BYTES):
            job.document = stored.document
        return await self.runtime.run(work, job, self.pieces, is_score=is_score)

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
def _query_options(query: bytes) -> RawOptions:
    return tuple(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


@lru_cache(maxsize=256)
def _version_in(raw_options: RawOptions) -> int | str | None:
    return VersionOptions.parse(pair for pair in raw_options if pair[0] == "version").version
