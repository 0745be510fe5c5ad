"""Write results as CSV, Arrow, Parquet or JSON."""

import codecs
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from mahal.notes import Note
from mahal.tables import spelling
from mahal.tables.columns import Column, arrow_array, cells, copy_numbers, is_numeric, is_text
from mahal.tables.options import DecimalMark
from mahal.tables.table import Table

_JSON = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z
_STREAM = pa.ipc.IpcWriteOptions()
_FEW_CELLS = 2**13
# JavaScript rounds whole numbers beyond this.
_SAFE_INTEGER = 2**53 - 1
# The longest reply that a server's thread writes takes about 20 ms, so a piece of one of its lists takes under 1.
_N_PIECES = 32
_FORMULA = r"^(?:[\t\r\n]|[\s\pZ]*[-+=@\x{FF0B}\x{FF0D}\x{FF1D}\x{FF20}])"
# A number, or dashes in place of one.
_NO_FORMULA = rf"^(?:-+|(?:{'|'.join(spelling.PATTERNS.values())}) ?%?)$"


def taken(column: Column, rows: NDArray[np.intp] | None) -> Column:
    """Return the given rows of a column, or with None all of them."""
    if rows is None:
        return column
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.take(arrow_array(rows))
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows.tolist()]


def text_array(texts: Sequence[str | None]) -> pa.Array:
    """Return an Arrow array of strings even if all are null, so that a result's schema does not depend on its rows."""
    return arrow_array(texts).cast(pa.string())


def to_arrow(columns: Mapping[str, Column], metadata: Mapping[str, str]) -> pa.Table:
    arrays = [arrow_array(column) for column in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns), metadata=dict(metadata))


def write_table(
    columns: Mapping[str, Column], format: Literal["csv", "arrow", "parquet"], metadata: Mapping[str, str]
) -> bytes:
    """Write named columns in a format. CSV has no place for the metadata."""
    table = to_arrow(columns, metadata)
    if format == "arrow":
        return arrow_stream(table, most_batch_rows=2**18)
    file = io.BytesIO()
    if format == "csv":
        csv.write_csv(_with_formulas_escaped(table), file)
    else:
        import pyarrow.parquet as pq

        # Measured numbers seldom repeat, and trying a dictionary on them triples the time.
        pq.write_table(table, file, use_dictionary=[field.name for field in table.schema if is_text(field.type)])
    return file.getvalue()


def arrow_stream(table: pa.Table, most_batch_rows: int | None = None) -> bytes:
    """Write an Arrow table as a stream."""
    # Arrow's own buffer spares a call to Python for each piece, but its bytes must be copied once more.
    file = pa.BufferOutputStream() if table.num_rows * table.num_columns <= _FEW_CELLS else io.BytesIO()
    with pa.ipc.new_stream(file, table.schema, options=_STREAM) as writer:
        writer.write_table(table, most_batch_rows)
    return bytes(file.getvalue())


def decimal_mark_of(source: Table) -> DecimalMark | None:
    """Return the decimal mark of a CSV file as a whole, or that of the model's baseline if it shows none."""
    return source.decimal or source.usual_mark or (source.likely_decimal if source.delimiter != "," else None)


def write_csv_like(source: Table, columns: Mapping[str, Column]) -> bytes:
    """Write CSV with the delimiter and the decimal mark of the file that `source` was read from."""
    table = _with_formulas_escaped(to_arrow(columns, {}))
    if decimal_mark_of(source) == "comma":
        table = pa.Table.from_arrays(list(map(_with_decimal_comma, table.columns)), table.column_names)
    delimiter = source.delimiter if source.delimiter and source.delimiter in ";\t|" else ","
    text = _csv_bytes(table, delimiter)
    # Without a byte order mark, the Excel that saved a file in a code page would read this one in that too.
    names_other_encoding = source.encoding and codecs.lookup(source.encoding).name != "utf-8"
    was_recoded = source.has_guessed_code_page or names_other_encoding
    return codecs.BOM_UTF8 + text if was_recoded and not text.isascii() else text


def write_json(value: Any, in_pieces: bool = False) -> bytes:
    """Write a value as JSON, in which NaN, infinity and masked cells become null.

    Arrow arrays hold labels, so whatever a JSON number would lose of them is written as text. orjson holds the GIL
    throughout a call, so `in_pieces` writes the same bytes in many calls, between which other threads can run.
    """
    return b"".join(_json_pieces(value)) if in_pieces else orjson.dumps(value, default=_serializable, option=_JSON)


def is_safe_in_json(cell: object) -> bool:
    """Tell whether a JSON reader would get the same value back."""
    return abs(cell) <= _SAFE_INTEGER if isinstance(cell, int) else not (isinstance(cell, float) and math.isinf(cell))


def _json_pieces(value: Any) -> Iterator[bytes | memoryview]:
    """Yield a value's JSON in pieces that are each quick to write."""
    if isinstance(value, pa.Array):
        value = _serializable(value)  # The whole column decides how its labels are written.
    if isinstance(value, list | np.ndarray) and len(value) > _N_PIECES:
        step = math.ceil(len(value) / _N_PIECES)
        for start in range(0, len(value), step):
            yield from (b"," if start else b"[", memoryview(write_json(value[start : start + step]))[1:-1])
        yield b"]"
    elif isinstance(value, list) and value:
        for at, member in enumerate(value):
            yield from (b"," if at else b"[", *_json_pieces(member))
        yield b"]"
    elif isinstance(value, dict) and value:
        for at, (key, member) in enumerate(value.items()):
            yield from (b"," if at else b"{", write_json(key), b":", *_json_pieces(member))
        yield b"}"
    else:
        yield write_json(value)


def _csv_bytes(table: pa.Table, delimiter: str) -> bytes:
    """Write CSV without quotes if no cell needs them, and else with quotes around all text, as Arrow has no mix."""
    with suppress(pa.ArrowInvalid):
        file = io.BytesIO()
        csv.write_csv(table, file, csv.WriteOptions(delimiter=delimiter, quoting_style="none", quoting_header="none"))
        return file.getvalue()
    file = io.BytesIO()
    csv.write_csv(table, file, csv.WriteOptions(delimiter=delimiter))
    return file.getvalue()


def _with_decimal_comma(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(column.cast(pa.string()), ".", ",") if pa.types.is_floating(column.type) else column


def _with_formulas_escaped(table: pa.Table) -> pa.Table:
    """Return the table with formulas escaped in its cells and in its names."""
    names = _escape_formulas(arrow_array(table.column_names)).to_pylist()
    return pa.Table.from_arrays(list(map(_escape_formulas, table.columns)), names)


def _escape_formulas(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula. '-5' is only a number."""
    if is_numeric(column.type) or pa.types.is_temporal(column.type):
        return column
    if column.type not in (pa.string(), pa.large_string()):
        column = arrow_array([cell if cell is None else _text(cell) for cell in cells(column)])
    risky = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(risky).as_py():
        return column
    risky = pc.and_not(risky, pc.match_substring_regex(column, _NO_FORMULA))
    if not pc.any(risky).as_py():
        return column
    return pc.if_else(risky, pc.binary_replace_slice(column, 0, 0, "'"), column)


def _text(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _serializable(value: Any) -> Any:
    """Convert a value that orjson cannot write to one that it can."""
    if type(value) is np.ndarray and not value.flags.c_contiguous:
        return np.ascontiguousarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, pa.Array | pa.ChunkedArray):
        if value.type == pa.float64() and not pc.any(pc.is_inf(value)).as_py():
            out = np.empty(len(value))
            copy_numbers(pa.chunked_array([arrow_array(value)]), out)
            return out  # orjson writes an array many times as fast as a list.
        if pa.types.is_floating(value.type):
            return [str(cell) if cell is not None and math.isinf(cell) else cell for cell in cells(value)]
        return list(cells(_safe_from_rounding(value)))
    if isinstance(value, Note):
        return value.to_document()
    return dict(value) if isinstance(value, Mapping) else _text(value)


def _safe_from_rounding(labels: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return integer labels as text if JavaScript would round any of them, so that a column has one type."""
    if not pa.types.is_integer(labels.type):
        return labels
    extremes = pc.min_max(labels).as_py().values()
    return labels.cast(pa.string()) if any(abs(each or 0) > _SAFE_INTEGER for each in extremes) else labels
