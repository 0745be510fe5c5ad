"""A column's cells as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mahal.errors import Place, UnusableDataError, quoted
from mahal.tables import spelling
from mahal.tables.columns import (
    BATCH,
    Column,
    Floats,
    all_numbers,
    arrow_array,
    cells,
    copy_numbers,
    is_categorical,
    is_numeric,
    is_text,
    sample_of,
)
from mahal.tables.options import DecimalMark
from mahal.tables.packed import unpacked
from mahal.tables.table import Table

_DIGITS = re.compile(r"[-+.0-9eE]*").fullmatch
_WHOLE = re.compile(r"[-+0-9]*").fullmatch


@dataclass
class Reading:
    """What was found on the way: the unit beside the numbers, and the rows of cells that are no number."""

    unit: str = ""
    bad_rows: list[int] = field(default_factory=list)


def holds_numbers(column: Column) -> bool:
    """A quick look, which spares reading every cell of a column of names or dates."""
    if isinstance(column, np.ndarray):
        return True
    if isinstance(column, pa.ChunkedArray) and not is_text(column.type):
        return is_numeric(column.type)
    n_texts = 0
    for kind in map(spelling.kind, sample_of(column)):
        if kind == "number":
            return True
        n_texts += kind == "text"
    return n_texts < 4  # A few typing errors among empty cells do not make a column text.


def read_numbers(table: Table, position: int, out: Floats) -> Reading:
    """Write a column to `out`, with NaN for every cell that is missing or bad."""
    column = table.columns[position]
    if is_categorical(column):
        column = unpacked(column)
    if isinstance(column, np.ndarray):
        out[:] = column
    elif isinstance(column, pa.ChunkedArray) and is_numeric(column.type):
        copy_numbers(column, out)
    elif isinstance(column, pa.ChunkedArray) and not is_text(column.type):
        what = "lists or objects" if pa.types.is_nested(column.type) else f"{quoted(column.type)} values"
        raise UnusableDataError(
            f"Column {quoted(table.names[position])} holds {what}. Send it as numbers.",
            [Place(column=table.names[position])],
        )
    elif isinstance(column, pa.ChunkedArray) or not _copy_plain(column, table.decimal, out):
        return _read_spelled(table, position, column, out)
    return Reading()


def _copy_plain(column: Sequence[Any], mark: DecimalMark | None, out: Floats) -> bool:
    """Let NumPy convert a short column of numbers, or of text that is nothing but digits and points."""
    if len(column) > BATCH:
        return False
    try:
        if all_numbers(column) or (_DIGITS if mark == "point" else _WHOLE)("".join(column)):
            out[:] = column
            return True
    except (TypeError, ValueError):
        pass
    return False


def _read_spelled(table: Table, position: int, column: Column, out: Floats) -> Reading:
    sample = [spelling.tidied(cell) for cell in sample_of(column) if isinstance(cell, str)]
    mark = _decimal_mark(table, position, sample)
    present = [text for text in sample if not spelling.is_missing(text)]
    units = Counter(spelling.split_unit(text)[1] for text in present if spelling.marks(text))
    usual = [unit for unit, count in units.items() if 2 * count > len(present) and _is_all_text(column)]
    reading = Reading(unit=usual[0] if usual else "")
    booleans = sum(text.lower() in spelling.BOOLEANS for text in present) * 2 > len(present)

    def value(row: int, cell: object) -> float:
        if isinstance(cell, str):
            text = spelling.tidied(cell)
            bare, unit = spelling.split_unit(text) if reading.unit else (text, "")
            found = spelling.BOOLEANS.get(text.lower()) if booleans else None
            if found is None and unit in ("", reading.unit):
                found = spelling.number(bare, mark)
            cell = None if found is None and spelling.is_missing(text) else text if found is None else found
        if isinstance(cell, int | float):
            return cell
        if cell is not None:
            reading.bad_rows.append(row)
        return np.nan

    for start in range(0, len(column), BATCH):
        part, target = column[start : start + BATCH], out[start : start + BATCH]
        if not (isinstance(part, pa.ChunkedArray) and _cast(part, mark, target)):
            target[:] = [value(row, cell) for row, cell in enumerate(cells(part), start)]
    return reading


def _is_all_text(column: Column) -> bool:
    return isinstance(column, pa.ChunkedArray) or not any(isinstance(c, int | float) for c in sample_of(column))


def _cast(texts: pa.ChunkedArray, mark: DecimalMark, out: Floats) -> bool:
    """Let Arrow convert the cells, if each is a number in a usual spelling or is missing."""
    if len(texts) < 500:  # Arrow's calls have a fixed cost that so few cells do not repay.
        return False
    texts = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(pc.ascii_lower(texts), arrow_array(list(spelling.MISSING)).cast(texts.type))
    texts = pc.if_else(missing, pa.nulls(len(texts), texts.type), texts)
    if mark == "comma" or not _try_copy(texts, out):
        if not pc.all(pc.match_substring_regex(texts, f"^{spelling.PATTERNS[mark]}$"), min_count=0).as_py():
            return False
        plain = pc.replace_substring(texts, "," if mark == "point" else ".", "")
        return _try_copy(pc.replace_substring(plain, ",", "."), out)
    return True


def _try_copy(texts: pa.ChunkedArray, out: Floats) -> bool:
    try:
        copy_numbers(texts, out)
    except pa.ArrowInvalid:
        return False
    return True


def _decimal_mark(table: Table, position: int, sample: list[str]) -> DecimalMark:
    """The table's mark, unless most of the column can only be read with the other one."""
    own = spelling.decimal_mark(sample)
    if own and (not table.decimal or 2 * sum(spelling.marks(text) == [own] for text in sample) > len(sample)):
        return own
    if mark := table.decimal or table.usual_mark:
        return mark
    column = table.columns[position]
    commas = {row: cell for row, cell in enumerate(cells(column)) if isinstance(cell, str) and "," in cell}
    if commas and (mark := spelling.decimal_mark(cells(column))):
        return mark
    for row, cell in commas.items():
        if spelling.kind(cell) == "number":
            name = table.names[position]
            raise UnusableDataError(
                f"Column {quoted(name)} has {quoted(cell)} in row {row}, where the comma may mark decimals "
                "or thousands. Say which mark the decimals have, with decimal=comma or decimal=point.",
                [Place(row, name)],
            )
    return "point"
