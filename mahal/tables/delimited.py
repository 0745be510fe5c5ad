"""CSV and its relatives. Arrow parses the bulk of a long file, and Python's csv short or irregular ones."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mahal.errors import TooLargeError, UnreadableError
from mahal.tables import spelling
from mahal.tables.dialect import find_delimiter, split
from mahal.tables.grid import table_from_grid
from mahal.tables.layout import HEAD, TAIL, Layout, Row, find_footer, find_layout
from mahal.tables.names import completed, numbered
from mahal.tables.options import DecimalMark, Limits, ReadOptions
from mahal.tables.table import Table
from mahal.tables.text import text_start

_STEP = 2**20
_KEEP_LINE_ENDS = "`curl -d` removes line ends, so send the file with `curl --data-binary @FILE`."
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?:\r\n?|\n)')
_JOINED_ROWS = re.compile(rb"(?:^|[,;\t])-?\d+\.\d+(?:-\d+\.|\.(?!\d{4}\b|\d{3},)|[A-DF-Za-df-z]+[\d,])")
_MISSING = sorted({form for text in spelling.MISSING for form in (text, text.upper(), text.title())} | {"NaN"})


def read_delimited(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    start = text_start(body)
    if hint := _EXCEL_HINT.match(body, start):
        start, options = hint.end(), replace(options, delimiter=options.delimiter or hint[1].decode())
    lines = _first_lines(body, start)
    if len(lines) == 1 and not lines[0].endswith(("\n", "\r")) and len(_JOINED_ROWS.findall(body)) > 1:
        raise UnreadableError(f"The rows run together on one line. {_KEEP_LINE_ENDS}")
    delimiter = find_delimiter(lines, options)
    head, offsets = _head(body, start, delimiter, limits)
    layout = find_layout(head, options)
    sample = head[layout.start :]
    decimal = options.decimal or spelling.decimal_mark(
        row[at] for row in sample for at in layout.numeric if at < len(row)
    )

    table = None
    if len(head) == HEAD and sample and delimiter != " ":
        bulk = _Bulk(body, offsets[layout.start], delimiter, layout, options)
        table = bulk.read(sample, decimal, limits)
    if table is None:
        rest = split(_lines(body, offsets[-1]), delimiter) if len(head) == HEAD else ()
        table = table_from_grid(_quotes_closed(chain(sample, rest), delimiter), layout, options, limits)
    table.decimal = decimal
    return table


def _lines(body: bytes, start: int) -> Iterator[str]:
    file = io.BytesIO(body)
    file.seek(start)
    text = io.TextIOWrapper(file, "utf-8", newline="")
    while line := text.readline(_STEP):
        if len(line) == _STEP:
            raise TooLargeError(f"A line is over the limit of {_STEP:,} characters. {_KEEP_LINE_ENDS}")
        yield line


def _first_lines(body: bytes, start: int) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(body, start), HEAD):
        lines.append(line)
        if (size := size + len(line)) > _STEP // 4 and len(lines) > 8:
            break
    return lines


def _head(body: bytes, start: int, delimiter: str, limits: Limits) -> tuple[list[Row], list[int]]:
    """The first rows, and the byte at which each begins."""
    position = start

    def counted() -> Iterator[str]:
        nonlocal position
        for line in _lines(body, start):
            position += len(line.encode())
            yield line

    rows: list[Row] = []
    offsets = [start]
    for row in islice(split(counted(), delimiter), HEAD):
        limits.check_shape(0, len(row))
        rows.append(row)
        offsets.append(position)
    return rows, offsets


def _quotes_closed(rows: Iterator[Row], delimiter: str) -> Iterator[Row]:
    """A quote that is never closed takes all later rows into the last cell."""
    row: Row = ()
    for row in rows:
        yield row
    if row and _swallows_rows(row[-1], len(row), delimiter):
        raise UnreadableError("A quote is opened and never closed, so the later rows are lost. Close it.")


def _swallows_rows(cell: str, width: int, delimiter: str) -> bool:
    later = cell.splitlines()[1:]
    return bool(later) and later[0].count(delimiter) >= width - 1


class _Bulk:
    """The data rows of a long file. `read` gives None for what only the row-by-row reader can judge."""

    def __init__(self, body: bytes, start: int, delimiter: str, layout: Layout, options: ReadOptions) -> None:
        self.delimiter, self.layout = delimiter, layout
        self.verbatim = [options.is_verbatim(name) for name in completed(layout.names, layout.width)]
        self.has_quotes = any(body.find(b'"', at, at + _STEP) >= 0 for at in range(start, len(body), _STEP))
        self.padded_quotes = f'{delimiter} "'.encode() in body[start : start + 65536]

        lines = body[max(start, len(body) - 65536 - 32 * TAIL * layout.width) :].splitlines(keepends=True)[1:]
        n_blank = next((n for n, line in enumerate(reversed(lines)) if line.strip(b" \t\r\n,;|")), 0)
        lines = lines[-(n_blank + TAIL) :]
        if any(line.count(b'"') % 2 for line in lines):
            lines = []  # A cell spans lines, so these are not rows.
        end, self.footer_notes = find_footer(list(split(map(bytes.decode, lines), delimiter)), layout)
        self.data = memoryview(body)[start : len(body) - sum(map(len, lines[end:]))]

    def read(self, sample: list[Row], decimal: DecimalMark | None, limits: Limits) -> Table | None:
        if self.padded_quotes:
            return None
        self._check_size(limits)
        floats = self._plain_columns(sample, decimal)
        source = self._parse(floats, decimal) if floats else None
        # Once parsed, a row of NA looks like an empty row. Only the latter is dropped.
        if source is None or (not self.layout.one_column and self._empty_rows(source) is not None):
            source = self._parse(set(), decimal)
            if source is None:
                return None
            if not self.layout.one_column and (empty := self._empty_rows(source)) is not None:
                source = source.filter(pc.invert(empty))
        limits.check_shape(source.num_rows, self.layout.width)
        last = source.column(self.layout.width - 1)[-1:].to_pylist()
        if any(isinstance(c, str) and _swallows_rows(c, self.layout.width, self.delimiter) for c in last):
            return None
        pairs = zip(source.columns, self.verbatim, strict=True)
        columns = [pc.utf8_trim_whitespace(column) if keep else column for column, keep in pairs]
        table = Table.from_columns(columns, self.layout.names)
        table.notes = self.layout.notes + self.footer_notes
        return table

    def _check_size(self, limits: Limits) -> None:
        n_lines = 0
        if len(self.data) > min(limits.max_cells, limits.max_rows):  # Each cell takes a byte at least.
            raw = np.frombuffer(self.data, np.uint8)
            steps = [raw[at : at + _STEP] for at in range(0, len(raw), _STEP)]
            n_lines = sum(int(np.count_nonzero(step == 10) or np.count_nonzero(step == 13)) for step in steps)
        limits.check_shape(n_lines, self.layout.width)

    def _plain_columns(self, sample: list[Row], decimal: DecimalMark | None) -> set[int]:
        """The columns that Arrow can be expected to convert by itself."""
        mark = "," if decimal == "comma" else r"\."
        plain = re.compile(rf"[-+]?\d*+{mark}?\d*+(?:[eE][-+]?\d+)?|[-\D]*").fullmatch
        rows = [row for row in sample[:: len(sample) // 12 + 1] if len(row) == self.layout.width]
        return {
            at
            for at in self.layout.numeric
            if at < self.layout.width
            and not self.verbatim[at]
            and all(plain(row[at].strip()) and row[at].lower() not in spelling.BOOLEANS for row in rows)
        }

    def _parse(self, floats: set[int], decimal: DecimalMark | None) -> pa.Table | None:
        names = numbered(self.layout.width)
        try:
            return csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.data)),
                csv.ReadOptions(
                    column_names=names,
                    use_threads=len(self.data) > _STEP,
                    block_size=_STEP * min(16, 1 + len(names) // 50),
                ),
                csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=self.has_quotes,
                    ignore_empty_lines=self.layout.width > 1,
                ),
                csv.ConvertOptions(
                    column_types={n: pa.float64() if at in floats else pa.string() for at, n in enumerate(names)},
                    null_values=_MISSING,
                    decimal_point="," if decimal == "comma" else ".",
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None

    @staticmethod
    def _empty_rows(source: pa.Table) -> pa.ChunkedArray | None:
        if any(column.type == pa.float64() and not column.null_count for column in source.columns):
            return None

        def blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
            if column.type == pa.float64():
                return column.is_null()
            return pc.invert(pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))

        empty = reduce(pc.and_, map(blank, source.columns))
        return empty if pc.any(empty).as_py() else None
