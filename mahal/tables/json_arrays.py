"""The members of JSON arrays as columns: plain values, rows or records."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from mahal.errors import Place, UnusableDataError
from mahal.tables.columns import Column, Floats, compacted, concatenated
from mahal.tables.json_numbers import plain_numbers, uniform_records
from mahal.tables.json_syntax import Container
from mahal.tables.names import completed
from mahal.tables.options import Limits, ReadOptions


def read_values(array: Container, verbatim: bool, limits: Limits) -> Column:
    parts, count = [], 0
    for span in array.spans:
        numbers = None if verbatim else plain_numbers(array.piece(span), as_rows=False)
        parts.append(compacted(array.parse(span), verbatim) if numbers is None else numbers)
        count += len(parts[-1])
        limits.check_shape(count, 1)
    return concatenated(parts)


def read_rows(array: Container, options: ReadOptions, limits: Limits) -> Floats | list[Column]:
    """The columns: one array of shape (columns, rows), if every cell is a number."""
    blocks: list[Any] = []
    n_rows, width = 0, None
    parsed = array.rows or (plain_numbers(array.piece(span), as_rows=True) for span in array.spans)
    for span, numbers in zip(array.spans, repeat(None) if options.verbatim else parsed, strict=False):
        if numbers is not None and width in (None, numbers.shape[1]):
            block: Any = numbers.T
        elif rows := array.parse(span):
            block = transposed(rows, width, n_rows)
            limits.check_shape(n_rows, len(block))
            names = completed(options.columns, len(block))
            # Without `columns`, the names may yet come from the first row.
            keep = [options.is_verbatim(name) if options.columns else bool(options.verbatim) for name in names]
            block = list(map(compacted, block, keep))
        else:
            continue
        blocks.append(block)
        n_rows, width = n_rows + (len(block[0]) if len(block) else 0), len(block)
        limits.check_shape(n_rows, width)
    if all(isinstance(block, np.ndarray) for block in blocks):
        return blocks[0] if len(blocks) == 1 else np.concatenate([block.T for block in blocks]).T
    return [concatenated(parts) for parts in zip(*blocks, strict=True)]


def read_records(array: Container, options: ReadOptions, limits: Limits) -> dict[str, Column]:
    blocks: list[tuple[int, dict[str, Column]]] = []
    names: dict[str, None] = {}
    n_rows = n_given = 0
    for span in array.spans:
        block = uniform_records(array.piece(span)) or {}
        numeric = (name for name, column in block.items() if isinstance(column, np.ndarray))
        if block and not (options.verbatim and any(keeps(name, options) for name in numeric)):
            count = len(next(iter(block.values())))
            n_given += count * len(block)
        else:
            records = array.parse(span)
            count, columns = len(records), record_columns(records, limits, n_rows)
            n_given += sum(map(len, records))
            block = {name: compacted(cells, keeps(name, options)) for name, cells in columns.items()}
        blocks.append((count, block))
        names |= dict.fromkeys(block)
        n_rows += count
        limits.check_sparse_shape(n_rows, len(names), n_given)
    return {
        name: concatenated([block[name] if name in block else np.full(n, np.nan) for n, block in blocks])
        for name in names
    }


def keeps(key: str, options: ReadOptions) -> bool:
    """Whether a field must be kept verbatim. Once `columns` renames the fields, any may be meant."""
    return bool(options.columns and options.verbatim) or options.is_verbatim(key)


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
    limits.check_sparse_shape(len(records), len(names), sum(map(len, records)))
    return {name: [record.get(name) for record in records] for name in names}


def _require_all(kind: type, members: Sequence[Any], first_row: int) -> None:
    if set(map(type, members)) - {kind}:
        row = first_row + next(at for at, member in enumerate(members) if type(member) is not kind)
        raise UnusableDataError(
            f"Row {row} is not {'a list' if kind is list else 'an object'}, as the first row is. "
            "Send every row in the same form.",
            [Place(row)],
        )
