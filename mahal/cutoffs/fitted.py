"""Estimate a null distribution by fitting the tail of the training rows' distances.

A multivariate t is matched to the bulk of the distances, and they are counted between its quantiles. Above a high
level, a generalised Pareto tail (Pickands 1975) is fitted to those counts, beside an unknown share of outliers. The
p-values are averaged over all tails by their posterior weight, so that few rows give a wider cutoff.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices
from mahal.cutoffs.distribution import Calibration, NullDistribution, TrainingRows
from mahal.document.schema import NullDistributionDocument
from mahal.errors import InvalidModelError, TooFewRowsError
from mahal.limits import MOST_FEATURES

FEWEST_ROWS = 12
# The p-values under the matched t between which rows are counted. They are part of the document's format.
LEVELS = np.r_[0.9, 0.7, 0.5 * 0.7 ** np.arange(16), 10.0 ** np.arange(-3, -9.5, -0.5)]
# The Pareto shape is about 0 for Gaussian rows and 2/k for a t with k degrees of freedom.
SHAPES, SHAPE_SPREAD = np.linspace(-0.195, 1.005, 25), 0.2
_DEGREES = np.geomspace(2, 200, 12)


class _Prior(NamedTuple):
    """The tail begins at the median, or later if that leaves it `tail_rows`, but holds `least_share` at least.

    It may hold any of the `outlier_shares` of all rows. Without those, a few outliers would stretch it and hide.
    Their squared distances reach at least `outlier_range` times the 90th percentile.
    """

    tail_rows: int
    least_share: float
    outlier_shares: tuple[float, ...]
    outlier_range: float


_SMOOTH = _Prior(400, 0.15, (0, 0, 0.01, 0.02, 0.05), 100)
# The largest of several gated distances has a bump at the gate, which an earlier tail would take for outliers.
# Past the gate it grows a third as fast, so the squares of outliers span about a ninth of the range.
_GATED = _Prior(50, 0.021, (0, 0, 0, 0.01), 11)


@dataclass(frozen=True, eq=False)
class FittedTail(NullDistribution):
    """Extends a null distribution by the counts that it was fitted to, so that later rows can be added.

    `counts` has the weight of the rows before, between and after the `LEVELS`.
    """

    counts: tuple[float, ...] = ()

    @classmethod
    def from_document(cls, stated: NullDistributionDocument) -> Self:
        if len(stated.counts) not in (0, len(LEVELS) + 1):
            raise InvalidModelError(
                f"The fitted cutoff needs {len(LEVELS) + 1} counts. Correct them, or leave them out."
            )
        if stated.counts and not (stated.df1 in range(1, MOST_FEATURES + 1) and 1 <= stated.df2 <= 1000):
            raise InvalidModelError("The fitted cutoff has impossible degrees of freedom. Export the model again.")
        return replace(super().from_document(stated), counts=tuple(stated.counts))

    def with_rows(self, squares: Floats, weights: Floats | None, fading: float, *, is_gated: bool) -> "FittedTail":
        """Fit the tail again with the (n,) squared distances of new complete rows counted in.

        The earlier counts are multiplied by `fading`, and the new rows count by their (n,) `weights`, or 1 each. Rows
        with a p-value under one in a million are left out.
        """
        if not self.counts:
            return self
        bulk = NullDistribution(self.family, self.scale, self.df1, self.df2)
        is_near = squares < self.threshold_squared(1e-6)
        directions = np.full(np.count_nonzero(is_near), int(self.df1))
        near_weights = None if weights is None else weights[is_near]
        new_counts = _count_between_levels(bulk, squares[is_near], directions, near_weights)
        return _fit_tail(bulk, np.array(self.counts) * fading + new_counts, is_gated)


def calibration(training: TrainingRows) -> Calibration:
    """Fit one tail to the rows' leave-one-out distances, for new rows, and one to their own distances."""
    if training.n < FEWEST_ROWS:
        raise TooFewRowsError(
            f"cutoff=fitted needs at least {FEWEST_ROWS} rows, and the table has {training.n:,}. "
            "Send more rows, or use cutoff=chi2_corrected."
        )

    def fit_to(squares: Floats) -> FittedTail:
        bulk = _matched_t(squares, training.directions, training.rank)
        return _fit_tail(bulk, _count_between_levels(bulk, squares, training.directions, None), training.is_gated)

    own = fit_to(training.squares)
    is_long = training.n > 1000 * training.rank  # Leaving one row out of so many changes nothing.
    return Calibration(own if is_long else fit_to(training.left_out()), own)


def _matched_t(squares: Floats, directions: Indices, rank: int) -> NullDistribution:
    """Return the multivariate t whose squared distances have the same median and 90th percentile as these."""
    if directions.min() < rank:
        # Rows with gaps lie nearer, so the fuller half of the rows is scaled up to the median of complete ones.
        fuller = directions >= np.median(directions)
        medians = special.chdtri(np.arange(1, rank + 1), 0.5)
        squares = squares[fuller] * (medians[-1] / medians)[directions[fuller] - 1]
    ranks = len(squares) // 2, len(squares) * 9 // 10
    median, high = np.maximum(np.partition(squares, ranks)[list(ranks)], 1e-3)
    median = max(median, high / np.exp(_widths(rank)[0]))  # Most rows may be one and the same.
    degrees = 1 / float(np.interp(np.log(high / median), _widths(rank)[::-1], 1 / _DEGREES[::-1]))
    unit = NullDistribution("student", 1, rank, degrees)
    return replace(unit, scale=float(median / unit.quantiles(np.array([0.5]))[0]))


@lru_cache(maxsize=64)
def _widths(rank: int) -> Floats:
    """Return, for each of `_DEGREES`, the log-ratio of the t's 90th percentile to its median."""
    median, high = 1 / special.betaincinv(_DEGREES / 2, rank / 2, [[0.5], [0.1]]) - 1
    return np.asarray(np.log(high / median))


def _count_between_levels(
    bulk: NullDistribution, squares: Floats, directions: Indices, weights: Floats | None
) -> Floats:
    """Sum the rows' weights before, between and after the quantiles that `bulk` has at the `LEVELS`."""
    counts = np.zeros(len(LEVELS) + 1)
    rank = int(bulk.df1)
    for count in np.flatnonzero(np.bincount(directions)).tolist():
        own = directions == count
        edges = bulk.marginal(count, rank).quantiles(LEVELS) * (1 + 1e-9)  # The median row lies on an edge.
        own_weights = None if weights is None else weights[own]
        counts += np.bincount(edges.searchsorted(squares[own]), own_weights, len(counts))
    return counts


def _fit_tail(bulk: NullDistribution, counts: Floats, is_gated: bool) -> FittedTail:
    """Correct `bulk` to the observed shares up to the start of the tail, and to the mean Pareto tail beyond."""
    n = counts.sum()
    edges = bulk.quantiles(LEVELS)
    n_beyond = counts[::-1].cumsum()[::-1][1:]
    shares = (n_beyond + LEVELS) / (n + 1)  # One more row, spread as `bulk` is, keeps the shares apart.
    prior = _GATED if is_gated else _SMOOTH
    tail_share = np.clip(prior.tail_rows / n, prior.least_share, 0.5)
    start = int(np.argmax(tail_share >= LEVELS))
    shapes, scales, weights = _posterior(edges[start:], counts[start + 1 :], n, bulk.df2, prior)
    # Past the last edge too, as the tail may be far heavier than the t's.
    squares = np.r_[edges[start + 1 :], edges[-1] * np.geomspace(1.5, 1e4, 8)]
    tails = shares[start] * weights @ _pareto_survival(squares - edges[start], shapes[:, None], scales[:, None])
    knot_squares = np.r_[edges[: start + 1], squares]
    knot_tails = np.r_[shares[: start + 1], tails.clip(min=1e-300)]
    knots = bulk.interpolated(knot_squares, knot_tails).knots
    return FittedTail(bulk.family, bulk.scale, bulk.df1, bulk.df2, knots, tuple(counts.tolist()))


def _posterior(edges: Floats, counts: Floats, n: float, degrees: float, prior: _Prior) -> tuple[Floats, Floats, Floats]:
    """Return the shapes, scales and posterior weights of the likely Pareto tails above the first edge.

    `counts[i]` is the weight of the rows between `edges[i]` and the next edge. `n` counts all rows, in the tail or not,
    and `degrees` are those of the matched t, which centre the prior of the shape.
    """
    excesses = edges - edges[0]
    n_tail = max(counts.sum(), 1)
    # The grid pairs each shape with scales around the one that gives the observed median excess.
    median = np.interp(n_tail / 2, np.r_[0, counts.cumsum()[:-1]], excesses).clip(excesses[1] / 2)
    widths = np.exp(np.linspace(-1.5, 1.2, 19) * min(1, 10 / n_tail**0.5))
    shapes = np.repeat(SHAPES, len(widths))
    scales = np.outer(median * SHAPES / (2**SHAPES - 1), widths).ravel()
    # Outliers are spread evenly over the logarithms, from the 90th percentile to the farthest row or beyond.
    near = edges[int(np.argmax(counts[::-1].cumsum()[::-1] <= 0.1 * n))]
    last = min(int(np.flatnonzero(np.r_[1, counts])[-1]) + 1, len(edges))
    log_range = np.log(max(1.1 * edges[last - 1] / near, prior.outlier_range))
    outliers_beyond = np.clip(1 - np.log(edges / near) / log_range, 0, 1)

    # The mixture's chance of lying beyond each edge has the axes (outlier share, grid point, edge).
    outlier_shares = np.array(prior.outlier_shares)
    in_tail = np.minimum(outlier_shares * n / n_tail, 0.9)[:, None, None]
    beyond = (1 - in_tail) * _pareto_survival(excesses, shapes[:, None], scales[:, None]) + in_tail * outliers_beyond
    seen = np.flatnonzero(counts)
    bin_chances = beyond[..., seen] - np.pad(beyond, [(0, 0), (0, 0), (0, 1)])[..., seen + 1]
    log_likelihood = np.log(bin_chances.clip(min=1e-300)) @ counts[seen]
    log_prior = -(((shapes - max(2 / degrees, 0.1)) / SHAPE_SPREAD) ** 2) / 2
    log_posterior = log_likelihood + log_prior
    weights = np.exp(log_posterior - log_posterior.max())
    # The outlier shares are summed out. Each scales the tail to the part that normal rows have in it.
    normal_part = (1 - in_tail[:, 0, 0]) / (1 - outlier_shares)
    weights = normal_part @ weights / weights.sum()
    likely = weights > 1e-7
    return shapes[likely], scales[likely], weights[likely]


def _pareto_survival(excesses: Floats, shapes: Floats, scales: Floats) -> Floats:
    """Return the generalised Pareto distribution's chance of exceeding each excess."""
    return np.asarray(np.maximum(1 + shapes / scales * excesses, 1e-3 * (shapes < 0)) ** (-1 / shapes))
