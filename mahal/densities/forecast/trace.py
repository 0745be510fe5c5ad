"""Run a monitor over a batch of new rows, and keep all that it takes to explain them or to learn from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mahal.arrays import BLOCK_CELLS, Floats, Indices, Mask, small_buffers
from mahal.covariance.relations import Relations
from mahal.densities.forecast import charts, forecast
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.conversion import Converted
from mahal.densities.forecast.forecast import RECENT
from mahal.densities.forecast.jumps import HeldCell, Holds
from mahal.densities.forecast.level_chart import LevelChart, Levels
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.spells import Spells
from mahal.densities.forecast.spreads import evened, spreads_at
from mahal.densities.forecast.tail import PAST, SensorStates, SeriesTail, span
from mahal.densities.forecast.timeline import Clock, Timeline


@dataclass(frozen=True, eq=False)
class Trace:
    """A monitor's results for a batch of `n_rows` rows, which take the n slots of a `timeline`.

    Attributes
    ----------
    converted : Converted
        The values that are judged.
    columns : (p, n) array
        Those of them that the charts see, with NaN where a sensor is frozen or held.
    wall, steps : (n,) arrays
        The wall-clock times, and the steps of an export that is coarser than the baseline, or 0.
    frozen, silent : Spells
        The sensors that say nothing.
    held : list of HeldCell
        The cells that stand off since a jump.
    before, after : SeriesTail
        The past that the batch went on from, and the one that it leaves.
    charted, distances : (n,) arrays
        Each slot's distance on the charts, and the larger of that and those of its held cells.
    """

    monitor: Monitor
    timeline: Timeline
    n_rows: int
    converted: Converted
    columns: Floats
    wall: Floats
    steps: Floats
    frozen: Spells
    silent: Spells
    held: list[HeldCell]
    before: SeriesTail
    after: SeriesTail
    charted: Floats
    distances: Floats

    @classmethod
    @small_buffers()
    def of(
        cls,
        monitor: Monitor,
        rows: Floats,
        clock: Clock | None,
        context: Floats | None = None,
        before: SeriesTail | None = None,
    ) -> Self:
        """Score (n_rows, p) rows, with any (n_rows, q) context, after the past `before`. Late rows get no slot."""
        p = rows.shape[1]
        before = (before or SeriesTail.none(p)).in_forms(monitor.conversion.forms(p))
        if clock:
            clock = clock.only(~before.is_late(rows, clock))
            timeline = Timeline.of(clock.seconds, monitor.step, PAST, before.latest)
        else:
            timeline = Timeline.consecutive(len(rows))
        n = timeline.length
        readings = timeline.laid_out(rows.T)
        wall = timeline.laid_out(clock.wall) if clock and clock.wall is not None else np.broadcast_to(np.nan, n)

        known = before.sensors
        context = None if context is None else timeline.laid_out(context.T)
        converted = monitor.conversion.apply(readings, context, known.last_row, known.meter_runs)
        steps, coarseness = monitor.precision.steps_of(readings, known.last_row, before.coarseness)
        frozen, runs = monitor.freezes.found_in(monitor.telling(readings, steps), known.runs)
        is_missing = np.isnan(readings)
        silent, n_missing = monitor.silences.found_in(timeline.of_rows(is_missing), timeline.slots, known.n_missing)

        # The other sensors are judged without those that are frozen or held.
        columns = converted.columns.copy(order="K") if frozen.found else converted.columns
        for spell in frozen.found:
            columns[spell.sensor, spell.slots] = np.nan
        charted, distances = np.empty((2, n))
        trace = cls(
            monitor, timeline, len(rows), converted, columns, wall, steps, frozen, silent, [], before, before,
            charted, distances,
        )  # fmt: skip
        trace, holds = trace._without_jumps()
        trace._measure(has_reading=np.asarray(~is_missing.all(axis=0)))

        last_row = readings[:, -1].copy() if n else known.last_row
        after = before._replace(
            columns=span(before.columns, trace.columns, n - PAST, n),
            wall=span(before.wall, wall, n - PAST, n),
            sensors=SensorStates(runs, last_row, n_missing, known.forms, holds, converted.meter_runs),
            coarseness=coarseness,
        )
        if clock and n:
            seconds = [before.latest, *clock.seconds[timeline.rows[-2:]].tolist()]
            after = after._replace(latest=seconds[-1], is_tied=bool(seconds[-1] == seconds[-2]))
        return replace(trace, after=after)

    def _without_jumps(self) -> tuple[Self, Holds]:
        """Return the trace with its held cells found and erased, and the holds at its end."""
        monitor = self.monitor
        held: list[HeldCell] = []
        holds = self.before.sensors.holds
        for start, stop in self.blocks():
            offsets = self.standardised(start, stop, 1) - monitor.forecast.level[:, None]
            allowances = spreads_at(monitor.spreads, self.wall[start:stop], len(offsets))
            if self.steps[start:stop].any():
                allowances = allowances + self.steps[start:stop] / monitor.jump_sizes.clip(min=1e-290)
            cells, holds = monitor.jumps.found_in(offsets, monitor.forecast.wandering, allowances, holds)
            held += [each._replace(slot=start + each.slot) for each in cells] if start else cells
        if not held:
            return self, holds
        sensors, slots, _, _ = zip(*held, strict=True)
        columns = self.columns.copy(order="K")
        columns[sensors, slots] = np.nan
        return replace(self, columns=columns, held=held), holds

    def _measure(self, has_reading: Mask) -> None:
        """Fill in the distances. A slot that has a reading but no value to judge, as a meter's first, is at 0."""
        for start, stop in self.blocks():
            for trace, is_own in self.by_step(start, stop):
                own_charts = trace.monitor.charts
                errors = trace.errors(start, stop)
                distances = own_charts.distances(own_charts.values(errors)).max(axis=0, initial=0)
                for _, levels in trace.levels(start, stop):
                    np.maximum(distances, levels.distances.max(axis=0), out=distances)
                distances[np.isnan(errors.unseen[LONG - 1 :])] = 0
                np.copyto(self.charted[start:stop], distances, where=is_own)
        self.distances[:] = np.where(has_reading, self.charted, np.nan)
        if self.held:
            _, slots, _, held_distances = zip(*self.held, strict=True)
            np.maximum.at(self.distances, list(slots), held_distances)

    @property
    def squares(self) -> Floats:
        """Return the (n_rows,) squared distances. A frozen sensor puts its row as far as a broken relation does."""
        squares = self.distances**2
        for spell in self.frozen.found:
            squares[spell.slots] = np.fmax(squares[spell.slots], Relations.NEAREST_BREAK**2)
        return self.timeline.by_row(squares, self.n_rows)

    def usual(self, slots: Indices) -> Floats:
        """Return the (k, p) readings that are usual in k slots."""
        return self.converted.to_readings(self.monitor.usual(self.wall[slots]).T, slots)

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each block of slots that is computed at once."""
        size = max(BLOCK_CELLS // len(self.columns), 10 * PAST)
        n = self.timeline.length
        return ((start, min(start + size, n)) for start in range(0, n, size))

    def by_step(self, start: int, stop: int) -> Iterator[tuple[Self, Mask]]:
        """Yield for each step of rounding in these slots a trace whose monitor allows for it, and the slots' mask."""
        steps = self.steps[start:stop]
        for step in np.unique(steps).tolist() if steps.any() else [0]:
            yield replace(self, monitor=self.monitor.coarsened(step)) if step else self, steps == step

    def standardised(self, start: int, stop: int, n_earlier: int) -> Floats:
        """Return these slots and `n_earlier` before them, (p, n_earlier + stop − start), ready for the forecast."""
        return self.monitor.scaling.apply(self.seen(start - n_earlier, stop, without_cycles=True))

    def seen(self, start: int, stop: int, *, without_cycles: bool) -> Floats:
        """Return the (p, stop − start) values that the charts see. A negative `start` reaches into the past."""
        columns = span(self.before.columns, self.columns, start, stop)
        if not (without_cycles and self.monitor.cycles):
            return columns
        return self.monitor.without_cycles(columns, span(self.before.wall, self.wall, start, stop))

    def errors(self, start: int, stop: int) -> forecast.Errors:
        """Return the forecast errors of these slots and the LONG − 1 before them, less their drift."""
        monitor = self.monitor
        n_earlier = PAST if monitor.charts.allowance else PAST - charts.DRIFT
        errors = monitor.forecast.errors(self.standardised(start, stop, n_earlier))
        if monitor.spreads:
            evened(errors, monitor.spreads, span(self.before.wall, self.wall, start - n_earlier + RECENT, stop))
        return monitor.charts.without_drift(errors) if monitor.charts.allowance else errors

    def levels(self, start: int, stop: int) -> Iterator[tuple[LevelChart, Levels]]:
        """Yield each level chart with what it makes of these slots."""
        for chart in self.monitor.level_charts:
            yield chart, chart.measure(self.seen(start - LONG + 1, stop, without_cycles=chart.without_cycles))
