"""A cutoff from the ranks of the training rows' own distances."""

from dataclasses import replace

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
    """New rows are ranked among held-out ones. The blocks are contiguous, so that slow wander counts too."""
    n, needed = training.n, max(-(-training.fewest_rows * BLOCKS // (BLOCKS - 1)), 2 * BLOCKS)
    if n < needed:
        raise TooFewRowsError(
            f"cutoff=empirical needs at least {needed:,} complete rows here, and the table has {n:,}. "
            "Send more rows, or use the default cutoff."
        )
    held_out = np.concatenate([training.held_out(block) for block in np.array_split(np.arange(n), BLOCKS)])
    return Calibration(ranked(held_out, training.rank), ranked(training.squares, training.rank))


def ranked(squares: Floats, rank: int) -> NullDistribution:
    """The k-th largest of n squared distances gets the p-value k / (n + 1)."""
    n, ordered = len(squares), np.sort(squares)
    counts = np.unique(np.geomspace(1, n, MOST_KNOTS).round().astype(np.intp))[::-1]
    values = np.unique(ordered[n - counts])
    at_least = n - np.searchsorted(ordered, values * (1 - 1e-9))
    shape = NullDistribution("beta_prime", 1, rank, TAIL_DEGREES)
    scale = max(float(np.median(ordered)), 1e-6) / shape.threshold_squared(0.5)
    return NullDistribution("beta_prime", scale, rank, TAIL_DEGREES).interpolated(values, at_least / (n + 1))


def with_rows(null: NullDistribution, weight: float, squares: Floats, weights: Floats | None) -> NullDistribution:
    """The null that stood for `weight` held-out rows, with the squared distances of new rows counted in.

    Rows are counted beyond knots that stay in place, so many small updates blur no more than one large one.
    Only the last knot moves: it marks the smallest possible alpha, which never rises.
    """
    if not null.knots:
        return null
    family, (own, true) = replace(null, knots=()), np.array([(0, 0), *null.knots]).T
    # A row ten times rarer than the farthest one so far is a fault, if it is a gross outlier too.
    rarest = min(GROSS, np.exp(true[-1]) / 10)
    is_near = null.p_values(squares) > rarest
    weights = (np.ones(len(squares)) if weights is None else weights)[is_near]
    logs, added = np.log(family.p_values(squares[is_near]) + TINY), weights.sum()
    if not added:
        return null
    smallest = min(true[-1], -np.log1p(weight + added))

    # The new knots reach past every row, and on until the old tail is under the smallest alpha.
    end = min(own[-1] + smallest - true[-1], logs.min()) - 2 * KNOT_STEP
    further = -KNOT_STEP * np.arange(np.floor(-own[-2] / KNOT_STEP) + 1, -end / KNOT_STEP)
    places = np.r_[own[:-1], further]
    before = np.exp(np.interp(-places, -own, true) + np.minimum(places - own[-1], 0))
    n_passed = np.searchsorted(-places, -logs * (1 + 1e-9), side="right")
    beyond = np.bincount(n_passed, weights, len(places) + 1)[::-1].cumsum()[::-1][1:]
    # A milder fault shows as far more rows than were expected: twice as many, and three Poisson deviations more.
    beyond = np.minimum(beyond, 2 * added * before + 3 * np.sqrt(added * before) + 1)
    after = np.minimum(np.log(((weight + 1) * before + beyond) / (weight + 1 + added)), 0)
    is_kept = (places < 0) & (after > smallest)
    last = np.interp(smallest, after[::-1], places[::-1]), smallest
    knots = np.vstack([np.c_[places, after][is_kept], last])
    return replace(null, knots=tuple(map(tuple, np.minimum.accumulate(knots).tolist())))
