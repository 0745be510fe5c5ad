"""Draw a sample in which every row has the same chance, whichever partition it is in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.cluster.partitions import Partition, row_of
from mahal.errors import MahalError
from mahal.fitting.sources import Indices

MOST_SAMPLE_CELLS = 4_000_000
FEWEST_ROWS_PER_COLUMN = 10
# Rows are drawn with their neighbours, as only those show that a column counts the rows.
RUN_LENGTH = 4


class PartitionSample(NamedTuple):
    """The rows that were drawn from one partition: their numbers in the file, and their cells."""

    partition: Partition
    rows: Indices
    table: pa.Table


def sample_size(n_columns: int, most_rows: int) -> int:
    """Return how many rows to draw: at most `most_rows` and fewer of a wide table, but enough for a covariance."""
    return max(min(most_rows, MOST_SAMPLE_CELLS // max(n_columns, 1)), FEWEST_ROWS_PER_COLUMN * n_columns)


def draw(count: int, share: float, partition: Partition, first_row: int) -> Indices:
    """Draw about `share` of a batch's `count` rows, and return their positions in rising order.

    The seed is the batch's place in the dataset, so a task that is run again draws the same rows.
    """
    rng = np.random.default_rng([partition.number, first_row])
    n_runs = (count + RUN_LENGTH - 1) // RUN_LENGTH
    n_drawn = rng.binomial(n_runs, min(share, 1))
    runs = np.sort(rng.choice(n_runs, n_drawn, replace=False))
    positions = (RUN_LENGTH * runs[:, None] + np.arange(RUN_LENGTH)).ravel()
    return positions[positions < count]


@contextmanager
def locate_sample_errors(sample: Sequence[PartitionSample]) -> Iterator[None]:
    """Make an error about a row of the sample name the file and the row that it came from."""
    try:
        yield
    except MahalError as error:
        row = row_of(error)
        if row is None:
            raise
        origins = [(part.partition, each) for part in sample for each in part.rows.tolist()]
        partition, row_in_file = origins[row]
        with partition.locate_errors(row_in_file - row):
            raise
