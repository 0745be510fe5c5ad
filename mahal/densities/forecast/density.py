"""Measure rows in time order by how far each lies from its forecast."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.distances import RowDistances
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.screening import complete_rows
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import GROSS, NullDistribution
from mahal.densities.abilities import DriftTest, DriftTestable, HasCovariance, Updatable, Update, Whitenable
from mahal.densities.density import Cells, Density, Rows
from mahal.densities.forecast import stored
from mahal.densities.forecast.causes import explain
from mahal.densities.forecast.charts import LONG
from mahal.densities.forecast.learning import fewest_rows
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.timeline import Clock, in_order
from mahal.densities.forecast.trace import Trace
from mahal.densities.forecast.updating import updated_monitor
from mahal.densities.gaussian.density import GaussianDensity
from mahal.document.schema import PopulationDocument
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.steps.context.regression import Regression


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastDensity(Density, Updatable, DriftTestable, HasCovariance):
    """The `monitor` judges one machine's rows under the empirical cutoff.

    `levels` describes the same rows without their cycles, and serves drift tests and distances between rows.
    `measure` and `cells` take rows as evenly spaced, with no past. `mahal.series` gives them their times and past.
    """

    n_covariances = 12

    monitor: Monitor
    levels: GaussianDensity

    @property
    def method(self) -> str:
        """Return the method of the levels, which is what a series' document states."""
        return self.levels.method

    @property
    def description(self) -> str:
        return "Each row is compared with a forecast from the rows before it, as the rows are a series in time."

    @property
    def mean(self) -> Floats:
        return self.levels.mean

    @property
    def rank(self) -> int:
        return self.levels.rank

    @property
    def gaussian(self) -> Gaussian:
        return self.levels.gaussian

    @property
    def time_step(self) -> float:
        return self.monitor.step

    @property
    def needs_times(self) -> bool:
        return self.monitor.cycles is not None

    def null(self, cutoff: Cutoff, alpha: float) -> NullDistribution:
        """Return the empirical null distribution, which is extrapolated for an alpha below its resolution."""
        if cutoff != "empirical":
            raise InvalidOptionError(f"A series model has only the empirical cutoff. Drop cutoff={cutoff}.")
        return self.nulls["empirical"]

    def obstacle(self, ability: type) -> str:
        if ability is Whitenable:
            return "In a series, a row's distance depends on the rows before it"
        return super().obstacle(ability)

    def measure(self, rows: Floats) -> RowDistances:
        return traced_distances([Trace.of(self.monitor, rows, None)], rows)

    def cells(self, rows: Floats) -> Cells:
        return traced_cells([Trace.of(self.monitor, rows, None)], np.arange(len(rows)))

    def updated(self, rows: Rows, alpha: float, half_life: float | None) -> Update:
        """Fold in all rows but the gross outliers."""
        trace = Trace.of(self.monitor, rows.values, Clock.of(rows.times, rows.positions), rows.context)
        p_values = self.nulls["empirical"].p_values(trace.squares)
        n_scored = int(np.count_nonzero(~np.isnan(p_values)))
        is_taken = trace.timeline.laid_out(p_values) > GROSS
        n = int(is_taken.sum())
        unchanged = Update(self, n_scored, n_scored, n_scored, n)
        if not n:
            return unchanged
        weights = None if half_life is None else 0.5 ** (np.arange(n)[::-1] / half_life)
        fading = 1 if half_life is None else 0.5 ** (n / half_life)

        # A batch's first rows lie nearer for want of a past, so they would lower the cutoff.
        settled = trace.distances[LONG:][is_taken[LONG:]] ** 2
        settled_weights = None if weights is None else weights[n - len(settled) :]
        old_weight = self.monitor.forecast.moments.weight * fading ** (len(settled) / n)
        null = empirical.with_rows(self.nulls["empirical"], old_weight, settled, settled_weights)

        monitor = updated_monitor(trace.view, is_taken, weights, fading)
        size = monitor.forecast.moments.effective_rows
        needed = fewest_rows(monitor.forecast.rank) // 2
        if size < needed:
            raise InvalidOptionError(
                f"The updated model would rest on {size:.0f} effective rows, and it needs {needed}. "
                "Use a longer half_life."
            )
        steady = monitor.without_cycles(trace.view.columns[:, is_taken], trace.view.wall[is_taken]).T
        levels = self.levels.updated(Rows(steady, slice(None)), alpha, half_life).density
        assert isinstance(levels, GaussianDensity)
        return unchanged._replace(density=replace(self, nulls={"empirical": null}, monitor=monitor, levels=levels))

    def test_drift(self, rows: Rows) -> DriftTest | None:
        """Test the levels of the values that are judged, in time order and without their cycles."""
        clock = Clock.of(rows.times, rows.positions)
        order = in_order(clock.seconds) if clock else slice(None)
        context = None if rows.context is None else rows.context[order].T
        columns = self.monitor.conversion.apply(rows.values[order].T, context).columns
        if clock and clock.wall is not None:
            columns = self.monitor.without_cycles(columns, clock.wall[order])
        return self.levels.test_drift(Rows(columns.T, slice(None)))

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        return self.monitor.notes(features)

    def prepare(self) -> None:
        forecast = self.monitor.forecast
        _ = forecast.weights, forecast.window.precision, self.monitor.charts.whitenings

    def to_document(self, features: Sequence[str], threshold_squared: float) -> dict[str, Any]:
        return self.levels.to_document(features, threshold_squared) | {
            "laws": {"chi2_corrected": self.levels.nulls["chi2_corrected"], **self.nulls},
            "series": stored.to_document(self.monitor, features),
        }

    @classmethod
    def from_document(cls, document: PopulationDocument, method: str, features: Sequence[str]) -> Self:
        levels = GaussianDensity.from_document(document, "classical", features)
        nulls = dict(levels.nulls)
        own = nulls.pop("empirical", None)
        if not (document.series and own and levels.sample_size):
            raise InvalidModelError(
                "A series model needs its `series`, `evidence` and empirical cutoff. Export it again."
            )
        regression = Regression.from_document(document.regression, len(features)) if document.regression else None
        monitor = stored.from_document(document.series, features, regression)
        return cls(nulls={"empirical": own}, uses_gaps=True, monitor=monitor, levels=replace(levels, nulls=nulls))

    def require_consistent(self) -> None:
        self.levels.require_consistent()


def traced_distances(traces: Sequence[Trace], values: Floats) -> RowDistances:
    """Return the distances of (n, p) rows, each from the trace that has a slot for it."""
    squares = traces[0].squares
    for trace in traces[1:]:
        squares = np.fmax(squares, trace.squares)
    n_gappy = int(np.isnan(values[~complete_rows(values)]).any(axis=1).sum())
    return RowDistances(squares, n_gappy=n_gappy)


def traced_cells(traces: Sequence[Trace], rows: Indices) -> Cells:
    """Explain some of the traces' `rows`."""
    cells = Cells.unknown(len(rows), len(traces[0].view.columns))
    for trace in traces:
        slot_of_row = trace.timeline.by_row(np.arange(trace.timeline.length, dtype=float), trace.n_rows)
        slots = slot_of_row[rows]
        has_slot = ~np.isnan(slots)
        cells.put(has_slot, explain(trace, slots[has_slot].astype(np.intp)))
    return cells
