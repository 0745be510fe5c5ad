"""Start-up, memory and latency under load: `python -m benchmarks.operations [SOAK_SECONDS]`."""

import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil

from app.api import catalog
from app.registry import Registry
from benchmarks.measuring import print_table, seconds
from mahal.tables import write_json, write_table
from tests.servers import Server, mahal, wait_until
from tests.shortcuts import fit

Row = tuple[str, str]
LOAD_SECONDS = 10
STREAMS_A_MODEL = 500
RNG = np.random.default_rng(3)


def megabytes(server: Server) -> float:
    """Of the server and its workers, with shared pages counted once."""
    root, total = psutil.Process(server.process.pid), 0
    for process in root, *root.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def as_table(rows: np.ndarray, form: str) -> bytes:
    if form == "json":
        return write_json({"data": rows})
    return write_table({f"x{at + 1}": column for at, column in enumerate(rows.T)}, form, {})


def start_up(database: str, label: str) -> Row:
    began = time.perf_counter()
    with Server(database) as server:
        ready = time.perf_counter() - began
        server.detect(RNG.normal(size=(30, 2)))
        first = time.perf_counter() - began
        return f"Start, {label}", f"ready in {ready:.1f} s, first detect by {first:.1f} s, {megabytes(server):.0f} MB"


def store_models(database: str, count: int) -> None:
    registry, draft = Registry(database, bytes), catalog.draft_of(fit(RNG.normal(size=(500, 10))))
    for number in range(count):
        registry.add(f"m{number}", partial(draft.finished, f"m{number}"))
    registry.close()


def scrape(database: str, count: int) -> Row:
    """Store `count` streams, and time a scrape, and a row that is scored while scrapes follow one another."""
    model = fit(RNG.normal(size=(500, 3)), series=True)
    stream = model.stream()
    stream.score(RNG.normal(size=(100, 3)))
    with closing(Registry(database, bytes)) as registry:
        for number in range(count):
            name = f"m{number // STREAMS_A_MODEL}"
            if number % STREAMS_A_MODEL == 0:
                registry.add(name, partial(catalog.draft_of(model).finished, name))
            registry.streams.swap(name, 1, f"s{number}", None, stream.state)
    with Server(database) as server, ThreadPoolExecutor(1) as pool:
        assert server.http.get("/metrics").text.count("mahal_stream_in_episode{") == count
        command = ["curl", "-s", "--noproxy", "*", f"{server.url}/metrics"]
        fetch = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        score = partial(server.score, server.fit(RNG.normal(size=(500, 3))), [[0, 0, 0]])
        scrapes, waits = pool.submit(lambda: [seconds(fetch, 0) for _ in range(20)]), []
        while not scrapes.done():
            waits.append(1000 * seconds(score, 0))
            time.sleep(0.002)
    finding = (
        f"{np.median(scrapes.result()):.2f} s; a row scored meanwhile has a p99 of {np.percentile(waits, 99):.0f} ms"
    )
    return f"A scrape of {count:,} streams", finding


def grouped(n_groups: int, size: int, p: int) -> np.ndarray:
    return np.column_stack([RNG.normal(size=(n_groups * size, p)).round(5), np.arange(n_groups * size) % n_groups])


def small_requests(server: Server) -> dict[str, Callable[[], object]]:
    row, named = RNG.normal(size=(1, 10)) + 9, {f"x{at + 1}": 9 for at in range(11)}
    plain, few = server.fit(RNG.normal(size=(500, 10))), server.fit(grouped(10, 100, 10), group_by="x11")
    many = server.fit(grouped(3000, 20, 10), group_by="x11", method="classical")
    return {
        "Probe": partial(server.http.get, "/healthz"),
        "One row": partial(server.score, plain, row),
        "Its own of 10 groups, explained": partial(server.score, few, named, explain=True),
        "Nearest of 3,000 groups": partial(server.score, many, row),
        "One row as Arrow": partial(server.score, plain, as_table(row, "arrow")),
    }


def loads(server: Server) -> Iterator[tuple[str, str, bytes, int]]:
    """Each one's name, path and body, and how many clients send it."""
    for form in "json", "csv", "parquet":
        body = as_table(RNG.normal(size=(1_000_000, 10)).round(9), form)
        yield f"Fits of 1,000,000 × 10, {form}", "models/big/fit", body, 1
    yield "Four fits of 3,000 groups", "models/groups/fit?group_by=x4", as_table(grouped(3000, 35, 3), "csv"), 4
    yield "Records with 9,999 different keys", "detect", write_json([{f"k{at}": 1} for at in range(9999)]), 4
    yield "A CSV of 9,999 columns", "detect", as_table(RNG.integers(9, size=(10, 9999)), "csv"), 4
    server.fit(RNG.normal(size=(1500, 1000)), name="wide", method="classical")
    sparse = np.where(RNG.random((100, 1000)) < 0.95, np.nan, 1)
    yield "Scores of 100 × 1,000, 95% empty", "models/wide/score", as_table(sparse, "json"), 4
    yield "Updates", "models/big/update", as_table(RNG.normal(size=(100, 10)), "json"), 4
    yield "Reports", "detect?format=html", as_table(RNG.normal(size=(1000, 10)), "csv"), 4


def waits_under_load(server: Server, requests: dict[str, Callable[[], object]], folder: Path) -> Iterator[list[object]]:
    for request in requests.values():
        request()
    for label, path, body, n_clients in loads(server):
        (folder / "body").write_bytes(body)
        # From other processes, so that this one's own sending does not count as the service's delay.
        command = ["curl", "-s", "--noproxy", "*", "-T", folder / "body", "-XPOST", f"{server.url}/api/v1/{path}"]
        deadline, waits = time.monotonic() + LOAD_SECONDS, defaultdict(list)

        def send(command: list[object] = command, deadline: float = deadline) -> None:
            while time.monotonic() < deadline:
                subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

        with ThreadPoolExecutor(n_clients) as pool:
            clients = [pool.submit(send) for _ in range(n_clients)]
            while not all(map(Future.done, clients)):
                for name, request in requests.items():
                    waits[name].append(seconds(request, 0))
                    time.sleep(0.002)
        yield [label, *(1000 * float(np.percentile(each, 99)) for each in waits.values())]


def hang_up(server: Server) -> Row:
    body = as_table(RNG.integers(100, size=(200_000, 40), dtype=np.int8), "parquet")
    with suppress(httpx.ReadTimeout):
        server.http.post("/api/v1/detect?method=classical&lof=5", content=body, timeout=3)
    began, processes = time.perf_counter(), psutil.Process(server.process.pid).children(recursive=True)
    wait_until(lambda: not all(map(psutil.Process.is_running, processes)))
    return "A client hangs up on a long job", f"its worker is gone after {time.perf_counter() - began:.2f} s"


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
    yield scrape(f"sqlite:///{folder}/streams.db", 10_000)
    with Server(f"sqlite:///{folder}/empty.db") as server:
        yield hang_up(server)
    yield twenty_fits("255 MiB of JSON each", as_table(RNG.normal(size=(1_345_000, 10)), "json"))
    yield twenty_fits(
        "100 million cells of Parquet each", as_table(RNG.integers(500, size=(10**7, 10), dtype=np.int16), "parquet")
    )
    with Server(f"sqlite:///{folder}/soak.db") as server:
        yield soak(server, soak_seconds)


def main(soak_seconds: float = 300) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with Server(f"sqlite:///{folder}/loads.db") as server:
            requests = small_requests(server)
            print_table("p99 under load, ms", ["Load", *requests], waits_under_load(server, requests, Path(folder)))
        print_table("Operations", ["Case", "Result"], rows(Path(folder), soak_seconds))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
