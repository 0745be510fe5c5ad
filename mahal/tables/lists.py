"""Turn a column of lists of one length, such as embeddings, into that many columns of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mahal.errors import Place, UnusableDataError, quoted
from mahal.tables.columns import UNREAD, Column, Floats, all_numbers, cells, copy_numbers, is_absent, number_lists
from mahal.tables.names import folded
from mahal.tables.options import NO_LIMITS
from mahal.tables.table import Table

# Lists are meant to have one length if this share of them have it. The others are then mistakes.
USUAL_SHARE = 0.9


@lru_cache(maxsize=16)
def item_names(name: str, length: int) -> tuple[str, ...]:
    """Return the names `name[0]`, `name[1]` and so on."""
    return tuple(f"{name}[{place}]" for place in range(length))


def _list_lengths(table: Table) -> dict[str, int]:
    """Return the length of each column's lists, if most of its cells are lists of numbers, nearly all as long."""
    found = {}
    for name, column in () if isinstance(table.columns, np.ndarray) else zip(table.names, table.columns, strict=True):
        lists = number_lists(column)
        lengths = np.zeros(0) if lists is None else _lengths(lists)
        lengths = np.sort(lengths[lengths > 0])
        if 2 * len(lengths) > table.n_rows and np.mean(lengths == lengths[len(lengths) // 2]) >= USUAL_SHARE:
            found[name] = int(lengths[len(lengths) // 2])
    return found


def lists_to_measure(table: Table, features: Sequence[str], exclude: Sequence[str]) -> dict[str, int]:
    """Return the length of each column of lists whose items may be features, by those two options."""
    excluded = set(map(folded, table.matching(exclude)))
    wanted = set(map(folded, table.matching([name.partition("[")[0] for name in features])))
    return {
        name: length
        for name, length in _list_lengths(table).items()
        if folded(name) not in excluded and (folded(name) in wanted or not wanted)
    }


def spread(table: Table, lengths: Mapping[str, int]) -> Table:
    """Return the table with the items of these columns of lists, if it has them, as further columns.

    Raise if a list has another length.
    """
    positions = {name: at for name in lengths if (at := table.find(name)) is not None}
    if not positions:
        return table
    NO_LIMITS.check_shape(0, len(table.names) + sum(lengths[name] for name in positions))
    names, columns = list(table.names), list(table.columns)
    for name, at in positions.items():
        columns += list(items_of(table, at, lengths[name]).T)
        names += item_names(name, lengths[name])
    lists = {name: item_names(name, lengths[name]) for name in positions}
    return replace(table, names=tuple(names), columns=columns, lists=lists)


def with_items(table: Table, lengths: Mapping[str, int], features: tuple[str, ...]) -> Table:
    """Return a table that has these features, from one that may have them in lists. It may have no other column."""
    name, length = next(iter(lengths.items()))
    position = table.find(name)
    if position is None or features != item_names(name, length):
        return spread(table, lengths)
    return replace(table, names=features, columns=items_of(table, position, length).T, index=frozenset())


def items_of(table: Table, position: int, length: int) -> Floats:
    """Return the (n, length) numbers in a column of lists. An empty list, like null, is a row of gaps."""
    name, column = table.names[position], table.columns[position]
    lists = number_lists(column)
    if lists is None:
        is_unread = isinstance(column, pa.ChunkedArray) and column.type == UNREAD
        if not is_unread and all(map(is_absent, cells(column))):
            NO_LIMITS.check_sparse_shape(table.n_rows, length, 0)
            return np.full((table.n_rows, length), np.nan)
        raise UnusableDataError(
            f"Column {quoted(name)} must hold a list of {length:,} numbers in each row. Send such lists, or null.",
            [Place(column=name)],
        )
    lengths = _lengths(lists)
    is_odd = (lengths != length) & (lengths > 0)
    if is_odd.any():
        row = int(is_odd.argmax())
        raise UnusableDataError(
            f"Column {quoted(name)} has a list of {int(lengths[row]):,} in {table.where(row)}, where {length:,} "
            "numbers belong. Give every list that length, with null for a missing value.",
            [Place(row, name)],
        )
    items = np.empty((np.count_nonzero(lengths), length))
    copy_numbers(pc.list_flatten(lists), items.reshape(-1))
    if len(items) == table.n_rows:
        return items
    NO_LIMITS.check_sparse_shape(table.n_rows, length, items.size)
    whole = np.full((table.n_rows, length), np.nan)
    whole[lengths > 0] = items
    return whole


def as_record(table: Table, lengths: Mapping[str, int]) -> Table:
    """Return an object of nothing but these lists as the one row that it is. It was read as columns of numbers."""
    if not table.keyed or not all(lengths.get(name) == table.n_rows for name in table.names):
        return table
    columns: list[Column] = [[list(cells(column))] for column in table.columns]
    return replace(table, n_rows=1, columns=columns) if all(all_numbers(each[0]) for each in columns) else table


def _lengths(lists: pa.ChunkedArray) -> NDArray[np.float64]:
    """Return the (n,) lengths of the lists, with 0 for null."""
    lengths = np.empty(len(lists))
    copy_numbers(pc.list_value_length(lists), lengths)
    return np.nan_to_num(lengths)
