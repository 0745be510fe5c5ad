"""Start-up, memory and latency under load: `python -m benchmarks.operations [SOAK_SECONDS]`."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from app.registry import Registry
from app.service import catalog
from app.tables import write_json, write_table
from benchmarks.measuring import print_table, seconds
from tests.servers import Server, mahal
from tests.shortcuts import fit

Row = tuple[str, str]
RNG = np.random.default_rng(3)


def megabytes(server: Server) -> float:
    return psutil.Process(server.process.pid).memory_info().rss / 1e6


def as_table(rows: np.ndarray, form: str) -> bytes:
    if form == "json":
        return write_json({"data": rows})
    return write_table({f"x{at + 1}": column for at, column in enumerate(rows.T)}, form, {})


def start_up(database: str, label: str) -> Row:
    began = time.perf_counter()
    with Server(database) as server:
        return f"Start, {label}", f"ready in {time.perf_counter() - began:.2f} s, {megabytes(server):.0f} MB"


def store_models(database: str, count: int) -> None:
    registry, model = Registry(database, bytes), fit(RNG.normal(size=(500, 10)))
    for number in range(count):
        catalog.save(registry, f"m{number}", model)
    registry.close()


def scores_during_a_fit(server: Server, form: str, folder: Path) -> Row:
    (folder / "rows").write_bytes(as_table(RNG.normal(size=(1_000_000, 10)).round(9), form))
    model, row, waits = server.fit(RNG.normal(size=(500, 10))), write_json([[0] * 10]), []
    # From another process, so that this one's own sending does not count as the service's delay.
    command = ["curl", "-sSf", "--noproxy", "*", "-T", folder / "rows", "-XPOST", f"{server.url}/api/v1/models/big/fit"]
    for _ in range(3):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as fitting:
            while fitting.poll() is None:
                waits.append(seconds(partial(server.score, model, row), 0))
                time.sleep(0.002)
        assert not fitting.returncode
    p99, worst = np.percentile(waits, [99, 100]) * 1000
    return f"One-row scores during a 1,000,000 × 10 fit from {form}", f"p99 {p99:.0f} ms, worst {worst:.0f} ms"


def twenty_fits(label: str, body: bytes) -> Row:
    def send(server: Server) -> int:
        pieces = (body[at : at + 2**20] for at in range(0, len(body), 2**20))
        headers = {"content-length": str(len(body))}
        return server.http.post("/api/v1/models/m/fit", content=pieces, headers=headers, timeout=900).status_code

    with Server() as server, ThreadPoolExecutor(20) as pool:
        replies, peak = [pool.submit(send, server) for _ in range(20)], 0.0
        while not all(map(Future.done, replies)):
            peak = max(peak, megabytes(server))
            time.sleep(0.01)
    statuses = ", ".join(
        f"{count} × {status}" for status, count in sorted(Counter(map(Future.result, replies)).items())
    )
    return f"Twenty fits at once, {label}", f"peak {peak / 1000:.1f} GB; {statuses}"


def soak(server: Server, duration: float) -> Row:
    rows = RNG.normal(size=(20_000, 10))
    small, one = as_table(rows[:500], "csv"), as_table(rows[:1], "json")
    server.fit(small, name="soak")
    requests = [
        *[("models/soak/score", one)] * 20,
        *[(f"models/soak/score?format={form}", as_table(rows, form)) for form in ("json", "csv", "arrow", "parquet")],
        *[(f"models/soak/{route}", small) for route in ("fit", "drift", "whiten", "score?explain=true")],
        *[(path, small) for path in ("detect", "detect?format=svg", "distances", "models/soak/update")],
    ]
    deadline = time.monotonic() + duration

    def work() -> Counter[bool]:
        outcomes: Counter[bool] = Counter()
        while time.monotonic() < deadline:
            outcomes.update(server.http.post(f"/api/v1/{path}", content=body).is_success for path, body in requests)
        return outcomes

    with ThreadPoolExecutor(3) as pool:
        workers, sizes = [pool.submit(work) for _ in range(3)], []
        for _ in range(50):
            time.sleep(duration / 50)
            sizes.append(megabytes(server))
    outcomes = sum(map(Future.result, workers), Counter())
    trend = ", ".join(f"{np.median(fifth):.0f}" for fifth in np.split(np.array(sizes), 5))
    return (
        f"{duration:.0f} s of mixed load",
        f"{outcomes.total():,} requests, {outcomes[False]} failed; MB by fifths: {trend}",
    )


def rows(folder: Path, soak_seconds: float) -> Iterator[Row]:
    yield "`mahal --help`", f"{seconds(partial(mahal, '--help')):.2f} s"
    yield start_up(f"sqlite:///{folder}/empty.db", "no models")
    store_models(f"sqlite:///{folder}/many.db", 10_000)
    yield start_up(f"sqlite:///{folder}/many.db", "10,000 models")
    with Server(f"sqlite:///{folder}/empty.db") as server:
        for form in "json", "csv", "parquet":
            yield scores_during_a_fit(server, form, folder)
    yield twenty_fits("255 MiB of JSON each", as_table(RNG.normal(size=(1_345_000, 10)), "json"))
    yield twenty_fits(
        "100 million cells of Parquet each", as_table(RNG.integers(500, size=(10**7, 10), dtype=np.int16), "parquet")
    )
    with Server(f"sqlite:///{folder}/soak.db") as server:
        yield soak(server, soak_seconds)


def main(soak_seconds: float = 300) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table("Operations", ["Case", "Result"], rows(Path(folder), soak_seconds))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
