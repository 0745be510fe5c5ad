"""How fast, and in how much memory, a table is read: `python -m benchmarks.reading [--rows N]`.

The service goes from bytes to the matrix of features. The peer only parses: bare pyarrow, or for
JSON and workbooks the obvious library. Each reading runs in a fresh process, so that its memory is its own.
"""

import argparse
import io
import tempfile
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import simdjson

from mahal.fitting.sources import choose_features
from mahal.tables import Limits, read_table, write_table

N_FEATURES = 10
# With more, openpyxl takes minutes.
MOST_WORKBOOK_ROWS = 100_000
PEERS: dict[str, tuple[str, Callable[[bytes], object]]] = {
    "CSV": ("pyarrow", lambda body: pyarrow.csv.read_csv(pa.BufferReader(body))),
    "Parquet": ("pyarrow", lambda body: pyarrow.parquet.read_table(pa.BufferReader(body))),
    "Arrow": ("pyarrow, to a matrix", lambda body: np.array(pa.ipc.open_stream(body).read_all())),
    "JSON rows": ("simdjson", lambda body: simdjson.Parser().parse(body).as_buffer(of_type="d")),
    "JSON records": ("pandas", lambda body: pd.read_json(io.BytesIO(body))),
    "JSON columns": ("pandas", lambda body: pd.read_json(io.BytesIO(body))),
    "JSON Lines": ("pandas", lambda body: pd.read_json(io.BytesIO(body), lines=True)),
    "Workbook": ("pandas with openpyxl", lambda body: pd.read_excel(io.BytesIO(body), engine="openpyxl")),
}


def bodies(n_rows: int) -> Iterator[tuple[str, bytes]]:
    rows = np.random.default_rng(0).normal(50, 10, (n_rows, N_FEATURES)).round(6)
    columns = {f"sensor_{at}": column.copy() for at, column in enumerate(rows.T)}
    frame = pd.DataFrame(columns)
    yield "CSV", write_table(columns, "csv", {})
    yield "Parquet", frame.to_parquet()
    yield "Arrow", write_table(columns, "arrow", {})
    yield "JSON rows", orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)
    yield "JSON records", frame.to_json(orient="records").encode()
    yield "JSON columns", orjson.dumps(columns, option=orjson.OPT_SERIALIZE_NUMPY)
    yield "JSON Lines", frame.to_json(orient="records", lines=True).encode()
    frame[:MOST_WORKBOOK_ROWS].to_excel(workbook := io.BytesIO(), index=False, engine="xlsxwriter")
    yield "Workbook", workbook.getvalue()


def read_features(body: bytes) -> object:
    return choose_features(read_table(body, limits=Limits(max_bytes=len(body) * 100)))


def watch(work: Callable[[], object]) -> tuple[int, float]:
    """The most memory that the work adds, and the longest that it keeps another thread waiting."""
    process, worker = psutil.Process(), threading.Thread(target=work)
    before = peak = process.memory_info().rss
    pause, last = 0.0, time.perf_counter()
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        pause = max(pause, time.perf_counter() - last)
        peak, last = max(peak, process.memory_info().rss), time.perf_counter()
    return peak - before, pause


def measure(form: str, path: Path, n_rows: int) -> str:
    body, (peer_name, peer) = path.read_bytes(), PEERS[form]
    if form == "Workbook":
        n_rows = min(n_rows, MOST_WORKBOOK_ROWS)
        form = f"Workbook, {n_rows:,} rows"
    memory, pause = watch(lambda: read_features(body))
    # The two take turns, so that a busy moment of the machine weighs on both.
    turns = [
        [timeit.timeit(lambda read=read: read(body), number=1) for read in (read_features, peer)]
        for _ in range(2 if peer_name.startswith("pandas") else 5)
    ]
    ours, theirs = np.min(turns, axis=0)
    return (
        f"| {form} | {ours * 1e3:,.0f} | {peer_name} | {theirs * 1e3:,.0f} | {ours / theirs:.2f} "
        f"| {memory / (8 * n_rows * N_FEATURES):.1f} | {pause * 1e3:.0f} |"
    )


def main(n_rows: int = 1_000_000) -> None:
    print(f"Reading {n_rows:,} rows of {N_FEATURES} features. Memory is in sizes of the float64 table.\n")
    print("| Format | Time, ms | Peer | Peer's time, ms | Ratio | Peak memory | Longest pause, ms |")
    print("|---|--:|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        path = Path(folder, "table")
        for form, body in bodies(n_rows):
            path.write_bytes(body)
            print(pool.submit(measure, form, path, n_rows).result(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    main(parser.parse_args().rows)
