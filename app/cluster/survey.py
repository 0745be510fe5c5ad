"""Make the first pass of a fit, which draws the sample and sums the moments of the likely features.

Only the sample can tell which columns are features and which values are fill values. So that a classical fit needs no
second pass, each partition guesses the features from its own first rows, and sums up all its complete rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.cluster.partitions import Partition
from app.cluster.sampling import PartitionSample, draw
from mahal.errors import MahalError
from mahal.fitting.sources import Floats, Moments, ReadSettings, choose_features, complete_rows, match_features
from mahal.limits import require_modest_size
from mahal.options import FitOptions
from mahal.tables import Table, arrow_array

GUESSING_ROWS = 1000


class Survey(NamedTuple):
    """What the first pass found in one partition.

    `complete` maps the names of the guessed features to the moments of the complete rows. It is empty if there is no
    guess.
    """

    sample: PartitionSample
    complete: dict[tuple[str, ...], Moments]


def survey(partition: Partition, schema: pa.Schema, options: FitOptions, share: float) -> Survey:
    """Read a partition once: draw `share` of its rows, and sum the moments of the features that it seems to have."""
    rows = []
    tables = []
    complete = {}
    for first_row, batch in partition.batches(schema):
        positions = draw(len(batch), share, partition, first_row)
        rows.append(first_row + positions)
        tables.append(batch.take(arrow_array(positions)))
        if first_row == partition.rows.start and share < 1:
            complete = _guess_features(batch, options)
        try:
            complete = {names: so_far + complete_moments(_values(batch, names)) for names, so_far in complete.items()}
        except MahalError:
            complete = {}  # If the column is a feature indeed, the second reading reports it.
    return Survey(PartitionSample(partition, np.concatenate(rows), pa.concat_tables(tables)), complete)


def feature_batches(
    partition: Partition, schema: pa.Schema, read_settings: ReadSettings
) -> Iterator[tuple[int, Floats]]:
    """Yield the number of each batch's first row, and its (n, p) features with NaN for missing codes."""
    for first_row, batch in partition.batches(schema):
        with partition.locate_errors(first_row):
            table = read_settings.applied_to(Table.from_arrow(batch))
            features = match_features(table, schema.names)
            values = read_settings.without_codes(features).values
        yield first_row, values


@np.errstate(over="ignore", invalid="ignore")
def complete_moments(values: Floats) -> Moments:
    """Return the moments of the complete rows among (n, p) values. A fill value may make them overflow."""
    return Moments.of(values, complete_rows(values))


def _guess_features(batch: pa.Table, options: FitOptions) -> dict[tuple[str, ...], Moments]:
    """Guess the features from a batch's first rows, and return their names with the moments of no rows."""
    with suppress(MahalError):
        head = Table.from_arrow(batch.slice(0, GUESSING_ROWS))
        guess = choose_features(head, features=options.features, exclude=options.exclude)
        require_modest_size(len(guess.names), 1)
        return {guess.names: Moments.of(guess.values[:0])}
    return {}


def _values(batch: pa.Table, names: tuple[str, ...]) -> Floats:
    return match_features(Table.from_arrow(batch), names).values
