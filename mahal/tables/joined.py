"""Find the headers that are repeated among the data, as in files that were joined and in InfluxDB's tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mahal.tables.block import Row, is_blank, text_at
from mahal.tables.columns import copy_numbers
from mahal.tables.layout import Layout


def is_header(row: Row, layout: Layout) -> bool:
    """Tell whether a row has the header's own words in every numeric column."""
    names = _names(layout)
    return bool(names) and all(text_at(row, at) == name for at, name in names.items())


def header_rows(texts: pa.Table, layout: Layout) -> NDArray[np.bool_]:
    """Mark the rows of text that repeat the header, or a row of titles or units that came with it."""
    is_repeat = np.zeros(texts.num_rows, np.bool_)
    for at, name in list(_names(layout).items())[:1]:
        is_name = np.empty(texts.num_rows)
        copy_numbers(pc.match_substring(texts.column(at), name), is_name)
        for row in np.flatnonzero(is_name).tolist():
            if not is_repeat[row] and is_header(_cells(texts, row), layout):
                is_repeat[_with_preamble(texts, row, layout)] = True
    return is_repeat


def _with_preamble(texts: pa.Table, header: int, layout: Layout) -> list[int]:
    """Return a repeated header's row, and those around it that begin as the rows around the first one do."""
    assert layout.header_at is not None
    rows = enumerate(layout.preamble, header - layout.header_at)
    around = ((row, first) for row, first in rows if 0 <= row < texts.num_rows and not is_blank(first))
    return [header, *(row for row, first in around if text_at(_cells(texts, row), 0) == text_at(first, 0) != "")]


def _names(layout: Layout) -> dict[int, str]:
    """Return the header's cells that are words and stand above numbers, by their positions."""
    header = () if layout.header_at is None else layout.preamble[layout.header_at]
    numeric = (at for at in layout.block.numeric if at < layout.width)
    return {at: text_at(header, at) for at in numeric if layout.block.kind(text_at(header, at)) == "text"}


def _cells(texts: pa.Table, row: int) -> Sequence[str]:
    return [column[row].as_py() for column in texts.columns]
