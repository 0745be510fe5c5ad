"""The first pass, which draws the sample and bets on what the sample will say.

Only the sample can tell which columns are features and which values are fill values. So that a classical fit need
not wait for it, each partition guesses the features from its own first rows, and sums up all its complete rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.cluster.partitions import Partition
from app.cluster.sampling import Drawn, draw
from mahal.errors import MahalError
from mahal.fitting.sources import Floats, Moments, ReadSettings, choose_features, complete_rows, match_features
from mahal.limits import require_modest_size
from mahal.options import FitOptions
from mahal.tables import Table, arrow_array

GUESSING_ROWS = 1000


class Survey(NamedTuple):
    """`complete` has the moments of the complete rows, under the names of the guessed features."""

    drawn: Drawn
    complete: dict[tuple[str, ...], Moments]


def survey(partition: Partition, schema: pa.Schema, options: FitOptions, share: float) -> Survey:
    rows, tables, complete = [], [], {}
    for first_row, batch in partition.batches(schema):
        positions = draw(len(batch), share, partition, first_row)
        rows.append(first_row + positions)
        tables.append(batch.take(arrow_array(positions)))
        if first_row == partition.rows.start and share < 1:
            complete = _guess(batch, options)
        try:
            complete = {names: so_far + unscreened(_values(batch, names)) for names, so_far in complete.items()}
        except MahalError:
            complete = {}  # If the column is a feature indeed, the second reading reports it.
    return Survey(Drawn(partition, np.concatenate(rows), pa.concat_tables(tables)), complete)


def values_of(partition: Partition, schema: pa.Schema, read_settings: ReadSettings) -> Iterator[tuple[int, Floats]]:
    """Batches of the features in `schema`, each after the number of its first row."""
    for first_row, batch in partition.batches(schema):
        with partition.blamed(first_row):
            values = read_settings.without_codes(
                match_features(read_settings.applied_to(Table.from_arrow(batch)), schema.names)
            ).values
        yield first_row, values


@np.errstate(over="ignore", invalid="ignore")
def unscreened(values: Floats) -> Moments:
    """The moments of the complete rows. A fill value may make them overflow."""
    return Moments.of(values, complete_rows(values))


def _guess(batch: pa.Table, options: FitOptions) -> dict[tuple[str, ...], Moments]:
    with suppress(MahalError):
        head = Table.from_arrow(batch.slice(0, GUESSING_ROWS))
        guess = choose_features(head, features=options.features, exclude=options.exclude)
        require_modest_size(len(guess.names), 1)
        return {guess.names: Moments.of(guess.values[:0])}
    return {}


def _values(batch: pa.Table, names: tuple[str, ...]) -> Floats:
    return match_features(Table.from_arrow(batch), names).values
