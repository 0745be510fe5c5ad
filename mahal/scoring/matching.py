"""Match a table's columns to a model's features, and its rows to the model's populations."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mahal.arrays import Floats, Mask
from mahal.densities.density import Rows
from mahal.discrete.checks import Texts
from mahal.errors import UnusableDataError, counted, listed, quoted
from mahal.notes import Note
from mahal.options import ScoreOptions
from mahal.populations.groups import UNGROUPED, Membership
from mahal.populations.parameters import Parameters
from mahal.steps.centring import Centring
from mahal.tables import Table, Times, read_times
from mahal.tables.inputs import Data, as_scored_table, as_table
from mahal.tables.lists import as_record

_NO_TEXTS = Texts()


class Matched(NamedTuple):
    """A table, its (n, p) values of a model's features, the population and the id of each row, and its texts.

    If the model has `context`, (n, q), the `centring` takes out of the values what that predicts.
    """

    table: Table
    values: Floats
    membership: Membership
    ids: pa.Array | None
    notes: tuple[Note, ...]
    texts: Texts = _NO_TEXTS
    context: Floats | None = None
    centring: Centring | None = None

    @property
    def judged(self) -> Floats:
        """Return the (n, p) values that the populations measure."""
        return self.centring.apply(self.values) if self.centring else self.values

    def rows_of(self, number: int, times: Times | None) -> Rows:
        """Return the rows of the population with this number."""
        own = self.membership.rows[number]
        values = self.centring.subset(own).apply(self.values[own]) if self.centring else self.values[own]
        return Rows(values, own, times, None if self.context is None else self.context[own])


def match_for_scoring(model: Parameters, data: Data, options: ScoreOptions) -> Matched:
    """Read and match the rows that are to be scored."""
    read = as_scored_table if options.keep else as_table
    return match_rows(model, read(data, options, model.expected), options.id)


def match_rows(model: Parameters, table: Table, id_column: str | None = None, label: str | None = None) -> Matched:
    """Match a table's rows. Their ids and known `label` are no features. Rows that name no group go to the nearest."""
    table = as_record(table, model.read_settings.lists) if model.read_settings.lists else table
    ids = table.labels(id_column) if id_column else None
    reserved = tuple(filter(None, (id_column, label)))
    context = model.context_in(table)
    features = model.match(table, reserved)
    if not model.groups or model.is_series or model.context:
        membership = _own_groups(model, table)
    elif model.has_groups(table):
        membership = model.groups.assign(table)
        if model.groups.is_optional and membership.n_strays:
            membership = model.groups.or_nearest(membership, model.nearest_finder, features.values)
    else:
        if len(table.names) > len(model.features):
            model.groups.refuse_misnamed_column(table, (*model.features, *reserved))
        membership = model.groups.nearest(model.nearest_finder, features.values)
    texts = Texts(model.labels_in(table), features.words)
    rows = Matched(table, features.values, membership, ids, features.notes + membership.notes, texts)
    return with_context(model, rows, context)


def match_labelled_rows(model: Parameters, table: Table) -> Matched:
    """Match the rows of an update or a drift test. The nearest group would cut overlapping groups in half."""
    context = model.context_in(table)
    features = model.match(table)
    membership = _own_groups(model, table)
    rows = Matched(table, features.values, membership, None, features.notes + membership.notes)
    return with_context(model, rows, context)


def with_context(model: Parameters, rows: Matched, context: Floats | None) -> Matched:
    """Give the rows their (n, q) context, what it predicts, and a note if it is unlike the baseline's."""
    if context is None:
        return rows
    predicted, spreads = np.zeros(rows.values.shape), np.ones(rows.values.shape)
    centres = np.zeros(rows.values.shape)
    is_unfamiliar = np.zeros(context.shape, bool)
    for number, own in rows.membership.rows.items():
        regression = model.populations[number].regression
        assert regression
        is_unfamiliar[own] = regression.unfamiliar(context[own])
        if not model.is_series:
            step = regression.centring(context[own])
            predicted[own], centres[own], spreads[own] = step.predicted, step.centre, step.spreads
    notes = (*rows.notes, *_on_unfamiliar_context(model.context, is_unfamiliar))
    notes += tuple(_on_missing_context(model.context, np.isnan(context)))
    centring = None if model.is_series else Centring(predicted, centres, spreads)
    return rows._replace(notes=notes, context=context, centring=centring)


def _on_unfamiliar_context(names: tuple[str, ...], is_unfamiliar: Mask) -> Iterator[Note]:
    """Name the columns that have a cell in the (n, q) mask."""
    n_rows = int(np.count_nonzero(is_unfamiliar.any(axis=1)))
    if n_rows:
        columns = tuple(compress(names, np.asarray(is_unfamiliar.any(axis=0))))
        yield Note(
            "unfamiliar_context",
            f"In {counted(n_rows, 'row')}, {listed(columns)} is far outside what the fit saw, or a rare label. "
            "Less is known of what to expect there, so only far values are flagged.",
            columns,
            remedy="If such rows are normal, fit again with them.",
            n_rows=n_rows,
        )


def _on_missing_context(names: tuple[str, ...], is_missing: Mask) -> Iterator[Note]:
    """Name the columns that have a cell in the (n, q) mask."""
    n_rows = int(np.count_nonzero(is_missing.any(axis=1)))
    if n_rows:
        columns = tuple(compress(names, np.asarray(is_missing.any(axis=0))))
        finding = f"{counted(n_rows, 'row')} had gaps in the context {listed(columns)}, so more is allowed there."
        yield Note("missing_context", finding, columns, n_rows=n_rows)


def match_times(model: Parameters, rows: Matched, latest: float = np.nan) -> Times | None:
    """Read the rows' times if the model is a series and the table has them. A stream's rows follow its `latest`."""
    if not (model.order and model.order.column):
        return None
    table = rows.table
    if model.time_columns(table):
        return read_times(table, model.order.column, model.order.spelling, after=None if np.isnan(latest) else latest)
    if table.n_rows and any(model.populations[number].density.needs_times for number in rows.membership.rows):
        raise UnusableDataError(
            f"This model follows the time of day or week, and the table has no column {quoted(model.time)}. Add it."
        )
    return None


def _own_groups(model: Parameters, table: Table) -> Membership:
    if not model.groups:
        return UNGROUPED
    if not model.has_groups(table):
        raise UnusableDataError(f"This model has groups, and the table has no column {quoted(model.group_by)}. Add it.")
    return model.groups.assign(table)
