"""Follows one request on the event loop: reads its body, finds its model, and runs its job."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope

from app.api.catalog import checked_name
from app.api.dispatch.placement import place_score, suits_server
from app.api.dispatch.receiving import Receiver
from app.api.dispatch.runtime import Runtime
from app.api.http.conditions import expected_by
from app.api.http.replies import Counted
from app.api.jobs.body_files import BodyFile
from app.api.jobs.capacity import FREE_BYTES
from app.api.jobs.job import Job, ModelKey, ModelNeededError, StreamState
from app.api.options import VersionOptions
from app.reading import RawOptions
from app.registry import Expected, Registry, Stored
from mahal import Model
from mahal.tables import NotPlainError, is_plain_arrow

T = TypeVar("T")
# How often a write is tried while other processes keep writing first.
MOST_ATTEMPTS = 100


class Call(Request):
    """A request that holds its body, and its share of the server's memory, until the answer is ready."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        self.runtime: Runtime = self.scope["app"].state.runtime
        self.registry: Registry[Model] = self.runtime.registry
        self.raw_options = _query_options(self.scope["query_string"])
        if "version" in self.scope["path_params"]:
            self.raw_options += (("version", self.scope["path_params"]["version"]),)
        self.receiver = Receiver(receive, self.runtime)
        self.stream_state: StreamState | None = None
        self.has_left = False
        self._asked_version: int | str | None = None
        self._watcher: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        value: bytes | None = self.scope["mahal.headers"].get(name)
        return None if value is None else value.decode("latin-1")

    @property
    def name(self) -> str:
        """Return the model's name from the path, and note it for the log."""
        name = checked_name(self.scope["path_params"]["name"])
        self.scope["mahal.facts"]["model"] = name
        return name

    @property
    def expected(self) -> Expected:
        """Return the versions that the conditional headers allow a write to follow."""
        return expected_by(self.header(b"if-match"), self.header(b"if-none-match"))

    async def stored(self, *, fresh: bool = False) -> Stored[Model]:
        """Return the version that the path and the query name. `fresh` asks the database first."""
        self._asked_version = _version_in(self.raw_options)
        if fresh:
            return await run_in_threadpool(self.registry.get, self.name, self._asked_version, fresh=True)
        return await self.runtime.find(self.name, self._asked_version)

    def read_body(self) -> Awaitable[bytes | BodyFile]:
        """Receive the body, once, and count it against the server's memory."""
        return self.receiver.read(int(self.scope["mahal.headers"].get(b"content-length") or 0))

    async def run(self, work: Callable[[Job], T], stored: Stored[Model] | None = None, *, is_score: bool = False) -> T:
        """Return the result of `work`. It runs in a worker process, unless it is a score that suits the server."""
        body = await self.read_body()
        sends_document = False
        while True:
            try:
                return await self._run_once(work, body, stored, is_score, sends_document)
            except ModelNeededError as needed:
                name, version = needed.args
                if not (stored and (stored.name, stored.version) == needed.args):
                    stored = await self.runtime.find(name, version)
                    self._asked_version = version
                sends_document = True

    def stop_on_hang_up(self) -> None:
        """Cancel the request if its client leaves from now on. The body must have been read."""

        async def watch(request: "asyncio.Task[object] | None") -> None:
            while (await self.receive())["type"] != "http.disconnect":
                pass
            self.has_left = True
            if request:
                request.cancel()

        self._watcher = self._watcher or asyncio.create_task(watch(asyncio.current_task()))

    def count(self, answer: Counted) -> None:
        """Add the scored and flagged rows to the metrics and to the request's log line."""
        model = self.scope["path_params"].get("name")
        self.runtime.metrics.count_rows(answer.n_rows, answer.n_flagged, answer.alpha, model, self.registry.newest)
        self.scope["mahal.facts"].update(rows=answer.n_rows, flagged=answer.n_flagged)

    def release(self) -> None:
        """Drop the body, and give back its share of the server's memory."""
        if self._watcher:
            self._watcher.cancel()
        self.receiver.release()

    def _job(self, stored: Stored[Model] | None) -> Job:
        alias = self._asked_version if isinstance(self._asked_version, str) else None
        key = ModelKey(stored.name, stored.version, stored.token, alias) if stored else None
        return Job(
            self.scope["mahal.headers"], self.raw_options, self.runtime.limits, key=key, stream=self.stream_state
        )

    async def _run_once(
        self,
        work: Callable[[Job], T],
        body: bytes | BodyFile,
        stored: Stored[Model] | None,
        is_score: bool,
        sends_document: bool,
    ) -> T:
        """Run the job in its place. A worker is sent a large model's document only if `sends_document`."""
        job = self._job(stored)
        if stored and is_score and isinstance(body, bytes) and suits_server(job, body):
            job.loaded = stored.loaded or await self.runtime.load(stored)
            job.limits = self.runtime.plain_limits
            place = place_score(job, body, job.loaded)
            try:
                if place == "loop":
                    # Requests that came together take each stage in turn, while its code is in the processor's cache.
                    await asyncio.sleep(0)
                    return _score_plain(work, job, body)
                if place == "thread":
                    return await self._score_in_thread(work, job, body)
            except NotPlainError:
                pass  # Only its reader can tell that a body holds more than plain numbers. No row has been scored.
            job = self._job(stored)
        self.stop_on_hang_up()
        if stored and (sends_document or len(stored.document) <= FREE_BYTES):
            job.document = stored.document
        return await self.runtime.run(work, job, body, is_score=is_score)

    async def _score_in_thread(self, work: Callable[[Job], T], job: Job, body: bytes) -> T:
        job.is_in_thread = True
        self.stop_on_hang_up()
        async with self.runtime.capacity.thread_for(len(body)).turn():
            return await asyncio.to_thread(_score_plain, work, job, body)


def _score_plain(work: Callable[[Job], T], job: Job, body: bytes) -> T:
    """Score plain numbers in the server's own process. Raise NotPlainError if the body holds anything else."""
    if not (body.startswith((b"[", b"{")) or is_plain_arrow(body)):
        raise NotPlainError
    job.body = body
    return work(job)


@lru_cache(maxsize=256)
def _query_options(query: bytes) -> RawOptions:
    return tuple(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


@lru_cache(maxsize=256)
def _version_in(raw_options: RawOptions) -> int | str | None:
    return VersionOptions.parse(pair for pair in raw_options if pair[0] == "version").version
