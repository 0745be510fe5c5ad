"""Limits the work and the bytes that one server takes on. Past that it refuses, rather than run out of memory."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from typing import Generic, NamedTuple, TypeVar

from app.settings import Settings
from mahal.errors import BusyError

T = TypeVar("T")

# Bodies up to this size are always taken, so that small scores go on under any load.
FREE_BYTES = 64 * 1024
# Larger bodies than this start in the heavy lane, which limits the memory that jobs take.
LIGHT_BYTES = 4 * 2**20
# A client that sends or takes nothing for this long gives up its share.
STALL_SECONDS = 60
# A small score queues as if it came a second later for each 4 KiB. So a row passes the batches that wait, and as none
# is passed for over 16 s, a stream of rows cannot starve them.
SMALL_SECONDS_PER_BYTE = 1 / 4096


class Running(NamedTuple, Generic[T]):
    """A job in a worker process. Cancelling its task ends that process."""

    task: asyncio.Task[T]
    cpu_seconds: Callable[[], float]


class Lane:
    """Admits some jobs at a time, and keeps a bounded queue of the others. A job may stay for `seconds` of CPU time.

    The queue is in order of arrival, to which each byte of a job's body adds `seconds_per_byte`.
    """

    def __init__(self, jobs: int, most_waiting: int, seconds: float | None = None, seconds_per_byte: float = 0) -> None:
        self.jobs = jobs
        self.seconds = seconds
        self._n_free = jobs
        self._most_waiting = most_waiting
        self._seconds_per_byte = seconds_per_byte
        self._waiting: dict[asyncio.Event, float] = {}

    @property
    def is_full(self) -> bool:
        return not self._n_free

    @asynccontextmanager
    async def turn(self, body_size: int = 0) -> AsyncIterator[None]:
        """Wait for a place in the lane, and hold it during the block. Refuse if the queue is full."""
        called = asyncio.Event()
        if self.is_full and len(self._waiting) >= self._most_waiting:
            raise BusyError("Too many requests are waiting for their turn. Try again in a moment.")
        self._waiting[called] = time.monotonic() + body_size * self._seconds_per_byte
        self._call_next()
        try:
            await called.wait()
            yield
        finally:
            if called.is_set():
                self._n_free += 1
                self._call_next()
            else:
                del self._waiting[called]

    def _call_next(self) -> None:
        if self._n_free and self._waiting:
            first = min(self._waiting, key=self._waiting.__getitem__)
            del self._waiting[first]
            self._n_free -= 1
            first.set()


class Capacity:
    """The lanes and the memory budget of one server. It is used on the event loop alone.

    No size tells how long a fit will take, so a job starts in the lane for its body, and is heavy if it overstays.
    """

    def __init__(self, settings: Settings) -> None:
        most_waiting = 8 * settings.max_waiting_jobs  # In any lane but the heavy one.
        # The server's own threads for scores. A small body has its own, so that it never waits behind a batch.
        self.small_thread = Lane(1, most_waiting)
        self.large_thread = Lane(1, most_waiting)
        self.small_scores = Lane(1, most_waiting, seconds=0.1, seconds_per_byte=SMALL_SECONDS_PER_BYTE)
        self.light = Lane(2, most_waiting, seconds=0.5)
        # Scores wait for these, so they have no time limit, and there are two lest one large model hold up the rest.
        self.loads = Lane(2, most_waiting)
        # Streams wait for the database in threads. A few keep it busy, and more would use up those of other requests.
        self.streams = Lane(4, most_waiting)
        self.heavy = Lane(settings.max_heavy_jobs, settings.max_waiting_jobs)
        self.free_bytes = max(settings.max_buffered_bytes, settings.max_body_bytes)

    @property
    def n_jobs(self) -> int:
        """Return how many jobs can be in worker processes at once."""
        return self.small_scores.jobs + self.light.jobs + self.loads.jobs + self.heavy.jobs

    def require_room(self, size: int) -> None:
        if size > self.free_bytes:
            raise BusyError("Too many large requests are under way. Try again in a moment.")

    def thread_for(self, body_size: int) -> Lane:
        """Return the lane of a score that runs in a thread of the server."""
        return self.small_thread if body_size <= FREE_BYTES else self.large_thread

    def lane_for(self, body_size: int, *, is_score: bool = False) -> Lane:
        """Return the lane in which a worker's job starts."""
        if body_size > LIGHT_BYTES:
            return self.heavy
        return self.small_scores if is_score and body_size <= FREE_BYTES else self.light

    async def run(self, lane: Lane, start: Callable[[], Running[T]], body_size: int = 0) -> T:
        """Run a job in a lane. One that overstays moves to the heavy lane, or if that is full, queues to start over."""
        with ExitStack() as stack:
            async with lane.turn(body_size):
                task, cpu_seconds = start()
                stack.callback(task.cancel)
                if lane.seconds is None:
                    return await task
                while True:
                    await asyncio.wait([task], timeout=lane.seconds / 4)
                    if task.done():
                        return task.result()
                    if cpu_seconds() > lane.seconds:
                        break
            if not self.heavy.is_full:
                async with self.heavy.turn():
                    return await task
        return await self.run(self.heavy, start)
