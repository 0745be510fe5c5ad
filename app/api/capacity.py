"""How much work and how many bytes one worker takes on. Past that it says so, rather than run out of memory."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from app.errors import BusyError
from app.settings import Settings

LIGHT_JOBS = 4
# Bodies up to this size are always taken, so that small scores go on under any load.
FREE_BYTES = 64 * 1024
# A client that sends or takes nothing for this long gives up its share.
STALL_SECONDS = 60


class Lane:
    """A few threads, and a bounded queue of requests that wait for one."""

    def __init__(self, name: str, jobs: int, most_waiting: int) -> None:
        self.threads = ThreadPoolExecutor(jobs, name)
        self._turns = asyncio.Semaphore(jobs)
        self._room = jobs + most_waiting

    async def enter(self) -> None:
        if not self._room:
            raise BusyError("Too many requests are waiting for their turn. Try again in a moment.")
        self._room -= 1
        try:
            await self._turns.acquire()
        except BaseException:
            self._room += 1
            raise

    def leave(self) -> None:
        self._room += 1
        self._turns.release()


class Capacity:
    """Light work has its own lane, so that it never queues behind a long fit. Used on the event loop alone."""

    def __init__(self, settings: Settings) -> None:
        self.light = Lane("light", LIGHT_JOBS, 8 * settings.max_waiting_jobs)
        self.heavy = Lane("heavy", settings.max_heavy_jobs, settings.max_waiting_jobs)
        self.free_bytes = max(settings.max_buffered_bytes, settings.max_body_bytes)

    def require_room(self, size: int) -> None:
        if size > self.free_bytes:
            raise BusyError("Too many large requests are under way. Try again in a moment.")

    def close(self) -> None:
        self.light.threads.shutdown()
        self.heavy.threads.shutdown()
