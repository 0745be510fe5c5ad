"""Where in its file each row of a table is."""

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
    """From a row to its line or sheet row. A class, as a closure could not be pickled."""

    first: int
    source_rows: NDArray[np.intp] | None = None
    # The columns whose cells may hold line breaks, with the skipped rows still in them.
    texts: Sequence[pa.ChunkedArray] = ()

    def __call__(self, row: int) -> int:
        return self.of_source_row(row if self.source_rows is None else int(self.source_rows[row]))

    def of_source_row(self, row: int) -> int:
        return self.first + int(row) + (int(self._breaks[row - 1]) if self.texts and row else 0)

    @cached_property
    def _breaks(self) -> Floats:
        """How many line breaks the cells have, up to and including each row."""
        total, counts = np.zeros((2, len(self.texts[0])))
        for column in self.texts:
            copy_numbers(pc.count_substring_regex(column, r"\r\n?|\n"), counts)
            total += counts
        return np.cumsum(total)
