"""Choose a table's features and its columns of labels for a fit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.columns.categories import duration_units, named_categories, repeating_labels
from mahal.columns.choosing import choose_features
from mahal.columns.context import Context
from mahal.columns.curves import holds_curves, on_curves
from mahal.columns.gathering import Features
from mahal.columns.kinds import CODES, TEXT, Reason, reason_by_kind
from mahal.columns.labels import Labels
from mahal.columns.settings import ReadSettings
from mahal.errors import InvalidOptionError, listed
from mahal.limits import FEWEST_CELLS
from mahal.notes import Note
from mahal.options import FitOptions
from mahal.populations.groups import group_columns
from mahal.tables import Table, time_columns
from mahal.tables.lists import lists_to_measure, spread

_NEARLY_EMPTY = Reason("empty_column", f"has under {FEWEST_CELLS} values")


class Chosen(NamedTuple):
    """Holds a table's features, its columns of labels by name, how they were read, and its columns of context."""

    features: Features
    labels: dict[str, Labels]
    settings: ReadSettings
    context: Context


def choose_columns(table: Table, options: FitOptions) -> Chosen:
    """Read the columns that a fit measures, and those whose labels it checks."""
    reserved = *options.label_columns, *(time_columns(table, options.time) if options.time else ())
    if options.group_by and "," in options.group_by:
        reserved = *(name for name in reserved if name != options.group_by), *group_columns(table, options.group_by)
    context = Context.found_in(table, options.context)
    table = spread(table, lists_to_measure(table, options.features, options.exclude))
    _require_one_role(table, context, reserved, options)
    reserved = *reserved, *context.names
    labels = named_categories(table, table.require(table.matching(options.named_categories)))
    if options.is_automatic:
        table = replace(table, takes_words=True, units=duration_units(table, table.matching(options.features)))
    chosen = choose_features(table, features=options.features, exclude=options.exclude, reserved=(*reserved, *labels))
    settings = ReadSettings.of(table, chosen)
    chosen = settings.without_codes(chosen)
    if options.uses_gaps and not options.features:
        chosen = _without(chosen, _is_nearly_empty(chosen.values), _NEARLY_EMPTY)
    if options.finds_categories:
        chosen, labels = _with_labels_found(table, chosen, reserved, options)
    if not options.is_series and holds_curves(table):
        chosen = replace(chosen, reading_notes=(on_curves(table, options.transpose), *chosen.reading_notes))
    return Chosen(chosen, labels, settings, context)


def _require_one_role(table: Table, context: Context, reserved: Sequence[str], options: FitOptions) -> None:
    """Raise if a column of context is also named for something else."""
    named = (*options.features, *options.exclude, *options.named_categories, *reserved)
    taken = {table.find(name) for name in named}
    twice = [name for name in context.names if table.find(name) in taken]
    if twice:
        raise InvalidOptionError(f"{listed(twice)} cannot be context and also have another role. Choose one.")


def _with_labels_found(
    table: Table, chosen: Features, reserved: Sequence[str], options: FitOptions
) -> tuple[Features, dict[str, Labels]]:
    """Find the columns whose labels repeat. Return the features without them, and their labels by name."""
    if options.features:
        used = {*table.require([*chosen.names, *reserved, *table.matching(options.exclude)])}
        others = (at for at in range(len(table.names)) if at not in used and options.categories)
        return chosen, repeating_labels(table, (table.names[at] for at in others if reason_by_kind(table, at)))
    measured = chosen.names
    chosen = (
        _without(chosen, np.isin(measured, [table.names[at] for at in table.coded]), CODES) if table.coded else chosen
    )
    candidates = {*chosen.set_aside.get(TEXT, ()), *chosen.set_aside.get(CODES, ())}
    labels = repeating_labels(table, (name for name in table.names if name in candidates))
    set_aside = {why: [name for name in names if name not in labels] for why, names in chosen.set_aside.items()}
    notes = chosen.reading_notes
    coded = tuple(name for name in measured if name in labels)
    if coded:
        finding = f"The numbers in {listed(coded)} have value labels and no order, so they are checked as labels."
        notes += (Note("coded_columns", finding, coded, remedy="To measure them, list them in {features=}."),)
    return replace(chosen, set_aside=set_aside, reading_notes=notes), labels


def _is_nearly_empty(values: Floats) -> Mask:
    """Mark each column of (n, p) values that has a value or two, which give no spread to judge the next by."""
    first_rows = values[: 3 * FEWEST_CELLS]
    if len(first_rows) < 3 * FEWEST_CELLS or not np.isnan(first_rows).any():
        return np.zeros(values.shape[1], bool)
    return np.asarray(np.count_nonzero(np.isfinite(values), axis=0) < FEWEST_CELLS)


def _without(chosen: Features, is_dropped: Mask, reason: Reason) -> Features:
    """Set the marked features aside, unless none would be left."""
    if is_dropped.all() or not is_dropped.any():
        return chosen
    dropped = [*chosen.set_aside.get(reason, ()), *compress(chosen.names, is_dropped)]
    names = tuple(compress(chosen.names, ~is_dropped))
    return replace(
        chosen, names=names, values=chosen.values[:, ~is_dropped], set_aside={**chosen.set_aside, reason: dropped}
    )
