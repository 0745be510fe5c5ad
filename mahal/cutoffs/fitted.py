"""A cutoff from the distances' own tail.

A multivariate t is matched to the bulk of the distances, and they are counted between its quantiles. Above a high
level, a generalised Pareto tail (Pickands 1975) is fitted to those counts, beside an unknown share of outliers. The
p-values are averaged over all tails by their posterior weight, so that few rows give a wider cutoff.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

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
# The tail begins at the median, or later if that leaves it this many rows, but holds this share at least.
# From the median of a long table, the bulk would shape the tail.
TAIL_ROWS, LEAST_TAIL_SHARE = 400, 0.15
# The Pareto shape is about 0 for Gaussian rows and 2/k for a t with k degrees of freedom.
SHAPES, SHAPE_SPREAD = np.linspace(-0.195, 1.005, 25), 0.2
# Without these shares and their prior odds, a few outliers stretch the tail and hide a seventh of their number.
OUTLIER_SHARES, OUTLIER_ODDS = np.array([0, 0.01, 0.02, 0.05]), np.array([2, 1, 1, 1])
_DEGREES = np.geomspace(2, 200, 12)


@dataclass(frozen=True, eq=False)
class FittedTail(NullDistribution):
    """`counts` are the rows before, between and after the `LEVELS`, so that later rows can be added."""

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

    def with_rows(self, squares: Floats, weights: Floats | None, fading: float) -> "FittedTail":
        """With later complete rows counted too, but for those that it all but rules out."""
        if not self.counts:
            return self
        bulk, is_near = (
            NullDistribution(self.family, self.scale, self.df1, self.df2),
            squares < self.threshold_squared(1e-6),
        )
        directions, weights = (
            np.full(np.count_nonzero(is_near), int(self.df1)),
            None if weights is None else weights[is_near],
        )
        return _fitted(bulk, np.array(self.counts) * fading + _counts(bulk, squares[is_near], directions, weights))


def calibration(training: TrainingRows) -> Calibration:
    if training.n < FEWEST_ROWS:
        raise TooFewRowsError(
            f"cutoff=fitted needs at least {FEWEST_ROWS} rows, and the table has {training.n:,}. "
            "Send more rows, or use cutoff=chi2_corrected."
        )

    def of(squares: Floats) -> FittedTail:
        bulk = _matched_t(squares, training.directions, training.rank)
        return _fitted(bulk, _counts(bulk, squares, training.directions, None))

    own = of(training.squares)
    is_long = training.n > 1000 * training.rank  # Leaving one row out of so many changes nothing.
    return Calibration(own if is_long else of(training.left_out()), own)


def _matched_t(squares: Floats, directions: Indices, rank: int) -> NullDistribution:
    """The one with these rows' median and 90th percentile."""
    if directions.min() < rank:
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
    median, high = 1 / special.betaincinv(_DEGREES / 2, rank / 2, [[0.5], [0.1]]) - 1
    return np.asarray(np.log(high / median))


def _counts(bulk: NullDistribution, squares: Floats, directions: Indices, weights: Floats | None) -> Floats:
    counts, rank = np.zeros(len(LEVELS) + 1), int(bulk.df1)
    for count in np.flatnonzero(np.bincount(directions)).tolist():
        own = directions == count
        edges = bulk.marginal(count, rank).quantiles(LEVELS) * (1 + 1e-9)  # The median row lies on an edge.
        counts += np.bincount(edges.searchsorted(squares[own]), None if weights is None else weights[own], len(counts))
    return counts


def _fitted(bulk: NullDistribution, counts: Floats) -> FittedTail:
    n, edges = counts.sum(), bulk.quantiles(LEVELS)
    shares = (counts[::-1].cumsum()[::-1][1:] + LEVELS) / (n + 1)  # Beyond each edge. One row more keeps them apart.
    start = int(np.argmax(np.clip(TAIL_ROWS / n, LEAST_TAIL_SHARE, 0.5) >= LEVELS))
    shapes, scales, weights = _posterior(edges[start:], counts[start + 1 :], n, bulk.df2)
    # Past the last edge too, as the tail may be far heavier than the t's.
    squares = np.r_[edges[start + 1 :], edges[-1] * np.geomspace(1.5, 1e4, 8)]
    tails = shares[start] * weights @ _pareto(squares - edges[start], shapes[:, None], scales[:, None])
    knots = bulk.interpolated(
        np.r_[edges[: start + 1], squares], np.r_[shares[: start + 1], tails.clip(min=1e-300)]
    ).knots
    return FittedTail(bulk.family, bulk.scale, bulk.df1, bulk.df2, knots, tuple(counts.tolist()))


def _posterior(edges: Floats, counts: Floats, n: float, degrees: float) -> tuple[Floats, Floats, Floats]:
    """The likely Pareto tails above the first edge: their shapes, scales and weights. Each count lies past its edge."""
    excesses, n_tail = edges - edges[0], max(counts.sum(), 1)
    last = min(int(np.flatnonzero(np.r_[1, counts])[-1]) + 1, len(edges))
    median = np.interp(n_tail / 2, np.r_[0, counts.cumsum()[:-1]], excesses).clip(excesses[1] / 2)
    widths = np.exp(np.linspace(-1.5, 1.2, 19) * min(1, 10 / n_tail**0.5))
    shapes = np.repeat(SHAPES, len(widths))
    scales = np.outer(median * SHAPES / (2**SHAPES - 1), widths).ravel()
    # Outliers are spread evenly over the logarithms, from the 90th percentile to the farthest row or 100 times it.
    near = edges[int(np.argmax(counts[::-1].cumsum()[::-1] <= 0.1 * n))]
    outliers = np.clip(1 - np.log(edges / near) / np.log(max(1.1 * edges[last - 1] / near, 100)), 0, 1)
    in_tail = np.minimum(OUTLIER_SHARES * n / n_tail, 0.9)[:, None, None]
    beyond = (1 - in_tail) * _pareto(excesses, shapes[:, None], scales[:, None]) + in_tail * outliers
    seen = np.flatnonzero(counts)
    chances = beyond[..., seen] - np.pad(beyond, [(0, 0), (0, 0), (0, 1)])[..., seen + 1]
    logs = np.log(chances.clip(min=1e-300)) @ counts[seen]
    logs -= ((shapes - max(2 / degrees, 0.1)) / SHAPE_SPREAD) ** 2 / 2
    weights = np.exp(logs - logs.max()) * OUTLIER_ODDS[:, None]
    weights = ((1 - in_tail[:, 0, 0]) / (1 - OUTLIER_SHARES)) @ weights / weights.sum()
    likely = weights > 1e-7
    return shapes[likely], scales[likely], weights[likely]


def _pareto(excesses: Floats, shapes: Floats, scales: Floats) -> Floats:
    return np.asarray(np.maximum(1 + shapes / scales * excesses, 1e-3 * (shapes < 0)) ** (-1 / shapes))
