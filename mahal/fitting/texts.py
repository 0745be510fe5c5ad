"""Offer a fit the table's unused text columns, which may name its kinds of row, as a species or a site does."""

from collections.abc import Iterator

import numpy as np

from mahal.arrays import Indices
from mahal.columns.gathering import Features
from mahal.columns.kinds import CODES, TEXT, reason_by_kind
from mahal.columns.labels import Labels
from mahal.densities.estimator import TextColumn
from mahal.options import FitOptions
from mahal.tables import Table, taken


def text_columns(table: Table, chosen: Features, options: FitOptions, rows: Indices) -> Iterator[TextColumn]:
    """Yield the text columns that have no other part in the fit, at these rows."""
    if len(table.names) == len(chosen.names) or isinstance(table.columns, np.ndarray):
        return
    used = {*map(table.find, [*chosen.names, *table.matching(options.exclude), *options.label_columns]), *table.index}
    for at, name in enumerate(table.names):
        if at in used or reason_by_kind(table, at) not in (TEXT, CODES):
            continue
        labels = Labels.of(taken(table.columns[at], rows))
        if labels:
            yield TextColumn(name, tuple(labels.texts), labels.codes)
