"""Table → SeriesModel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Selection
from mahal.columns.gathering import Features
from mahal.covariance.source import RowSource
from mahal.densities.forecast.learning import learn
from mahal.densities.forecast.monitor import Monitor
from mahal.densities.forecast.moving import interpolated
from mahal.densities.forecast.timeline import Clock, in_order
from mahal.densities.gaussian.fitting import train
from mahal.errors import counted
from mahal.limits import SERIES_COVARIANCES, require_modest_size
from mahal.notes import Note
from mahal.options import SERIES_ALPHA, FitOptions
from mahal.populations.groups import UNGROUPED, Groups, Membership
from mahal.populations.population import Population
from mahal.series.model import SeriesModel
from mahal.tables import Table, Times, read_times

# With more of its rows at the time of the one before, a table probably mixes machines.
MOST_SHARED_TIMES = 0.3


class FittedSeries(NamedTuple):
    model: SeriesModel
    membership: Membership
    times: Times | None


class _Machine(NamedTuple):
    population: Population
    monitor: Monitor
    notes: tuple[Note, ...]


def fit_series(table: Table, chosen: Features, options: FitOptions, is_history: bool) -> FittedSeries:
    times = read_times(table, options.time) if options.time else None
    groups = Groups.found_in(table, options.group_by) if options.group_by else None
    require_modest_size(len(chosen.names), len(groups.labels) if groups else 1, SERIES_COVARIANCES)

    def fit(own: Selection) -> _Machine:
        return _fit_machine(chosen.values[own], Clock.of(times, own), chosen.names, is_history)

    if groups:
        groups, membership, machines = groups.fitted(table, fit)
    else:
        membership, machines = UNGROUPED, [fit(slice(None))]
    labels = groups.labels if groups else [None]
    on_machines = notes.across_groups(zip(labels, (each.notes for each in machines), strict=True))
    model = SeriesModel(
        chosen.names,
        tuple(each.population for each in machines),
        options.alpha or SERIES_ALPHA,
        "empirical",
        groups=groups,
        notes=(*chosen.notes, *membership.notes, *on_machines),
        time=options.time,
        monitors=tuple(each.monitor for each in machines),
        spelling=times.spelling if times else None,
    )
    return FittedSeries(model, membership, times)


def _fit_machine(rows: Floats, clock: Clock | None, features: tuple[str, ...], is_history: bool) -> _Machine:
    monitor, null, normal, n_faulty = learn(rows, clock, features, is_history)
    source = RowSource.of(interpolated(normal.T).T if np.isnan(normal).any() else normal, features)
    levels = train(source, FitOptions(method="classical", series=True)).population
    population = replace(
        levels, nulls={**levels.nulls, "empirical": null}, cutoff="empirical", uses_gaps=True, flagged_share=None
    )
    return _Machine(population, monitor, (*_on_rows(clock, 0 if is_history else n_faulty), *monitor.notes(features)))


def _on_rows(clock: Clock | None, n_faulty: int) -> Iterator[Note]:
    if n_faulty:
        yield Note("faults_left_out", f"{counted(n_faulty, 'row')} looked like a fault, and took no part in the fit.")
    if clock and np.mean(np.diff(clock.seconds[in_order(clock.seconds)]) == 0) > MOST_SHARED_TIMES:
        yield Note(
            "shared_times",
            "Many rows have the same time, and are taken in their given order. "
            "If they come from several machines, name that column with group_by.",
        )
