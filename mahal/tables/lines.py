"""Track where in its file each row of a table is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mahal.tables.columns import Floats, copy_numbers


@dataclass(eq=False)
class Lines:
    """Maps a row to its line or sheet row. It is a class because a closure could not be pickled."""

    # The line of the first row of data.
    first: int
    # Each row's number with the skipped rows counted, or None if none was skipped.
    source_rows: NDArray[np.intp] | None = None
    # The columns whose cells may hold line breaks, with the skipped rows still in them.
    texts: Sequence[pa.ChunkedArray] = ()

    def __call__(self, row: int) -> int:
        return self.of_source_row(row if self.source_rows is None else int(self.source_rows[row]))

    def of_source_row(self, row: int) -> int:
        """Return the line of a row whose number counts the skipped rows too."""
        n_breaks_above = int(self._breaks[row - 1]) if self.texts and row else 0
        return self.first + int(row) + n_breaks_above

    @cached_property
    def _breaks(self) -> Floats:
        """Count the line breaks within cells, up to and including each row. The shape is (rows,)."""
        total, counts = np.zeros((2, len(self.texts[0])))
        for column in self.texts:
            copy_numbers(pc.count_substring_regex(column, r"\r\n?|\n"), counts)
            total += counts
        return np.cumsum(total)
