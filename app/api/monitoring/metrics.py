"""Keeps the Prometheus metrics. Models' names are the only labels that a caller chose."""

import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess, values

from app.api.monitoring.model_counts import ModelCounts

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})
_SECONDS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class Metrics:
    """The counters of one server process.

    Several processes add up their counts through files in a temporary folder, which the system may clean. One that
    loses its files makes new ones and counts from zero, as after a restart.
    """

    def __init__(self) -> None:
        folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._folder = Path(folder) if folder else None
        self._renewal = threading.Lock()
        if self._folder and not self._folder.is_dir():
            self._renew_folder(self._folder)
        self._create()

    def _create(self) -> None:
        registry = CollectorRegistry()
        self._registry = registry
        requests = Counter("mahal_requests", "Requests answered.", ["method", "route", "status"], registry=registry)
        seconds = Histogram(
            "mahal_request_duration_seconds",
            "Time to answer.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._requests = cache(requests.labels)
        self._seconds = cache(seconds.labels)
        self._scored = Counter("mahal_rows_scored", "Rows scored, by score, detect and infer.", registry=registry)
        self._flagged = Counter("mahal_rows_flagged", "Rows flagged as outliers.", registry=registry)
        # A histogram has no file until it has labels.
        self._seconds("GET", "/metrics")
        self._models = ModelCounts(self._folder)
        self._files = list(self._folder.glob(f"*_{os.getpid()}.*")) if self._folder else []

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._keep_files()
        method = method if method in _METHODS else "other"
        self._requests(method, route, status).inc()
        self._seconds(method, route).observe(seconds)

    def count_rows(
        self, scored: int, flagged: int, alpha: float, model: str | None, existing: Callable[[], Collection[str]]
    ) -> None:
        """Count scored and flagged rows. `existing` gives all the models' names, so that deleted ones can make room."""
        self._keep_files()
        self._scored.inc(scored)
        if flagged:
            self._flagged.inc(flagged)
        if model:
            self._models.add(model, scored, flagged, alpha * scored, existing)

    def exposition(self, models: Collection[str] = ()) -> bytes:
        """Return the metrics in Prometheus's text format, naming only these models."""
        try:
            return self._exposition(models)
        except (FileNotFoundError, ValueError):  # The folder was cleaned while it was being read.
            return self._exposition(models)

    def _exposition(self, models: Collection[str]) -> bytes:
        self._keep_files()
        registry = self._registry
        if self._folder:
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry) + generate_latest(self._models.among(models))

    def _keep_files(self) -> None:
        """Make this process's files anew if any has been deleted."""
        if not self._folder:
            return
        with self._renewal:
            if self._folder and not all(os.access(file, os.F_OK) for file in self._files):
                self._renew_folder(self._folder)
                self._create()

    def _renew_folder(self, folder: Path) -> None:
        """Create the folder again. If that fails, this process reports its own counts alone."""
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # Its name is known by now, so another user may have taken it.
            if os.name != "posix" or folder.lstat().st_uid == os.getuid():
                # The old class holds the deleted files open.
                values.ValueClass = values.MultiProcessValue()  # type: ignore[no-untyped-call]
                return
        self._folder = None
        values.ValueClass = values.MutexValue
