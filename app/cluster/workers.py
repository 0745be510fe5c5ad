"""Connect to a Dask cluster, and run one task on it for each item of a list."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm.addressing import get_address_host_port
from distributed.protocol.pickle import dumps

from mahal.errors import ClusterError, quoted

Item = TypeVar("Item")
Result = TypeVar("Result")
# Takes the names of some steps, and gives a function to call after each.
Progress = Callable[[Sequence[str]], AbstractContextManager[Callable[[], None]]]

CONNECT_SECONDS = 5
_LOCAL_CONFIG = {
    # Dask opens HTTP ports even with no dashboard. These serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask has glibc hand back every freed array at once, and faulting the pages in again takes most of a pass.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # Ctrl-C reaches the workers too. The command stops them itself, which spares a traceback from each.
    "distributed.worker.preload": ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
}


def no_progress(steps: Sequence[str]) -> AbstractContextManager[Callable[[], None]]:
    """Show no progress."""
    return nullcontext(lambda: None)


@dataclass(frozen=True)
class Workers:
    """A connection to a cluster, which reports progress and turns Dask's failures into errors with a remedy."""

    client: Client
    progress: Progress = no_progress
    # How long the cluster may have no worker.
    patience_seconds: float = 30

    def map(self, name: str, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run the task for each item, with `name` as the progress bar's label.

        The results come in the order of the items, so sums of them do not depend on the scheduling.
        """
        if not items:
            return []
        # Dask shuts down a worker that cannot unpickle a task. Unpickled inside the task, that is an ordinary error.
        pickled_task = dumps(task)
        pickled_items = [dumps(item) for item in items]

        def run(pickled_item: bytes) -> Any:
            return pickle.loads(pickled_task)(pickle.loads(pickled_item))

        results = []
        with _explain_failures(), self.progress([name] * len(items)) as advance:
            futures = self.client.map(run, pickled_items, pure=False)
            try:
                for future in futures:
                    results.append(self._result(future))
                    future.release()
                    advance()
            finally:
                for future in futures:
                    future.release()  # After a failure, this withdraws the tasks that still wait.
        return results

    def require_one(self) -> None:
        """Raise if no worker joins in time. Dask itself would wait for ever."""
        try:
            self.client.wait_for_workers(1, timeout=self.patience_seconds)
        except TimeoutError as error:
            raise ClusterError("The cluster has no workers. Start some with: dask worker ADDRESS.") from error

    def _result(self, future: "Future[Any]") -> Any:
        """Wait for a task's result for as long as the cluster has a worker."""
        while not future.done():
            try:
                future.exception(timeout=self.patience_seconds)
            except TimeoutError:
                self.require_one()
        return future.result()


@contextmanager
def connect(address: str, progress: Progress = no_progress) -> Iterator[Workers]:
    """Connect to the scheduler at `address`, or for `local` start a cluster that lasts as long as the block."""
    with ExitStack() as stack:
        target = stack.enter_context(local_cluster()) if address == "local" else address
        try:
            if address != "local":
                get_address_host_port(address)  # A client with a malformed address hangs when it is collected.
            client = stack.enter_context(Client(target, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {quoted(address)}: {quoted(error, 160)}. "
                "Give a running scheduler's address, such as tcp://127.0.0.1:8786, or use --cluster local."
            ) from error
        workers = Workers(client, progress)
        workers.require_one()
        yield workers


@contextmanager
def local_cluster(**settings: Any) -> Iterator[LocalCluster]:
    """Start a cluster on loopback, with one process for each core."""
    with (
        dask.config.set(_LOCAL_CONFIG),
        LocalCluster(
            host="127.0.0.1",
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            **settings,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _explain_failures() -> Iterator[None]:
    """Turn Dask's failures into errors that name the likely cause and the remedy."""
    try:
        yield
    except (KilledWorker, MemoryError) as error:
        raise ClusterError(
            "The workers keep failing on one partition, most likely for lack of memory. "
            "Give them more, or write the files with smaller row groups."
        ) from error
    except (CancelledError, ImportError) as error:
        raise ClusterError(
            f"The cluster gave up the work: {quoted(error, 160)}. Check that the scheduler is running, "
            "and that the workers have this version of mahalanobis-service."
        ) from error
