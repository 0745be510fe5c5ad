"""Look up how the MCD estimate behaves on Gaussian rows, in the table that `benchmarks/simulate_mcd.py` makes."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import orjson
from scipy import special

from mahal.arrays import Floats
from mahal.cutoffs import exact

# Holds a table for each search, and a fingerprint of the searches that were simulated.
TABLE_FILE = files("mahal.cutoffs") / "simulated_table.json"
# The share of Gaussian rows that the reweighting keeps, as in scikit-learn and robustbase.
KEPT_SHARE = 0.975
TAILS = np.array([0.5, 0.15, 0.05, 0.015, 0.004, 0.001])
KEPT_TAILS, REJECTED_TAILS = np.array([0.5, 0.15, 0.03, 0.003]), np.array([0.97, 0.7, 0.3, 0.08, 0.01])
# The table's axes, in the order of `coordinates`.
AXES = (
    np.linspace(0, 1, 26),
    np.array([0.04, 0.1, 0.14, 0.19, 0.25, 0.32, 0.41, 0.5, 0.58, 0.71, 1]),
    np.linspace(0, 1, 7),
)
# Where each field of `SimulatedQuantiles` ends among the table's outputs.
ENDS = np.cumsum([len(TAILS), len(TAILS), 1, len(KEPT_TAILS), len(REJECTED_TAILS)])


class SimulatedQuantiles(NamedTuple):
    """Holds the quantiles of the squared distance at `TAILS`, for new rows and for training rows.

    The last three fields describe the training rows again, as those that reweighting keeps and those
    that it rejects. They are known only for supports of about 85% and more.
    """

    new_quantiles: Floats
    training_quantiles: Floats
    rejected_share: float
    kept_quantiles: Floats
    rejected_quantiles: Floats


def simulated_quantiles(search: str, n: float, p: int, size: float) -> SimulatedQuantiles:
    """Interpolate the table linearly along each axis, for a subset of `size` among n rows of p features."""
    logs = _tables()[search]
    for axis, position in zip(AXES, coordinates(n, p, size), strict=True):
        index = float(np.interp(position, axis, np.arange(len(axis))))
        lower = min(int(index), len(axis) - 2)
        logs = logs[lower] + (index - lower) * (logs[lower + 1] - logs[lower])
    outputs = np.exp(logs * unit(p, size)) * references(n, p, size)
    new, training, share, *parts = np.split(outputs, ENDS[:-1])
    return SimulatedQuantiles(new, training, share.item(), *parts)


def coordinates(n: float, p: int, size: float) -> Floats:
    """Return a fit's place in the table: features per row of the support, 1/√p, and share of possible trimming.

    The powers only space the grid. They are part of the table's format, as are `references` and `unit`.
    """
    trimmed = 2 * (n - size) / (n - p)
    return np.array([((p + 1) / (size + 1)) ** 0.5, p**-0.5, min(max(trimmed, 0), 1) ** 0.7])


def references(n: float, p: int, size: float) -> Floats:
    """Return the values that the outputs tend to as n grows. The table holds log-ratios to these."""
    cut = 1 - KEPT_SHARE
    untrimmed = exact.calibration(n, p).training_rows.p_values(special.chdtri(p, [cut]) * (n - 1) / n)[0]
    rejected = untrimmed + (1 - size / n) * -np.expm1(-8 * (p + 1) / size) + 1e-4
    whole = special.chdtri(p, TAILS)
    parts = special.chdtri(p, np.r_[cut + KEPT_SHARE * KEPT_TAILS, cut * REJECTED_TAILS])
    return np.concatenate([whole, whole, [rejected], parts])


def unit(p: int, size: float) -> float:
    """Return the scale of the stored log-ratios. It is about p / size, so the correction fades as n grows."""
    return float(-np.log1p(-(p + 1) / (size + 2)))


@cache
def _tables() -> dict[str, Floats]:
    """Load each search's log-ratios on the grid. They are stored in thousandths."""
    tables = orjson.loads(TABLE_FILE.read_bytes())
    del tables["fingerprint"]
    return {search: np.reshape(values, (*map(len, AXES), -1)) / 1000 for search, values in tables.items()}
