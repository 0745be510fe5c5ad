"""A sample in which every row has the same chance, whichever partition it is in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.cluster.partitions import Partition, row_of
from mahal.errors import MahalError
from mahal.fitting.sources import Indices

MOST_CELLS = 4_000_000
FEWEST_ROWS_PER_COLUMN = 10
# Rows are drawn with their neighbours, as only those show that a column counts the rows.
RUN = 4


class Drawn(NamedTuple):
    """Part of the sample, and the numbers of its rows in their file."""

    partition: Partition
    rows: Indices
    table: pa.Table


def sample_size(n_columns: int, most_rows: int) -> int:
    return max(min(most_rows, MOST_CELLS // max(n_columns, 1)), FEWEST_ROWS_PER_COLUMN * n_columns)


def draw(count: int, share: float, partition: Partition, first_row: int) -> Indices:
    """Rising positions among the `count` rows of a batch. They depend on its place alone, so a retry draws the same."""
    rng = np.random.default_rng([partition.number, first_row])
    n_runs = -(-count // RUN)
    runs = np.sort(rng.choice(n_runs, rng.binomial(n_runs, min(share, 1)), replace=False))
    positions = (RUN * runs[:, None] + np.arange(RUN)).ravel()
    return positions[positions < count]


@contextmanager
def traced(sample: Sequence[Drawn]) -> Iterator[None]:
    """Make an error about a row of the sample name the file and the row that it came from."""
    try:
        yield
    except MahalError as error:
        if (row := row_of(error)) is None:
            raise
        partition, own_row = [(part.partition, each) for part in sample for each in part.rows.tolist()][row]
        with partition.blamed(own_row - row):
            raise
