"""The MCD search beside scikit-learn's and robustbase's: `python -m benchmarks.mcd`.

It needs Rscript with robustbase 0.99 or later, on the PATH or named in RSCRIPT.
"""

import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.covariance import MinCovDet

from benchmarks.contamination import KINDS, contaminated
from benchmarks.measuring import print_table, seconds
from benchmarks.robustbase import cov_mcd
from mahal.densities.gaussian.mcd.fitting import Search, fit_mcd
from tests.naive import log_determinant
from tests.shortcuts import fit, robustbase

SIZES = {
    "20 to 50": [(20, 1), (20, 3), (25, 6), (50, 2), (50, 12)],
    "100 to 500": [(100, 1), (100, 4), (120, 25), (250, 8), (300, 50), (500, 3)],
    "1,000 to 5,000": [(1000, 2), (1000, 15), (1500, 50), (5000, 6)],
    "20,000 to 100,000": [(20_000, 10), (100_000, 3)],
}
MIXES = [("shifted", 0.0), *((kind, share) for kind in KINDS for share in (0.1, 0.25, 0.4))]
TIMED = [(200, 5), (1000, 10), (10_000, 10), (100_000, 10), (10_000, 50), (1_000_000, 10), (10_000_000, 10)]


def objective(rows: np.ndarray, mean: np.ndarray, covariance: np.ndarray, size: int) -> float:
    """The log-determinant of the rows nearest to a raw estimate."""
    if not len(mean):
        return np.inf
    centred = rows - mean
    squares = (centred * np.linalg.solve(covariance, centred.T).T).sum(axis=1)
    return log_determinant(rows[squares.argsort()[:size]])


def excesses(jobs: list[tuple[np.ndarray, float]]) -> Iterator[float]:
    """How far our log-determinant lies above the better peer's, at robustbase's support."""
    for (rows, _), peer in zip(jobs, cov_mcd(jobs), strict=True):
        size = peer.support_size
        fraction = (size + 0.5) / len(rows)
        ours = fit_mcd(rows, Search(support_fraction=fraction)).support.subset
        stock = MinCovDet(support_fraction=fraction, random_state=0).fit(rows / rows.std(axis=0)).raw_support_
        assert ours.sum() == size
        best = min(log_determinant(rows[stock]), objective(rows, peer.raw_mean, peer.raw_covariance, size))
        yield log_determinant(rows[ours]) - best


def objective_rows(rng: np.random.Generator) -> Iterator[list[object]]:
    groups = {
        f"{label} rows": [(contaminated(rng, *size, *mix), rng.choice([0.5, 0.75])) for size in sizes for mix in MIXES]
        for label, sizes in SIZES.items()
    }
    classics = "hbk", "wood", "bushfire", "milk", "starsCYG"
    groups[", ".join(classics)] = [(robustbase(name), alpha) for name in classics for alpha in (0.5, 0.75)]
    for label, jobs in groups.items():
        excess = np.array(list(excesses(jobs)))
        yield [
            label,
            len(jobs),
            f"{np.mean(excess <= 0.02):.1%}",
            f"{np.mean(excess < -0.02):.1%}",
            f"{excess.max():.3f}",
        ]


def speed_rows(rng: np.random.Generator) -> Iterator[list[object]]:
    for n, p in TIMED:
        rows = contaminated(rng, n, p)
        ours = seconds(partial(fit, rows), 2)
        stock = seconds(partial(MinCovDet(random_state=0).fit, rows)) / ours if n <= 10**5 else "not run"
        in_r: list[object] = ["not run"] * 2
        if n <= 10**6:
            peer = cov_mcd([(rows, 0.5)], repeats=3)[0].seconds
            in_r = [peer / ours, peer / seconds(partial(fit, rows, method="mcd"), 2)]
        tracemalloc.start()
        fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield [f"{n:,} × {p}", ours * 1000, stock, *in_r, peak / rows.nbytes if n >= 10**5 else ""]


def main() -> None:
    warnings.simplefilter("ignore")
    header = ["Table", "Default fit, ms", "× scikit-learn", "× covMcd", "method=mcd: × covMcd", "Peak memory ÷ input"]
    print_table("MCD speed", header, speed_rows(np.random.default_rng(7)))
    header = ["Tables", "Count", "At most 0.02 above the better peer", "Over 0.02 below both", "Worst excess"]
    print_table("MCD log-determinant", header, objective_rows(np.random.default_rng(8)))


if __name__ == "__main__":
    main()
