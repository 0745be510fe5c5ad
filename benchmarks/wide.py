"""Robust PCA beside rrcov's PcaHubert: `python -m benchmarks.wide`. It needs R with rrcov."""

import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table, seconds
from tests.library.real import band, public, spectra
from tests.shortcuts import detect, fit, score

TIMED = """
shape <- as.integer(commandArgs(TRUE)[2:3])
x <- matrix(readBin(commandArgs(TRUE)[1], "double", prod(shape)), shape[1], byrow = TRUE)
times <- c()
while (sum(times) < 2 && length(times) < 30) times <- c(times, system.time(rrcov::PcaHubert(x))[["elapsed"]])
cat(min(times))
"""
OCTANE = """
data(octane, package = "rrcov")
write.table(t(which(!rrcov::PcaHubert(octane[, -1], k = 2)@flag)), row.names = FALSE, col.names = FALSE)
write.table(octane[, -1], row.names = FALSE, col.names = FALSE)
"""


def in_r(script: str, *arguments: object) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".R") as file:
        print(script, file=file, flush=True)
        return subprocess.check_output(["Rscript", file.name, *map(str, arguments)], text=True)


def flag_rows(rng: np.random.Generator) -> Iterator[list[object]]:
    theirs, *lines = in_r(OCTANE).splitlines()
    yield ["Octane: samples flagged", " ".join(map(str, detect(np.loadtxt(lines)).outliers + 1))]
    yield ["The same by PcaHubert with 2 components", theirs]
    for n in 13, 30, 80, 300:
        shares = [score(fit(spectra(rng, n)), spectra(rng, 200)).is_outlier.mean() for _ in range(60)]
        yield [f"Clean new spectra flagged, after a fit of {n} × 400", f"{np.mean(shares):.1%}"]
    meats, shares = public("modeldata/meats").filter(like="x_").to_numpy(), []
    for _ in range(60):
        baseline, new = np.split(rng.permutation(meats), [80])
        model = fit(baseline)
        shares.append([score(model, new + band(100, height)).is_outlier.mean() for height in (0, 0.05)])
    for name, share in zip(["flagged", "caught with a band of 0.05"], np.mean(shares, axis=0), strict=True):
        yield [f"New meats spectra {name}, after a fit of 80 × 100", f"{share:.1%}"]


def speed_rows(rng: np.random.Generator) -> Iterator[list[object]]:
    for n, p in (39, 226), (200, 1000), (2000, 5000):
        rows = spectra(rng, n, p)
        rows[: n // 6] += band(p, 0.2)
        with tempfile.TemporaryDirectory() as folder:
            rows.tofile(path := Path(folder, "rows"))
            theirs = float(in_r(TIMED, path, n, p))
        own = seconds(partial(fit, rows))
        yield [f"{n:,} × {p:,}", own * 1000, theirs * 1000, theirs / own]


def main() -> None:
    warnings.simplefilter("ignore")
    print_table("Wide tables, alpha 0.025", ["Case", "Result"], flag_rows(np.random.default_rng(15)))
    print_table(
        "Robust PCA's speed", ["Table", "ms", "PcaHubert: ms", "× its speed"], speed_rows(np.random.default_rng(16))
    )


if __name__ == "__main__":
    main()
