"""Parse the data rows of a CSV file with Arrow. What Arrow does not take is first rewritten so that it does."""

import io
import re
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from mahal.errors import UnreadableError, quoted
from mahal.tables import spelling
from mahal.tables.block import is_comment
from mahal.tables.columns import arrow_array, copy_numbers
from mahal.tables.joined import header_rows
from mahal.tables.layout import Layout, ragged_row
from mahal.tables.lines import Lines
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


# Parsed rows, and a mask of shape (rows,) of those to skip, or None if there are none.
_Parsed = tuple[pa.Table, NDArray[np.bool_] | None]


class RowParser:
    """Parses the rows of data, once the layout is known. `first` is the line of the first of them."""

    def __init__(self, delimiter: str, layout: Layout, first: int, decimal: DecimalMark | None, limits: Limits) -> None:
        self.delimiter = delimiter
        self.layout = layout
        self.first = first
        self.decimal = decimal
        self.limits = limits

    def read(self, body: bytes, start: int, end: int, floats: set[int]) -> tuple[pa.Table, Lines]:
        """Parse `body[start:end]`, and return its rows and their lines in the file.

        The columns in `floats` are numbers if Arrow can convert them all. Any others are text.
        """
        data = memoryview(body)[start:end]
        self._check_size(data)
        has_quotes = body.find(b'"', start, end) >= 0
        if self.delimiter == " ":
            data = _without(_ALIGNMENT, data)
        elif has_quotes and body.find(b' "', start, end) >= 0:  # Arrow sees no quote that follows a space.
            before_cell = re.escape(self.delimiter).encode()
            data = _without(re.compile(rb"(?<![^%s\r\n]) *+%s" % (before_cell, _QUOTED_CELL)), data)

        table, skipped = self._parse_typed(data, floats, has_quotes) or self._parse_as_text(data, has_quotes)
        lines = Lines(self.first, texts=[each for each in table.columns if has_quotes and each.type == pa.string()])
        if skipped is not None:
            table = table.filter(arrow_array(~skipped))
            kept = np.flatnonzero(~skipped)
            lines.source_rows = kept if len(kept) and kept[-1] >= len(kept) else None
        self.limits.check_shape(table.num_rows, self.layout.width)
        if has_quotes and table.num_rows:
            require_closed_quote(table.columns[-1][-1].as_py(), self.layout.width, self.delimiter)
        return table, lines

    def _parse_typed(self, data: memoryview, floats: set[int], has_quotes: bool) -> _Parsed | None:
        """Parse the `floats` columns as numbers. Return None if that fails, or would lose a row."""
        table = self._try_parse(data, floats, has_quotes) if floats else None
        if table is None:
            return None
        skipped = self._empty_rows(table)
        if skipped is not None:
            # As floats, a row of NA looks like an empty row. Only the latter is dropped.
            n_filled = self._parse(data, floats, has_quotes, ignore_empty_lines=True).num_rows
            if n_filled != np.count_nonzero(~skipped):
                return None
        return table, skipped

    def _parse_as_text(self, data: memoryview, has_quotes: bool) -> _Parsed:
        table = self._try_parse(data, set(), has_quotes)
        table, skipped = self._parse_uneven(data) if table is None else (table, self._empty_rows(table))
        is_header = header_rows(table, self.layout)
        if is_header.any():
            skipped = is_header if skipped is None else skipped | is_header
        return table, skipped

    def _check_size(self, data: memoryview) -> None:
        """Refuse too many lines before they are parsed. Even an empty line gets a cell in each column."""
        width = self.layout.width
        limits = self.limits
        n_lines = 0  # They are counted only if the bytes could hold too many.
        if len(data) > min(limits.max_cells // width, limits.max_rows) or width > limits.max_expansion:
            for at in range(0, len(data), _BLOCK):
                block = np.frombuffer(data[at : at + _BLOCK], np.uint8)
                n_lines += int(np.count_nonzero(block == ord("\n")) or np.count_nonzero(block == ord("\r")))
        limits.check_sparse_shape(n_lines, width, len(data))

    def _try_parse(self, data: memoryview, floats: set[int], has_quotes: bool) -> pa.Table | None:
        try:
            return self._parse(data, floats, has_quotes)
        except pa.ArrowInvalid:
            return None

    def _parse(
        self,
        data: memoryview,
        floats: set[int],
        has_quotes: bool,
        on_uneven: object = None,
        ignore_empty_lines: bool = False,
    ) -> pa.Table:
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
                ignore_empty_lines=ignore_empty_lines,
                invalid_row_handler=on_uneven,
            ),
            csv.ConvertOptions(
                column_types={name: pa.float64() if at in floats else pa.string() for at, name in enumerate(names)},
                null_values=_MISSING,
                decimal_point="," if self.decimal == "comma" else ".",
                check_utf8=False,
            ),
        )

    def _parse_uneven(self, data: memoryview) -> tuple[pa.Table, NDArray[np.bool_]]:
        """Parse rows of which some have too few or too many cells. Those are padded or trimmed, and put back.

        Also return a mask of shape (rows,) of the rows to skip, as they are empty or comments.
        """
        evened = io.BytesIO()
        places: list[int] = []
        comments: list[int] = []
        refused: list[csv.InvalidRow] = []

        def on_uneven(row: csv.InvalidRow) -> str:
            if refused:
                return "skip"
            is_remark = row.actual_columns < self.layout.fewest_cells and is_comment([row.text.lstrip(' "')])
            line = self.delimiter * (self.layout.width - 1) if is_remark else self._evened(row)
            if line is None:
                refused.append(row)
            else:
                evened.write(line.encode() + b"\n")
                places.append(row.number - 1)
                if is_remark:
                    comments.append(row.number - 1)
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
        skipped = self._empty_rows(table)
        if skipped is None:
            skipped = np.zeros(table.num_rows, np.bool_)
        skipped[comments] = True
        if refused:
            row = refused[0]
            place = row.number - 1
            where = f"line {Lines(self.first, texts=table.columns).of_source_row(place)}"
            if _has_open_quote(row.text):
                raise UnreadableError(f"A quote is opened in {where} and never closed. Close it.")
            raise ragged_row(int(np.count_nonzero(~skipped[:place])), where, row.actual_columns, self.layout)
        return table, skipped

    def _evened(self, row: csv.InvalidRow) -> str | None:
        """Return a row's text with exactly one cell for each column, or None if it cannot be mended.

        A row may omit its last cells if they are not numeric, and may have empty ones to spare.
        """
        n_spare = row.actual_columns - self.layout.width
        if not row.text.replace(self.delimiter, "").replace('""', "").strip():
            return self.delimiter * (self.layout.width - 1)
        if n_spare > 0:
            line, *spare = row.text.rsplit(self.delimiter, n_spare)
            return None if any(cell.strip() not in ("", '""') for cell in spare) else str(line)
        is_whole = row.actual_columns >= self.layout.fewest_cells and not _has_open_quote(row.text)
        return row.text + self.delimiter * -n_spare if is_whole else None

    def _empty_rows(self, table: pa.Table) -> NDArray[np.bool_] | None:
        """Return a mask of shape (rows,) of the empty rows that are to be skipped, or None if there are none."""
        if self.layout.one_column or any(each.type == pa.float64() and not each.null_count for each in table.columns):
            return None

        def is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
            if column.type == pa.float64():
                return column.is_null()
            return pc.invert(pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))

        empty = np.empty(table.num_rows)
        copy_numbers(reduce(pc.and_, map(is_blank, table.columns)), empty)
        return empty > 0 if empty.any() else None


def require_closed_quote(last_cell: object, n_cells: int, delimiter: str) -> None:
    """Raise if a quote that is never closed has taken the later rows into this last cell."""
    later = last_cell.splitlines()[1:] if isinstance(last_cell, str) else []
    if later and later[0].count(delimiter) >= n_cells - 1:
        raise UnreadableError("A quote is opened and never closed, so the later rows are lost. Close it.")


def _has_open_quote(row: str) -> bool:
    return row.count('"') % 2 == 1 and len(row.splitlines()) > 1


def _without(padding: re.Pattern[bytes], data: memoryview) -> memoryview:
    """Remove each match of `padding` except its group `kept`. `re.sub` would hold an object for every match."""
    out = io.BytesIO()
    done = 0
    for found in padding.finditer(data):
        out.write(data[done : found.start()])
        out.write(found["kept"] or b"")
        done = found.end()
    out.write(data[done:])
    return out.getbuffer()
