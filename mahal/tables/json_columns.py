"""Turn parsed JSON rows or records into columns. They come in blocks, of which only one need be in memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from mahal.errors import Place, UnusableDataError
from mahal.tables.columns import Column, compacted, concatenated
from mahal.tables.names import completed
from mahal.tables.options import PLAIN_CELLS, Limits, ReadOptions

# Each column of each block has a fixed cost, so blocks of fewer rows are joined, this many at a time.
_FEW_ROWS, _JOINED = 32, 16


def row_columns(blocks: Iterable[Sequence[Any]], options: ReadOptions, limits: Limits) -> list[Column]:
    """Return the columns of rows that must all be flat lists of one length."""
    parts: list[list[Column]] = []
    n_rows = 0
    for rows in _joined(blocks):
        _require_all(list, rows, n_rows)
        width = len(parts[0] if parts else rows[0])
        limits.check_shape(n_rows + len(rows), width)
        limits.check_plain((n_rows + len(rows)) * width, PLAIN_CELLS)
        _require_flat(rows, width, n_rows)
        n_rows += len(rows)
        # Without `columns`, the names may yet come from the first row.
        names = completed(options.columns, width)
        verbatim = [options.is_verbatim(name) if options.columns else bool(options.verbatim) for name in names]
        parts.append(list(map(compacted, zip(*rows, strict=True), verbatim)))
    return [concatenated(column) for column in zip(*parts, strict=True)]


def record_columns(blocks: Iterable[Sequence[Any]], options: ReadOptions, limits: Limits) -> dict[str, Column]:
    """Return a column for each key that any record has. A record that lacks the key has a gap there."""
    parts: list[tuple[int, dict[str, Column]]] = []
    names: dict[str, None] = {}
    n_rows = n_given = 0
    for records in _joined(blocks):
        _require_all(dict, records, n_rows)
        keys = dict.fromkeys(records[0])
        # Regular records are long, and all have the same keys in the same order.
        is_regular = len(records) < len(keys) and all(map(list(keys).__eq__, map(list, records)))
        if not is_regular and set().union(*records) != keys.keys():
            keys = dict.fromkeys(chain.from_iterable(records))
        names |= keys
        n_rows += len(records)
        n_given += sum(map(len, records))
        limits.check_sparse_shape(n_rows, len(names), n_given)
        columns: Iterable[Sequence[Any]] = (list(map(dict.get, records, repeat(key))) for key in keys)
        if is_regular:  # In long records, looking each key up would miss the processor's cache.
            columns = zip(*map(dict.values, records), strict=True)
        part = {key: compacted(column, is_label(key, options)) for key, column in zip(keys, columns, strict=True)}
        parts.append((len(records), part))
    return {
        name: concatenated([part[name] if name in part else np.full(count, np.nan) for count, part in parts])
        for name in names
    }


def is_label(key: str, options: ReadOptions) -> bool:
    """Tell whether a field must be kept verbatim. Once `columns` renames the fields, any may be meant."""
    return bool(options.columns and options.verbatim) or options.is_verbatim(key)


def _joined(blocks: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Yield the blocks, with each short one joined to those that follow it."""
    rest = iter(blocks)
    for block in rest:
        yield block if len(block) >= _FEW_ROWS else list(chain(block, *islice(rest, _JOINED - 1)))


def _require_flat(rows: Sequence[Any], width: int, first_row: int) -> None:
    if set(map(len, rows)) == {width} and {list, dict}.isdisjoint(map(type, chain.from_iterable(rows))):
        return
    for number, row in enumerate(rows, first_row):
        if len(row) != width:
            raise UnusableDataError(
                f"Row {number} has {len(row):,} values, but the first row has {width:,}. "
                "Give every row the same length, with null for a missing value.",
                [Place(number)],
            )
        nested = [at for at, cell in enumerate(row, 1) if isinstance(cell, list | dict)]
        if nested:
            raise UnusableDataError(
                f"Row {number} has a list or an object as value {nested[0]}. Send flat rows.", [Place(number)]
            )


def _require_all(kind: type, members: Sequence[Any], first_row: int) -> None:
    if set(map(type, members)) - {kind}:
        row = first_row + next(at for at, member in enumerate(members) if type(member) is not kind)
        raise UnusableDataError(
            f"Row {row} is not {'a list' if kind is list else 'an object'}, as the first row is. "
            "Send every row in the same form.",
            [Place(row)],
        )
