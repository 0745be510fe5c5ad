"""Which transform each column gets.

They are chosen together, by the Gaussian likelihood of the transformed rows with its Jacobian (Andrews, Gnanadesikan
and Warner 1971). Chosen one by one, they would bend the linear relations that give an error away.
"""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.rounding import FEWEST_LEVELS
from mahal.steps.transforms import Transforms

# In nats. One parameter gains this much by chance once in 2,000 (a chi-square of 12).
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
    """k ways to transform each column of some (n, p) complete rows. The first leaves it as it is."""

    def __init__(self, rows: Floats) -> None:
        (n, p), ordered = rows.shape, np.sort(rows.T, axis=1)
        low = ordered[:, n // 100]
        n_low = np.count_nonzero(ordered <= low[:, None], axis=1)
        # The rises above the low end: a small one, and the median.
        small, usual = (ordered[np.arange(p), np.minimum(n_low + (n - n_low) // part, n - 1)] - low for part in (50, 2))
        is_skewable = (np.count_nonzero(np.diff(ordered), axis=1) >= FEWEST_LEVELS - 1) & (small > 0)
        is_positive, reach = low > 0, np.maximum(low / REACH_BELOW, LEAST_KNOT * usual)
        small = np.maximum(small, LEAST_KNOT * usual)

        def way(power: float, rise: Floats, suits: Floats) -> Transforms:
            shifts, knots = np.where(is_positive, 0, rise - low), np.where(is_positive, reach, low)
            return Transforms(np.where(suits, power, 1), shifts, knots)

        self.ways = [way(power, small, is_skewable) for power in (1, 0.5, 0.25, 0)]
        if (is_skewable & ~is_positive).any():
            self.ways.append(way(0, usual, is_skewable & ~is_positive))
        self._rows = rows

    def best(self, chosen: Indices) -> Transforms:
        """For the rows at these positions, which should leave the outliers out."""
        likelihood, p = _Likelihood(self.ways, self._rows[chosen]), self._rows.shape[1]
        # A power law between two columns is linear only once both are transformed, so one start is not enough.
        starts = np.zeros(p, np.intp), likelihood.alone.argmax(axis=0)
        way_of = max(map(likelihood.climbed, starts), key=likelihood.total)
        parts = np.array([[way.powers, way.shifts, way.knots] for way in self.ways])
        return Transforms(*parts[way_of, :, np.arange(p)].T)

    def largest_gain(self) -> float:
        """In nats, less the penalty, of transforming any one column."""
        likelihood = _Likelihood(self.ways[:2] + self.ways[3:], self._rows)
        given = likelihood.given_others(np.zeros(self._rows.shape[1], np.intp))
        return float((given[1:] - given[0]).max())


class _Likelihood:
    """Of any choice of a way for each column, from one (k, p, k, p) array of the candidates' correlations."""

    def __init__(self, ways: list[Transforms], rows: Floats) -> None:
        (self._n, p), k = rows.shape, len(ways)
        candidates = [rows, *(way.apply(rows) for way in ways[1:])]
        slopes = np.array(
            [np.zeros(p), *(way.log_slopes(own) for way, own in zip(ways[1:], candidates[1:], strict=True))]
        )
        centred = np.vstack([each.T for each in candidates])
        sizes = np.abs(centred[:, 0]) + 1e-150
        centred -= centred.mean(axis=1, keepdims=True)
        products = centred @ centred.T / self._n
        varies = (spread := np.sqrt(products.diagonal())) > 1e-12 * sizes
        scale = np.where(varies, spread, np.inf)
        correlations = products / scale / scale[:, None]
        np.fill_diagonal(correlations, 1 + RIDGE)
        self._correlations = correlations.reshape(k, p, k, p)
        is_real = np.array([way.columns for way in ways]) & varies.reshape(k, p)
        # (k, p): the log-likelihood of each candidate by itself.
        self.alone: Floats = self._n * (slopes - np.log(np.where(varies, spread, 1)).reshape(k, p))
        self.alone[1:] = np.where(is_real[1:], self.alone[1:] - PENALTY, -np.inf)
        self._columns = np.arange(p)

    def total(self, way_of: Indices) -> float:
        log_determinant = np.linalg.slogdet(self._with(way_of)[way_of, self._columns])[1]
        return float(self.alone[way_of, self._columns].sum() - self._n / 2 * log_determinant)

    def given_others(self, way_of: Indices) -> Floats:
        """(k, p): the log-likelihood of each candidate, given the other columns as they are chosen."""
        across = self._with(way_of)
        precision = np.linalg.inv(across[way_of, self._columns])
        weights = across @ precision
        own = weights[:, self._columns, self._columns]
        unexplained = 1 + RIDGE - np.vecdot(weights, across) + own**2 / precision.diagonal()
        return np.asarray(self.alone - self._n / 2 * np.log(np.maximum(unexplained, RIDGE)))

    def climbed(self, start: Indices) -> Indices:
        """Coordinate ascent. Changing one column changes the precision matrix by two outer products."""
        way_of = start.copy()
        for _ in range(MOST_SWEEPS):
            if not len(unsettled := np.flatnonzero(self.given_others(way_of).argmax(axis=0) != way_of)):
                break
            precision = np.linalg.inv(self._with(way_of)[way_of, self._columns])
            for column in unsettled:
                precision -= np.outer(precision[column], precision[column] / precision[column, column])
                across = self._correlations[:, column, way_of, self._columns]
                across[:, column] = 0
                slopes = across @ precision
                unexplained = np.maximum(1 + RIDGE - np.vecdot(slopes, across), RIDGE)
                way = way_of[column] = np.argmax(self.alone[:, column] - self._n / 2 * np.log(unexplained))
                slopes[way, column] = -1
                precision += np.outer(slopes[way], slopes[way] / unexplained[way])
        return way_of

    def _with(self, way_of: Indices) -> Floats:
        """(k, p, p): each candidate's correlations with the chosen ones."""
        return np.asarray(self._correlations[:, :, way_of, self._columns])
