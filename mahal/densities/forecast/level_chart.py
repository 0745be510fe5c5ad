"""Judge each cell's level given the other cells of its own row, which shows a fault for as long as it lasts.

A forecast soon follows a lasting fault. This chart has no lags, so it does not.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, scattered
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.modes import Modes
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import rounding_variances
from mahal.covariance.splitting import MOST_ROWS, find_modes, fit_cloud
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns_to_mean
from mahal.densities.forecast.charts import LONG, SHORT
from mahal.densities.forecast.folds import FOLDS, blocks_of
from mahal.densities.forecast.moving import moving_sums
from mahal.densities.forecast.routine import Calendar
from mahal.densities.mixture.cloud import independent_columns
from mahal.options import SERIES_ALPHA

# How many rows each of a cell's means covers.
WIDTHS = 1, SHORT, LONG
# A mean counts as at most this many times the latest deviate, so that a repair ends the flags at once.
MOST_ABOVE_LATEST = 2
# A limit lies this many times as far out as the baseline's means go but for a share alpha of the rows.
MARGIN = 1.1
# Faults may have stretched that tail, so it counts only as far as a power law from these two shares of the rows leads.
BODY_SHARES = 0.1, 0.025
# A column whose deviates stay under this in the first of those mostly rests, so they say nothing of its tail.
AT_REST = 0.5
# No limit is within this many standard deviations of independent rows.
LEAST_LIMITS = 4.5 / np.sqrt(WIDTHS)
# A limit widens by this over the times that the deviates came back to their mean, as few show little of their range.
MEMORY = 12
# It also allows for this many times the drift among the baseline's folds. At 6, a weak drift triples the alarms.
DRIFT_MARGIN = 11
# A deviate counts towards a mean up to this size, so that one wild cell is not reported sixteen times.
MOST_DEVIATE = 12
# The shares of a limit for which the chart keeps a distance.
RATIOS = np.linspace(0, 1, 11)
# A work budget: more columns are taken as one cloud.
MOST_COLUMNS_WITH_MODES = 12


class Levels(NamedTuple):
    """Holds the (k, n) `distances` of the chart's cells, and their `errors` from the values that their rows suggest."""

    distances: Floats
    errors: Floats


@dataclass(frozen=True, eq=False)
class LevelChart:
    """Holds the `modes` of k `columns`, which are taken as they are or `without_cycles`, and their `noise` variances.

    `slopes`, (3, k), are the reciprocals of the limits of a cell's mean deviates, and 0 for a column that is not
    judged. A mean at each of the `RATIOS` to its limit has the distance at that place in `distances`.
    """

    columns: Indices
    without_cycles: bool
    noise: Floats
    modes: Modes
    slopes: Floats
    distances: Floats

    @classmethod
    def of(
        cls,
        values: Floats,
        used: Indices,
        fewest_returns: Floats,
        calendar: Calendar,
        null: NullDistribution,
        *,
        without_cycles: bool = False,
        with_modes: bool = False,
    ) -> Self | None:
        """Fit a chart to the `used` ones of (p, n) values, which have NaN in the slots that do not count.

        A column is judged if its deviates come back to their mean as often as `fewest_returns`, (p,), says.
        Return None if there are too few complete rows, or nothing to judge.
        """
        complete = np.flatnonzero(~np.isnan(values[used]).any(axis=0))
        if not len(used) or len(complete) < FEWEST_RETURNS * (len(used) + 1):
            return None
        rows = values[np.ix_(used, complete[scattered(len(complete), MOST_ROWS)])].T
        columns = independent_columns(Gaussian.of(Moments.of(rows)))
        if not len(columns):
            return None
        rows = rows[:, columns]
        noise = rounding_variances(rows)
        # A mean at its limit is as rare as the default alpha, and nearer in it has a Gaussian's tail.
        distances = np.sqrt(null.quantiles(SERIES_ALPHA ** np.maximum(RATIOS**2, SERIES_ALPHA)))
        chart = cls(used[columns], without_cycles, noise, fit_cloud(rows, noise), np.empty(0), distances)
        limits = chart._limits(values, fewest_returns, calendar)
        if np.isinf(limits).all():
            return None
        if with_modes and 1 < len(columns) <= MOST_COLUMNS_WITH_MODES:
            chart = replace(chart, modes=find_modes(rows, noise, chart.modes))
            # Modes can follow the path that a wandering column took, so only one cloud shows that it wanders.
            limits = np.where(np.isinf(limits), np.inf, chart._limits(values, fewest_returns, calendar))
        return replace(chart, slopes=1 / limits)

    def measure(self, values: Floats) -> Levels:
        """Judge the last n of (p, LONG − 1 + n) values, which may have gaps."""
        deviates, errors = self._deviates(values)
        ratios = (_sizes_of_means(deviates) * self.slopes[:, :, None]).max(axis=0)
        distances = np.interp(ratios, RATIOS, self.distances) * np.maximum(ratios, 1)
        return Levels(distances, errors[:, LONG - 1 :])

    def with_rows(self, values: Floats, ages: Floats, n_before: float) -> Self:
        """Fold in (p, n) values, which count by their (n,) `ages`, beside `n_before` earlier rows."""
        rows = values[self.columns].T
        is_complete = ~np.isnan(rows).any(axis=1)
        return replace(self, modes=self.modes.with_rows(rows[is_complete], ages[is_complete], n_before, self.noise))

    def widened(self, variances: Floats) -> Self:
        """Return the chart for values that have more noise, with these (p,) variances."""
        return replace(self, modes=replace(self.modes, scatters=self.modes.scatters + np.diag(variances[self.columns])))

    @np.errstate(over="ignore", invalid="ignore")
    def _deviates(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the (k, n) signed deviates of (p, n) values, with 0 for a gap, and their errors."""
        own = values[self.columns]
        deviates, errors, odds = self.modes.conditionals(self.modes.place(own.T))
        error = (errors * odds).sum(axis=0) / odds.sum(axis=0)
        return np.where(np.isnan(own), 0, np.nan_to_num(np.copysign(deviates, error))), error

    def _limits(self, values: Floats, fewest_returns: Floats, calendar: Calendar) -> Floats:
        """Return the (3, k) sizes that the means of (p, n) values seldom pass, or infinity if a column wanders."""
        is_present = ~np.isnan(values[self.columns])
        blocks = blocks_of(slice(0, values.shape[1]))
        deviates = np.hstack([self._deviates(values[:, start:stop])[0] for start, stop in blocks])
        limits = np.full((len(WIDTHS), len(deviates)), np.inf)
        for at, has_value in enumerate(is_present):
            own = deviates[at, has_value]
            n_returns = returns_to_mean(own)
            if n_returns >= fewest_returns[self.columns[at]]:
                sizes = _sizes_of_means(np.pad(deviates[at], (LONG - 1, 0))[None])[:, 0]
                seen = np.maximum(_tail_ends(sizes[:, has_value], SERIES_ALPHA / len(is_present)), LEAST_LIMITS)
                is_routine = calendar.routine_in(np.asarray((sizes > seen[:, None]).any(axis=0)))
                seen = np.maximum(seen, MARGIN * sizes[:, is_routine].max(axis=1, initial=0))
                drift = np.std([fold.mean() for fold in np.array_split(own, FOLDS)])
                limits[:, at] = seen * (1 + MEMORY / n_returns) + DRIFT_MARGIN * drift
        return limits


def _sizes_of_means(deviates: Floats) -> Floats:
    """Return the (3, k, n) sizes of the means that end at each of the last n of (k, LONG − 1 + n) deviates."""
    latest = np.abs(deviates[:, LONG - 1 :])
    capped = deviates.clip(-MOST_DEVIATE, MOST_DEVIATE)
    means = [np.abs(moving_sums(capped[:, LONG - width :], width)) / width for width in WIDTHS[1:]]
    return np.array([latest, *(np.minimum(each, MOST_ABOVE_LATEST * latest) for each in means)])


def _tail_ends(sizes: Floats, share: float) -> Floats:
    """Return the (3,) sizes that only this share of a column's (3, n) normal means pass, though some may be faults."""
    n_beyond = (np.array([*BODY_SHARES, share]) * sizes.shape[1]).astype(np.intp)
    near, far, seen = np.sort(sizes)[:, -1 - n_beyond].T  # A sort is faster than NumPy's quantiles.
    if near[0] < AT_REST:
        return np.asarray(MARGIN * seen)
    exponent = np.log(BODY_SHARES[1] / share) / np.log(BODY_SHARES[0] / BODY_SHARES[1])
    return np.asarray(np.minimum(MARGIN * seen, far * (far / near.clip(min=1e-9)) ** exponent))
