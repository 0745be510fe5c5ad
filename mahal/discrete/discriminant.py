"""Tell how much a row's numbers favour each label, by linear discriminant analysis of their normal scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices

# The quantiles between which a feature's normal score is interpolated. No skew or wild value then matters.
LEVELS = (np.arange(16) + 0.5) / 16
_NORMAL_SCORES = special.ndtri(LEVELS)
# Added to the scores' variances, so that no near relation among the features makes a label seem certain.
RIDGE = 0.05


@dataclass(frozen=True, eq=False)
class NormalScores:
    """Holds the positions of q features, and their (q, 16) `quantiles` at the `LEVELS`."""

    features: Indices
    quantiles: Floats

    @classmethod
    def of(cls, rows: Floats, features: Indices) -> Self:
        """Take the quantiles of these features of (n, p) rows, in which they have no gaps."""
        ordered = np.sort(rows[:, features].T, axis=1)
        return cls(features, ordered[:, (LEVELS * len(rows)).astype(np.intp)])

    def apply(self, rows: Floats) -> Floats:
        """Return the (q, n) scores of (n, p) rows, with NaN for a gap."""
        pairs = zip(self.features, self.quantiles, strict=True)
        return np.array([np.interp(rows[:, at], quantiles, _NORMAL_SCORES) for at, quantiles in pairs])


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Gives k labels the log-likelihoods `slopes @ scores + intercepts`, with shapes (k, q) and (k,)."""

    slopes: Floats
    intercepts: Floats

    @classmethod
    def of(cls, scores: Floats, positions: Indices, k: int) -> Self:
        """Fit (q, n) scores of rows whose labels have these (n,) positions among k.

        Each mean is drawn to zero as if by q more rows, so that a rare label is not tied to the few rows that had it.
        """
        q, n = scores.shape
        sums = np.array([np.bincount(positions, own, k) for own in scores])
        means = sums / (np.bincount(positions, minlength=k) + q)
        residuals = scores - means[:, positions]
        slopes = np.linalg.solve(residuals @ residuals.T / n + RIDGE * np.eye(q), means).T
        return cls(slopes, -np.vecdot(slopes, means.T) / 2)

    def likelihoods(self, scores: Floats) -> Floats:
        """Return the (k, n) likelihoods of (q, n) scores, as shares of each row's largest."""
        logs = self.slopes @ scores + self.intercepts[:, None]
        return np.asarray(np.exp(logs - logs.max(axis=0)))
