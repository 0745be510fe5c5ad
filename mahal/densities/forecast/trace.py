"""Run a monitor over a batch of new rows, to score them, explain them or learn from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np

from mahal.arrays import BLOCK_CELLS, Floats, Indices, Mask, small_buffers
from mahal.covariance.em import completed
from mahal.covariance.moments import Moments
from mahal.covariance.relations import Relations
from mahal.densities.density import Cells
from mahal.densities.forecast import charts, forecast
from mahal.densities.forecast.causes import contributions
from mahal.densities.forecast.charts import EARLIER_ERRORS, LONG
from mahal.densities.forecast.forecast import LAGS, RECENT, windows
from mahal.densities.forecast.frozen import Runs
from mahal.densities.forecast.level_chart import LevelChart, Levels
from mahal.densities.forecast.monitor import FARTHEST, Monitor, Scaling
from mahal.densities.forecast.spreads import evened
from mahal.densities.forecast.timeline import Clock, Timeline

# The earlier rows that a row's distance depends on.
PAST = RECENT + EARLIER_ERRORS


class SeriesTail(NamedTuple):
    """The part of a series' past that later rows depend on.

    `columns`, (p, PAST), are the last slots' values, and `wall`, (PAST,), their wall-clock times. `latest` is the last
    row's time, and `is_tied` says that more than one row had it.
    """

    columns: Floats
    wall: Floats
    runs: Runs
    latest: float = np.nan
    is_tied: bool = False

    @classmethod
    def none(cls, p: int) -> Self:
        """Return the empty past of p columns."""
        return cls(np.full((p, PAST), np.nan), np.full(PAST, np.nan), Runs.none(p))

    @property
    def n_slots(self) -> int:
        """Count the slots from the first that holds anything to the last."""
        is_empty = np.isnan(self.columns).all(axis=0) & np.isnan(self.wall)
        return 0 if is_empty.all() else PAST - int(is_empty.argmin())

    def is_late(self, rows: Floats, clock: Clock) -> Mask:
        """Mark which of the (n, p) rows come before the latest, or are that one again in a batch that overlaps.

        A row that comes again by itself, or more than once, is a reading of a logger that hangs.
        """
        is_late: Mask = clock.seconds < self.latest
        tied = np.flatnonzero(clock.seconds == self.latest)
        if len(tied) == 1 and len(rows) > 1 and not self.is_tied:
            row = rows[tied[0]]
            last = self.columns[:, -1]
            # A frozen sensor's value was erased, but its run still has it.
            is_frozen = np.isnan(last) & (row == self.runs.values)
            is_late[tied] = (np.isclose(row, last, rtol=0, atol=0, equal_nan=True) | is_frozen).all()
        return is_late


@dataclass(frozen=True, eq=False)
class Trace:
    """A monitor's results for a batch of `n_rows` rows, which take the n slots of a `timeline`.

    Attributes
    ----------
    columns : (p, n) array
        The values, with NaN where a slot is empty or a sensor is frozen.
    wall : (n,) array
        The wall-clock times.
    frozen : dict
        The slots in which each sensor is frozen, by its position.
    before, after : SeriesTail
        The past that the batch went on from, and the one that it leaves.
    distances : (n,) array
        Each slot's distance, by the sensors that are not frozen.
    """

    monitor: Monitor
    timeline: Timeline
    n_rows: int
    columns: Floats
    wall: Floats
    frozen: dict[int, Indices]
    before: SeriesTail
    after: SeriesTail
    distances: Floats

    @classmethod
    @small_buffers()
    def of(cls, monitor: Monitor, rows: Floats, clock: Clock | None, before: SeriesTail | None = None) -> Self:
        """Score (n_rows, p) rows that follow the past `before`. Rows that are late for it get no slot."""
        before = before or SeriesTail.none(rows.shape[1])
        if clock:
            clock = clock.only(~before.is_late(rows, clock))
            timeline = Timeline.of(clock.seconds, monitor.step, PAST, before.latest)
        else:
            timeline = Timeline.consecutive(len(rows))
        n = timeline.length
        columns = timeline.laid_out(rows.T)
        wall = timeline.laid_out(clock.wall) if clock and clock.wall is not None else np.broadcast_to(np.nan, n)
        frozen, runs = monitor.freezes.found_in(columns, before.runs)
        if frozen:  # Such a sensor says nothing, so the others are judged without it.
            columns = columns.copy(order="K")
            for at, slots in frozen.items():
                columns[at, slots] = np.nan
        after = before._replace(
            columns=_span(before.columns, columns, n - PAST, n), wall=_span(before.wall, wall, n - PAST, n), runs=runs
        )
        if clock and n:
            seconds = [before.latest, *clock.seconds[timeline.rows[-2:]].tolist()]
            after = after._replace(latest=seconds[-1], is_tied=bool(seconds[-1] == seconds[-2]))
        trace = cls(monitor, timeline, len(rows), columns, wall, frozen, before, after, np.empty(n))
        for start, stop in trace.blocks():
            errors = trace.errors(start, stop)
            by_chart = monitor.charts.distances(monitor.charts.values(errors))
            distances = trace.distances[start:stop]
            by_chart.max(axis=0, initial=0, out=distances)
            for _, levels in trace.levels(start, stop):
                np.maximum(distances, levels.distances.max(axis=0), out=distances)
            distances[np.isnan(errors.unseen[LONG - 1 :])] = np.nan
        return trace

    @property
    def squares(self) -> Floats:
        """Return the (n_rows,) squared distances. A frozen sensor puts its row as far as a broken relation does."""
        squares = self.distances**2
        for slots in self.frozen.values():
            squares[slots] = np.fmax(squares[slots], Relations.NEAREST_BREAK**2)
        return self.timeline.by_row(squares, self.n_rows)

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each block of slots that is computed at once."""
        size = max(BLOCK_CELLS // len(self.columns), 10 * PAST)
        n = self.timeline.length
        return ((start, min(start + size, n)) for start in range(0, n, size))

    def standardised(self, start: int, stop: int, n_earlier: int) -> Floats:
        """Return these slots and `n_earlier` before them, (p, n_earlier + stop − start), ready for the forecast."""
        columns = _span(self.before.columns, self.columns, start - n_earlier, stop)
        if self.monitor.cycles:
            columns = self.monitor.without_cycles(columns, _span(self.before.wall, self.wall, start - n_earlier, stop))
        return self.monitor.scaling.apply(columns)

    def errors(self, start: int, stop: int) -> forecast.Errors:
        """Return the forecast errors of these slots and the LONG − 1 before them, less their drift."""
        monitor = self.monitor
        n_earlier = PAST if monitor.charts.allowance else PAST - charts.DRIFT
        errors = monitor.forecast.errors(self.standardised(start, stop, n_earlier))
        if monitor.spreads:
            evened(errors, monitor.spreads, _span(self.before.wall, self.wall, start - n_earlier + RECENT, stop))
        return monitor.charts.without_drift(errors) if monitor.charts.allowance else errors

    def levels(self, start: int, stop: int) -> Iterator[tuple[LevelChart, Levels]]:
        """Yield each level chart with what it makes of these slots."""
        for chart in self.monitor.level_charts:
            yield chart, chart.measure(self._seen_by(chart, start - LONG + 1, stop))

    def _seen_by(self, chart: LevelChart, start: int, stop: int) -> Floats:
        """Return the (p, stop − start) values of these slots in the form that a level chart takes."""
        columns = _span(self.before.columns, self.columns, start, stop)
        if not chart.without_cycles:
            return columns
        return self.monitor.without_cycles(columns, _span(self.before.wall, self.wall, start, stop))

    def updated_monitor(self, is_taken: Mask, weights: Floats | None, fading: float) -> Monitor:
        """Return the monitor with the windows of the k slots that are taken added to its forecast.

        `is_taken` is (n,) and `weights` (k,). The weight of the earlier windows is multiplied by `fading`.
        Wandering columns are centred on their latest level.
        """
        old = self.monitor.forecast
        taken = np.flatnonzero(is_taken)
        columns = self.standardised(0, self.timeline.length, RECENT)
        columns[:, RECENT:][:, ~is_taken] = np.nan
        rows = windows(columns, old.wandering, taken)
        # A wandering column's recent mean is not comparable while it rests on fewer rows.
        is_steady = ~np.isin(np.arange(old.p), old.wandering)
        rows[np.ix_(taken < RECENT, ~np.tile(is_steady, LAGS + 1))] = np.nan
        if np.isnan(rows).any():
            # The same draws in every update would teach the model their pattern.
            seed = crc32(np.nan_to_num(columns).tobytes())
            rows = completed(old.window, rows, seed)
        rows = np.where(np.tile(old.varies, LAGS + 1), rows, old.moments.mean)  # Constants stay constant.
        moments = old.moments.faded(fading) + Moments.of(rows, None, weights)
        # Drawn cells pull the lags' means towards the old ones. A steady column has the same mean at every lag.
        means_by_lag = moments.mean.reshape(LAGS + 1, -1)
        moments = replace(moments, mean=np.where(is_steady, means_by_lag[0], means_by_lag).ravel())

        spread = self.monitor.scaling.spread
        latest_offsets = np.nan_to_num(columns[:, RECENT + taken[-1]]) * spread
        centre = self.monitor.scaling.centre.copy()
        centre[old.wandering] += latest_offsets[old.wandering]
        ages = np.ones(len(taken)) if weights is None else weights
        level_charts = tuple(
            each.with_rows(self._seen_by(each, 0, self.timeline.length)[:, taken], ages, old.moments.weight * fading)
            for each in self.monitor.level_charts
        )
        renewed = replace(old, moments=moments)
        return replace(self.monitor, scaling=Scaling(centre, spread), forecast=renewed, level_charts=level_charts)

    def explain(self, slots: Indices, values: Floats) -> Cells:
        """Explain the (k, p) values in k slots by their highest chart. A frozen sensor has no expected value."""
        monitor = self.monitor
        parts = np.empty((3, *values.shape))
        level_falls, level_errors = np.full((2, *values.shape), np.nan)
        for start, stop in self.blocks():
            in_block = np.flatnonzero((slots >= start) & (slots < stop))
            if len(in_block):
                first, last = int(slots[in_block].min()), int(slots[in_block].max())
                parts[:, in_block] = contributions(monitor, self.errors(first, last + 1), slots[in_block] - first)
                level_falls[in_block], level_errors[in_block] = self._by_levels(slots[in_block])
        falls, offsets, lasting_offsets = parts
        if monitor.spreads:
            parts[1:, :, monitor.spreads.columns] *= monitor.spreads.at(self.wall[slots]).T
        usual = monitor.usual(self.wall[slots]).T
        spread = monitor.scaling.spread
        seen = values.clip(usual - FARTHEST * spread, usual + FARTHEST * spread)
        # The forecast has followed a lasting fault part of the way. A sensor is expected no farther back than usual.
        candidates = [seen - offsets * spread, seen - lasting_offsets * spread, usual]
        expected = np.where(monitor.forecast.varies, np.median(candidates, axis=0), usual)
        falls = np.where(np.isnan(level_falls), falls, level_falls)
        expected = np.where(np.isnan(level_errors), expected, values - level_errors)
        for sensor, frozen_slots in self.frozen.items():
            is_frozen = np.isin(slots, frozen_slots)
            falls[is_frozen, sensor] = Relations.NEAREST_BREAK**2
            expected[is_frozen, sensor] = np.nan
        falls[np.isnan(values)] = np.nan
        return Cells.of(falls, expected, usual)

    def _by_levels(self, slots: Indices) -> tuple[Floats, Floats]:
        """Return the (k, p) squared distances and errors of the cells in slots that a level chart leads, else NaN."""
        squares, errors = np.full((2, len(slots), len(self.columns)), np.nan)
        first = int(slots.min())
        for chart, levels in self.levels(first, int(slots.max()) + 1):
            distances = levels.distances[:, slots - first].T
            leads = np.flatnonzero(distances.max(axis=1) >= self.distances[slots] * (1 - 1e-9))
            squares[leads] = 0
            squares[np.ix_(leads, chart.columns)] = distances[leads] ** 2
            errors[np.ix_(leads, chart.columns)] = levels.errors[:, slots[leads] - first].T
        return squares, errors


def _span(before: Floats, values: Floats, start: int, stop: int) -> Floats:
    """Slice the last axis of `values`. A negative `start` reaches back into the values `before` them."""
    return values[..., start:stop] if start >= 0 else np.concatenate([before[..., start:], values[..., :stop]], axis=-1)
