"""Fit a model to a table: choose its features and groups, train the populations, and assemble them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mahal import notes
from mahal.arrays import Floats
from mahal.covariance.source import RowSource
from mahal.densities.density import Rows
from mahal.densities.estimator import Sample
from mahal.discrete.checks import TextChecks, Texts
from mahal.discrete.fitting import fit_checks, fit_word_checks
from mahal.document.origin import Origin
from mahal.errors import InvalidOptionError, UnusableDataError, listed
from mahal.fitting.features import choose_columns
from mahal.fitting.fitted import FittedPopulations
from mahal.fitting.machines import machine_columns, on_machines
from mahal.fitting.pooled import fit_pooled
from mahal.fitting.separate import fit_separate, fit_ungrouped
from mahal.fitting.texts import text_columns
from mahal.fitting.training import alpha_of
from mahal.limits import require_modest_size
from mahal.model import Model
from mahal.notes import Note
from mahal.options import FitOptions, joined
from mahal.populations.groups import Groups
from mahal.populations.lazy import Populations
from mahal.populations.parameters import TimeOrder, most_common
from mahal.tables import Table, read_times


class FittedTable(NamedTuple):
    """A model, with the table's rows and how its populations see them."""

    model: Model
    rows: Rows
    texts: Texts
    populations: FittedPopulations


def fit_table(table: Table, options: FitOptions) -> FittedTable:
    """Fit a model, and return it with the rows that it was fitted on."""
    chosen, labels, settings, context = choose_columns(table, options)
    require_modest_size(len(chosen.names), 0)
    times = read_times(table, options.time, zone=options.zone) if options.time else None
    machines = (
        machine_columns(table, chosen, times) if times and options.is_automatic and not options.group_by else None
    )
    if machines:
        with suppress(UnusableDataError, InvalidOptionError):  # If none can be fitted by itself, they stay mixed.
            return _fit_machines(table, options, machines)
    texts = partial(text_columns, table, chosen, options)
    rows = Rows(chosen.values, slice(None), times, context.read(settings.applied_to(table)))
    sample = Sample(rows, chosen.names, texts=texts, context_labels=context.is_label)
    if options.group_by:
        fit_groups = fit_pooled if options.pooled else fit_separate
        fitted = fit_groups(table, Groups.found_in(table, options.group_by), sample, options)
    else:
        fitted = fit_ungrouped(sample, options)
    on_table = *chosen.notes, *fitted.membership.notes, *_on_unused_context(context.names, fitted)
    cells_of_text = Texts(labels, chosen.words)
    checks = _text_checks(cells_of_text, chosen.values, fitted) if labels or settings.takes_words else None
    model = replace(
        _assemble(chosen.names, fitted, options, on_table),
        text_checks=checks,
        label_census=checks.census_of(labels, like={}) if checks else {},
        positional=not table.named,
        order=TimeOrder(options.time, times.spelling if times else None) if options.is_series else None,
        read_settings=settings,
        context_columns=context,
    )
    return FittedTable(model, sample.rows, cells_of_text, fitted)


def _fit_machines(table: Table, options: FitOptions, columns: tuple[str, ...]) -> FittedTable:
    """Fit a series to each label of the columns that the caller did not name."""
    apart = fit_table(table, options.model_copy(update={"group_by": joined(columns)}))
    on_all = on_machines(columns), *apart.model.notes
    return apart._replace(model=replace(apart.model, notes=on_all, origin=Origin.of_fit(options)))


def _on_unused_context(names: tuple[str, ...], fitted: FittedPopulations) -> Iterator[Note]:
    """Name the columns of context that predict nothing in any population."""
    regressions = [each.population.regression for each in fitted.trainings if each.population.regression]
    unused = tuple(
        name for at, name in enumerate(names) if not any(each.terms[at].has_effect.any() for each in regressions)
    )
    if unused:
        yield Note("unused_context", f"The fit found no effect of the context {listed(unused)}.", unused)


def fit_source(source: RowSource, options: FitOptions) -> Model:
    """Fit a model to rows that are spread over a cluster."""
    sample = Sample.of(source.table, source.features)._replace(source=source)
    return _assemble(source.features, fit_ungrouped(sample, options), options, ())


def _text_checks(texts: Texts, values: Floats, fitted: FittedPopulations) -> TextChecks:
    """Fit the checks of the labels and words in rows with these (n, p) values."""
    if not texts.labels:
        return fit_word_checks(texts, len(values))
    p_values = {number: each.p_values(each.population.cutoff) for number, each in enumerate(fitted.trainings)}
    return fit_checks(texts, values, fitted.membership.join(p_values, (len(values),)))


def _assemble(
    features: tuple[str, ...], fitted: FittedPopulations, options: FitOptions, on_table: tuple[Note, ...]
) -> Model:
    populations = Populations(each.population for each in fitted.trainings)
    alpha = alpha_of(options)
    return Model(
        features,
        populations,
        alpha,
        most_common((each.cutoff, each.n_rows) for each in populations),
        groups=fitted.groups,
        pool=fitted.pool,
        origin=Origin.of_fit(options),
        notes=notes.by_urgency(
            (*on_table, *fitted.notes, *notes.on_flagged_share(fitted.n_flagged, fitted.n_scored, alpha))
        ),
    )
