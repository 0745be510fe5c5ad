"""Whether a wide table's columns get logarithms. Each has too few rows to tell, so the table decides as a whole."""

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.screening import subsample
from mahal.densities.subspace.search import most_components
from mahal.options import FitOptions
from mahal.steps.skew import logarithms
from mahal.steps.step import Step
from mahal.steps.transforms import Transforms

# When this share of the columns are clearly skewed, all with some skew get a logarithm.
SKEWED_SHARE, CLEAR_SKEW, SOME_SKEW = 0.2, 2, 1.3
# A work budget.
SAMPLED_COLUMNS = 200


@np.errstate(invalid="ignore")
def steps_for(rows: Floats, options: FitOptions) -> tuple[Step, ...]:
    if options.transform != "log" and not (options.chooses_transforms and _gains_by_logarithms(rows)):
        return ()
    logs = logarithms(np.where(np.isinf(rows), np.nan, rows))
    if np.fmin.reduce(rows, axis=None) == 0 and not (np.abs(rows - np.rint(rows)) > 0).any():
        # Counts: any column may yet have a 0.
        logs = Transforms(logs.powers, np.ones(rows.shape[1]), np.zeros(rows.shape[1]))
    is_taken = options.transform == "log" or _skew(rows) > SOME_SKEW
    return (Transforms(np.where(is_taken, logs.powers, 1), logs.shifts * is_taken, logs.knots),)


def _gains_by_logarithms(rows: Floats) -> bool:
    """By likelihood, since a cluster of bad spectra looks like skew, and logarithms would bend their components."""
    some = subsample(rows[:, :: rows.shape[1] // SAMPLED_COLUMNS + 1])
    if np.mean((skew := _skew(some)) > CLEAR_SKEW) <= SKEWED_SHARE:
        return False
    some = some[:, skew > SOME_SKEW]
    some = np.where(np.abs(some) < 1e100, some, np.nanmedian(some.clip(max=1e100), axis=0))
    logs = logarithms(some)
    transformed = logs.apply(some)
    return bool(np.sum(_log_noise(transformed) - logs.log_slopes(transformed) - _log_noise(some)) < 0)


def _log_noise(rows: Floats) -> Floats:
    """Of each column, off the leading components."""
    spread = np.maximum(rows.std(axis=0), 1e-150)
    left, sizes, right = np.linalg.svd((rows - rows.mean(axis=0)) / spread, full_matrices=False)
    k = min(most_components(*rows.shape), 10, rows.shape[1] - 1)
    return np.asarray(np.log(spread * (np.std(left[:, k:] * sizes[k:] @ right[k:], axis=0) + 1e-9)))


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def _skew(rows: Floats) -> Floats:
    """The span from each median to the upper decile over that to the lower, or if less, the decile over the median.

    Where that is small, a logarithm is all but straight. Signed and mostly constant columns have 0.
    """
    ordered = np.sort(subsample(rows).T)
    counts, each = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(ordered))
    low, median, high = (ordered[each, (share * counts).astype(np.intp)] for share in (0.1, 0.5, 0.9))
    skew = np.minimum((high - median) / (median - low), high / median)
    return np.where((ordered[:, 0] >= 0) & (median > low), skew, 0)
