"""A monitor's judgement of new rows."""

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
from mahal.densities.forecast.monitor import FARTHEST, Monitor, Scaling
from mahal.densities.forecast.timeline import Clock, Timeline

# The earlier rows that a row's distance depends on.
PAST = RECENT + EARLIER_ERRORS


class Recent(NamedTuple):
    """All that later rows depend on: the (p, PAST) values before them and their `wall` times, and the latest time.

    `is_tied` says that more than one row had that time.
    """

    columns: Floats
    wall: Floats
    runs: Runs
    latest: float = np.nan
    is_tied: bool = False

    @classmethod
    def none(cls, p: int) -> Self:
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
            row, last = rows[tied[0]], self.columns[:, -1]
            is_frozen = np.isnan(last) & (row == self.runs.values)
            is_late[tied] = (np.isclose(row, last, 0, 0, equal_nan=True) | is_frozen).all()
        return is_late


@dataclass(frozen=True, eq=False)
class Trace:
    """A monitor's view of `n_rows` rows. Its arrays run over the timeline's slots, and `distances` ignore `frozen`."""

    monitor: Monitor
    timeline: Timeline
    n_rows: int
    columns: Floats
    wall: Floats
    frozen: dict[int, Indices]
    before: Recent
    after: Recent
    distances: Floats

    @classmethod
    @small_buffers()
    def of(cls, monitor: Monitor, rows: Floats, clock: Clock | None, before: Recent | None = None) -> Self:
        before = before or Recent.none(rows.shape[1])
        clock = clock and clock.only(~before.is_late(rows, clock))
        timeline = (
            Timeline.of(clock.seconds, monitor.step, PAST, before.latest) if clock else Timeline.consecutive(len(rows))
        )
        columns, n = timeline.laid_out(rows.T), timeline.length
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
            distances = monitor.charts.distances(monitor.charts.values(errors := trace.errors(start, stop)))
            distances.max(axis=0, initial=0, out=trace.distances[start:stop])
            trace.distances[start:stop][np.isnan(errors.unseen[LONG - 1 :])] = np.nan
        return trace

    @property
    def squares(self) -> Floats:
        """For each row. One with a frozen sensor is as far as one that breaks a relation."""
        squares = self.distances**2
        for slots in self.frozen.values():
            squares[slots] = np.fmax(squares[slots], Relations.NEAREST_BREAK**2)
        return self.timeline.by_row(squares, self.n_rows)

    def blocks(self) -> Iterator[tuple[int, int]]:
        size, n = max(BLOCK_CELLS // len(self.columns), 10 * PAST), self.timeline.length
        return ((start, min(start + size, n)) for start in range(0, n, size))

    def standardised(self, start: int, stop: int, n_earlier: int) -> Floats:
        columns = _span(self.before.columns, self.columns, start - n_earlier, stop)
        if self.monitor.cycles:
            columns = self.monitor.steady(columns, _span(self.before.wall, self.wall, start - n_earlier, stop))
        return self.monitor.scaling.apply(columns)

    def errors(self, start: int, stop: int) -> forecast.Errors:
        """Without drift, of these slots and the LONG − 1 before them."""
        own = self.monitor.charts
        if not own.allowance:
            return self.monitor.forecast.errors(self.standardised(start, stop, PAST - charts.DRIFT))
        return own.without_drift(self.monitor.forecast.errors(self.standardised(start, stop, PAST)))

    def learnt(self, is_taken: Mask, weights: Floats | None, fading: float) -> Monitor:
        """The monitor with the windows of the slots that are taken. Wandering columns get their latest level."""
        own, taken = self.monitor.forecast, np.flatnonzero(is_taken)
        columns = self.standardised(0, self.timeline.length, RECENT)
        columns[:, RECENT:][:, ~is_taken] = np.nan
        rows = windows(columns, own.wandering, taken)
        # A wandering column's recent mean is another thing while it rests on fewer rows.
        is_steady = ~np.isin(np.arange(own.p), own.wandering)
        rows[np.ix_(taken < RECENT, ~np.tile(is_steady, LAGS + 1))] = np.nan
        if np.isnan(rows).any():  # The same draws in every update would teach the model their pattern.
            rows = completed(own.window, rows, crc32(np.nan_to_num(columns).tobytes()))
        rows = np.where(np.tile(own.varies, LAGS + 1), rows, own.moments.mean)
        moments = own.moments.faded(fading) + Moments.of(rows, None, weights)
        # Drawn rows hold their means back, which for a steady column must be those of the rows that follow them.
        means = moments.mean.reshape(LAGS + 1, -1)
        moments = replace(moments, mean=np.where(is_steady, means[0], means).ravel())
        centre, spread = self.monitor.scaling.centre.copy(), self.monitor.scaling.spread
        centre[own.wandering] += (np.nan_to_num(columns[:, RECENT + taken[-1]]) * spread)[own.wandering]
        return replace(self.monitor, scaling=Scaling(centre, spread), forecast=replace(own, moments=moments))

    def explain(self, slots: Indices, values: Floats) -> Cells:
        """Explain the (n, p) values in these slots by the highest chart. A frozen sensor has no expected value."""
        monitor, (falls, offsets, lasting) = self.monitor, np.empty((3, *values.shape))
        for start, stop in self.blocks():
            if len(own := np.flatnonzero((slots >= start) & (slots < stop))):
                first, last = int(slots[own].min()), int(slots[own].max())
                falls[own], offsets[own], lasting[own] = contributions(
                    monitor, self.errors(first, last + 1), slots[own] - first
                )
        usual = monitor.usual(self.wall[slots]).T
        # The forecast has followed a lasting fault part of the way. A sensor is expected no farther back than usual.
        offsets, lasting = offsets * monitor.scaling.spread, lasting * monitor.scaling.spread
        farthest = FARTHEST * monitor.scaling.spread
        seen = values.clip(usual - farthest, usual + farthest)
        expected = np.where(monitor.forecast.varies, np.median([seen - offsets, seen - lasting, usual], axis=0), usual)
        for at, stuck in self.frozen.items():
            is_stuck = np.isin(slots, stuck)
            falls[is_stuck, at], expected[is_stuck, at] = Relations.NEAREST_BREAK**2, np.nan
        falls[np.isnan(values)] = np.nan
        return Cells.of(falls, expected, usual)


def _span(before: Floats, values: Floats, start: int, stop: int) -> Floats:
    """Slots before 0 are the last of those `before`."""
    return values[..., start:stop] if start >= 0 else np.concatenate([before[..., start:], values[..., :stop]], axis=-1)
