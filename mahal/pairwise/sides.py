"""Turn the two sides of a distance, `data` and `to`, into arrays with the same columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mahal.arrays import Floats, Mask
from mahal.columns.choosing import choose_features, match_features
from mahal.columns.kinds import EMPTY
from mahal.columns.labels import key_of
from mahal.errors import MahalError, Place, UnusableDataError, listed, quoted
from mahal.model import Model
from mahal.notes import Note
from mahal.tables import Table
from mahal.tables.columns import cells, is_numeric, is_text
from mahal.tables.lists import lists_to_measure, spread
from mahal.tables.names import numbered

_MISSING = "is missing or infinite. Correct the cell, or leave the row out"


class Sides(NamedTuple):
    """Holds the (n, p) `rows` to measure from and the (m, p) `others`, which are `rows` itself if there is no `to`."""

    names: tuple[str, ...]
    rows: Floats
    others: Floats
    notes: tuple[Note, ...] = ()

    @property
    def n_pairs(self) -> int:
        return len(self.rows) * len(self.others)

    def refuse(self, find: Callable[[Floats], Mask | np.bool_], fault: str) -> None:
        """Raise about the cells, or the whole rows, that `find` marks."""
        for side, rows in ("data", self.rows), ("to", self.others):
            found = find(rows)
            if found.any():
                first_found = np.argwhere(found)[:5].tolist()
                places = [Place(row, *(self.names[at] for at in rest)) for row, *rest in first_found]
                column = f", column {quoted(places[0].column)}," if places[0].column else ""
                raise UnusableDataError(f"Row {places[0].row} of `{side}`{column} {fault}.", places)


def read_numbers(
    table: Table, to: Table | None, features: Sequence[str], exclude: Sequence[str], model: Model | None, width: int
) -> Sides:
    """Read both sides' features as finite numbers. `width` is that of a given covariance, or 0."""
    if model and model.context:
        raise UnusableDataError("This model judges each row by its own context. Whiten the rows, and compare those.")
    if model:
        lists = model.read_settings.lists
        chosen = model.match(table)
    else:
        lists = lists_to_measure(table, features, exclude)
        table = spread(_flat_as_row(table, width or len((to or table).names)), lists)
        chosen = choose_features(table, features=features, exclude=exclude)
        empty = chosen.set_aside.get(EMPTY, ())
        if empty and (table.n_rows == 1 or not table.named):  # Such a column is a gap rather than a blank margin.
            chosen = choose_features(table, features=[*chosen.names, *empty])
    others = chosen.values
    if to:
        with _errors_about_to():
            positional = model.positional if model else not table.named
            to = _aligned(spread(to, lists), table, chosen.names)
            others = match_features(to, chosen.names, positional=positional).values
    sides = Sides(chosen.names, chosen.values, others, chosen.notes)
    sides.refuse(lambda rows: ~np.isfinite(rows), _MISSING)
    return sides


def read_symbols(table: Table, to: Table | None, features: Sequence[str], exclude: Sequence[str]) -> Sides:
    """Read both sides as codes, which are equal for equal cells. A lone text column is split into characters."""
    table = _flat_as_row(table, len((to or table).names))
    left_out = {*table.require(exclude), *(() if features else table.index)}
    positions = dict.fromkeys(table.require(features or table.names))
    names = tuple(table.names[at] for at in positions if at not in left_out)
    if not names:
        raise UnusableDataError("No column is left to compare. Exclude fewer.")
    tables = [table]
    if to:
        with _errors_about_to():
            tables.append(_aligned(to, table, names))
            tables[1].require(names)
    if all(map(_is_all_numbers, tables)):
        arrays = [match_features(each, names).values for each in tables]
    else:
        by_column = [_codes([each.verbatim(name) for each in tables]) for name in names]
        arrays = [np.column_stack(columns) for columns in zip(*by_column, strict=True)]
    sides = Sides(names, arrays[0], arrays[-1], table.notes)
    sides.refuse(np.isnan, _MISSING)
    if len(names) == 1 and is_text(table.verbatim(names[0]).type):
        texts = [list(map(str, cells(each.verbatim(names[0])))) for each in tables]
        arrays = _characters(texts, names)
        return sides._replace(rows=arrays[0], others=arrays[-1])
    return sides


def _flat_as_row(table: Table, width: int) -> Table:
    """Return a flat list of `width` values as one row, and any other table as it is."""
    if not table.flat or width < 2 or table.n_rows != width:
        return table
    return replace(Table.from_list(table.columns[0], numbered(width)), named=False, decimal=table.decimal)


def _aligned(to: Table, table: Table, names: tuple[str, ...]) -> Table:
    """Return `to` with names that match the table's.

    Where either side has no names, `to` has the columns of the table, or else just those that are used.
    """
    if to.named and (table.named or all(to.find(name) is not None for name in names)):
        return to
    if to.keyed and len(to.names) > 1:
        raise UnusableDataError("The keys of an object have no order, and `data` has no names. Send rows.")
    to = _flat_as_row(_flat_as_row(to, len(names)), len(table.names) if len(names) > 1 else 0)
    for candidate in names, table.names:
        if len(candidate) == len(to.names):
            return replace(to, names=candidate, named=True, flat=False)
    raise UnusableDataError(
        f"Each row has {to.n_rows if to.flat else len(to.names):,} values, but those of `data` have {len(names):,}: "
        f"{listed(names)}. Send one value for each, in that order."
    )


@contextmanager
def _errors_about_to() -> Iterator[None]:
    """Say in any error raised within that it is about `to`."""
    try:
        yield
    except MahalError as error:
        raise type(error)(f"In `to`: {error}", error.places) from None


def _is_all_numbers(table: Table) -> bool:
    return all(
        isinstance(column, np.ndarray) or (isinstance(column, pa.ChunkedArray) and is_numeric(column.type))
        for column in table.columns
    )


def _codes(columns: list[pa.Array]) -> list[Floats]:
    """Number the distinct cells of both sides' columns together, with NaN for those that are missing."""
    codes = {"": np.nan, "0": 0, "false": 0, "1": 1, "true": 1}

    def code(cell: object) -> float:
        return codes.setdefault(key_of(cell), len(codes))

    return [np.fromiter(map(code, cells(column)), np.float64, len(column)) for column in columns]


def _characters(texts: list[list[str]], names: tuple[str, ...]) -> list[Floats]:
    """Turn each side's n strings into (n, length) code points. Raise if their lengths differ."""
    length = len(texts[0][0])
    lengths = [np.fromiter(map(len, each), np.float64)[:, None] for each in texts]
    Sides(names, lengths[0], lengths[-1]).refuse(
        lambda each: each != length,
        f"does not have the {length:,} characters of the first string. Hamming needs strings of equal length",
    )
    points = [np.frombuffer("".join(each).encode("utf-32-le"), np.uint32) for each in texts]
    return [each.reshape(-1, length).astype(np.float64) for each in points]
