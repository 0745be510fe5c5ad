"""Tell how much a row's numbers favour each label, by linear discriminant analysis of their scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, blocks

# A feature is cut off at the values that leave this share of the rows at each end, so no wild one matters.
CUT_SHARE = 0.01
# This share of each score's variance is added to it, so that no near relation makes a label seem certain.
RIDGE = 0.05


class _Ramps(NamedTuple):
    """Holds the features' (q, 1) ends, the runs of logged ones, and their (q, 1) starts and spans after the logs."""

    low: Floats
    high: Floats
    logged_runs: list[slice]
    start: Floats
    span: Floats


@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps q `features` from their (q,) `low` and `high` values to scores of 0 and 1, by logarithms if positive."""

    features: Indices
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats, features: Indices) -> Self | None:
        """Find the ends of those of these features that vary in the (n, p) rows, where they have no gaps."""
        low, high = np.quantile(rows[:, features], [CUT_SHARE, 1 - CUT_SHARE], axis=0, method="nearest")
        varies = high - low > 1e-9 * np.abs(high)
        return cls(features[varies], low[varies], high[varies]) if varies.any() else None

    def apply(self, rows: Floats) -> Floats:
        """Return the (q, n) scores of (n, p) rows, with NaN for a gap."""
        low, high, logged_runs, start, span = self._ramps
        scores = np.empty((len(self.features), len(rows)))
        for block in blocks(rows):
            own = np.maximum(rows[block].T[self.features], low, out=scores[:, block])
            np.minimum(own, high, out=own)
            for run in logged_runs:
                np.log(own[run], out=own[run])
            own -= start
            own /= span
        return scores

    @cached_property
    def _ramps(self) -> _Ramps:
        is_logged = self.low > 0
        ends = np.array([self.low, self.high])[:, :, None]
        scaled = np.log(ends, out=ends.copy(), where=is_logged[:, None])
        edges = np.flatnonzero(np.diff(is_logged, prepend=False, append=False)).reshape(-1, 2)
        return _Ramps(ends[0], ends[1], [slice(*each) for each in edges.tolist()], scaled[0], scaled[1] - scaled[0])


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Gives k labels the log-likelihoods `slopes @ scores + intercepts`, with shapes (k, q) and (k,)."""

    slopes: Floats
    intercepts: Floats

    @classmethod
    def of(cls, scores: Floats, positions: Indices, k: int) -> Self:
        """Fit (q, n) scores of rows whose labels have these (n,) positions among k.

        Each mean is drawn to that of all rows as if by q more, so a rare label is not tied to the few that had it.
        """
        q, n = scores.shape
        sums = np.array([np.bincount(positions, own, k) for own in scores])
        means = (sums + q * scores.mean(axis=1, keepdims=True)) / (np.bincount(positions, minlength=k) + q)
        residuals = scores - means[:, positions]
        covariance = residuals @ residuals.T / n + np.diag(RIDGE * scores.var(axis=1) + 1e-6)
        slopes = np.linalg.solve(covariance, means).T
        return cls(slopes, -np.vecdot(slopes, means.T) / 2)

    def likelihoods(self, scores: Floats) -> Floats:
        """Return the (k, n) likelihoods of (q, n) scores, as shares of each row's largest."""
        logs = self._logs(scores)
        return np.asarray(np.exp(logs - logs.max(axis=0)))

    def shortfalls(self, scores: Floats, positions: Indices) -> Floats:
        """Return how far the log-likelihood of each of n rows' own label, at these positions, is below the largest."""
        shortfalls = np.empty(len(positions))
        for block in blocks(scores.T):
            logs = self._logs(scores[:, block])
            n = logs.shape[1]
            shortfalls[block] = logs.max(axis=0) - logs.take(positions[block] * n + np.arange(n), mode="clip")
        return shortfalls

    def _logs(self, scores: Floats) -> Floats:
        logs: Floats = self.slopes @ scores
        logs += self.intercepts[:, None]
        return logs
