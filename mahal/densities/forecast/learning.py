"""From a baseline to its monitor. Every limit is set on stretches that the forecast was not fitted on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise, starmap
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices, Mask, column_squares, evenly_spaced
from mahal.covariance.em import completed
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import rounding_of_constants
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.forecast import faults
from mahal.densities.forecast.autocorrelation import FEWEST_RETURNS, returns
from mahal.densities.forecast.charts import EARLIER_ERRORS, LONG, SHORT, Charts
from mahal.densities.forecast.cycles import Cycles
from mahal.densities.forecast.forecast import LAGS, RECENT, Errors, Forecast, windows
from mahal.densities.forecast.frozen import Freezes, Runs
from mahal.densities.forecast.monitor import FARTHEST, Monitor, Scaling
from mahal.densities.forecast.moving import interpolated, widened
from mahal.densities.forecast.timeline import Clock, Timeline, usual_step
from mahal.densities.forecast.trace import PAST
from mahal.errors import Place, TooFewRowsError, UnusableDataError, quoted

FOLDS = empirical.BLOCKS
# A fold's own rows keep this weight in its fit. At 0, a pump that ran just once would push every limit out of reach.
OWN_WEIGHT = 0.04
# A work budget: so few rows, left out on a wrong guess, are not worth another round.
SPARED_SHARE = 0.1
# With a smaller share of complete windows, those with gaps take part too.
COMPLETE_SHARE = 0.6
# A work budget for filling them.
FILLING_ROUNDS, FILLED_WINDOWS = 6, 3000
BLOCK_WINDOWS = 1000
# In standard deviations: how far a steady column may pass its baseline's range, and how far a wandering one.
# A random walk takes about thirty baselines' lengths to get there.
STEADY_MARGIN, WANDERING_MARGIN = 1.5, 20
# Few rows show too little of what is normal, so distances are spread out by 1 + (this / n)².
FEW_ROWS = 70
# Drift is forgiven up to this many times what the baseline shows, which lasts for a few baselines' lengths.
DRIFT_MARGIN = 9
# The share of white noise in the covariance of a sum, so that directions in which the baseline is still have a scale.
WHITE_SHARE = 0.1
# Charts are matched at their medians, and at the point that this many rows pass, within these shares.
MATCHED_ROWS, MATCHED_SHARES = 25, (0.005, 0.1)
# The least span between the two. Gaussian errors have about 1, and a counter's none.
LEAST_SPREAD = 0.7


class Learnt(NamedTuple):
    """`normal_rows` are those without the faults and the cycles, in time order."""

    monitor: Monitor
    null: NullDistribution
    normal_rows: Floats
    n_faulty: int


def fewest_rows(p: int) -> int:
    """Four fifths of them must leave a covariance after a regression on 2 p values."""
    return max(50, 4 * p + 10)


def learn(rows: Floats, clock: Clock | None, features: tuple[str, ...], is_history: bool) -> Learnt:
    """A history is searched for its faults. A baseline is meant to be normal, and may have a few."""
    step = usual_step(clock.seconds) if clock else 0.0
    timeline = Timeline.of(clock.seconds, step, PAST) if clock else Timeline.consecutive(len(rows))
    columns = np.array(timeline.laid_out(rows.T), order="C")
    wall_clock = timeline.laid_out(clock.wall) if clock and clock.wall is not None else None
    _require_enough(columns, features)
    columns[is_wild := faults.wild_cells(columns, is_history)] = np.nan
    freezes = Freezes.of(columns)
    for at, own in freezes.found_in(columns, Runs.none(len(columns)))[0].items():
        columns[at, widened(np.isin(np.arange(timeline.length), own), freezes.limits[at], 0)] = np.nan
    _require_enough(columns, features)

    cycles = None if wall_clock is None else Cycles.found_in(columns, wall_clock, step)
    is_faulty = faults.displaced_rows(_without(cycles, columns, wall_clock), is_history)
    for rounds_left in reversed(range(3 if is_history else 2)):
        baseline = _Baseline(columns, wall_clock, cycles, is_faulty)
        found = faults.faulty_rows(baseline.distances, baseline.is_trusted, is_history)
        has_enough = np.count_nonzero(baseline.has_row & ~found) >= fewest_rows(baseline.rank)
        if not found.any() and is_faulty.mean() < SPARED_SHARE:
            is_faulty = found
        if not (rounds_left and has_enough) or np.array_equal(found, is_faulty):
            break
        is_faulty = found
    monitor = Monitor(step, baseline.scaling, baseline.cycles, baseline.forecast, baseline.charts, freezes)
    null = _null(baseline.distances[baseline.is_trusted], baseline.rank)
    normal = _without(baseline.cycles, columns, wall_clock).compress(baseline.is_trusted, axis=1).T
    return Learnt(monitor, null, normal, int(np.count_nonzero(is_faulty & baseline.has_row | is_wild.any(axis=0))))


class _Baseline:
    """One round of learning, without the faulty rows. `distances` are the held-out ones of all rows."""

    def __init__(self, columns: Floats, clock: Floats | None, cycles: Cycles | None, is_faulty: Mask) -> None:
        self.has_row: Mask = np.asarray(~np.isnan(columns).all(axis=0))
        self.is_trusted: Mask = self.has_row & ~is_faulty
        trusted = np.flatnonzero(self.is_trusted)
        edges = [0, *trusted[len(trusted) * np.arange(1, FOLDS) // FOLDS].tolist(), len(is_faulty)]
        self._folds = [slice(*each) for each in pairwise(edges)]
        self._columns, self._clock = columns, clock
        self.cycles = self._cycles_of(cycles, self.is_trusted)
        steady = _without(self.cycles, columns, clock)
        self.scaling = _scaling(steady.take(trusted, axis=1), steady)
        normal = np.where(self.is_trusted, self.scaling.apply(steady), np.nan)
        n_returns = np.array(list(map(returns, normal)))
        wandering = np.flatnonzero(n_returns < FEWEST_RETURNS)
        parts = _window_moments(_padded(normal, RECENT), wandering, self._folds)
        self.forecast = Forecast(moments := reduce(add, parts), wandering, _reach(normal, n_returns, moments))
        self.rank = self.forecast.rank
        self.charts, self.distances = self._calibrated(self._held_out_errors(parts))

    def _cycles_of(self, cycles: Cycles | None, is_used: Mask) -> Cycles | None:
        if cycles is None or self._clock is None:
            return None
        return cycles.refitted(self._columns, np.where(is_used, self._clock, np.nan))

    def _held_out_errors(self, parts: list[Moments]) -> Errors:
        """With empty ones before them."""
        p, n = self._columns.shape
        errors = Errors(np.zeros((p, EARLIER_ERRORS + n)), np.full(EARLIER_ERRORS + n, np.nan))
        for number, fold in enumerate(self._folds):
            others = reduce(add, (each.faded(OWN_WEIGHT) if at == number else each for at, each in enumerate(parts)))
            is_used = self.is_trusted.copy()
            is_used[fold] = False
            forecast, cycles = replace(self.forecast, moments=others), self._cycles_of(self.cycles, is_used)
            for start, stop in _blocks(fold):
                span = slice(max(start - RECENT, 0), stop)
                steady = _without(cycles, self._columns[:, span], None if self._clock is None else self._clock[span])
                own = errors.within(EARLIER_ERRORS + start, EARLIER_ERRORS + stop)
                own.whitened[:], own.unseen[:] = forecast.errors(
                    _padded(self.scaling.apply(steady), max(RECENT - start, 0))
                )
        return errors

    def _calibrated(self, errors: Errors) -> tuple[Charts, Floats]:
        is_trusted, p, own = self.is_trusted, len(self._columns), errors.within(EARLIER_ERRORS)
        squares = column_squares(own.whitened)
        lengths = np.sqrt(squares + own.unseen)[is_trusted]
        usual, cap = np.quantile(lengths, [0.5, 0.99]).tolist()
        cap = max(cap, self.rank**0.5)
        weights = is_trusted * cap / np.maximum(np.sqrt(squares), cap)
        allowance = DRIFT_MARGIN * _drift(own.whitened, weights, squares, self.rank)
        draft = Charts(cap, allowance, usual, np.empty((2, p, p)), np.ones(4), np.zeros(4))

        def blocks_of(fold: slice) -> Iterator[tuple[Errors, Mask]]:
            for start, stop in _blocks(fold):
                yield draft.without_drift(errors.within(start, EARLIER_ERRORS + stop)), is_trusted[start:stop]

        products, counts = np.zeros((FOLDS, 2, p, p)), np.array([is_trusted[fold].sum() for fold in self._folds])
        for total, fold in zip(products, self._folds, strict=True):
            for block, is_used in blocks_of(fold):
                sums = draft.sums(block.whitened)
                total += [each @ each.T for each in (sums if is_used.all() else np.compress(is_used, sums, axis=2))]

        def of_folds(weights: Floats) -> Charts:
            noise = np.multiply.outer([SHORT, LONG], np.diag(np.where(self.forecast.varies, WHITE_SHARE, 1)))
            return replace(draft, covariances=np.tensordot(weights, products, 1) / (weights @ counts) + noise)

        held_out = zip(map(of_folds, 1 - np.eye(FOLDS)), self._folds, strict=True)
        values = np.hstack([charts.values(block) for charts, fold in held_out for block, _ in blocks_of(fold)])
        levels = np.array([0.5, 1 - np.clip(MATCHED_ROWS / len(lengths), *MATCHED_SHARES)])
        (median, high), gaussian = (
            np.quantile(values[:, is_trusted], levels, axis=1),
            np.sqrt(special.chdtri(self.rank, 1 - levels)),
        )
        slopes = np.ptp(gaussian) / np.maximum(high - median, LEAST_SPREAD)
        final = replace(of_folds(np.ones(FOLDS)), slopes=slopes, intercepts=gaussian[0] - slopes * median)
        return final, np.where(self.has_row, final.distances(values).max(axis=0).clip(min=0), 0)


def _null(held_out: Floats, rank: int) -> NullDistribution:
    """Never narrower than for Gaussian rows, to whose distances the charts are matched."""
    n, ordered = len(held_out), np.sort(held_out)
    ordered += (ordered - ordered[n // 2]).clip(min=0) * (FEW_ROWS / n) ** 2
    tails = np.geomspace(1, 0.5 / n, 50)
    gaussian = np.interp(-np.log(np.arange(n, 0, -1) / (n + 1)), -np.log(tails), special.chdtri(rank, tails))
    return empirical.ranked(np.maximum(ordered**2, gaussian), rank)


def _reach(normal: Floats, n_returns: Floats, moments: Moments) -> Floats:
    """The fewer times a column has returned to its mean, the farther it may go. One that climbs may go anywhere."""
    p, slowness = len(normal), np.minimum(FEWEST_RETURNS / n_returns, 1) ** 3
    reach = np.fmax.reduce(np.abs(normal), axis=1, initial=0) + np.maximum(STEADY_MARGIN, WANDERING_MARGIN * slowness)
    climbs = (n_returns < FEWEST_RETURNS) & (moments.mean[:p] ** 2 > moments.covariance.diagonal()[:p])
    return np.where(climbs, FARTHEST, reach)


def _drift(whitened: Floats, weights: Floats, squares: Floats, rank: int) -> float:
    """The typical size of a column's two slowest waves, less what chance gives them. Faulty errors weigh 0."""
    n = np.count_nonzero(weights)
    waves = np.cos(np.outer(np.pi * np.cumsum(weights > 0) / n, [1, 2])) * (2 / n) ** 0.5 * weights[:, None]
    # A fold's errors are measured from the other folds' mean, which makes slow waves larger.
    power = np.sum((whitened @ waves) ** 2) / (FOLDS / (FOLDS - 1)) ** 2
    by_chance = 2 * squares @ weights**2 / n
    return float(np.sqrt(max(power - by_chance, 0) / rank / n))


def _blocks(fold: slice) -> Iterator[tuple[int, int]]:
    return pairwise([*range(fold.start, fold.stop, BLOCK_WINDOWS), fold.stop])


def _window_moments(columns: Floats, wandering: Indices, folds: list[slice]) -> list[Moments]:
    is_gap = np.isnan(columns)
    has_row = np.asarray(~is_gap[:, RECENT:].all(axis=0))
    is_complete = ~widened(np.asarray(is_gap.any(axis=0)), 0, LAGS)[RECENT:]
    has_few = np.count_nonzero(is_complete) < max(COMPLETE_SHARE * np.count_nonzero(has_row), 2)
    gaussian = _of_gappy_windows(columns, wandering, np.flatnonzero(has_row)) if has_few else None

    def of_block(start: int, stop: int) -> Moments:
        rows = windows(columns[:, start : RECENT + stop], wandering, slice(None))
        if gaussian and has_row[start:stop].any():
            return Moments.of(completed(gaussian, rows[has_row[start:stop]], start))
        return Moments.of(rows, is_complete[start:stop])

    return [reduce(add, starmap(of_block, _blocks(fold))) for fold in folds]


def _of_gappy_windows(columns: Floats, wandering: Indices, slots: Indices) -> Gaussian:
    """By stochastic EM (Celeux and Diebolt 1985), from gaps that are bridged by straight lines."""
    some = slots[evenly_spaced(len(slots), FILLED_WINDOWS)]
    rows, moments = windows(columns, wandering, some), Moments.of(windows(interpolated(columns), wandering, some))
    # Straight lines are too smooth, and the rounds could not leave them without this noise.
    noise = moments.scatter.diagonal() * np.isnan(rows).mean(axis=0) / 10
    gaussian = Forecast(replace(moments, scatter=moments.scatter + np.diag(noise)), wandering, np.empty(0)).window
    for seed in range(FILLING_ROUNDS):
        gaussian = Forecast(Moments.of(completed(gaussian, rows, seed)), wandering, np.empty(0)).window
    return gaussian


def _scaling(normal: Floats, everything: Floats) -> Scaling:
    """A column with no value outside the faults has those within them."""
    if np.isnan(normal).any():
        pairs = [
            own[~np.isnan(own)] if not np.isnan(own).all() else whole[~np.isnan(whole)]
            for own, whole in zip(normal, everything, strict=True)
        ]
        centre, spread = np.array([(each.mean(), each.std()) for each in pairs]).T
    else:
        centre, spread = normal.mean(axis=1), normal.std(axis=1)
    return Scaling(centre, np.maximum(spread, rounding_of_constants(centre)))


def _without(cycles: Cycles | None, columns: Floats, clock: Floats | None) -> Floats:
    return columns - cycles.at(clock) if cycles and clock is not None else columns


def _padded(columns: Floats, count: int) -> Floats:
    return np.hstack([np.full((len(columns), count), np.nan), columns]) if count else columns


def _require_enough(columns: Floats, features: tuple[str, ...]) -> None:
    is_present = np.isfinite(columns)
    low, high = (each.reduce(columns, axis=1, initial=np.nan) for each in (np.fmin, np.fmax))
    n, p = np.count_nonzero(is_present.any(axis=0)), int(np.count_nonzero(low < high))
    if n < fewest_rows(p):
        raise TooFewRowsError(
            f"A series of {p:,} varying features needs at least {fewest_rows(p):,} rows, and this one has {n:,}. "
            "Send a longer stretch, or leave time and series out to judge each row by itself."
        )
    if not p:
        raise UnusableDataError(f"Nothing varies in these {n:,} rows. Send a stretch in which the readings change.")
    if (counts := is_present.sum(axis=1)).min() <= LAGS:
        name = features[counts.argmin()]
        raise TooFewRowsError(
            f"Column {quoted(name)} has under {LAGS + 1} values. Fill it in, or leave it out with exclude.",
            [Place(column=name)],
        )
