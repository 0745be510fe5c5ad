"""Scoring against classes that share a covariance, beside NumPy: `python -m benchmarks.pooled`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg, stats

from benchmarks.measuring import print_table, seconds
from tests.shortcuts import fit, score


def nearest_class(n: int = 10_000, p: int = 768, k: int = 100) -> Iterator[list[object]]:
    """Every side has its factor and its whitened means ready."""
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(k, p)), np.arange(n) % k
    baseline, rows = centres[labels] + rng.normal(size=(2, n, p))
    names = [*(f"e{at}" for at in range(p)), "label"]
    model = fit(np.c_[baseline, labels], columns=names, group_by="label", pooled=True, method="classical")
    factor = np.linalg.cholesky(model.covariance)
    inverse = np.linalg.inv(factor)
    means = model.mean @ inverse.T

    def obvious(whiten: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        white = whiten()
        squares = (white**2).sum(axis=1)[:, None] - 2 * white @ means.T + (means**2).sum(axis=1)
        least = squares[np.arange(n), squares.argmin(axis=1)]
        return least, stats.chi2.sf(least, p)

    ours = partial(score, model, rows, columns=names[:-1])
    squares, own_time = ours().distance_squared, seconds(ours, 2)
    for name, whiten in {
        "numpy.linalg.solve": lambda: np.linalg.solve(factor, rows.T).T,
        "the factor's inverse": lambda: rows @ inverse.T,
        "scipy.linalg.solve_triangular": lambda: linalg.solve_triangular(factor, rows.T, lower=True).T,
    }.items():
        np.testing.assert_allclose(obvious(whiten)[0], squares)
        time = seconds(partial(obvious, whiten), 2)
        yield [name, 1000 * time, 1000 * own_time, time / own_time]


if __name__ == "__main__":
    header = ["NumPy whitens with", "NumPy, ms", "mahal, ms", "Times as fast"]
    print_table("10,000 x 768 against 100 pooled classes", header, nearest_class())
