"""Find the headers that are repeated among the data, as in files that were joined and in InfluxDB's tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mahal.errors import UnusableDataError, listed
from mahal.tables.block import Row, filled, text_at
from mahal.tables.columns import arrow_array, copy_numbers
from mahal.tables.layout import Layout


def is_header(row: Row, layout: Layout) -> bool:
    """Tell whether a row has the header's own words in every numeric column. Raise if they are in another order."""
    names = _names(layout)
    own = {at: text_at(row, at).lstrip("\ufeff") for at in names}  # A second file brings its byte order mark.
    if own != names and len(names) > 1 and set(names.values()) <= {text.lstrip("\ufeff") for text in filled(row)}:
        raise UnusableDataError(
            f"The header is repeated further down with its columns in another order: {listed(filled(row))}. "
            "Give all parts the same order, or send each by itself."
        )
    return bool(names) and own == names


def header_rows(texts: pa.Table, layout: Layout) -> NDArray[np.bool_]:
    """Mark the rows of text that repeat the header, or a row of titles or units that came with it."""
    is_repeat = np.zeros(texts.num_rows, np.bool_)
    names = _names(layout)
    if not names:
        return is_repeat
    header = arrow_array(filled(layout.preamble[layout.header_at or 0]))
    has_name = np.empty(texts.num_rows)
    copy_numbers(pc.is_in(pc.utf8_trim(texts.column(min(names)), " \t\ufeff"), header), has_name)
    for row in np.flatnonzero(has_name).tolist():
        if not is_repeat[row] and is_header(_cells(texts, row), layout):
            is_repeat[_with_preamble(texts, row, layout)] = True
    return is_repeat


def _with_preamble(texts: pa.Table, header: int, layout: Layout) -> list[int]:
    """Return a repeated header's row, and those around it that are like the rows around the first one."""
    found = [header]
    for row, first in enumerate(layout.preamble, header - (layout.header_at or 0)):
        own = _cells(texts, row) if 0 <= row < texts.num_rows else ()
        if text_at(own, 0) == text_at(first, 0) != "" and layout.block.kinds(own) == layout.block.kinds(first):
            found.append(row)
    return found


def _names(layout: Layout) -> dict[int, str]:
    """Return the header's cells that are words and stand above numbers, by their positions."""
    header = () if layout.header_at is None else layout.preamble[layout.header_at]
    numeric = (at for at in layout.block.numeric if at < layout.width)
    return {at: text_at(header, at) for at in numeric if layout.block.kind(text_at(header, at)) == "text"}


def _cells(texts: pa.Table, row: int) -> Sequence[str]:
    return [column[row].as_py() for column in texts.columns]
