"""Makes app/stats/law_table.json: python -m benchmarks.simulate_law FOLDER [SEARCH]

It fits clean Gaussian tables of many random sizes and supports, then smooths the results with a
Gaussian process. FOLDER keeps the simulated cells, so that a run can be resumed or split by search.
A full run takes about an hour of one core. Run it again whenever the subset search changes.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import special
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from app.stats import law_table
from app.stats.gaussian import Gaussian
from app.stats.mcd.reweighting import inliers, reweighted_covariance
from app.stats.mcd.search import find_support, support_size
from app.stats.mcd.stock import stock_support
from app.stats.moments import Moments

CELLS = {"fast": 900, "sklearn": 600}
NEW_ROWS = 60_000


def draw_cell(rng: np.random.Generator) -> tuple[int, int, float]:
    while True:
        p = int(np.exp(rng.uniform(0, np.log(101 if rng.random() < 0.9 else 200))))
        crowding = rng.uniform(0.04, 0.72 if rng.random() < 0.8 else 0.95) ** 2
        fraction = float(rng.choice([0.5, 0.75, 1, rng.uniform(0.5, 1)], p=[0.22, 0.33, 0.08, 0.37]))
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


def simulate(search: str, index: int) -> dict:
    rng = np.random.default_rng([index, len(search)])
    n, p, fraction = draw_cell(rng)
    size, count = support_size(n, p, fraction), fit_count(search, n, p)
    fits = []
    for seed in range(count):
        rows = rng.normal(size=(n, p))
        if search == "fast":
            subset = find_support(rows, Gaussian.of(Moments.of(rows)), fraction).subset
        else:
            subset = stock_support(rows, size, seed)
        kept = Moments.of(rows, inliers(rows, Moments.of(rows, subset), size / n))
        fit = Gaussian(kept.mean, reweighted_covariance(kept, p))
        new = fit.squared_distances(rng.normal(size=(max(NEW_ROWS // count, 200), p)))
        errors = [np.trace(fit.covariance) / p, np.linalg.slogdet(fit.covariance)[1] / p, fit.mean @ fit.mean / p]
        fits.append((new, fit.squared_distances(rows), errors))
    new, training, errors = map(np.array, zip(*fits, strict=True))
    resamples = [np.arange(count), *rng.integers(count, size=(20, count))]
    values = np.array([summarize(new[each], training[each], errors[each], n, p) for each in resamples])
    return {"n": n, "p": p, "size": size, "values": values[0].tolist(), "errors": values[1:].std(axis=0).tolist()}


def summarize(new: np.ndarray, training: np.ndarray, errors: np.ndarray, n: int, p: int) -> np.ndarray:
    """The logarithms of a `law_table.Behaviour`, with the quantiles relative to chi-square's."""
    quantiles = [np.quantile(squares, 1 - law_table.TAILS, method="median_unbiased") for squares in (new, training)]
    bias, log_volume, squared_mean = errors.mean(axis=0)
    # The degrees of freedom of the Wishart matrix that loses as much volume.
    degrees = np.geomspace(p - 0.9, 1e7, 400)
    losses = np.log(degrees / 2) - special.digamma((degrees[:, None] - np.arange(p)) / 2).mean(axis=1)
    wishart = np.exp(np.interp(-np.log(max(np.log(bias) - log_volume, 1e-9)), -np.log(losses), np.log(degrees)))
    ratios = np.ravel(quantiles / special.chdtri(p, law_table.TAILS))
    return np.log([*ratios, bias, 1 / (n * squared_mean), wishart / (n - 1)])


def cells(folder: Path, search: str) -> list[dict]:
    with (folder / f"{search}.jsonl").open("a+", buffering=1) as file:
        file.seek(0)
        done = [json.loads(line) for line in file]
        for index in range(len(done), CELLS[search]):
            done.append(simulate(search, index))
            print(json.dumps(done[-1]), file=file)
    return done


def smoothed(simulated: list[dict]) -> np.ndarray:
    """The table for one search: every output at every grid point."""
    points = np.array([law_table.coordinates(cell["n"], cell["p"], cell["size"]) for cell in simulated])
    values, errors = (np.array([cell[name] for cell in simulated]) for name in ("values", "errors"))
    # All but the two efficiencies fade as n grows.
    scales = np.ones(values.shape)
    scales[:, :-2] = [[law_table.smallness(cell["p"], cell["size"])] for cell in simulated]
    grid = np.stack(np.meshgrid(*law_table.AXES, indexing="ij"), axis=-1).reshape(-1, 3)
    outputs = []
    for value, error, scale in zip(values.T, errors.T, scales.T, strict=True):
        kernel = ConstantKernel() * Matern([0.3, 0.6, 1.0], (0.05, 20), nu=2.5)
        # A bootstrap understates the error of a far quantile, and tiny tables vary by whole rows.
        noise = ((1.2 * error + 0.002) / scale) ** 2 + (0.3 * points[:, 0] ** 6 * (1 + value / scale)) ** 2
        process = GaussianProcessRegressor(kernel, alpha=noise).fit(points, value / scale)
        outputs.append(process.predict(grid))
    return np.column_stack(outputs)


def main(folder: Path, search: str | None) -> None:
    if search:
        cells(folder, search)
        return
    tables = {each: (smoothed(cells(folder, each)) * 1000).round().astype(int).ravel().tolist() for each in CELLS}
    Path(law_table.__file__).with_suffix(".json").write_text(json.dumps(tables, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
