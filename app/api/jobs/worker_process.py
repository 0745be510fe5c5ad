"""Runs inside each worker process: sets the process up, and does one job at a time."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from app.api import logs
from app.api.jobs.body_files import SharedBody
from app.api.jobs.job import ModelNeededError
from app.api.jobs.spools import STAMP, Address
from app.api.process.tuning import tune_process
from mahal.errors import BusyError, MahalError, TooLargeError
from mahal.tables.scratch import remove_abandoned_folders, remove_own_folders

OUT_OF_MEMORY = "The request needs more memory than one job may take. Send fewer rows or columns at a time."


def prepare_worker(job_bytes: int) -> None:
    """Set up a new worker's signals and priority, and limit its memory to `job_bytes`."""
    # systemd sends SIGTERM to every process of a service, and the server then waits for the jobs in flight.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_end_with_server, daemon=True).start()
    remove_abandoned_folders()  # This worker may replace one that was killed in the middle of a job.
    tune_process()
    if sys.platform != "win32":
        os.nice(10)  # On busy cores, the event loop goes first.
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (min(job_bytes, hard) if hard >= 0 else job_bytes, hard))
        with suppress(OSError):  # When the machine runs out of memory, the kernel picks a worker.
            Path("/proc/self/oom_score_adj").write_text("1000")


def _end_with_server() -> None:
    """Wait for the server to die, and then exit, since a server that is killed cannot stop its workers."""
    server = multiprocessing.parent_process()
    if server:
        server.join()
        remove_own_folders()
        remove_abandoned_folders()
        os._exit(1)


def run_job(address: Address) -> int:
    """Run the job in a spool, write its result or its error there, and return the size of that."""
    with address.open() as file:
        try:
            file.seek(STAMP.size)
            work, job, place = pickle.load(file)
            job.body = _body_at(place, file)
            if job.key:
                job.model()  # Loading it does not count, or a small score would queue behind heavy jobs.
            file.seek(0)
            file.write(STAMP.pack(os.getpid(), time.process_time()))
            file.flush()
            outcome = work(job)
        except (MahalError, ModelNeededError) as error:
            outcome = error
        except MemoryError:
            outcome = TooLargeError(OUT_OF_MEMORY)
        except Exception as error:
            outcome = logs.RemoteError(logs.trace(error))
        file.seek(STAMP.size)
        pickle.dump(outcome, file, pickle.HIGHEST_PROTOCOL)
        return file.tell()


def _body_at(place: SharedBody | int, spool: IO[bytes]) -> bytes | memoryview:
    """Return a body that has a file of its own, or that is the spool's next `place` bytes."""
    if isinstance(place, SharedBody):
        return place.mapped()
    body = spool.read(place)
    if len(body) != place:
        raise BusyError("A part of the request was lost on its way to a worker process. Send it again.")
    return body
