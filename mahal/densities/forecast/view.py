"""Put the values of a batch on a monitor's charts, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mahal.arrays import BLOCK_CELLS, Floats, Indices, Mask
from mahal.densities.forecast import charts, forecast
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.forecast import RECENT
from mahal.densities.forecast.jumps import HeldCell, Holds
from mahal.densities.forecast.level_chart import LevelChart, Levels
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.spreads import evened, spreads_at
from mahal.densities.forecast.tail import SeriesTail, span
from mahal.densities.forecast.timeline import PAST


@dataclass(frozen=True, eq=False)
class View:
    """What a monitor sees of n slots: their (p, n) `columns`, which may have gaps, after the past `before`.

    `wall`, (n,), has the wall-clock times, and `steps` those of an export that is coarser than the baseline, or 0.
    """

    monitor: Monitor
    columns: Floats
    wall: Floats
    steps: Floats
    before: SeriesTail

    def without(self, cells: list[tuple[int, Indices | int]]) -> Self:
        """Return the view with gaps at these sensors' slots, so that the others are judged without them."""
        if not cells:
            return self
        columns = self.columns.copy(order="K")
        for sensor, slots in cells:
            columns[sensor, slots] = np.nan
        return replace(self, columns=columns)

    def held_cells(self) -> tuple[list[HeldCell], Holds]:
        """Return the cells that stand off since a jump, and the holds at the end."""
        monitor = self.monitor
        held: list[HeldCell] = []
        holds = self.before.sensors.holds
        for start, stop in self.blocks():
            offsets = self.standardised(start, stop, 1) - monitor.forecast.level[:, None]
            allowances = spreads_at(monitor.spreads, self.wall[start:stop], len(offsets))
            if self.steps[start:stop].any():
                allowances = allowances + self.steps[start:stop] / monitor.jump_sizes.clip(min=1e-290)
            cells, holds = monitor.jumps.found_in(offsets, monitor.forecast.wandering, allowances, holds)
            held += [each._replace(slot=start + each.slot) for each in cells]
        return held, holds

    def distances(self) -> Floats:
        """Return the (n,) distances on the highest charts, or 0 where there is no value."""
        result = np.empty(len(self.wall))
        for start, stop in self.blocks():
            for view, is_own in self.by_step(start, stop):
                own_charts = view.monitor.charts
                errors = view.errors(start, stop)
                distances = own_charts.distances(own_charts.values(errors)).max(axis=0, initial=0)
                for _, levels in view.levels(start, stop):
                    np.maximum(distances, levels.distances.max(axis=0), out=distances)
                distances[np.isnan(errors.unseen[LONG - 1 :])] = 0
                np.copyto(result[start:stop], distances, where=is_own)
        return result

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each block of slots that is computed at once."""
        size = max(BLOCK_CELLS // len(self.columns), 10 * PAST)
        n = len(self.wall)
        return ((start, min(start + size, n)) for start in range(0, n, size))

    def by_step(self, start: int, stop: int) -> Iterator[tuple[Self, Mask]]:
        """Yield for each step of rounding in these slots a view whose monitor allows for it, and the slots' mask."""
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
