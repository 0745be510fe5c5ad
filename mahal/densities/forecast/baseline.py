"""Fit the cycles, the scaling and the forecast to the trusted rows of a baseline, and cross-validate them."""

from dataclasses import replace
from functools import reduce
from itertools import starmap
from operator import add

import numpy as np

from mahal.arrays import Floats, Indices, Mask, scattered
from mahal.covariance.em import completed
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import rounding_of_constants
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns_to_mean
from mahal.densities.forecast.calibration import calibrate_charts
from mahal.densities.forecast.charts import EARLIER_ERRORS
from mahal.densities.forecast.cycles import Cycles
from mahal.densities.forecast.folds import blocks_of, split_into_folds
from mahal.densities.forecast.forecast import LAGS, RECENT, Errors, Forecast, windows
from mahal.densities.forecast.monitor import FARTHEST, Scaling
from mahal.densities.forecast.moving import interpolated, widened
from mahal.densities.forecast.resolution import sticky_steps
from mahal.densities.forecast.spreads import evened, spread_profile

# A fold's own rows keep this weight in its fit. At 0, a pump that ran just once would push every limit out of reach.
OWN_WEIGHT = 0.04
# With a smaller share of complete windows, those with gaps take part too.
COMPLETE_SHARE = 0.6
# A work budget for filling those gaps.
FILLING_ROUNDS, FILLED_WINDOWS = 6, 3000
# In standard deviations: how far a steady column may pass its baseline's range, and how far a wandering one.
# A random walk takes about thirty baselines' lengths to get there.
STEADY_MARGIN, WANDERING_MARGIN = 1.5, 20


class BaselineFit:
    """A fit to (p, n) columns at the (n,) wall-clock times `wall`, without the slots that are faulty.

    Attributes
    ----------
    has_row, is_trusted : (n,) masks
        The slots that hold a value, and those of them that are not faulty.
    cycles, scaling, forecast, spreads, charts
        The parts of a `Monitor`.
    residuals : (p, n) array
        The columns less the cycles of the other folds.
    distances : (n,) array
        Each slot's distance under a fit to the other folds, or 0 if it is empty.
    """

    def __init__(
        self, columns: Floats, wall: Floats | None, step: float, cycles: Cycles | None, is_faulty: Mask
    ) -> None:
        self._columns = columns
        self._wall = wall
        self.has_row: Mask = np.asarray(~np.isnan(columns).all(axis=0))
        self.is_trusted: Mask = self.has_row & ~is_faulty
        self._folds = split_into_folds(self.is_trusted)

        self.cycles = self._refit_cycles(cycles, self.is_trusted)
        adjusted = without_cycles(self.cycles, columns, wall)
        steps = sticky_steps(columns)
        self.scaling = _fit_scaling(adjusted, self.is_trusted, steps)
        standardised = np.where(self.is_trusted, self.scaling.apply(adjusted), np.nan)

        n_returns = np.array([returns_to_mean(column) for column in standardised])
        n_returns[steps > 0] = 1  # A sensor that is too coarse to move has yet to show where it goes.
        wandering = np.flatnonzero(n_returns < FEWEST_RETURNS)
        fold_moments = _window_moments(_pad_left(standardised, RECENT), wandering, self._folds)
        moments = reduce(add, fold_moments)
        rounding = (steps / self.scaling.spread) ** 2
        self.forecast = Forecast(moments, wandering, _reach(standardised, n_returns, moments), rounding)

        fold_cycles = [self._cycles_without(fold) for fold in self._folds]
        pairs = zip(self._folds, fold_cycles, strict=True)
        self.residuals = np.hstack([self._without(own, fold) for fold, own in pairs])
        errors = self._held_out_errors(fold_moments, fold_cycles)
        self.spreads = None
        if self.cycles and wall is not None:
            own = errors.within(EARLIER_ERRORS)
            cyclic = np.flatnonzero(self.cycles.has_cycle)
            self.spreads = spread_profile(own, cyclic, np.where(self.is_trusted, wall, np.nan), step)
            evened(own, self.spreads, wall)
        self.charts, distances = calibrate_charts(errors, self.is_trusted, self._folds, self.forecast)
        self.distances: Floats = np.where(self.has_row, distances, 0)

    def _refit_cycles(self, cycles: Cycles | None, is_used: Mask) -> Cycles | None:
        if cycles is None or self._wall is None:
            return None
        return cycles.refitted(self._columns, np.where(is_used, self._wall, np.nan))

    def _cycles_without(self, fold: slice) -> Cycles | None:
        is_used = self.is_trusted.copy()
        is_used[fold] = False
        return self._refit_cycles(self.cycles, is_used)

    def _without(self, cycles: Cycles | None, span: slice) -> Floats:
        """Return the (p, m) columns of some slots, less these cycles."""
        return without_cycles(cycles, self._columns[:, span], None if self._wall is None else self._wall[span])

    def _held_out_errors(self, fold_moments: list[Moments], fold_cycles: list[Cycles | None]) -> Errors:
        """Return the out-of-fold errors of the n slots, padded on the left with EARLIER_ERRORS empty ones."""
        p, n = self._columns.shape
        errors = Errors(np.zeros((p, EARLIER_ERRORS + n)), np.full(EARLIER_ERRORS + n, np.nan))
        for number, (fold, cycles) in enumerate(zip(self._folds, fold_cycles, strict=True)):
            weighted = list(fold_moments)
            weighted[number] = weighted[number].faded(OWN_WEIGHT)
            forecast = replace(self.forecast, moments=reduce(add, weighted))
            for start, stop in blocks_of(fold):
                block = forecast.errors(self._standardise(start, stop, cycles))
                place = slice(EARLIER_ERRORS + start, EARLIER_ERRORS + stop)
                errors.whitened[:, place] = block.whitened
                errors.unseen[place] = block.unseen
        return errors

    def _standardise(self, start: int, stop: int, cycles: Cycles | None) -> Floats:
        """Return the standardised columns of these slots and the RECENT before them, (p, RECENT + stop − start)."""
        adjusted = self._without(cycles, slice(max(start - RECENT, 0), stop))
        return _pad_left(self.scaling.apply(adjusted), max(RECENT - start, 0))


def without_cycles(cycles: Cycles | None, columns: Floats, wall: Floats | None) -> Floats:
    """Subtract any cycles from (p, n) columns at the (n,) wall-clock times."""
    return columns - cycles.at(wall) if cycles and wall is not None else columns


def _fit_scaling(columns: Floats, is_trusted: Mask, least_spreads: Floats) -> Scaling:
    """Measure each of the (p, n) columns on its trusted values, or on all its values if none is trusted."""
    trusted = columns.compress(is_trusted, axis=1)
    if np.isnan(trusted).any():
        sources = [whole if np.isnan(own).all() else own for own, whole in zip(trusted, columns, strict=True)]
        present = [each[~np.isnan(each)] for each in sources]
        centre = np.array([each.mean() for each in present])
        spread = np.array([each.std() for each in present])
    else:
        centre = trusted.mean(axis=1)
        spread = trusted.std(axis=1)
    return Scaling(centre, np.max([spread, least_spreads, rounding_of_constants(centre)], axis=0))


def _reach(standardised: Floats, n_returns: Floats, moments: Moments) -> Floats:
    """Return how far from its level the forecast follows each of the (p, n) columns, in standard deviations.

    The fewer times a column has returned to its mean, the farther it may go. One with a trend may go anywhere.
    """
    p = len(standardised)
    farthest_seen = np.fmax.reduce(np.abs(standardised), axis=1, initial=0)
    slowness = np.minimum(FEWEST_RETURNS / n_returns, 1) ** 3
    margin = np.maximum(STEADY_MARGIN, WANDERING_MARGIN * slowness)
    # A wandering column is measured from its recent mean. With a trend, it stays on one side of that.
    is_one_sided = moments.mean[:p] ** 2 > moments.covariance.diagonal()[:p]
    has_trend = (n_returns < FEWEST_RETURNS) & is_one_sided
    return np.where(has_trend, FARTHEST, farthest_seen + margin)


def _window_moments(columns: Floats, wandering: Indices, folds: list[slice]) -> list[Moments]:
    """Return the moments of each fold's windows, from (p, RECENT + n) standardised columns.

    Windows with gaps are left out. If that would leave too few, their gaps are filled with random draws.
    """
    is_gap = np.isnan(columns)
    has_row = np.asarray(~is_gap[:, RECENT:].all(axis=0))
    has_gap = np.asarray(is_gap.any(axis=0))
    is_complete = ~widened(has_gap, before=0, after=LAGS)[RECENT:]
    has_few = np.count_nonzero(is_complete) < max(COMPLETE_SHARE * np.count_nonzero(has_row), 2)
    gaussian = _fit_windows_with_gaps(columns, wandering, np.flatnonzero(has_row)) if has_few else None

    def block_moments(start: int, stop: int) -> Moments:
        rows = windows(columns[:, start : RECENT + stop], wandering, slice(None))
        if gaussian and has_row[start:stop].any():
            return Moments.of(completed(gaussian, rows[has_row[start:stop]], start))
        return Moments.of(rows, is_complete[start:stop])

    return [reduce(add, starmap(block_moments, blocks_of(fold))) for fold in folds]


def _fit_windows_with_gaps(columns: Floats, wandering: Indices, slots: Indices) -> Gaussian:
    """Fit a Gaussian to the windows at `slots` by stochastic EM (Celeux and Diebolt 1985).

    It starts from gaps that are bridged by straight lines.
    """

    def regularised(moments: Moments) -> Gaussian:
        return Forecast(moments, wandering, reach=np.empty(0), rounding=np.zeros(len(columns))).window

    sample = slots[scattered(len(slots), FILLED_WINDOWS)]
    rows = windows(columns, wandering, sample)
    bridged = Moments.of(windows(interpolated(columns), wandering, sample))
    # Straight lines are too smooth, and the rounds could not leave them without this noise.
    noise = bridged.scatter.diagonal() * np.isnan(rows).mean(axis=0) / 10
    gaussian = regularised(replace(bridged, scatter=bridged.scatter + np.diag(noise)))
    for seed in range(FILLING_ROUNDS):
        gaussian = regularised(Moments.of(completed(gaussian, rows, seed)))
    return gaussian


def _pad_left(columns: Floats, count: int) -> Floats:
    """Put `count` empty slots before the (p, n) columns."""
    return np.hstack([np.full((len(columns), count), np.nan), columns]) if count else columns
