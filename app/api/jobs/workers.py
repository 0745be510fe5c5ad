"""Runs jobs in processes, so that a crash, a memory blow-up or a hang-up ends one request and no other."""

import asyncio
import concurrent.futures
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing import forkserver, resource_tracker, util
from typing import TypeVar

from pebble import CONSTS, ProcessExpired, ProcessPool

from app.api import logs
from app.api.jobs.body_files import BodyFile
from app.api.jobs.capacity import Running
from app.api.jobs.job import Job
from app.api.jobs.spools import Address, Spool
from app.api.jobs.worker_process import OUT_OF_MEMORY, prepare_worker, run_job
from mahal.errors import BusyError, MahalError, TooLargeError, UnreadableError
from mahal.tables.scratch import remove_abandoned_folders, storage_error

T = TypeVar("T")

PRELOADED = ["app.api.jobs.preloaded"]
# Copying more than this takes longer than a hop to a thread.
INLINE_BYTES = 256 * 1024
# What multiprocessing reports of a worker whose fork server is gone.
_EXIT_UNKNOWN = 255
# A socket's path may have 103 bytes on macOS and 107 on Linux, and multiprocessing adds 32 to the temporary folder's.
_LONGEST_SOCKET_FOLDER = 70


class Workers:
    """A pool of worker processes that replaces itself if it breaks. It is used on the event loop alone."""

    def __init__(self, count: int, job_bytes: int) -> None:
        # One more stands in for a worker that is being replaced.
        self._count = count + 1
        self._job_bytes = job_bytes
        self._spools: list[Spool] = []
        CONSTS.term_timeout = 0  # Workers ignore SIGTERM, so the pool goes straight on to SIGKILL.
        _choose_socket_folder()
        self._pool = self._start()

    async def _ready(self) -> ProcessPool:
        """Return a working pool. It starts beside the service, and is replaced if it broke or failed to start."""
        starting = self._pool
        pool = await asyncio.shield(starting)
        if not (pool and pool.active) and starting is self._pool:
            logs.log("warning", "workers_restarted")
            self._pool = self._start(replacing=pool)
        pool = await asyncio.shield(self._pool)
        if pool is None:
            raise BusyError("The worker processes cannot be started. The service's log says why.")
        return pool

    def start(self, work: Callable[[Job], T], job: Job, body: bytes | BodyFile) -> Running[T]:
        """Send a job and its body to a worker, and return at once."""
        try:
            spool = self._spools.pop() if self._spools else Spool()
        except OSError as error:
            raise storage_error("The request", error) from None
        return Running(asyncio.create_task(self._outcome(spool, work, job, body)), spool.cpu_seconds)

    async def close(self) -> None:
        pool = await self._pool
        if pool:
            _stop(pool)
        for spool in self._spools:
            spool.close()
        remove_abandoned_folders()

    async def _outcome(self, spool: Spool, work: Callable[[Job], T], job: Job, body: bytes | BodyFile) -> T:
        """Write the job to the spool, wait for a worker, and return its result or raise its error."""
        place, enclosed = (body.shared, b"") if isinstance(body, BodyFile) else (len(body), body)
        is_reusable = False
        try:
            await _copying(
                len(enclosed) + len(job.document) + job.state_size, spool.write, (work, job, place), enclosed
            )
            outcome_size = await self._scheduled(spool.address)
            outcome: T | Exception = await _copying(outcome_size, spool.read)
            is_reusable = spool.is_in_memory  # Users' cells do not stay in the temporary folder.
        except OSError as error:
            raise storage_error("The request or its reply", error) from None
        finally:
            if is_reusable:
                self._spools.append(spool)
            else:  # After a failure or a cancellation, a worker or a thread may still write to it.
                spool.close()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _scheduled(self, address: Address) -> int:
        """Wait for a worker to do the job in a spool, and return the size of its outcome."""
        pool = await self._ready()
        try:
            return await _while_active(pool, asyncio.wrap_future(pool.schedule(run_job, [address])))
        except ProcessExpired as death:
            logs.log("warning", "worker_died", exit_code=death.exitcode)
            raise _error_of_death(death.exitcode) from None
        except (BrokenProcessPool, RuntimeError):
            raise BusyError("The worker processes are being restarted. Try again in a moment.") from None

    def _start(self, replacing: ProcessPool | None = None) -> "asyncio.Future[ProcessPool | None]":
        """Start a pool in a thread. The result is None if no start method works."""

        def start() -> ProcessPool | None:
            if replacing:
                _stop(replacing)
            # Spawned workers each import everything anew, but they need no socket, which a cleaner may have removed.
            for method in ["spawn"] if sys.platform == "win32" else ["forkserver", "spawn"]:
                try:
                    return _start_pool(method, self._count, self._job_bytes)
                except (OSError, RuntimeError) as error:
                    cause = error.__cause__ or error
                    logs.log("error", "workers_not_started", method=method, reason=str(cause), **logs.trace(cause))
            return None

        return asyncio.get_running_loop().run_in_executor(None, start)


def _start_pool(method: str, count: int, job_bytes: int) -> ProcessPool:
    """Return a pool that has run a first task, or raise."""
    if method == "forkserver":
        _start_fork_server()
    context = multiprocessing.get_context(method)
    pool = ProcessPool(count, initializer=prepare_worker, initargs=[job_bytes], context=context)
    try:
        first = pool.schedule(int)
        while pool.active and not first.done():
            concurrent.futures.wait([first], timeout=1)
        first.result(timeout=0)
    except BaseException:
        _stop(pool)
        raise
    return pool


async def _while_active(pool: ProcessPool, job: "asyncio.Future[T]") -> T:
    """Await a job while its pool works. A pool that breaks forgets the jobs that are still in its queue."""
    try:
        while not (await asyncio.wait([job], timeout=1))[0]:
            if not pool.active:
                raise BrokenProcessPool
        return job.result()
    finally:
        job.cancel()


async def _copying(size: int, copy: Callable[..., T], *arguments: object) -> T:
    """Call a function that copies `size` bytes, in a thread if they are many."""
    return copy(*arguments) if size <= INLINE_BYTES else await asyncio.to_thread(copy, *arguments)


def _choose_socket_folder() -> None:
    """Keep the fork server's socket in /tmp if the temporary folder's path is too long for one (CPython #132124)."""
    with suppress(OSError):  # The workers are then spawned.
        usual = tempfile.gettempdir()
        if sys.platform != "win32" and len(os.fsencode(usual)) > _LONGEST_SOCKET_FOLDER:
            tempfile.tempdir = "/tmp"
            try:
                util.get_temp_dir()  # It makes a private folder, and remembers it.
            finally:
                tempfile.tempdir = usual


def _start_fork_server() -> None:
    """Start the fork server with SIGTERM blocked, so that it outlives a stop of the whole process group."""
    forkserver.set_forkserver_preload(PRELOADED)
    resource_tracker.ensure_running()  # First, as starting it unblocks the signal.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _stop(pool: ProcessPool) -> None:
    pool.stop()  # type: ignore[no-untyped-call]
    pool.join()


def _error_of_death(exit_code: int) -> MahalError:
    """Return the error that best explains a worker's death."""
    if exit_code == -9:  # SIGKILL, which is how the kernel frees memory.
        return TooLargeError(OUT_OF_MEMORY)
    if exit_code in (-signal.SIGTERM, _EXIT_UNKNOWN):
        return BusyError("The worker process was stopped. Try again in a moment.")
    return UnreadableError("The input made its reader crash, so it is most likely damaged. Save it again.")
