"""How often clean Gaussian rows are flagged: `python -m benchmarks.calibration`.

The MCD's simulation drew its sizes at random from other seeds, so these cases are new to it.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
from scipy import stats
from sklearn.covariance import MinCovDet

from benchmarks.measuring import print_table
from tests.shortcuts import detect, score

ALPHAS = np.array([0.05, 0.025, 0.01, 0.001])
SECONDS = 15
HALF, STOCK = {"support_fraction": 0.5}, {"search": "sklearn"}
CASES = [
    *(
        (n, p, {"method": "mcd"})
        for n, p in [(8, 1), (11, 2), (30, 5), (100, 10), (500, 10), (65, 20), (500, 50), (305, 100)]
    ),
    *((n, p, HALF) for n, p in [(14, 3), (77, 1), (35, 10), (333, 17), (2100, 40)]),
    *((n, p, {"support_fraction": share}) for n, p, share in [(53, 4, 0.62), (150, 33, 0.9), (26, 7, 1)]),
    *((30, 5, STOCK), (100, 10, STOCK | HALF), (190, 60, STOCK), (700, 12, STOCK)),
    *((30, 5, {"method": "classical"}), (60, 200, {"method": "shrinkage"})),
]


def ratios(rng: np.random.Generator, n: int, p: int, options: dict) -> tuple[int, np.ndarray, np.ndarray]:
    """The flagged shares of new and of training rows, over alpha, in as many fits as time allows."""
    shares, deadline = [], time.process_time() + SECONDS
    while time.process_time() < deadline:
        training = detect(rng.normal(size=(n, p)), **options)
        new = score(training.model, rng.normal(size=(600, p)))
        shares.append([(each.p_value[:, None] < ALPHAS).mean(axis=0) for each in (new, training)])
    return len(shares), *np.mean(shares, axis=0) / ALPHAS


def stock_ratio(rng: np.random.Generator, n: int, p: int) -> float:
    fits = (MinCovDet().fit(rng.normal(size=(n, p))) for _ in range(30 if n * p < 2000 else 4))
    flagged = [each.mahalanobis(rng.normal(size=(2000, p))) > stats.chi2.isf(0.025, p) for each in fits]
    return float(np.mean(flagged) / 0.025)


def rows(rng: np.random.Generator) -> Iterator[list[object]]:
    for n, p, options in CASES:
        fits, *both = ratios(rng, n, p, options)
        label = ", ".join(f"{name}={value}" for name, value in options.items()) or "default"
        texts = [" ".join(f"{ratio:.2f}" for ratio in each) for each in both]
        yield [f"{n} × {p}", label, f"{fits:,}", *texts, stock_ratio(rng, n, p) if options == {"method": "mcd"} else ""]


def main() -> None:
    warnings.simplefilter("ignore")
    title = f"Flagged share ÷ alpha, at alpha {', '.join(map(str, ALPHAS))}"
    header = ["Table", "Options", "Fits", "New rows", "Training rows", "scikit-learn, new rows at 0.025"]
    print_table(title, header, rows(np.random.default_rng(2027)))


if __name__ == "__main__":
    main()
