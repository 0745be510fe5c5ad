"""The data rows of a CSV file, parsed by Arrow. What Arrow does not take is first rewritten so that it does."""

import io
import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mahal.errors import UnreadableError, quoted
from mahal.tables import spelling
from mahal.tables.columns import arrow_array
from mahal.tables.layout import Layout, is_comment, ragged_row
from mahal.tables.names import numbered
from mahal.tables.options import DecimalMark, Limits

_BLOCK = 2**20  # Arrow's default, which each thread parses at a time.
_MISSING = sorted({form for text in spelling.MISSING for form in (text, text.upper(), text.title())} | {"NaN"})
_QUOTED_CELL = rb'(?P<kept>"[^"]*+(?:""[^"]*+)*+")'
_ALIGNMENT = re.compile(
    rb"(?<![^ \r\n])" + _QUOTED_CELL + rb"|(?<![^\r\n])(?:[ \t]*+# [^\r\n]*|[ \t]+)"  # An indent, or a comment.
    rb"|(?<![ \t])[ \t]++(?![^\r\n])"  # Spaces at the end of a line.
    rb"|(?<= ) +"  # All but the first of a run.
)
_UNCLOSED = "A quote is opened and never closed, so the later rows are lost. Close it."


class RowParser:
    def __init__(self, delimiter: str, layout: Layout, decimal: DecimalMark | None, limits: Limits) -> None:
        self.delimiter, self.layout, self.decimal, self.limits = delimiter, layout, decimal, limits

    def read(self, body: bytes, start: int, end: int, floats: set[int]) -> pa.Table:
        """The columns in `floats` are numbers if Arrow can convert them all. Any others are text."""
        data = memoryview(body)[start:end]
        self._check_size(data)
        has_quotes = body.find(b'"', start, end) >= 0
        if self.delimiter == " ":
            data = _without(_ALIGNMENT, data)
        elif has_quotes and body.find(b' "', start, end) >= 0:  # Arrow sees no quote that follows a space.
            before_cell = re.escape(self.delimiter).encode()
            data = _without(re.compile(rb"(?<![^%s\r\n]) *+%s" % (before_cell, _QUOTED_CELL)), data)

        table = self._try_parse(data, floats, has_quotes) if floats else None
        # As floats, a row of NA looks like an empty row. Only the latter is dropped.
        if table is None or self._empty_rows(table) is not None:
            table = self._try_parse(data, set(), has_quotes)
            table = self._without_empty_rows(self._parse_uneven(data) if table is None else table)
        self.limits.check_shape(table.num_rows, self.layout.width)
        if has_quotes and table.num_rows:
            require_closed_quote(table.columns[-1][-1].as_py(), self.layout.width, self.delimiter)
        return table

    def _check_size(self, data: memoryview) -> None:
        n_lines = 0
        if len(data) > min(self.limits.max_cells, self.limits.max_rows):  # Each cell takes a byte at least.
            for at in range(0, len(data), _BLOCK):
                block = np.frombuffer(data[at : at + _BLOCK], np.uint8)
                n_lines += int(np.count_nonzero(block == ord("\n")) or np.count_nonzero(block == ord("\r")))
        self.limits.check_shape(n_lines, self.layout.width)

    def _try_parse(self, data: memoryview, floats: set[int], has_quotes: bool) -> pa.Table | None:
        try:
            return self._parse(data, floats, has_quotes)
        except pa.ArrowInvalid:
            return None

    def _parse(self, data: memoryview, floats: set[int], has_quotes: bool, on_uneven: object = None) -> pa.Table:
        names = numbered(self.layout.width)
        return csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            csv.ReadOptions(
                column_names=names,
                # Only a single thread knows the number of an uneven row.
                use_threads=len(data) > _BLOCK and not on_uneven,
                # Each column of each block has a fixed cost, so a wide table gets longer blocks.
                block_size=_BLOCK * min(16, 1 + len(names) // 50),
            ),
            csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=not self.layout.one_column,
                invalid_row_handler=on_uneven,
            ),
            csv.ConvertOptions(
                column_types={name: pa.float64() if at in floats else pa.string() for at, name in enumerate(names)},
                null_values=_MISSING,
                decimal_point="," if self.decimal == "comma" else ".",
                check_utf8=False,
            ),
        )

    def _parse_uneven(self, data: memoryview) -> pa.Table:
        """Arrow hands over the rows with too few or too many cells. They are evened, parsed and put back."""
        evened, places = io.BytesIO(), []
        refused: list[tuple[int, csv.InvalidRow]] = []
        n_dropped = 0

        def on_uneven(row: csv.InvalidRow) -> str:
            nonlocal n_dropped
            place = row.number - 1 - n_dropped
            if refused or (row.actual_columns < self.layout.fewest_cells and is_comment([row.text.lstrip(' "')])):
                n_dropped += 1
            elif (line := self._evened(row)) is None:
                refused.append((place, row))
            else:
                evened.write(line.encode() + b"\n")
                places.append(place)
            return "skip"

        # Short lines are padded, so they are measured first.
        text = bytes(data)
        n_lines = text.count(b"\n") or text.count(b"\r")
        self.limits.check_sparse_shape(n_lines, self.layout.width, text.count(self.delimiter.encode()) + n_lines)
        try:
            table = self._parse(data, set(), True, on_uneven)
            if places:
                table = pa.concat_tables([table, self._parse(evened.getbuffer(), set(), True)])
        except pa.ArrowInvalid as error:
            raise UnreadableError(
                f"The text cannot be split into cells: {quoted(error, 120)}. Check that every quote is closed."
            ) from None
        was_uneven = np.zeros(table.num_rows, np.bool_)
        was_uneven[places] = True
        # The table has the even rows and then the others. This is where each belongs in the file.
        places_in_file = np.argsort(was_uneven, kind="stable")
        table = table.take(arrow_array(np.argsort(places_in_file)))
        if refused:
            place, row = refused[0]
            if _has_open_quote(row.text):
                raise UnreadableError(_UNCLOSED)
            raise ragged_row(self._without_empty_rows(table[:place]).num_rows, row.actual_columns, self.layout)
        return table

    def _evened(self, row: csv.InvalidRow) -> str | None:
        """A row may omit its last cells if they are not numeric, and may have empty ones to spare."""
        n_spare = row.actual_columns - self.layout.width
        if not row.text.replace(self.delimiter, "").replace('""', "").strip():
            return self.delimiter * (self.layout.width - 1)
        if n_spare > 0:
            line, *spare = row.text.rsplit(self.delimiter, n_spare)
            return None if any(cell.strip() not in ("", '""') for cell in spare) else str(line)
        is_whole = row.actual_columns >= self.layout.fewest_cells and not _has_open_quote(row.text)
        return row.text + self.delimiter * -n_spare if is_whole else None

    def _without_empty_rows(self, table: pa.Table) -> pa.Table:
        empty = self._empty_rows(table)
        return table if empty is None else table.filter(pc.invert(empty))

    def _empty_rows(self, table: pa.Table) -> pa.ChunkedArray | None:
        if self.layout.one_column or any(each.type == pa.float64() and not each.null_count for each in table.columns):
            return None

        def is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
            if column.type == pa.float64():
                return column.is_null()
            return pc.invert(pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))

        empty = reduce(pc.and_, map(is_blank, table.columns))
        return empty if pc.any(empty).as_py() else None


def require_closed_quote(last_cell: object, n_cells: int, delimiter: str) -> None:
    """A quote that is never closed takes all later rows into the last cell of its row."""
    later = last_cell.splitlines()[1:] if isinstance(last_cell, str) else []
    if later and later[0].count(delimiter) >= n_cells - 1:
        raise UnreadableError(_UNCLOSED)


def _has_open_quote(row: str) -> bool:
    return row.count('"') % 2 == 1 and len(row.splitlines()) > 1


def _without(padding: re.Pattern[bytes], data: memoryview) -> memoryview:
    """Of each match only the group `kept` stays. `re.sub` would hold an object for every match."""
    out, done = io.BytesIO(), 0
    for found in padding.finditer(data):
        out.write(data[done : found.start()])
        out.write(found["kept"] or b"")
        done = found.end()
    out.write(data[done:])
    return out.getbuffer()
