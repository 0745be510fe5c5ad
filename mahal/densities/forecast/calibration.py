"""Set the control charts' limits and the null distribution, from errors on rows that the forecast was not fitted on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, column_squares
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.forecast.charts import EARLIER_ERRORS, LONG, SHORT, WIDTHS, Charts
from mahal.densities.forecast.folds import FOLDS, blocks_of
from mahal.densities.forecast.forecast import Errors, Forecast

# Few rows show too little of what is normal, so the upper distances are spread out by 1 + (this / n)².
FEW_ROWS = 70
# Drift is allowed up to this many times what the baseline shows, which lasts for a few baselines' lengths.
DRIFT_MARGIN = 9
# Drift is measured on the cosines that make this many half turns over the baseline.
SLOW_WAVES = 1, 2
# The share of white noise in the covariance of a sum, so that directions in which the baseline is still have a scale.
WHITE_SHARE = 0.1
# Charts are matched at their medians, and at the point that this many rows pass, within these shares.
MATCHED_ROWS, MATCHED_SHARES = 25, (0.005, 0.1)
# The least span between those two points. Gaussian errors have about 1, and a counter's none.
LEAST_SPREAD = 0.7


def calibrate_charts(errors: Errors, is_trusted: Mask, folds: list[slice], forecast: Forecast) -> tuple[Charts, Floats]:
    """Fit the charts to held-out errors. Return them, and the (n,) distances that leave each slot's own fold out.

    `errors` are those of the n slots, after EARLIER_ERRORS empty ones.
    """
    draft = _draft_charts(errors.within(EARLIER_ERRORS), is_trusted, forecast.rank)

    def blocks_without_drift(fold: slice) -> Iterator[tuple[Errors, Mask]]:
        for start, stop in blocks_of(fold):
            yield draft.without_drift(errors.within(start, EARLIER_ERRORS + stop)), is_trusted[start:stop]

    # Each fold's scatter matrices of the short and the long sums.
    scatters = np.zeros((FOLDS, 2, forecast.p, forecast.p))
    for scatter, fold in zip(scatters, folds, strict=True):
        for block, is_used in blocks_without_drift(fold):
            sums = draft.sums(block.whitened)
            used = sums if is_used.all() else np.compress(is_used, sums, axis=2)
            scatter += [each @ each.T for each in used]
    counts = np.array([is_trusted[fold].sum() for fold in folds])
    white_noise = np.multiply.outer([SHORT, LONG], np.diag(np.where(forecast.varies, WHITE_SHARE, 1)))

    def charts_from(fold_weights: Floats) -> Charts:
        covariances = np.tensordot(fold_weights, scatters, 1) / (fold_weights @ counts)
        return replace(draft, covariances=covariances + white_noise)

    held_out = []
    for fold, other_folds in zip(folds, 1 - np.eye(FOLDS), strict=True):
        charts = charts_from(other_folds)
        held_out += [charts.values(block) for block, _ in blocks_without_drift(fold)]
    values = np.hstack(held_out)
    slopes, intercepts = _match_to_gaussian(values[:, is_trusted], forecast.rank)
    charts = replace(charts_from(np.ones(FOLDS)), slopes=slopes, intercepts=intercepts)
    return charts, charts.distances(values).max(axis=0).clip(min=0)


def _draft_charts(errors: Errors, is_trusted: Mask, rank: int) -> Charts:
    """Return charts with the cap, the allowance and the usual length of these n errors, and the rest still unset."""
    p = len(errors.whitened)
    squares = column_squares(errors.whitened)
    lengths = np.sqrt(squares + errors.unseen)[is_trusted]
    usual_length, high_length = np.quantile(lengths, [0.5, 0.99]).tolist()
    cap = max(high_length, rank**0.5)
    weights = is_trusted * cap / np.maximum(np.sqrt(squares), cap)
    return Charts(
        cap=cap,
        allowance=DRIFT_MARGIN * _drift_size(errors.whitened, weights, squares, rank),
        usual_length=usual_length,
        covariances=np.empty((2, p, p)),
        slopes=np.ones(len(WIDTHS)),
        intercepts=np.zeros(len(WIDTHS)),
    )


def _drift_size(whitened: Floats, weights: Floats, squares: Floats, rank: int) -> float:
    """Estimate the root mean square of the slow drift in one column of the (p, n) whitened errors.

    The errors are projected on the slowest waves of a cosine transform. Drift is the power there beyond that of
    white noise. `squares`, (n,), are the errors' squared lengths. `weights`, (n,), shorten long errors to the cap,
    and are 0 where a slot is faulty or empty.
    """
    n_used = np.count_nonzero(weights)
    # The angle runs from 0 to π over the used slots, and each wave has about unit length there.
    angles = np.pi * np.cumsum(weights > 0) / n_used
    waves = np.cos(np.outer(angles, SLOW_WAVES)) * (2 / n_used) ** 0.5
    coefficients = whitened @ (waves * weights[:, None])
    # A fold's errors are measured from the other folds' mean, which enlarges slow waves by this factor.
    enlargement = FOLDS / (FOLDS - 1)
    power = np.sum(coefficients**2) / enlargement**2
    # White noise gives any wave of unit length the errors' mean squared length.
    mean_square = squares @ weights**2 / n_used
    excess_power = max(power - len(SLOW_WAVES) * mean_square, 0)
    # By Parseval's identity, that power is the drift's sum of squares over all columns and slots.
    return float(np.sqrt(excess_power / rank / n_used))


def _match_to_gaussian(values: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return the (4,) slopes and intercepts that turn the charts' (4, n) values into distances of Gaussian rows.

    Each line takes a chart's median and one high quantile to those of the chi distribution with `rank` degrees.
    """
    tail_share = np.clip(MATCHED_ROWS / values.shape[1], *MATCHED_SHARES)
    levels = np.array([0.5, 1 - tail_share])
    median, high = np.quantile(values, levels, axis=1)
    chi_median, chi_high = np.sqrt(special.chdtri(rank, 1 - levels))
    slopes = (chi_high - chi_median) / np.maximum(high - median, LEAST_SPREAD)
    return slopes, chi_median - slopes * median


def null_distribution(held_out: Floats, rank: int) -> NullDistribution:
    """Return the distribution of a normal row's squared distance, from the (n,) held-out distances.

    It is their empirical distribution, widened for a short baseline. No quantile is below that of Gaussian rows, to
    whose distances the charts are matched.
    """
    n = len(held_out)
    distances = np.sort(held_out)
    above_median = (distances - distances[n // 2]).clip(min=0)
    distances += above_median * (FEW_ROWS / n) ** 2
    return empirical.ranked(np.maximum(distances**2, _chi_square_quantiles(n, rank)), rank)


def _chi_square_quantiles(n: int, degrees: int) -> Floats:
    """Return the chi-square quantiles at 1 / (n + 1), ..., n / (n + 1).

    Exact ones are slow. They are nearly linear in the logarithm of the upper tail's share, so 50 are interpolated.
    """
    tail_shares = np.arange(n, 0, -1) / (n + 1)
    grid = np.geomspace(1, 0.5 / n, 50)
    return np.asarray(np.interp(-np.log(tail_shares), -np.log(grid), special.chdtri(degrees, grid)))
