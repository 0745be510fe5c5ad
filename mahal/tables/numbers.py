"""Convert a column's cells to numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mahal.errors import Place, UnusableDataError, quoted
from mahal.tables import spelling, units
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
_HAS_MARK = re.compile(r"[.,]").search
_WHOLE = re.compile(r"[-+0-9]*").fullmatch


@dataclass
class Reading:
    """Records what was found while a column was converted to numbers."""

    unit: str = ""
    mark: DecimalMark | None = None
    # How many cells were detection limits, such as <0.05.
    n_limits: int = 0
    # The cells that are neither a number nor missing, by their rows.
    bad_cells: dict[int, object] = field(default_factory=dict)


def holds_numbers(column: Column, missing: Sequence[str] = ()) -> bool:
    """Tell from a sample whether a column is numeric, which spares reading every cell of names or dates."""
    if isinstance(column, np.ndarray):
        return True
    if isinstance(column, pa.ChunkedArray) and not is_text(column.type):
        return is_numeric(column.type)
    n_texts = 0
    missing_texts = _folded(missing)
    for kind in (spelling.kind(cell) for cell in sample_of(column) if str(cell).strip().lower() not in missing_texts):
        if kind == "number":
            return True
        n_texts += kind == "text"
    return n_texts < 4  # A few typing errors among empty cells do not make a column text.


def named_codes(table: Table) -> tuple[float, ...]:
    """Return the numbers, such as -999, among the values that are said to be missing."""
    # A code has no thousands separators, so a comma in it is a decimal mark.
    values = (spelling.number(text.strip(), "comma" if "," in text else "point") for text in table.missing)
    return tuple(value for value in values if value is not None)


def _folded(missing: Sequence[str]) -> set[str]:
    return {spelling.tidied(text).lower() for text in missing}


def read_numbers(table: Table, position: int, out: Floats) -> Reading:
    """Write a column to `out`, of shape (rows,), with NaN for every cell that is missing or bad."""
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
    elif isinstance(column, pa.ChunkedArray) or not _try_numpy(column, table.decimal, out):
        return _read_spelled(table, position, column, out)
    return Reading()


def _try_numpy(column: Sequence[Any], mark: DecimalMark | None, out: Floats) -> bool:
    """Let NumPy convert a short column of numbers, or of text with only digits and points. Tell whether it did."""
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
    """Convert a column with text, which may have units, separators of thousands or detection limits."""
    missing_texts = _folded(table.missing)
    sample = [spelling.tidied(cell) for cell in sample_of(column) if isinstance(cell, str)]
    present = [text for text in sample if not (spelling.is_missing(text) or text.lower() in missing_texts)]
    reading = Reading(_unit(table, position, present), _decimal_mark(table, position, present))
    mark = reading.mark or "point"
    is_boolean = sum(text.lower() in spelling.BOOLEANS for text in present) * 2 > len(present)

    @lru_cache(maxsize=4096)  # Limits and codes repeat.
    def spelled(cell: str) -> tuple[float | None, bool]:
        """Return a cell's value, or None if it is no number, and whether it is a detection limit."""
        text = spelling.tidied(cell)
        if text.lower() in missing_texts:
            return np.nan, False
        bare, unit = spelling.split_unit(text) if reading.unit else (text, "")
        found = spelling.BOOLEANS.get(text.lower()) if is_boolean else None
        if found is None:
            found = units.quantity(bare, unit, reading.unit, mark)
        if found is None and spelling.is_missing(text):
            return np.nan, False
        return found, spelling.is_limit(text)

    def value(row: int, cell: object) -> float:
        if isinstance(cell, int | float):
            return cell
        found, is_limit = spelled(cell) if isinstance(cell, str) else (np.nan if cell is None else None, False)
        if found is None:
            reading.bad_cells[row] = cell
            return np.nan
        reading.n_limits += is_limit
        return found

    for start in range(0, len(column), BATCH):
        part = column[start : start + BATCH]
        target = out[start : start + BATCH]
        if not (isinstance(part, pa.ChunkedArray) and _try_arrow(part, mark, missing_texts, target)):
            target[:] = [value(row, cell) for row, cell in enumerate(cells(part), start)]
    return reading


def _unit(table: Table, position: int, present: list[str]) -> str:
    """Return the baseline's unit, or else that of most cells. Raise if a cell's cannot be converted to it."""
    name = table.names[position]
    known = table.units.get(name, "")
    counts = Counter(spelling.split_unit(text)[1] for text in present if spelling.marks(text))
    other = next((unit for unit in counts if unit and not units.ratio(unit, known)), None)
    if known and other and not table.takes_words:
        raise UnusableDataError(
            f"Column {quoted(name)} is in {quoted(other)}, and the model was fitted on {quoted(known)}. "
            f"Convert the values to {quoted(known)}.",
            [Place(column=name)],
        )
    usual = max(sorted(counts), key=counts.__getitem__, default="")
    n_alike = sum(count for unit, count in counts.items() if units.ratio(unit, usual))
    return known or (usual if 2 * n_alike > len(present) and _is_all_text(table.columns[position]) else "")


def _is_all_text(column: Column) -> bool:
    return isinstance(column, pa.ChunkedArray) or not any(isinstance(c, int | float) for c in sample_of(column))


def _try_arrow(texts: pa.ChunkedArray, mark: DecimalMark, missing_texts: set[str], out: Floats) -> bool:
    """Let Arrow convert the cells, if each is a number in a usual spelling or is missing. Tell whether it did."""
    if len(texts) < 500:  # Arrow's calls have a fixed cost that so few cells do not repay.
        return False
    texts = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(pc.ascii_lower(texts), arrow_array(list(spelling.MISSING | missing_texts)).cast(texts.type))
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


def _decimal_mark(table: Table, position: int, sample: list[str]) -> DecimalMark | None:
    """Return a column's decimal mark, or None if nothing tells. Raise if its numbers could be read in two ways.

    It is the table's mark, unless most of the column can only be read with the other one.
    """
    own = spelling.decimal_mark(sample)
    if own and (not table.decimal or 2 * sum(spelling.marks(text) == [own] for text in sample) > len(sample)):
        return own
    mark = table.decimal or table.usual_mark
    if mark:
        return mark
    # The samples do not tell, so every cell of the column is looked at.
    column = table.columns[position]
    name = table.names[position]
    marked = {row: cell for row, cell in enumerate(cells(column)) if isinstance(cell, str) and _HAS_MARK(cell)}
    mark = spelling.decimal_mark(marked.values())
    if mark:
        return mark
    if table.likely_decimal == "point" or (table.likely_decimal and table.delimiter != ","):
        return table.likely_decimal
    if marked and table.delimiter != "," and spelling.groups_by_points(cells(column)):
        return "comma"
    # Semicolons are the custom where points separate thousands.
    may_group = marked and table.delimiter == ";" and any(spelling.mixes_points(cells(column)))
    for row, cell in marked.items():
        if ("," in cell or may_group) and spelling.kind(cell) == "number":
            if table.mark_anywhere:
                return table.mark_anywhere
            raise UnusableDataError(
                f"Column {quoted(name)} has {quoted(cell)} in {table.where(row)}, where the "
                f"{'comma' if ',' in cell else 'point'} may mark decimals or thousands. "
                "Say which mark the decimals have, with decimal=comma or decimal=point.",
                [Place(row, name)],
            )
    return None
