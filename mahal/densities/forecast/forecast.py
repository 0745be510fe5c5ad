"""Forecast each row from the two before it, and measure the error.

A window is a row and those two, end to end. All that is learnt is the windows' mean and covariance: the forecast is
the regression of the row on the rest, and a window with gaps is a Gaussian vector with gaps.

A slot is one step in time, which may have no row. A wandering column has no lasting level, so it is measured from its
recent mean. A whitened error is rescaled so that its p parts are uncorrelated and have variance 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Selection, column_squares
from mahal.covariance.distances import AWKWARD_BATCH_CELLS, measure
from mahal.covariance.gaps import fill_gaps
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.densities.forecast.moving import moving_sums

LAGS = 2
# A wandering column is measured from its mean over this many earlier rows, which is all that a forecast needs.
RECENT = 32
# The share of a value's variance that no relation explains. It keeps exact relations from dividing by zero.
LEAST_VARIANCE = 1e-6
# A smaller variance, in standardised units, is the rounding of a constant.
CONSTANT_VARIANCE = 1e-12
# Gaps blur a wandering column's recent mean by about this share of its variance. Without this allowance, a gap would
# seem to break an exact relation, such as one column being the total of others.
BLUR = 0.01
# A coarse sensor's recent mean is blurred by this many times its rounding, so that the forecast follows a step at once.
ROUNDING_BLUR = 30


class Errors(NamedTuple):
    """Holds the forecast errors of n slots.

    `whitened` is (p, n). `unseen`, (n,), is what gaps hide of each squared length, and NaN for a slot with no value.
    """

    whitened: Floats
    unseen: Floats

    def within(self, start: int, stop: int | None = None) -> "Errors":
        """Return a view of the errors from `start` to `stop`."""
        return Errors(self.whitened[:, start:stop], self.unseen[start:stop])


def windows(columns: Floats, wandering: Indices, at: Selection) -> Floats:
    """Return the (k, 3 p) windows of k slots `at`, among the last n of (p, RECENT + n) standardised columns."""
    return _windows(columns[:, RECENT:], columns, recent_means(columns[wandering]), wandering, at)


def _windows(now: Floats, earlier: Floats, means: Floats, wandering: Indices, at: Selection) -> Floats:
    """Join the (p, n) values `now` to their lags in `earlier`, and subtract the wandering columns' recent `means`."""
    lagged = [earlier[:, RECENT - lag : -lag][:, at] for lag in range(1, LAGS + 1)]
    by_lag = np.stack([now[:, at], *lagged])
    by_lag[:, wandering] -= means[:, at]
    return by_lag.reshape(-1, by_lag.shape[-1]).T


def recent_means(columns: Floats) -> Floats:
    """Return the (p, n) means of the RECENT slots before each of the last n, or NaN where they are all empty."""
    earlier = columns[:, :-1]
    is_gap = np.isnan(earlier)
    if not is_gap.any():
        return moving_sums(earlier, RECENT) / RECENT
    with np.errstate(invalid="ignore"):
        return moving_sums(np.where(is_gap, 0, earlier), RECENT) / moving_sums(1.0 - is_gap, RECENT)


@dataclass(frozen=True, eq=False)
class Forecast:
    """Forecasts p standardised columns by a linear regression on their last LAGS rows (a vector autoregression).

    `moments` are those of the windows, and `wandering` the positions of the columns with no lasting level.
    The forecast follows each column only within its `reach`, (p,). Otherwise a slow sensor that stays far off would
    soon be forecast well. `rounding`, (p,), has the variances that allow for the steps of coarse readings.
    """

    moments: Moments
    wandering: Indices
    reach: Floats
    rounding: Floats

    @property
    def p(self) -> int:
        return len(self.moments.mean) // (LAGS + 1)

    @cached_property
    def covariance(self) -> Floats:
        """Return a window's regularised (3 p, 3 p) covariance."""
        p = self.p
        covariance = self.moments.covariance.copy()
        # A column that climbs stands above its recent mean, but less so where a batch has only begun.
        blur = BLUR * covariance.diagonal()[self.wandering] + self.moments.mean[self.wandering] ** 2
        blur += ROUNDING_BLUR * self.rounding[self.wandering]
        # The same recent mean is subtracted at every lag, so they all share its blur.
        at_each_lag = self.wandering[:, None] + p * np.arange(LAGS + 1)
        covariance[at_each_lag[:, :, None], at_each_lag[:, None, :]] += blur[:, None, None]
        # The earlier rows get one row's worth of noise, which shrinks the slopes (ridge regression).
        ridge = max(1 / self.moments.effective_rows, LEAST_VARIANCE)
        noise_shares = np.repeat([LEAST_VARIANCE] + [ridge] * LAGS, p)
        variances = covariance.diagonal()
        noise = np.where(variances > CONSTANT_VARIANCE, noise_shares * variances, 1)
        noise = np.maximum(noise, np.tile(self.rounding, LAGS + 1))
        return np.asarray(covariance + np.diag(noise))

    @cached_property
    def varies(self) -> Floats:
        """Return 1 for each of the p columns that varies, and 0 for each constant."""
        return np.asarray(self.moments.covariance.diagonal()[: self.p] > CONSTANT_VARIANCE, float)

    @property
    def rank(self) -> int:
        """Count the errors' degrees of freedom."""
        return max(int(self.varies.sum()), 1)

    @cached_property
    def level(self) -> Floats:
        """Return each column's mean, (p,), or for one that wanders the centre that it is standardised about."""
        level = self.moments.mean[: self.p].copy()
        level[self.wandering] = 0
        return level

    @cached_property
    def window(self) -> Gaussian:
        """Return the distribution of a window."""
        return Gaussian(self.moments.mean, self.covariance)

    @cached_property
    def weights(self) -> Floats:
        """Return the (p, 3 p) matrix that takes a centred window to its whitened error."""
        p, covariance = self.p, self.covariance
        regression = np.linalg.solve(covariance[p:, p:], covariance[p:, :p]).T
        error_covariance = covariance[:p, :p] - regression @ covariance[p:, :p]
        spread = np.sqrt(error_covariance.diagonal())
        correlation = error_covariance / spread / spread[:, None]
        # The symmetric root changes little when the moments do, so what is learnt of the errors outlasts an update.
        whitening = inverse_root(correlation) / spread
        return whitening @ np.hstack([np.eye(p), -regression])

    def errors(self, columns: Floats) -> Errors:
        """Return the errors of the last n slots of (p, RECENT + n) standardised columns."""
        now = columns[:, RECENT:]
        earlier = columns.clip(*self._bounds)
        n = now.shape[1]
        # This applies `weights` to every centred window, without making the windows.
        current_weights, *lag_weights = self._weights_by_lag
        whitened = current_weights @ now
        for lag, weights in enumerate(lag_weights, 1):
            whitened += weights @ earlier[:, RECENT - lag : -lag]
        means = np.empty((0, n))
        if len(self.wandering):
            means = recent_means(earlier[self.wandering])
            whitened -= self._weights_of_recent_means @ means
        whitened -= self._offset
        errors = Errors(whitened, np.zeros(n))
        gappy = np.flatnonzero(np.isnan(whitened[0]))
        if len(gappy):
            self._set_errors_with_gaps(errors, now, earlier, means, gappy)
        return errors

    def _set_errors_with_gaps(
        self, errors: Errors, now: Floats, earlier: Floats, means: Floats, gappy: Indices
    ) -> None:
        """Fill in the `errors` of the slots `gappy`, whose windows have gaps.

        Such a row's squared distance is its window's, less that of the earlier rows alone. Each of its own missing
        cells adds 1, as it would on average.
        """
        errors.whitened[:, gappy] = 0
        errors.unseen[gappy] = np.nan
        gappy = gappy[~np.isnan(now[:, gappy]).all(axis=0)]
        if not len(gappy):
            return
        p = self.p
        # With no past, a wandering column is judged only if it is out of reach.
        is_far = np.abs(now[self.wandering]) > self.reach[self.wandering, None]
        means = np.where(np.isnan(means) & is_far, 0, means)
        for slots in np.array_split(gappy, len(gappy) * p // AWKWARD_BATCH_CELLS + 1):
            rows = _windows(now, earlier, means, self.wandering, slots)
            centred = fill_gaps(self.window, rows).centred
            errors.whitened[:, slots] = self.weights @ centred
            # Filling the earlier rows' gaps to suit this row moves a part of its distance into them.
            moved = column_squares(self._earlier.axes @ centred[p:])
            has_past = np.flatnonzero(~np.isnan(rows[:, p:]).all(axis=1))
            if len(has_past):
                moved[has_past] -= measure(self._earlier, rows[has_past, p:]).squares
            n_missing = np.isnan(rows[:, :p]) @ self.varies
            errors.unseen[slots] = moved.clip(min=0) + n_missing

    @cached_property
    def _weights_by_lag(self) -> list[Floats]:
        return [each.copy() for each in np.split(self.weights, LAGS + 1, axis=1)]

    @cached_property
    def _weights_of_recent_means(self) -> Floats:
        """Return the (p, w) weights of the w wandering columns, summed because every lag subtracts the same mean."""
        return np.asarray(np.sum(self._weights_by_lag, axis=0)[:, self.wandering])

    @cached_property
    def _offset(self) -> Floats:
        """Return the (p, 1) weighted mean window, whose subtraction spares centring every window."""
        return (self.weights @ self.moments.mean)[:, None]

    @cached_property
    def _earlier(self) -> Gaussian:
        """Return the distribution of a window's earlier rows."""
        return Gaussian(self.moments.mean[self.p :], self.covariance[self.p :, self.p :])

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        """Return the lowest and the highest values that the forecast follows, each (p, 1)."""
        return (self.level - self.reach)[:, None], (self.level + self.reach)[:, None]


def inverse_root(covariance: Floats) -> Floats:
    """Return the symmetric inverse square root of a (p, p) covariance."""
    variances, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors / np.sqrt(variances.clip(min=1e-12)) @ vectors.T)
