"""Choose a root or logarithm for each skewed column.

They are chosen together, by the Gaussian likelihood of the transformed rows with its Jacobian (Andrews, Gnanadesikan
and Warner 1971). Chosen one by one, they would bend the linear relations that give an error away.
"""

from functools import cached_property

import numpy as np

from mahal.arrays import Floats, Indices, Mask, column_squares
from mahal.covariance.rounding import FEWEST_LEVELS
from mahal.steps.transforms import Transforms

# The log-likelihood that a transform must gain, in nats. Chance gives this once in 2,000 (a chi-square of 12).
PENALTY = 6
# The curve reaches this many times below a column's first percentile, so that a lost digit is still on it.
REACH_BELOW = 30
# But no farther below its median than this, or the tangent's slope would overflow.
LEAST_KNOT = 1e-30
# Keeps the correlations of columns with an exact relation invertible.
RIDGE = 1e-7
MOST_SWEEPS = 4
# Over a smaller share of a column's size, the logarithm is straight to eight digits, and would round away the rest.
LEAST_RELATIVE_SPAN = 1e-8


def logarithms(rows: Floats) -> Transforms:
    """Return the logarithm of every column of the (n, p) rows that it would bend.

    A column with zeros or negatives in 1% of its rows is shifted to begin one step up.
    """
    low = np.nanquantile(np.where(np.isnan(rows).all(axis=0), 0, rows), 0.01, axis=0, method="lower")
    span = np.fmax.reduce(rows) - low
    tiny = LEAST_KNOT * span
    step = np.maximum(np.fmin.reduce(np.where(rows > low, rows, np.inf)) - low, tiny)
    is_positive = low > 0
    is_bent = np.isfinite(step) & (span > LEAST_RELATIVE_SPAN * low)
    shifts = np.where(is_bent & ~is_positive, step - low, 0)
    least_positive = np.fmin.reduce(np.where(rows > 0, rows, np.inf))
    knots = np.where(is_positive, np.maximum(np.minimum(low / REACH_BELOW, least_positive), tiny), low)
    return Transforms(np.where(is_bent, 0.0, 1.0), shifts, knots)


class Candidates:
    """Holds k candidate transforms for each column of (n, p) complete rows. The first changes nothing."""

    def __init__(self, rows: Floats) -> None:
        n, p = rows.shape
        ordered = np.sort(rows.T, axis=1)
        low = ordered[:, n // 100]  # The first percentile.
        n_low = np.count_nonzero(ordered <= low[:, None], axis=1)

        def rise_above_low(divisor: int) -> Floats:
            """Return how far above `low` each column is, 1 / `divisor` of the way through its higher values."""
            positions = np.minimum(n_low + (n - n_low) // divisor, n - 1)
            return np.asarray(ordered[np.arange(p), positions] - low)

        small_rise = rise_above_low(50)
        median_rise = rise_above_low(2)
        n_levels = np.count_nonzero(np.diff(ordered), axis=1) + 1
        is_skewable = (n_levels >= FEWEST_LEVELS) & (small_rise > 0)
        is_positive = low > 0
        small_rise = np.maximum(small_rise, LEAST_KNOT * median_rise)
        knots = np.where(is_positive, np.maximum(low / REACH_BELOW, LEAST_KNOT * median_rise), low)

        def candidate(power: float, rise: Floats, columns: Mask) -> Transforms:
            """Return this power of the marked columns. One that is not positive is shifted to begin at `rise`."""
            shifts = np.where(is_positive, 0, rise - low)
            return Transforms(np.where(columns, power, 1), shifts, knots)

        self.ways = [candidate(power, small_rise, is_skewable) for power in (1, 0.5, 0.25, 0)]
        if (is_skewable & ~is_positive).any():
            self.ways.append(candidate(0, median_rise, is_skewable & ~is_positive))
        self._rows = rows

    def best(self, chosen: Indices) -> Transforms:
        """Return the likeliest transforms for the rows at the `chosen` positions, which should hold no outliers."""
        likelihood = _Likelihood(self.ways, self._rows[chosen])
        p = self._rows.shape[1]
        # A power law between two columns is linear only once both are transformed, so one start is not enough.
        starts = np.zeros(p, np.intp), likelihood.alone.argmax(axis=0)
        return self._transforms(max(map(likelihood.coordinate_ascent, starts), key=likelihood.total))

    def best_alone(self, chosen: Indices) -> Transforms:
        """Return each column's likeliest transform by itself, for the rows at the `chosen` positions."""
        return self._transforms(_Likelihood(self.ways, self._rows[chosen]).alone.argmax(axis=0))

    def _transforms(self, choice: Indices) -> Transforms:
        parts = np.array([[way.powers, way.shifts, way.knots] for way in self.ways])
        return Transforms(*parts[choice, :, np.arange(len(choice))].T)

    def largest_gain(self) -> float:
        """Return the most log-likelihood that transforming any one column gains, in nats and less the penalty."""
        likelihood = _Likelihood(self.ways[:2] + self.ways[3:], self._rows)
        given = likelihood.given_others(np.zeros(self._rows.shape[1], np.intp))
        return float((given[1:] - given[0]).max())


class _Likelihood:
    """Scores any choice of a candidate for each column, from one (k, p, k, p) array of their correlations.

    A choice, `choice`, is a (p,) array with the index of each column's candidate.
    """

    def __init__(self, ways: list[Transforms], rows: Floats) -> None:
        self._n, p = rows.shape
        k = len(ways)
        candidates = np.empty((k, p, self._n))
        candidates[0] = rows.T
        log_jacobians = np.zeros((k, p))
        for at, way in enumerate(ways[1:], start=1):
            candidates[at] = way.apply(candidates[0].T).T
            log_jacobians[at] = way.log_slopes(candidates[at].T)
        centred = candidates.reshape(k * p, self._n)
        sizes = np.abs(centred[:, 0]) + 1e-150
        centred -= centred.mean(axis=1, keepdims=True)
        spread = np.sqrt(column_squares(centred.T) / self._n)
        varies = spread > 1e-12 * sizes
        self._centred = centred
        self._scale = np.where(varies, spread, np.inf)
        is_real = np.array([way.columns for way in ways]) & varies.reshape(k, p)
        # (k, p): the log-likelihood of each candidate by itself.
        log_spreads = np.log(np.where(varies, spread, 1)).reshape(k, p)
        self.alone: Floats = self._n * (log_jacobians - log_spreads)
        self.alone[1:] = np.where(is_real[1:], self.alone[1:] - PENALTY, -np.inf)
        self._columns = np.arange(p)

    @cached_property
    def _correlations(self) -> Floats:
        correlations = self._centred @ self._centred.T
        correlations /= self._scale * self._n
        correlations /= self._scale[:, None]
        np.fill_diagonal(correlations, 1 + RIDGE)
        k, p = self.alone.shape
        return np.asarray(correlations.reshape(k, p, k, p))

    def total(self, choice: Indices) -> float:
        """Return the penalised log-likelihood of a choice."""
        log_determinant = np.linalg.slogdet(self._correlations_among(choice))[1]
        return float(self.alone[choice, self._columns].sum() - self._n / 2 * log_determinant)

    def given_others(self, choice: Indices) -> Floats:
        """Return the (k, p) log-likelihoods of the candidates, each given the other columns as they are chosen."""
        across = self._correlations[choice, self._columns]  # (p, k, p): each chosen one with every candidate.
        precision = np.linalg.inv(across[:, choice, self._columns])
        weights = np.tensordot(precision, across, 1)
        own = weights[self._columns, :, self._columns].T
        unexplained = 1 + RIDGE - np.einsum("ikj,ikj->kj", weights, across) + own**2 / precision.diagonal()
        return np.asarray(self.alone - self._n / 2 * np.log(np.maximum(unexplained, RIDGE)))

    def coordinate_ascent(self, start: Indices) -> Indices:
        """Improve a choice one column at a time. Each change updates the precision matrix by two outer products."""
        choice = start.copy()
        for _ in range(MOST_SWEEPS):
            unsettled = np.flatnonzero(self.given_others(choice).argmax(axis=0) != choice)
            if not len(unsettled):
                break
            precision = np.asarray(np.linalg.inv(self._correlations_among(choice)), float)
            for column in unsettled:
                # Take the column out, regress its candidates on the others, and put the likeliest one back.
                precision = _with_outer(precision, precision[column].copy(), -1 / precision[column, column])
                across = self._correlations[:, column][:, choice, self._columns]
                across[:, column] = 0
                slopes = across @ precision
                unexplained = np.maximum(1 + RIDGE - np.vecdot(slopes, across), RIDGE)
                way = np.argmax(self.alone[:, column] - self._n / 2 * np.log(unexplained))
                choice[column] = way
                slopes[way, column] = -1
                precision = _with_outer(precision, slopes[way], 1 / unexplained[way])
        return choice

    def _correlations_among(self, choice: Indices) -> Floats:
        """Return the (p, p) correlations of the chosen candidates."""
        return np.asarray(self._correlations[choice, self._columns][:, choice, self._columns])


def _with_outer(matrix: Floats, vector: Floats, factor: float) -> Floats:
    """Add `factor` times the outer product of a (p,) vector to a symmetric (p, p) matrix, which it overwrites."""
    from scipy.linalg.blas import dger  # Slow to import, and many fits never get here.

    return np.asarray(dger(factor, vector, vector, a=matrix.T, overwrite_a=True).T)
