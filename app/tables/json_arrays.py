"""The members of JSON arrays as columns: plain values, rows or records."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import simdjson

from app.errors import Place, UnusableDataError
from app.tables.columns import NUMBER_TYPES, Column, Floats, arrow_array, compacted, concatenated
from app.tables.json_syntax import Container
from app.tables.names import completed
from app.tables.options import Limits, ReadOptions

# simdjson copies nothing but numbers, so this number stands in for null and NaN.
_GAP = -1.2345678e-301
_GAP_TEXT = b" %r " % _GAP
_parsers = threading.local()

Records = tuple[int, dict[str, Column]]


def read_values(array: Container, verbatim: bool, limits: Limits) -> Column:
    parts, count = [], 0
    for span in array.spans:
        numbers = None if verbatim or array.depth != 1 else _numbers(array.piece(span), as_rows=False)
        parts.append(compacted(array.parse(span), verbatim) if numbers is None else numbers)
        count += len(parts[-1])
        limits.check_shape(count, 1)
    return concatenated(parts)


def read_rows(array: Container, options: ReadOptions, limits: Limits) -> Floats | list[Column]:
    """The columns: one array of shape (columns, rows), if every cell is a number."""
    blocks: list[Any] = []
    n_rows, width = 0, None
    for span in array.spans:
        numbers = None if options.verbatim or array.depth != 2 else _numbers(array.piece(span), as_rows=True)
        if numbers is not None and width in (None, numbers.shape[1]):
            block: Any = numbers.T
        elif rows := array.parse(span):
            block = transposed(rows, width, n_rows)
            names = completed(options.columns, len(block))
            block = [compacted(cells, options.is_verbatim(n)) for n, cells in zip(names, block, strict=True)]
        else:
            continue
        blocks.append(block)
        n_rows, width = n_rows + (len(block[0]) if len(block) else 0), len(block)
        limits.check_shape(n_rows, width)
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate([block.T for block in blocks]).T
    return [concatenated(parts) for parts in zip(*blocks, strict=True)]


def transposed(rows: Sequence[Any], width: int | None = None, first_row: int = 0) -> list[Sequence[Any]]:
    """The columns of rows that must all be flat lists of one length."""
    _require_all(list, rows, first_row)
    width = len(rows[0]) if width is None else width
    if set(map(len, rows)) != {width}:
        at = next(at for at, row in enumerate(rows) if len(row) != width)
        raise UnusableDataError(
            f"Row {first_row + at} has {len(rows[at]):,} values, but the first row has {width:,}. "
            "Give every row the same length, with null for a missing value.",
            [Place(first_row + at)],
        )
    if {list, dict} & set(map(type, chain.from_iterable(rows))):
        at, column = next(
            (at, column)
            for at, row in enumerate(rows)
            for column, cell in enumerate(row)
            if isinstance(cell, list | dict)
        )
        raise UnusableDataError(
            f"Row {first_row + at} has a list or an object as value {column + 1}. Send flat rows.",
            [Place(first_row + at)],
        )
    return list(zip(*rows, strict=True))


def record_columns(records: Sequence[Any], limits: Limits, first_row: int = 0) -> dict[str, list[Any]]:
    _require_all(dict, records, first_row)
    names = dict.fromkeys(chain.from_iterable(records))
    limits.check_shape(len(records), len(names))
    return {name: [record.get(name) for record in records] for name in names}


def read_records(array: Container, is_verbatim: Callable[[str], bool], limits: Limits) -> dict[str, Column]:
    """The first piece gives a schema, with which Arrow parses the others on several threads."""

    def in_python(span: tuple[int, int], first_row: int) -> Records:
        records = array.parse(span)
        columns = record_columns(records, limits, first_row)
        return len(records), {name: compacted(cells, is_verbatim(name)) for name, cells in columns.items()}

    blocks = [in_python(array.spans[0], 0)]
    n_rows, names = blocks[0][0], dict.fromkeys(blocks[0][1])
    n_threads = min(4, os.cpu_count() or 1)
    with ThreadPoolExecutor(n_threads) as pool:
        # A round at a time, so that the limits are checked early and the schema learns of new fields.
        kinds = {name: _arrow_type(column) for name, column in blocks[0][1].items()}
        for start in range(1, len(array.spans), 8 * n_threads):
            spans = array.spans[start : start + 8 * n_threads]
            parse = partial(_arrow_records, array, pa.schema(kinds))
            for span, block in zip(
                spans, pool.map(parse, spans) if spans[1:] else map(parse, spans), strict=True
            ):
                if block is None:
                    block = in_python(span, n_rows)
                    kinds |= {name: _arrow_type(column) for name, column in block[1].items()}
                blocks.append(block)
                n_rows += block[0]
                names |= dict.fromkeys(block[1])
                limits.check_shape(n_rows, len(names))
    return {name: concatenated([_field(block, name) for block in blocks]) for name in names}


def all_numbers(cells: Iterable[Any]) -> bool:
    return NUMBER_TYPES.issuperset(map(type, cells))


def _field(block: Records, name: str) -> Column:
    count, columns = block
    return columns[name] if name in columns else pa.chunked_array([pa.nulls(count)])


def _arrow_type(column: Column) -> pa.DataType:
    return pa.float64() if isinstance(column, np.ndarray) else arrow_array(column[:1000]).type


def _arrow_records(array: Container, schema: pa.Schema, span: tuple[int, int]) -> Records | None:
    """None if the records do not fit the schema."""
    from pyarrow import json

    text = b'{"records":%s}' % array.piece(span)
    if np.count_nonzero(np.frombuffer(text, np.uint8) == ord("{")) * len(schema) > 4 * len(text):
        return None  # Mostly absent fields, which must be counted before they take memory.
    wrapped = pa.schema({"records": pa.list_(pa.struct(schema))})
    try:
        parsed = json.read_json(
            pa.BufferReader(text),
            json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            json.ParseOptions(wrapped, newlines_in_values=True, unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    records = parsed.column(0).chunk(0).values
    if records.null_count or parsed.num_rows != 1:
        return None
    return len(records), {name: pa.chunked_array([records.field(at)]) for at, name in enumerate(schema.names)}


def _numbers(piece: bytes, as_rows: bool) -> Floats | None:
    """None unless the piece holds only numbers and gaps, in rows of one length.

    `as_buffer` flattens whatever it is given, so the caller vouches for the depth.
    """
    n_gaps = 0
    for gap in (b"null", b"NaN"):
        if gap[:1] in piece:
            size, piece = len(piece), piece.replace(gap, _GAP_TEXT)
            n_gaps += (len(piece) - size) // (len(_GAP_TEXT) - len(gap))
    if not hasattr(_parsers, "parser"):
        _parsers.parser = simdjson.Parser(max_capacity=2**21)
    try:
        members: Any = _parsers.parser.parse(piece)
        values = np.frombuffer(members.as_buffer(of_type="d"))
        if as_rows:
            (width,) = set(map(len, members))
            values = values.reshape(len(members), width)
    except (TypeError, ValueError, RuntimeError):
        return None
    if n_gaps:
        gaps = values == _GAP
        return np.where(gaps, np.nan, values) if np.count_nonzero(gaps) == n_gaps else None
    return values


def _require_all(kind: type, members: Sequence[Any], first_row: int) -> None:
    if set(map(type, members)) - {kind}:
        row = first_row + next(at for at, member in enumerate(members) if type(member) is not kind)
        raise UnusableDataError(
            f"Row {row} is not {'a list' if kind is list else 'an object'}, as the first row is. "
            "Send every row in the same form.",
            [Place(row)],
        )
