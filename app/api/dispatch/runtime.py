"""Holds what one running server shares among its requests."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from app.api.catalog import episode_in
from app.api.jobs.body_files import BodyFile, BodyFiles
from app.api.jobs.capacity import FREE_BYTES, Capacity
from app.api.jobs.job import Job
from app.api.jobs.workers import Workers
from app.api.monitoring.metrics import Metrics
from app.reading import limits_of
from app.registry import Registry, Stored, StreamLimits
from app.settings import Settings
from mahal import Model
from mahal.errors import BusyError

T = TypeVar("T")
# How long a readiness probe waits for its trial job.
TRIAL_SECONDS = 5


class Runtime:
    """The registry, the worker processes, the lanes and the metrics of one server process."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.metrics = metrics
        self.limits = limits_of(settings)
        self.plain_limits = replace(self.limits, plain_only=True)
        stream_limits = StreamLimits(
            settings.max_streams,
            settings.max_streams_per_model,
            settings.max_stream_bytes,
            settings.stream_expiry_seconds,
        )
        self.registry = Registry(
            settings.database.get_secret_value(),
            Model.from_json,
            settings.model_cache_bytes,
            stream_limits=stream_limits,
            episode_in=episode_in,
        )
        self.capacity = Capacity(settings)
        self.body_files = BodyFiles(settings.max_body_bytes)
        self._workers = Workers(self.capacity.n_jobs, settings.max_job_bytes)
        self._turns = WeakValueDictionary[object, asyncio.Lock]()
        self._trial: asyncio.Task[int] | None = None

    def turn(self, subject: object) -> asyncio.Lock:
        """Return the lock of a model or a stream. It lasts as long as anyone holds or awaits it."""
        return self._turns.setdefault(subject, asyncio.Lock())

    async def find(self, name: str, version: int | str | None) -> Stored[Model]:
        """Return a stored version, from memory if it is there, and else from the database."""
        return self.registry.peek(name, version) or await run_in_threadpool(self.registry.get, name, version)

    async def run(self, work: Callable[[Job], T], job: Job, body: bytes | BodyFile, *, is_score: bool = False) -> T:
        """Run a job in a worker process, once the lane for its size has room."""
        size = len(body)
        lane = self.capacity.lane_for(size, is_score=is_score)
        return await self.capacity.run(lane, lambda: self._workers.start(work, job, body), size)

    async def load(self, stored: Stored[Model]) -> Model:
        """Return a version's model. A worker parses a large document, as the parser holds the GIL throughout."""
        if len(stored.document) > FREE_BYTES:
            async with self.turn(stored.token):
                if not stored.loaded:
                    job = Job({}, (), self.limits, document=stored.document)
                    async with self.capacity.loads.turn():
                        stored.adopt(await self._workers.start(_load, job, b"").task)
        return stored.model

    async def require_workers(self) -> None:
        """Raise unless a trial job gets to a worker and back.

        It takes no lane, so it does not wait for other jobs. Callers share a trial, which needs only the spare worker.
        """
        if self._trial is None or self._trial.done():
            self._trial = self._workers.start(_body_size, Job({}, (), self.limits), bytes(FREE_BYTES)).task
            # A trial may fail after its callers have given up, which asyncio would log as an oversight.
            self._trial.add_done_callback(lambda trial: trial.cancelled() or trial.exception())
        trial = self._trial
        await asyncio.wait([trial], timeout=TRIAL_SECONDS)
        if not trial.done():
            raise BusyError("The worker processes are starting or do not answer. Try again in a moment.")
        trial.result()

    async def aclose(self) -> None:
        if self._trial:
            self._trial.cancel()
        await self._workers.close()
        self.body_files.drop_kept()
        self.registry.close()


def _body_size(job: Job) -> int:
    return len(job.body)


def _load(job: Job) -> Model:
    model = Model.from_json(job.document)
    model.prepare()
    return model
