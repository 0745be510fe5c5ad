"""Fit one population to all rows, or a separate one to each group."""

from mahal import notes
from mahal.arrays import Selection
from mahal.densities.density import Rows
from mahal.densities.estimator import Sample
from mahal.fitting.choice import choose_estimator
from mahal.fitting.fitted import FittedPopulations
from mahal.fitting.training import Trained, train
from mahal.limits import require_modest_populations
from mahal.options import FitOptions
from mahal.populations.groups import UNGROUPED, Groups
from mahal.tables import Table


def fit_ungrouped(sample: Sample, options: FitOptions) -> FittedPopulations:
    """Fit one population to all the rows."""
    _require_modest([len(sample.rows.values)], len(sample.features), options)
    training, n_scored, n_flagged = train(sample, options)
    return FittedPopulations([training], UNGROUPED, training.notes, n_scored, n_flagged)


def fit_separate(table: Table, groups: Groups, sample: Sample, options: FitOptions) -> FittedPopulations:
    """Fit a population to each group's part of the whole table's sample. Groups that cannot have one are left out."""
    values, _, times, context = sample.rows
    everyone = groups.assign(table)
    _require_modest(list(everyone.sizes.values()), len(sample.features), options)

    def fit(own: Selection) -> Trained:
        rows = Rows(values[own], own, times, None if context is None else context[own])
        return train(sample._replace(rows=rows, table=values), options)

    groups, membership, results = groups.fit_each(everyone, fit)
    trainings = [each.training for each in results]
    on_groups = tuple(notes.across_groups(zip(groups.labels, (each.notes for each in trainings), strict=True)))
    n_scored = sum(each.n_scored for each in results)
    n_flagged = sum(each.n_flagged for each in results)
    return FittedPopulations(trainings, membership, on_groups, n_scored, n_flagged, groups)


def _require_modest(sizes: list[int], p: int, options: FitOptions) -> None:
    """Refuse at once if populations with these numbers of rows would make too large a model."""
    of_size = {n: choose_estimator(n, p, options).density.n_covariances for n in set(sizes)}
    require_modest_populations(p, [of_size[n] for n in sizes])
