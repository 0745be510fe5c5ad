"""Time and memory of fitting and scoring on Dask: `python -m benchmarks.cluster [--rows N]`.

Two workers with 1 GB each work through a quarter, a half and all of the rows. The yardstick is Dask itself, reading
the same files into data frames and doing nothing with them. Starting the cluster is not timed.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

from app.cluster import fitting, scoring
from app.cluster.dataset import Dataset
from app.cluster.listing import parquet_files
from app.cluster.output import Output
from app.cluster.workers import Workers, local_cluster
from app.settings import Settings
from mahal import Model
from mahal.options import FitOptions, ScoreOptions

N_FEATURES = 10
MOST_FILE_ROWS = 1_000_000
OUTLIER_SHARE = 0.01


def write_file(number: int, folder: Path, n_rows: int) -> None:
    rng = np.random.default_rng(number)
    columns = rng.normal(size=(N_FEATURES, n_rows)) + rng.normal(size=n_rows)
    columns[0, rng.random(n_rows) < OUTLIER_SHARE] += 10
    table = pa.table({f"sensor_{at}": column for at, column in enumerate(columns)})
    pq.write_table(table, folder / f"part-{number:05}.parquet", use_dictionary=False)


def read(folder: Path, client: Client) -> None:
    # Dask answers len() from the footers, and a function that it cannot see into makes it read.
    client.compute(dd.read_parquet(folder).map_partitions(lambda frame: frame.iloc[:0])).result()


def fit(folder: Path, workers: Workers, method: str) -> Model:
    return fitting.fit(
        Dataset.open(parquet_files(folder), workers),
        FitOptions.parse([("method", method)]),
        workers,
        Settings.from_environment().cluster_sample_rows,
    )


def score(folder: Path, workers: Workers, model: Model) -> None:
    output = Output(folder.with_name("scores"))
    scoring.score(model, Dataset.open(parquet_files(folder), workers), ScoreOptions(), output, workers)


def peak_bytes() -> int:
    """This process's most resident memory since the last call (Linux)."""
    status = Path("/proc/self/status").read_text()
    pa.default_memory_pool().release_unused()  # What Dask's own reading left behind must not count.
    Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(folder: Path, workers: Workers, model: Model) -> str:
    reading = seconds(partial(read, folder, workers.client))
    workers.client.run(peak_bytes)
    classical, mcd = (seconds(partial(fit, folder, workers, method)) for method in ("classical", "mcd"))
    scored = seconds(partial(score, folder, workers, model))
    peak = max(workers.client.run(peak_bytes).values())
    shutil.rmtree(folder.with_name("scores"))
    return f"{reading:.1f} | {classical:.1f} | {classical / reading:.2f} | {mcd:.1f} | {scored:.1f} | {peak / 1e6:,.0f}"


def main(n_rows: int = 200_000_000) -> None:
    n_files = 8 * -(-n_rows // (8 * MOST_FILE_ROWS))  # So that both workers have an equal part of a quarter.
    file_rows = n_rows // n_files
    print(f"{N_FEATURES} features in files of {file_rows:,} rows, on two workers limited to 1 GB each.\n")
    print("| Rows | GB | Dask reading, s | Classical fit, s | Ratio | MCD fit, s | Score, s | A worker's peak, MB |")
    print("|--:|--:|--:|--:|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as temporary,
        local_cluster(n_workers=2, memory_limit="1GB") as cluster,
        Client(cluster) as client,
    ):
        folder, workers = Path(temporary, "rows"), Workers(client)
        folder.mkdir()
        write = partial(write_file, folder=folder, n_rows=file_rows)
        workers.map("Writing", write, range(2))
        # The first tasks pay for the workers' imports.
        model = fit(folder, workers, "mcd")
        measure(folder, workers, model)
        written = 2
        for count in n_files // 4, n_files // 2, n_files:
            workers.map("Writing", write, range(written, count))
            written, rows = count, count * file_rows
            print(f"| {rows:,} | {rows * N_FEATURES * 8 / 1e9:.1f} | {measure(folder, workers, model)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000_000)
    main(parser.parse_args().rows)
