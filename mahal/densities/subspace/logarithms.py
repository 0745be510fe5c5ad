"""Choose which columns of a wide table get logarithms. Each has too few rows to tell, so the table decides as one."""

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.screening import subsample
from mahal.densities.subspace.components import most_components
from mahal.options import FitOptions
from mahal.steps.skew import logarithms
from mahal.steps.step import Step
from mahal.steps.transforms import Transforms

# When this share of the columns are clearly skewed, all with some skew get a logarithm.
SKEWED_SHARE = 0.2
CLEAR_SKEW, SOME_SKEW = 2, 1.3
# Work budgets for the comparison of likelihoods.
SAMPLED_COLUMNS = 200
COMPARED_COMPONENTS = 10


@np.errstate(invalid="ignore")
def steps_for(rows: Floats, options: FitOptions) -> tuple[Step, ...]:
    """Return the step that takes logarithms of the (n, p) rows, if they are asked for or fit better, or no step."""
    is_asked = options.transform == "log"
    if not is_asked and not (options.chooses_transforms and _gains_by_logarithms(rows)):
        return ()
    finite = np.where(np.isinf(rows), np.nan, rows)
    logs = logarithms(finite)
    shifts = logs.shifts
    if np.fmin.reduce(finite, axis=None) == 0:
        # Where values start at 0, as counts do, any column may yet have a 0, which should lie one step below 1.
        shifts = np.where(logs.columns & (shifts == 0), _least_steps(finite), shifts)
    is_taken = is_asked or _skew(rows) > SOME_SKEW
    return (Transforms(np.where(is_taken, logs.powers, 1), shifts * is_taken, logs.knots),)


def _least_steps(rows: Floats) -> Floats:
    """Return the least difference between two values of each column, (p,): one count, in the column's own unit."""
    rises = np.diff(np.sort(rows, axis=0), axis=0)
    return np.asarray(rises.min(axis=0, where=rises > 0, initial=np.inf))


def _gains_by_logarithms(rows: Floats) -> bool:
    """Tell whether many columns are skewed, and the rows are likelier with logarithms than without.

    Skew alone would not do: a cluster of bad spectra looks like skew, and logarithms would bend their components.
    """
    stride = rows.shape[1] // SAMPLED_COLUMNS + 1
    sample = subsample(rows[:, ::stride])
    skew = _skew(sample)
    if np.mean(skew > CLEAR_SKEW) <= SKEWED_SHARE:
        return False
    sample = sample[:, skew > SOME_SKEW]
    medians = np.nanmedian(sample.clip(max=1e100), axis=0)
    sample = np.where(np.abs(sample) < 1e100, sample, medians)
    logs = logarithms(sample)
    transformed = logs.apply(sample)
    # The slopes are the Jacobian, which brings the noise of the logarithms back to the columns' own units.
    noise_with_logs = _log_noise(transformed) - logs.log_slopes(transformed)
    return bool(np.sum(noise_with_logs - _log_noise(sample)) < 0)


def _log_noise(rows: Floats) -> Floats:
    """Return the logarithm of each column's standard deviation off the leading components, (p,)."""
    n, p = rows.shape
    spread = np.maximum(rows.std(axis=0), 1e-150)
    left, singular_values, right = np.linalg.svd((rows - rows.mean(axis=0)) / spread, full_matrices=False)
    k = min(most_components(n, p), COMPARED_COMPONENTS, p - 1)
    residuals = left[:, k:] * singular_values[k:] @ right[k:]
    return np.asarray(np.log(spread * (residuals.std(axis=0) + 1e-9)))


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def _skew(rows: Floats) -> Floats:
    """Return each column's span from the median to the upper decile, over its span to the lower one, (p,).

    It is capped at the upper decile over the median: where that is small, a logarithm is all but straight. Signed and
    mostly constant columns have 0.
    """
    ordered = np.sort(subsample(rows).T)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    columns = np.arange(len(ordered))
    low, median, high = (ordered[columns, (share * counts).astype(np.intp)] for share in (0.1, 0.5, 0.9))
    skew = np.minimum((high - median) / (median - low), high / median)
    return np.where((ordered[:, 0] >= 0) & (median > low), skew, 0)
