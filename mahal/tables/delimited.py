"""Read CSV and its relatives. The dialect and the layout come from the two ends, and Arrow parses the rows between."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pyarrow.compute as pc

from mahal.errors import TooLargeError, UnreadableError
from mahal.tables import spelling
from mahal.tables.arff import find_attributes
from mahal.tables.block import Row
from mahal.tables.csv_rows import RowParser, require_closed_quote
from mahal.tables.dialect import find_delimiter, split_cells
from mahal.tables.footer import TAIL, find_footer
from mahal.tables.layout import HEAD, LONG_HEAD, LONG_HEAD_CELLS, Layout, find_layout, nothing_left, reaches_data
from mahal.tables.names import completed
from mahal.tables.options import DecimalMark, Limits, ReadOptions
from mahal.tables.table import Table
from mahal.tables.text import text_start

# The most columns allowed, at 100 characters each.
_LONGEST_LINE = 2**20
_KEEP_LINE_ENDS = "`curl -d` removes line ends, so send the file with `curl --data-binary @FILE`."
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?:\r\n?|\n)')
_FILLED = re.compile(rb"\S")
# A number that runs straight into the first cell of the next row, as in 1.52.5.
_JOINED_ROWS = re.compile(rb"(?:^|[,;\t])-?\d+\.\d+(?:-\d+\.|\.(?!\d{4}\b|\d{3},)|[A-DF-Za-df-z]+[\d,])")


def read_delimited(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read delimited UTF-8 text, without any titles above the table or totals below it."""
    limits.check_plain(len(body), most=0)  # Finding the layout takes 100 ms for even two long lines.
    start, options = _skip_preamble(body, options)
    attributes = find_attributes(body, start)
    if attributes:
        start = attributes.data_start
        options = replace(options, columns=options.columns or attributes.names, header=False)
    delimiter, head, offsets = _head(body, start, options, limits)
    layout = find_layout(head, options)
    sample = head[layout.start :]
    start = offsets[layout.start]
    decimal = options.decimal or spelling.decimal_mark(
        row[at] for row in sample for at in layout.block.numeric if at < len(row)
    )
    verbatim = [options.is_verbatim(name) for name in completed(layout.names, layout.width)]
    nominal = attributes.nominal if attributes else frozenset()
    floats = {at for at in _float_columns(sample[:HEAD], layout, decimal) if not verbatim[at]} - nominal
    parser = RowParser(delimiter, layout, _n_lines(body, start) + 1, decimal, limits)

    def read_to(end: int) -> Table:
        if layout.width and end > start:
            source, lines = parser.read(body, start, end, floats)
            columns = [
                pc.utf8_trim_whitespace(each) if verbatim[at] else each for at, each in enumerate(source.columns)
            ]
            columns = [each.dictionary_encode() if at in nominal else each for at, each in enumerate(columns)]
            table = Table.from_columns(columns, layout.names)
            table.line_of = lines
            table.source_rows = lines.source_rows
        else:
            table = Table.from_columns([()] * layout.width, layout.names)
        table.decimal = decimal
        table.delimiter = delimiter
        return table

    tail, offsets = _split_rows(body, _tail_start(body, start, layout.width), delimiter, limits)
    if tail and tail[-1]:  # Or the rest of the file would pass for a remark.
        require_closed_quote(tail[-1][-1], len(tail[-1]), delimiter)
    footer = find_footer(tail, layout)
    table = read_to(offsets[footer.start])
    settled = footer.settled(table, layout)
    if settled is not footer:
        table = read_to(offsets[settled.start])
    table.notes = layout.notes + settled.notes
    return table


def _skip_preamble(body: bytes, options: ReadOptions) -> tuple[int, ReadOptions]:
    """Return the offset after Excel's `sep=;` line and the `skip_rows`, and the options with that line's delimiter."""
    start = text_start(body)
    hint = _EXCEL_HINT.match(body, start)
    if hint:
        start = hint.end()
        options = replace(options, delimiter=options.delimiter or hint[1].decode())
    if options.skip_rows:
        skipped = islice(_lines(body, 0), min(options.skip_rows, len(body)))
        start = max(start, sum(len(line.encode()) for line in skipped))
        if not _FILLED.search(body, start):
            raise nothing_left(options)
    return start, options


def _head(body: bytes, start: int, options: ReadOptions, limits: Limits) -> tuple[str, list[Row], list[int]]:
    """Return the delimiter, enough rows from `start` to reach the data, and the byte at which each row begins."""
    lines = _first_lines(body, start, HEAD)
    if len(lines) == 1 and not lines[0].endswith(("\n", "\r")) and len(_JOINED_ROWS.findall(body)) > 1:
        raise UnreadableError(f"The rows run together on one line. {_KEEP_LINE_ENDS}")
    delimiter = find_delimiter(lines, options)
    head, offsets = _split_rows(body, start, delimiter, limits, HEAD)
    if offsets[-1] < len(body):
        tail = _split_rows(body, _tail_start(body, start, len(head[-1])), delimiter, limits)[0]
        if not reaches_data(head, tail, options):
            delimiter = find_delimiter(_first_lines(body, start, LONG_HEAD), options)
            head, offsets = _split_rows(body, start, delimiter, limits, LONG_HEAD)
    return delimiter, head, offsets


def _n_lines(body: bytes, end: int) -> int:
    """Count the line ends before the byte `end`."""
    return body.count(b"\n", 0, end) + body.count(b"\r", 0, end) - body.count(b"\r\n", 0, end)


def _lines(body: bytes, start: int) -> Iterator[str]:
    """Yield the lines from the byte `start`, with their line ends."""
    file = io.BytesIO(body)
    file.seek(start)
    text = io.TextIOWrapper(file, "utf-8", newline="")
    for line in iter(lambda: text.readline(_LONGEST_LINE), ""):
        if len(line) == _LONGEST_LINE:
            raise TooLargeError(f"A line is over the limit of {_LONGEST_LINE:,} characters. {_KEEP_LINE_ENDS}")
        yield line


def _first_lines(body: bytes, start: int, count: int) -> list[str]:
    """Return up to `count` lines, or fewer if they are long, as each is searched for every delimiter."""
    lines = []
    size = 0
    for line in islice(_lines(body, start), count):
        lines.append(line)
        size += len(line)
        if size > _LONGEST_LINE // 4 and len(lines) > 8:
            break
    return lines


def _split_rows(
    body: bytes, start: int, delimiter: str, limits: Limits, count: int | None = None
) -> tuple[list[Row], list[int]]:
    """Split up to `count` rows from the byte `start` into cells. Return them, and the offsets that bound them."""
    position = start

    def lines_advancing_position() -> Iterator[str]:
        nonlocal position
        for line in _lines(body, start):
            position += len(line.encode())
            yield line

    rows: list[Row] = []
    offsets = [start]
    n_cells = 0
    for row in islice(split_cells(lines_advancing_position(), delimiter, lambda: _n_lines(body, start)), count):
        limits.check_shape(0, len(row))
        rows.append(row)
        offsets.append(position)
        n_cells += len(row)
        if count and n_cells > LONG_HEAD_CELLS and len(rows) >= HEAD:
            break
    return rows, offsets


def _tail_start(body: bytes, start: int, width: int) -> int:
    """Return the byte at which the last `TAIL` filled lines begin, outside any quoted cell."""
    first = max(start, len(body) - 2**16 - 32 * TAIL * width)  # Room for empty rows, and 32 bytes a cell.
    lines = body[first:].splitlines(keepends=True)
    if first > start:
        del lines[0]  # It may be cut.
    at = len(body)
    n_filled = n_quotes = 0
    while lines and (n_filled < TAIL or n_quotes % 2):
        line = lines.pop()
        at -= len(line)
        n_filled += bool(line.strip(b" \t\r\n,;|"))
        n_quotes += line.count(b'"')
    return at


def _float_columns(sample: list[Row], layout: Layout, decimal: DecimalMark | None) -> list[int]:
    """Return the columns that Arrow is likely to convert by itself. A wrong guess only costs a second parse.

    Codes such as 007 stay text.
    """
    mark = {"comma": ",", "point": r"\.", None: "(?:)"}[decimal]  # An unsettled 1.170 must stay text.
    is_plain = re.compile(rf"(?!0\d+$)[-+]?\d*+{mark}?\d*+(?:[eE][-+]?\d+)?|[-\D]*").fullmatch
    rows = [row for row in sample[:: len(sample) // 12 + 1] if len(row) == layout.width]
    return [
        at
        for at in layout.block.numeric
        if at < layout.width
        and all(is_plain(row[at].strip()) and row[at].lower() not in spelling.BOOLEANS for row in rows)
    ]
