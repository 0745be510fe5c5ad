"""Run a monitor over a batch of new rows, and keep all that it takes to explain them or to learn from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mahal.arrays import Floats, Indices, small_buffers
from mahal.covariance.relations import Relations
from mahal.densities.forecast.conversion import Converted
from mahal.densities.forecast.jumps import HeldCell
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.spells import Spells
from mahal.densities.forecast.tail import SensorStates, SeriesTail, span
from mahal.densities.forecast.timeline import PAST, Clock, Timeline
from mahal.densities.forecast.view import View


@dataclass(frozen=True, eq=False)
class Trace:
    """A monitor's results for a batch of `n_rows` rows, which take the n slots of a `timeline`.

    Attributes
    ----------
    converted : Converted
        The values that are judged.
    frozen, silent : Spells
        The sensors that say nothing.
    held : list of HeldCell
        The cells that stand off since a jump.
    view : View
        The values that the charts see, which are neither frozen nor held.
    charted, distances : (n,) arrays
        Each slot's distance on the charts, and the larger of that and those of its held cells. A slot that has a
        reading but no value to judge, as a meter's first, is at 0.
    after : SeriesTail
        The past that the batch leaves.
    """

    timeline: Timeline
    n_rows: int
    converted: Converted
    frozen: Spells
    silent: Spells
    held: list[HeldCell]
    view: View
    charted: Floats
    distances: Floats
    after: SeriesTail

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
        before = (before or SeriesTail.none(p)).converted_as(monitor.conversion.fingerprints(p))
        if clock:
            clock = clock.only(~before.is_late(rows, clock))
            timeline = Timeline.of(clock.seconds, monitor.step, before.latest)
        else:
            timeline = Timeline.consecutive(len(rows))
        n = timeline.length
        readings = timeline.laid_out(rows.T)
        context = None if context is None else timeline.laid_out(context.T)
        wall = timeline.laid_out(clock.wall) if clock and clock.wall is not None else np.broadcast_to(np.nan, n)

        known = before.sensors
        is_missing = np.isnan(readings)
        steps, coarseness = monitor.precision.steps_of(
            readings, known.last_row, before.coarseness, monitor.coarsest_step
        )
        frozen, runs = monitor.freezes.found_in(readings, known.runs, monitor.patience(steps))
        silent, n_missing = monitor.silences.found_in(timeline.of_rows(is_missing), timeline.slots, known.n_missing)
        converted = monitor.conversion.apply(readings, context, known.meters)
        view = View(monitor, converted.columns, wall, steps, before)
        view = view.without([(each.sensor, each.slots) for each in frozen.found])
        held, holds = view.held_cells()
        view = view.without([(each.sensor, each.slot) for each in held])

        charted = view.distances()
        distances = np.where(is_missing.all(axis=0), np.nan, charted)
        for cell in held:
            distances[cell.slot] = max(distances[cell.slot], cell.distance)

        last_row = readings[:, -1].copy() if n else known.last_row
        after = before._replace(
            columns=span(before.columns, view.columns, n - PAST, n),
            wall=span(before.wall, wall, n - PAST, n),
            sensors=SensorStates(runs, last_row, n_missing, known.conversions, holds, converted.meter_pasts),
            coarseness=coarseness,
        )
        if clock and n:
            seconds = [before.latest, *clock.seconds[timeline.rows[-2:]].tolist()]
            after = after._replace(latest=seconds[-1], is_tied=bool(seconds[-1] == seconds[-2]))
        return cls(timeline, len(rows), converted, frozen, silent, held, view, charted, distances, after)

    @property
    def squares(self) -> Floats:
        """Return the (n_rows,) squared distances. A frozen sensor puts its row as far as a broken relation does."""
        squares = self.distances**2
        for spell in self.frozen.found:
            squares[spell.slots] = np.fmax(squares[spell.slots], Relations.NEAREST_BREAK**2)
        return self.timeline.by_row(squares, self.n_rows)

    def usual(self, slots: Indices) -> Floats:
        """Return the (k, p) readings that are usual in k slots."""
        return self.converted.to_readings(self.view.monitor.usual(self.view.wall[slots]).T, slots)
