"""The simulated behaviour of the MCD estimate on Gaussian rows. `benchmarks/simulate_law.py` makes the table."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import orjson
from scipy import special

from app.stats.arrays import Floats
from app.stats.mcd.search import half_size

TAILS = np.array([0.5, 0.15, 0.05, 0.015, 0.004, 0.001])
# The table's axes, in the order of `coordinates`.
AXES = (
    np.linspace(0, 1, 26),
    np.array([0.04, 0.1, 0.14, 0.19, 0.25, 0.32, 0.41, 0.5, 0.58, 0.71, 1]),
    np.linspace(0, 1, 7),
)


class Behaviour(NamedTuple):
    """Quantiles of the squared distance at `TAILS`, and how good the estimates themselves are."""

    new_quantiles: Floats
    training_quantiles: Floats
    covariance_bias: float
    mean_efficiency: float
    covariance_efficiency: float


def coordinates(n: float, p: int, size: float) -> Floats:
    """How crowded the support is, how few the features are, and how much of the possible trimming is done."""
    trimmed = (n - size) / max(n - half_size(round(n), p), 1)
    return np.array([((p + 1) / (size + 1)) ** 0.5, p**-0.5, min(trimmed, 1) ** 0.7])


def smallness(p: int, size: float) -> float:
    """The table holds log-ratios to the large-sample values, divided by this. So they fade as n grows."""
    return float(-np.log1p(-(p + 1) / (size + 2)))


def behaviour(search: str, n: float, p: int, size: float) -> Behaviour:
    values = _tables()[search]
    for axis, position in zip(AXES, coordinates(n, p, size), strict=True):
        index = float(np.interp(position, axis, np.arange(len(axis))))
        lower = min(int(index), len(axis) - 2)
        values = values[lower] + (index - lower) * (values[lower + 1] - values[lower])
    ratios = np.exp(values[:-2] * smallness(p, size))
    new, training = ratios[:-1].reshape(2, -1) * special.chdtri(p, TAILS)
    return Behaviour(new, training, float(ratios[-1]), *np.exp(values[-2:]).tolist())


@cache
def _tables() -> dict[str, Floats]:
    tables = orjson.loads((files("app.stats") / "law_table.json").read_bytes())
    return {search: np.reshape(values, (*map(len, AXES), -1)) / 1000 for search, values in tables.items()}
