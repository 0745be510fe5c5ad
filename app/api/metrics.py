"""Prometheus metrics. Labels hold route patterns and statuses, never a name that a caller chose."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})
_SECONDS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        requests = Counter("mahal_requests", "Requests answered.", ["method", "route", "status"], registry=registry)
        seconds = Histogram(
            "mahal_request_duration_seconds",
            "Time to answer.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._scored = Counter("mahal_rows_scored", "Rows scored, by score, detect and infer.", registry=registry)
        self._flagged = Counter("mahal_rows_flagged", "Rows flagged as outliers.", registry=registry)

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        method = method if method in _METHODS else "other"
        self._requests(method, route, status).inc()
        self._seconds(method, route).observe(seconds)

    def count_rows(self, scored: int, flagged: int) -> None:
        self._scored.inc(scored)
        if flagged:
            self._flagged.inc(flagged)

    def exposition(self) -> bytes:
        if not os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        multiprocess.MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)
