"""Each row's forecast from the two before it, and its error.

A window is a row and those two, end to end. All that is learnt is the windows' mean and covariance: the forecast is
the regression of the row on the rest, and a window with gaps is a Gaussian vector with gaps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Selection, column_squares
from mahal.covariance.distances import AWKWARD_BATCH_CELLS, measure
from mahal.covariance.gaps import repair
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
# Gaps blur a wandering column's recent mean by about this share of its variance. Without it, a gap breaks a total.
BLUR = 0.01


class Errors(NamedTuple):
    """`whitened` is (p, n). `unseen` is what gaps hide of each squared length, and NaN for a row with no value."""

    whitened: Floats
    unseen: Floats

    def within(self, start: int, stop: int | None = None) -> "Errors":
        return Errors(self.whitened[:, start:stop], self.unseen[start:stop])


def windows(columns: Floats, wandering: Indices, at: Selection) -> Floats:
    """(k, 3 p) for some of the last n rows of (p, RECENT + n) standardised columns."""
    return _windows(columns[:, RECENT:], columns, recent_means(columns[wandering]), wandering, at)


def _windows(now: Floats, earlier: Floats, means: Floats, wandering: Indices, at: Selection) -> Floats:
    parts = np.stack([now[:, at], *(earlier[:, RECENT - lag : -lag][:, at] for lag in range(1, LAGS + 1))])
    parts[:, wandering] -= means[:, at]
    return parts.reshape(-1, parts.shape[-1]).T


def recent_means(columns: Floats) -> Floats:
    """Of the values before each of the last n rows, or NaN if there is none."""
    earlier = columns[:, :-1]
    if not (is_gap := np.isnan(earlier)).any():
        return moving_sums(earlier, RECENT) / RECENT
    with np.errstate(invalid="ignore"):
        return moving_sums(np.where(is_gap, 0, earlier), RECENT) / moving_sums(1.0 - is_gap, RECENT)


@dataclass(frozen=True, eq=False)
class Forecast:
    """`moments` are those of the windows, and `wandering` the positions of the columns with no lasting level.

    A forecast follows each column only within its `reach`. Otherwise a slow sensor that stays far off would soon be
    forecast well.
    """

    moments: Moments
    wandering: Indices
    reach: Floats

    @property
    def p(self) -> int:
        return len(self.moments.mean) // (LAGS + 1)

    @cached_property
    def covariance(self) -> Floats:
        """Of a window. The earlier rows get one row's worth of noise, which makes the regression a ridge."""
        p, covariance = self.p, self.moments.covariance.copy()
        # A column that climbs stands above its recent mean, but less so where a batch has only begun.
        blur = BLUR * covariance.diagonal()[self.wandering] + self.moments.mean[self.wandering] ** 2
        own = self.wandering[:, None] + p * np.arange(LAGS + 1)
        covariance[own[:, :, None], own[:, None, :]] += blur[:, None, None]
        shares = np.repeat([LEAST_VARIANCE] + [max(1 / self.moments.effective_rows, LEAST_VARIANCE)] * LAGS, p)
        variances = covariance.diagonal()
        return np.asarray(covariance + np.diag(np.where(variances > CONSTANT_VARIANCE, shares * variances, 1)))

    @cached_property
    def varies(self) -> Floats:
        """1 for each column that does, and 0 for a constant."""
        return np.asarray(self.moments.covariance.diagonal()[: self.p] > CONSTANT_VARIANCE, float)

    @property
    def rank(self) -> int:
        return max(int(self.varies.sum()), 1)

    @cached_property
    def level(self) -> Floats:
        """Each column's mean, or for one that wanders the centre that it is standardised about."""
        level = self.moments.mean[: self.p].copy()
        level[self.wandering] = 0
        return level

    @cached_property
    def window(self) -> Gaussian:
        return Gaussian(self.moments.mean, self.covariance)

    @cached_property
    def weights(self) -> Floats:
        """(p, 3 p): from a centred window to its whitened error."""
        p, covariance = self.p, self.covariance
        regression = np.linalg.solve(covariance[p:, p:], covariance[p:, :p]).T
        errors = covariance[:p, :p] - regression @ covariance[p:, :p]
        spread = np.sqrt(errors.diagonal())
        # The symmetric root changes little when the moments do, so what is learnt of the errors outlasts an update.
        return inverse_root(errors / spread / spread[:, None]) / spread @ np.hstack([np.eye(p), -regression])

    def errors(self, columns: Floats) -> Errors:
        """Of the last n rows of (p, RECENT + n) standardised columns."""
        (on_now, *on_earlier), on_means = self._by_lag
        now, earlier = columns[:, RECENT:], columns.clip(*self._bounds)
        whitened, means = on_now @ now, np.empty((0, now.shape[1]))
        for lag, weights in enumerate(on_earlier, 1):
            whitened += weights @ earlier[:, RECENT - lag : -lag]
        if len(self.wandering):
            whitened -= on_means @ (means := recent_means(earlier[self.wandering]))
        whitened -= self._offset
        errors = Errors(whitened, np.zeros(now.shape[1]))
        if len(gappy := np.flatnonzero(np.isnan(whitened[0]))):
            self._mend(errors, now, earlier, means, gappy)
        return errors

    def _mend(self, errors: Errors, now: Floats, earlier: Floats, means: Floats, gappy: Indices) -> None:
        """With gaps, a row's squared distance is its window's, less that of the earlier rows alone."""
        errors.whitened[:, gappy], errors.unseen[gappy] = 0, np.nan
        if not len(gappy := gappy[~np.isnan(now[:, gappy]).all(axis=0)]):
            return
        # With no past, a wandering column is judged only if it is out of reach.
        is_far = np.abs(now[self.wandering]) > self.reach[self.wandering, None]
        p, means = self.p, np.where(np.isnan(means) & is_far, 0, means)
        for some in np.array_split(gappy, len(gappy) * p // AWKWARD_BATCH_CELLS + 1):
            rows = _windows(now, earlier, means, self.wandering, some)
            centred = repair(self.window, rows).centred
            errors.whitened[:, some] = self.weights @ centred
            surprise = column_squares(self._earlier.axes @ centred[p:])
            if len(has_past := np.flatnonzero(~np.isnan(rows[:, p:]).all(axis=1))):
                surprise[has_past] -= measure(self._earlier, rows[has_past, p:]).squares
            errors.unseen[some] = surprise.clip(min=0) + np.isnan(rows[:, :p]) @ self.varies

    @cached_property
    def _by_lag(self) -> tuple[list[Floats], Floats]:
        parts = [each.copy() for each in np.split(self.weights, LAGS + 1, axis=1)]
        return parts, np.sum(parts, axis=0)[:, self.wandering]

    @cached_property
    def _offset(self) -> Floats:
        return (self.weights @ self.moments.mean)[:, None]

    @cached_property
    def _earlier(self) -> Gaussian:
        return Gaussian(self.moments.mean[self.p :], self.covariance[self.p :, self.p :])

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        return (self.level - self.reach)[:, None], (self.level + self.reach)[:, None]


def inverse_root(covariance: Floats) -> Floats:
    variances, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors / np.sqrt(variances.clip(min=1e-12)) @ vectors.T)
