"""Fit a forecast density to the rows of one machine."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mahal.covariance.distances import RowDistances
from mahal.covariance.source import RowSource
from mahal.densities.estimator import Estimator, Sample, Training
from mahal.densities.forecast.density import ForecastDensity
from mahal.densities.forecast.learning import learn
from mahal.densities.forecast.moving import interpolated
from mahal.densities.forecast.timeline import Clock, in_order
from mahal.densities.gaussian.density import GaussianDensity
from mahal.densities.gaussian.fitting import fit_named
from mahal.densities.population import Population
from mahal.errors import counted
from mahal.notes import Note
from mahal.options import FitOptions

# With more of its rows at the time of the one before, a table probably mixes machines.
MOST_SHARED_TIMES = 0.3


class ForecastEstimator(Estimator):
    density = ForecastDensity

    def fit(self, sample: Sample, options: FitOptions) -> Training:
        """Fit it, and measure no row: those of a series are judged in time order afterwards, as new ones are."""
        clock = Clock.of(sample.rows.times, sample.rows.positions)
        monitor, null, normal, n_faulty = learn(sample, clock)
        if np.isnan(normal).any():
            normal = interpolated(normal.T).T
        of_levels = fit_named(RowSource.of(normal, sample.features), FitOptions(method="classical", series=True))
        levels = of_levels.population.density
        assert isinstance(levels, GaussianDensity)
        density = ForecastDensity(
            nulls={"empirical": null}, uses_gaps=True, monitor=monitor, levels=replace(levels, uses_gaps=True)
        )
        n_rows = of_levels.population.n_rows
        population = Population(density, "empirical", n_rows=n_rows, regression=monitor.conversion.regression)
        notes = *_on_rows(clock, n_faulty), *population.notes(sample.features)
        return Training(population, RowDistances(np.empty(0)), notes=notes)


def _on_rows(clock: Clock | None, n_faulty: int) -> Iterator[Note]:
    """Say how many rows were left out as faults, and whether several machines seem to be mixed."""
    if n_faulty:
        finding = f"{counted(n_faulty, 'row')} looked like a fault, and took no part in the fit."
        yield Note("faults_left_out", finding, n_rows=n_faulty)
    if clock and np.mean(np.diff(clock.seconds[in_order(clock.seconds)]) == 0) > MOST_SHARED_TIMES:
        yield Note(
            "shared_times",
            "Many rows have the same time, and are taken in their given order.",
            remedy="If they come from several machines, name that column with {group_by}.",
        )
