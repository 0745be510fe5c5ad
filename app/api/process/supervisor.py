"""Stops a server process when its supervisor has gone, which uvicorn's workers do not notice by themselves."""

import multiprocessing
import signal
import threading
from multiprocessing.process import BaseProcess


def stop_with_supervisor() -> None:
    """Shut this server down once the process that started it as a worker has died. A lone server has none."""
    supervisor = multiprocessing.parent_process()
    if supervisor is not None:
        threading.Thread(target=_stop_after, args=[supervisor], name="supervisor-watch", daemon=True).start()


def _stop_after(supervisor: BaseProcess) -> None:
    supervisor.join()
    signal.raise_signal(signal.SIGTERM)  # uvicorn then frees the port, and finishes the requests that it has begun.
