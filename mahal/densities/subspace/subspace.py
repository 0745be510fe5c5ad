"""Measure rows against a centre and a few components: T² within them, Q off them, and one distance from both."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import NARROW, Floats, Mask, blocks, row_squares

# Cells farther than this many times their column's scale count as this far, so that no square overflows.
FARTHEST = 1e100
# Rows that are all alike would otherwise have no spread to measure the next by.
LEAST_SPREAD = 0.01


class T2AndQ(NamedTuple):
    """Holds (n,) arrays of the rows' T² and Q, and the share of Q's degrees of freedom that their gaps leave.

    The Q of a row with gaps is scaled up to that of a complete row.
    """

    t2: Floats
    q: Floats
    shares: Floats


class T2QScale(NamedTuple):
    """Puts Q on the scale of T², so that the rarer of the two can be a row's squared distance.

    It holds the medians and spreads, among held-out rows, of T²'s cube root and Q's logarithm. Both are about normal.
    """

    t2_centre: float
    t2_spread: float
    q_centre: float
    q_spread: float

    @classmethod
    def of(cls, t2: Floats, q: Floats) -> Self:
        """Estimate the scale from the (n,) T² and Q of held-out rows."""
        return cls(*_centre_and_spread(np.cbrt(t2)), *_centre_and_spread(np.log(q + 1e-300)))

    def q_as_t2(self, distances: T2AndQ) -> Floats:
        """Return the T² that is as rare as each row's Q."""
        deviates = (np.log(distances.q + 1e-300) - self.q_centre) / self.q_spread
        return self.t2_at(deviates * np.sqrt(distances.shares))  # Fewer cells make Q vary more.

    def t2_at(self, deviates: Floats) -> Floats:
        """Convert standard normal deviates to values of T²."""
        return (self.t2_centre + self.t2_spread * deviates) ** 3

    def squares(self, distances: T2AndQ) -> Floats:
        """Return each row's squared distance: its T², or if its Q is rarer, the T² that is as rare."""
        return np.maximum(distances.t2, self.q_as_t2(distances))

    def deviates(self, squares: Floats) -> Floats:
        """Convert squared distances to standard normal deviates."""
        return np.asarray((np.cbrt(squares) - self.t2_centre) / self.t2_spread)

    def q_limit(self, threshold_squared: float) -> float:
        """Return the Q at which a complete row reaches this squared distance."""
        log_q = self.q_centre + self.q_spread * self.deviates(np.array(threshold_squared))
        return float(np.exp(np.minimum(log_q, 700)))


class Projection(NamedTuple):
    """Holds scaled rows as (n, k) `scores` on the components and (n, p) `residuals` off them, which are 0 at gaps.

    `shares`, (n,), is the share of the residuals' degrees of freedom that each row's gaps leave.
    """

    scores: Floats
    residuals: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class Subspace:
    """Measures rows from the (p,) `mean` in units of the (p,) `scale`, which is each column's noise.

    The (k, p) `loadings` are orthonormal, and the (k,) `variances` are those of the scores on them.
    """

    mean: Floats
    scale: Floats
    loadings: Floats
    variances: Floats

    @np.errstate(over="ignore", invalid="ignore")
    def project(self, rows: Floats) -> Projection:
        """Project (n, p) rows on the components. They may have gaps, and a row with no value gets NaN scores."""
        k, p = self.loadings.shape
        residuals = np.subtract(rows, self.mean, order="F" if p <= NARROW else "C")
        residuals *= 1 / self.scale
        scores = _product(residuals, self.loadings.T)
        shares = np.ones(len(rows))

        # Rows with a gap or a huge cell take a slower path.
        irregular = np.flatnonzero(~(row_squares(residuals) < FARTHEST**2))
        cells = residuals[irregular].clip(-FARTHEST, FARTHEST)
        is_gap = np.isnan(cells)
        if len(irregular):
            cells[is_gap] = 0
            residuals[irregular] = cells
            scores[irregular] = self._scores_with_gaps(cells, is_gap)

        for block in blocks(rows, fewest=16):
            residuals[block] -= _product(scores[block], self.loadings)
        if len(irregular):
            residuals[irregular] *= ~is_gap
            shares[irregular] = (1 - is_gap.sum(axis=1) / (p - k)).clip(min=0)
            scores[irregular[is_gap.all(axis=1)]] = np.nan
        return Projection(scores, residuals, shares)

    def distances(self, projection: Projection) -> T2AndQ:
        """Return the T² and Q of projected rows. Both are NaN for a row with no value."""
        t2 = projection.scores**2 @ (1 / self.variances)
        q = row_squares(projection.residuals) / np.maximum(projection.shares, 1e-9)
        return T2AndQ(t2, np.where(np.isnan(t2), np.nan, q), projection.shares)

    def fitted(self, scores: Floats) -> Floats:
        """Return the (n, p) rows that (n, k) scores stand for, in the columns' own units."""
        return self.mean + scores @ self.loadings * self.scale

    def gram_matrices(self, is_left_out: Mask) -> Floats:
        """Return for each of n rows the (k, k) products of the loadings, without the cells that (n, p) marks."""
        grams = np.tile(np.eye(len(self.variances)), (len(is_left_out), 1, 1))
        for gram, is_lost in zip(grams, is_left_out, strict=True):
            lost = self.loadings.compress(is_lost, axis=1)
            gram -= lost @ lost.T
        return grams

    def _scores_with_gaps(self, scaled: Floats, is_gap: Mask) -> Floats:
        """Fit (n, k) scores to the cells that there are, drawn to the mean as far as the gaps leave them open."""
        grams = self.gram_matrices(is_gap)
        diagonal = np.arange(len(self.variances))
        grams[:, diagonal, diagonal] += np.outer(is_gap.mean(axis=1), 1 / self.variances) + 1e-12
        return np.asarray(np.linalg.solve(grams, (scaled @ self.loadings.T)[..., None])[..., 0])


def _product(rows: Floats, matrix: Floats) -> Floats:
    """Multiply (n, p) rows by a (p, q) matrix, and keep their layout in memory."""
    return rows @ matrix if rows.strides[0] > rows.strides[1] else (matrix.T @ rows.T).T


def _centre_and_spread(values: Floats) -> tuple[float, float]:
    return float(np.median(values)), float(np.maximum(values.std(ddof=1), LEAST_SPREAD))
