"""A centre and a few components: a row's T² within them, its Q off them, and one distance from both."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Mask, blocks

# In units of the scale. Farther cells count as this far, so that no square overflows.
FARTHEST = 1e100
# Rows that are all alike would otherwise have no spread to measure the next by.
LEAST_SPREAD = 0.01


class Distances(NamedTuple):
    """Each row's T² and Q, and the share of Q's columns that it has. Q is scaled up to all of them."""

    t2: Floats
    q: Floats
    shares: Floats


class Balance(NamedTuple):
    """The medians and spreads of T²'s cube root and of Q's logarithm, both about normal, for held-out rows."""

    t2_centre: float
    t2_spread: float
    q_centre: float
    q_spread: float

    @classmethod
    def of(cls, t2: Floats, q: Floats) -> Self:
        both = np.array([np.cbrt(t2), np.log(q + 1e-300)])
        centres, spreads = np.median(both, axis=1), np.maximum(both.std(axis=1, ddof=1), LEAST_SPREAD)
        return cls(*np.column_stack([centres, spreads]).ravel().tolist())

    def q_as_t2(self, distances: Distances) -> Floats:
        """The T² that is as rare. Fewer columns make Q vary more."""
        deviates = (np.log(distances.q + 1e-300) - self.q_centre) / self.q_spread * np.sqrt(distances.shares)
        return self.t2_at(deviates)

    def t2_at(self, deviates: Floats) -> Floats:
        return (self.t2_centre + self.t2_spread * deviates) ** 3

    def squares(self, distances: Distances) -> Floats:
        return np.maximum(distances.t2, self.q_as_t2(distances))

    def deviates(self, squares: Floats) -> Floats:
        return np.asarray((np.cbrt(squares) - self.t2_centre) / self.t2_spread)

    def q_limit(self, threshold_squared: float) -> float:
        return float(
            np.exp(np.minimum(self.q_centre + self.q_spread * self.deviates(np.array(threshold_squared)), 700))
        )


class Split(NamedTuple):
    """Scaled rows as (n, k) `scores` and (n, p) `residuals`, which are 0 at gaps, and the share of cells they have."""

    scores: Floats
    residuals: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class Subspace:
    """Rows are measured from `mean` in units of `scale`, each column's noise. `loadings` are orthonormal, (k, p)."""

    mean: Floats
    scale: Floats
    loadings: Floats
    variances: Floats

    @np.errstate(over="ignore", invalid="ignore")
    def split(self, rows: Floats) -> Split:
        residuals = np.subtract(rows, self.mean, order="C")
        residuals *= 1 / self.scale
        scores, shares = residuals @ self.loadings.T, np.ones(len(rows))
        awkward = np.flatnonzero(~(np.vecdot(residuals, residuals) < FARTHEST**2))
        is_gap = np.isnan(own := residuals[awkward].clip(-FARTHEST, FARTHEST))
        if len(awkward):
            own[is_gap] = 0
            residuals[awkward], scores[awkward] = own, self._scores_with_gaps(own, is_gap)
        for block in blocks(rows, fewest=16):
            residuals[block] -= scores[block] @ self.loadings
        if not len(awkward):
            return Split(scores, residuals, shares)
        residuals[awkward] *= ~is_gap
        k, p = self.loadings.shape
        shares[awkward] = (1 - is_gap.sum(axis=1) / (p - k)).clip(min=0)
        scores[awkward[is_gap.all(axis=1)]] = np.nan
        return Split(scores, residuals, shares)

    def distances(self, split: Split) -> Distances:
        t2, q = split.scores**2 @ (1 / self.variances), np.vecdot(split.residuals, split.residuals)
        return Distances(t2, np.where(np.isnan(t2), np.nan, q / np.maximum(split.shares, 1e-9)), split.shares)

    def fitted(self, scores: Floats) -> Floats:
        """The rows that these scores stand for, in the columns' own units."""
        return self.mean + scores @ self.loadings * self.scale

    def _scores_with_gaps(self, rows: Floats, is_gap: Mask) -> Floats:
        """Least squares on the cells that there are, drawn to the mean as far as the gaps leave them open."""
        k = len(self.variances)
        grams = np.tile(np.eye(k), (len(rows), 1, 1))
        for gram, own in zip(grams, is_gap, strict=True):
            lost = self.loadings.compress(own, axis=1)
            gram -= lost @ lost.T
        grams[:, np.arange(k), np.arange(k)] += np.outer(is_gap.mean(axis=1), 1 / self.variances) + 1e-12
        return np.asarray(np.linalg.solve(grams, (rows @ self.loadings.T)[..., None])[..., 0])
