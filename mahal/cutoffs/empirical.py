"""Estimate a null distribution from the ranks of the training rows' own distances."""

from dataclasses import replace
from math import ceil

import numpy as np

from mahal.arrays import Floats
from mahal.cutoffs.distribution import GROSS, TINY, Calibration, NullDistribution, TrainingRows
from mahal.errors import TooFewRowsError

BLOCKS = 5
MOST_KNOTS = 200
# Past the farthest row, p-values fall like those of Student's t with this many degrees of freedom.
TAIL_DEGREES = 8
# Updates add knots past the last at whole multiples of this log p-value, so that their number stays bounded.
KNOT_STEP = 0.125


def calibration(training: TrainingRows) -> Calibration:
    """Return null distributions that rank new rows among held-out ones, and training rows among themselves.

    The held-out blocks are contiguous, so that slow drift in the rows counts too.
    """
    n = training.n
    # The rows outside any one block must be enough for a fit.
    needed = max(ceil(training.fewest_rows * BLOCKS / (BLOCKS - 1)), 2 * BLOCKS)
    if n < needed:
        raise TooFewRowsError(
            f"cutoff=empirical needs at least {needed:,} complete rows here, and the table has {n:,}. "
            "Send more rows, or use the default cutoff."
        )
    held_out = np.concatenate([training.held_out(block) for block in np.array_split(np.arange(n), BLOCKS)])
    return Calibration(ranked(held_out, training.rank), ranked(training.squares, training.rank))


def ranked(squares: Floats, rank: int) -> NullDistribution:
    """Return the distribution that gives the k-th largest of n squared distances the p-value k / (n + 1)."""
    n = len(squares)
    ordered = np.sort(squares)
    counts = np.unique(np.geomspace(1, n, MOST_KNOTS).round().astype(np.intp))[::-1]
    values = np.unique(ordered[n - counts])
    at_least = n - np.searchsorted(ordered, values * (1 - 1e-9))
    shape = NullDistribution("beta_prime", 1, rank, TAIL_DEGREES)
    scale = max(float(np.median(ordered)), 1e-6) / shape.threshold_squared(0.5)
    return NullDistribution("beta_prime", scale, rank, TAIL_DEGREES).interpolated(values, at_least / (n + 1))


def with_rows(null: NullDistribution, weight: float, squares: Floats, weights: Floats | None) -> NullDistribution:
    """Add the (n,) squared distances of new rows to a ranked distribution that stands for `weight` rows.

    Rows are counted beyond knots that stay in place, so many small updates blur no more than one large one.
    Only the last knot moves: it marks the smallest possible alpha, which never rises.
    """
    if not null.knots:
        return null
    family = replace(null, knots=())
    own, true = np.array([(0, 0), *null.knots]).T  # The knots' log p-values: the family's, and the corrected ones.
    # A row ten times rarer than the farthest one so far is a fault, if it is a gross outlier too.
    rarest = min(GROSS, np.exp(true[-1]) / 10)
    is_near = null.p_values(squares) > rarest
    weights = (np.ones(len(squares)) if weights is None else weights)[is_near]
    logs = np.log(family.p_values(squares[is_near]) + TINY)
    added = weights.sum()
    if not added:
        return null
    smallest = min(true[-1], -np.log1p(weight + added))

    # The new knots reach past every row, and on until the old tail is under the smallest alpha.
    end = min(own[-1] + smallest - true[-1], logs.min()) - 2 * KNOT_STEP
    further = -KNOT_STEP * np.arange(np.floor(-own[-2] / KNOT_STEP) + 1, -end / KNOT_STEP)
    places = np.r_[own[:-1], further]
    # For each place: its p-value so far, the weight of the new rows beyond it, and from both its new log p-value.
    old_tails = np.exp(np.interp(-places, -own, true) + np.minimum(places - own[-1], 0))
    n_passed = np.searchsorted(-places, -logs * (1 + 1e-9), side="right")
    between = np.bincount(n_passed, weights, len(places) + 1)
    beyond = between[::-1].cumsum()[::-1][1:]
    # A milder fault shows as far more rows than were expected: twice as many, and three Poisson deviations more.
    beyond = np.minimum(beyond, 2 * added * old_tails + 3 * np.sqrt(added * old_tails) + 1)
    new_logs = np.minimum(np.log(((weight + 1) * old_tails + beyond) / (weight + 1 + added)), 0)
    is_kept = (places < 0) & (new_logs > smallest)
    last = np.interp(smallest, new_logs[::-1], places[::-1]), smallest
    knots = np.vstack([np.c_[places, new_logs][is_kept], last])
    return replace(null, knots=tuple(map(tuple, np.minimum.accumulate(knots).tolist())))
