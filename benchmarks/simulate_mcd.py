"""Makes mahal/cutoffs/simulated_table.json: python -m benchmarks.simulate_mcd FOLDER [SEARCH]

It fits clean Gaussian tables of many random sizes and supports, then smooths the results with a
Gaussian process. FOLDER keeps the simulated cells, so that a run can be resumed or split by search.
A full run takes about 90 minutes of one core. Run it again, with an empty FOLDER, whenever the
subset search changes. The table keeps a fingerprint of the search, so that a test can tell.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy import special
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.cutoffs import simulated_table
from mahal.cutoffs.simulated import fewest_calibrated_rows
from mahal.densities.gaussian.mcd.reweighting import inliers, reweighted_covariance
from mahal.densities.gaussian.mcd.search import find_support, half_size, support_size
from mahal.densities.gaussian.mcd.sklearn_search import sklearn_support

SEARCHES = "fast", "sklearn"
# The later cells trim little, and also tell kept rows from rejected ones.
PLAIN_CELLS, RANDOM_CELLS = 1000, 1400
# Last come the smallest tables that the table must fit, where one row more or less changes much.
TINY = [
    (n, p, size / n)
    for p in (1, 2, 3)
    for n in range(fewest_calibrated_rows(p), 2 * p + 11)
    for size in range(half_size(n, p), n + 1)
]
CELLS = RANDOM_CELLS + len(TINY)
NEW_ROWS = 60_000
# (search, n, p, support fraction). The first have a clear optimum. The wide ones have many local optima,
# so that nearly any change to the starts or the steps shows. The long ones go through the samples.
FINGERPRINT_CELLS = [
    ("fast", 14, 2, 0.5),
    ("fast", 60, 2, 0.75),
    ("fast", 40, 10, 0.5),
    ("fast", 100, 20, 0.75),
    ("fast", 200, 30, 0.5),
    ("fast", 400, 10, 0.5),
    ("fast", 1200, 6, 0.5),
    ("fast", 1000, 25, 0.75),
    ("fast", 6000, 8, 0.5),
    ("sklearn", 60, 5, 0.75),
]
FINGERPRINT_SEEDS = 3


def draw_cell(rng: np.random.Generator, *, trims_little: bool) -> tuple[int, int, float]:
    while True:
        p = int(np.exp(rng.uniform(0, np.log(101 if rng.random() < 0.9 else 200))))
        crowding = rng.uniform(0.04, 0.72 if rng.random() < 0.8 else 0.95) ** 2
        fraction = float(rng.choice([0.5, 0.75, 1, rng.uniform(0.5, 1)], p=[0.22, 0.33, 0.08, 0.37]))
        if trims_little:
            fraction = min(rng.uniform(0.84, 1.05), 1)
        n = round((p + 1) / crowding / fraction - (p if fraction == 0.5 else 0))
        if max(p + 2, 1.4 * p) <= n <= 8000:
            return n, p, fraction


def fit_count(search: str, n: int, p: int) -> int:
    """About two seconds' worth."""
    if search == "fast":
        milliseconds = 1 + 0.4 * p + min(n, 3000) * (0.002 + p**2 * 6e-6)
    else:
        milliseconds = 0.2 if p == 1 else (12 + p**2 * 0.015 + n * p * 0.001) * (1 if n <= 500 else 5 + n / 600)
    return int(np.clip(2000 / milliseconds, 6, 2000))


def fitted(search: str, rows: np.ndarray, fraction: float, seed: int) -> tuple[Moments, np.ndarray, Gaussian]:
    """The raw subset's moments, the rows that the reweighting keeps, and the estimate."""
    n, p = rows.shape
    size = support_size(n, p, fraction)
    if search == "fast":
        subset = find_support(rows, Gaussian.of(Moments.of(rows)), fraction).subset
    else:
        subset = sklearn_support(rows, size, seed)
    raw = Moments.of(rows, subset)
    is_kept = inliers(rows, raw, size / n)
    kept = Moments.of(rows, is_kept)
    return raw, is_kept, Gaussian(kept.mean, reweighted_covariance(kept, p))


def fingerprint() -> dict[str, list[float]]:
    """The log-determinants of the raw and the reweighted covariance of some seeded Gaussian tables."""
    results = {}
    for (search, n, p, fraction), seed in product(FINGERPRINT_CELLS, range(FINGERPRINT_SEEDS)):
        # Unlike Generator's, RandomState's stream is the same in every release of NumPy.
        raw, _, fit = fitted(search, np.random.RandomState(seed).normal(size=(n, p)), fraction, seed)
        logs = np.linalg.slogdet([raw.covariance, fit.covariance])[1]
        results[f"{search} n={n} p={p} fraction={fraction} seed={seed}"] = logs.round(5).tolist()
    return results


def simulate(search: str, index: int) -> dict:
    rng = np.random.default_rng([index, len(search)])
    if index < RANDOM_CELLS:
        n, p, fraction = draw_cell(rng, trims_little=index >= PLAIN_CELLS)
    else:
        n, p, fraction = TINY[index - RANDOM_CELLS]
    size, count = support_size(n, p, fraction), fit_count(search, n, p) * (1 if index < RANDOM_CELLS else 4)
    fits = []
    for seed in range(count):
        rows = rng.normal(size=(n, p))
        _, is_kept, fit = fitted(search, rows, fraction, seed)
        new = fit.squared_distances(rng.normal(size=(max(NEW_ROWS // count, 200), p)))
        fits.append((new, fit.squared_distances(rows), is_kept))
    new, training, are_kept = map(np.array, zip(*fits, strict=True))
    resamples = [np.arange(count), *rng.integers(count, size=(20, count))]
    values = np.array([summarize(new[each], training[each], p) for each in resamples])
    if index >= PLAIN_CELLS and size > 0.78 * n and np.count_nonzero(~are_kept) >= 25:
        values = np.hstack([values, [summarize_parts(training[each], are_kept[each], p, size) for each in resamples]])
    return {"n": n, "p": p, "size": size, "values": values[0].tolist(), "errors": values[1:].std(axis=0).tolist()}


def summarize(new: np.ndarray, training: np.ndarray, p: int) -> np.ndarray:
    """The logarithms of the first two fields of `SimulatedQuantiles`, relative to their `references`."""
    quantiles = [
        np.quantile(squares, 1 - simulated_table.TAILS, method="median_unbiased") for squares in (new, training)
    ]
    return np.log(quantiles / special.chdtri(p, simulated_table.TAILS)).ravel()


def summarize_parts(training: np.ndarray, are_kept: np.ndarray, p: int, size: int) -> np.ndarray:
    """The last three fields, likewise."""
    kept = np.quantile(training[are_kept], 1 - simulated_table.KEPT_TAILS, method="median_unbiased")
    rejected = np.quantile(training[~are_kept], 1 - simulated_table.REJECTED_TAILS, method="median_unbiased")
    parts = np.r_[1 - are_kept.mean(), kept, rejected]
    return np.log(parts / simulated_table.references(training.shape[1], p, size)[-len(parts) :])


def cells(folder: Path, search: str) -> list[dict]:
    with (folder / f"{search}.jsonl").open("a+", buffering=1) as file:
        file.seek(0)
        done = [json.loads(line) for line in file]
        for index in range(len(done), CELLS):
            done.append(simulate(search, index))
            print(json.dumps(done[-1]), file=file)
    return done


def smoothed(simulated: list[dict], output: int) -> np.ndarray:
    """One output at every point of the table's grid."""
    known = [cell for cell in simulated if output < len(cell["values"])]
    points = np.array([simulated_table.coordinates(cell["n"], cell["p"], cell["size"]) for cell in known])
    units = np.array([simulated_table.unit(cell["p"], cell["size"]) for cell in known])
    values, errors = (np.array([cell[name][output] for cell in known]) / units for name in ("values", "errors"))
    # A bootstrap understates the error of a far quantile, and tiny tables vary by whole rows.
    noise = (1.2 * errors + 0.002 / units) ** 2 + (0.3 * points[:, 0] ** 6 * (1 + values)) ** 2
    kernel = ConstantKernel() * Matern([0.3, 0.6, 1.0], (0.05, 20), nu=2.5)
    grid = np.stack(np.meshgrid(*simulated_table.AXES, indexing="ij"), axis=-1).reshape(-1, 3)
    predicted = GaussianProcessRegressor(kernel, alpha=noise).fit(points, values).predict(grid)
    return np.where((len(known) == len(simulated)) | (grid[:, 2] < 0.7), predicted, 0)


def table(simulated: list[dict]) -> list[int]:
    outputs = np.column_stack([smoothed(simulated, output) for output in range(simulated_table.ENDS[-1])])
    return (outputs * 1000).round().astype(int).ravel().tolist()


def main(folder: Path, search: str | None) -> None:
    if search:
        cells(folder, search)
        return
    tables = {each: table(cells(folder, each)) for each in SEARCHES} | {"fingerprint": fingerprint()}
    Path(simulated_table.__file__).with_suffix(".json").write_text(json.dumps(tables, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
