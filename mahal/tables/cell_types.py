"""Restore the numbers and dates that a CSV file or a sheet spells as text, for results in a format that has types.

Unlike a feature's cells, these are never interpreted: `12 kg`, `<0.05` and `007` stay text, and 99 stays 99.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mahal.tables import spelling
from mahal.tables.columns import Column, arrow_array, is_text, sample_of
from mahal.tables.table import Table
from mahal.tables.writing import decimal_mark_of, taken

# A leading zero, a telephone number, or more digits than a float holds.
_CODE = r"^(?:0\d|\+\d[\d ]{6,}$|-?\d{16,}$)"
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d:\d\d"
_MOMENTS: dict[type[date | time], re.Pattern[str]] = {
    date: re.compile(_DAY),
    datetime: re.compile(rf"{_DAY}[ T]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?"),
    time: re.compile(rf"{_CLOCK}(?:\.\d{{1,6}})?"),
}
_DURATION = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d{1,6})?)")


def by_column(column: Column, table: Table) -> Column:
    """Return a CSV file's column of text as numbers or dates, if each of its cells is one or is missing."""
    if not (table.delimiter and _is_text_array(column)):
        return column
    numbers = _numbers(column, table)
    if numbers is None:
        return _dates(column)
    return column if _count_filled(pc.filter(column, numbers.is_null())) else numbers


def by_cell(column: Column, table: Table, rows: NDArray[np.intp] | None) -> Column:
    """Return these rows of a column, with each number or date typed as one, whatever the cells around it hold."""
    own = taken(column, rows)
    is_csv_or_sheet = table.delimiter or table.line_word == "sheet row"
    if not is_csv_or_sheet or not (isinstance(own, list) or _is_text_array(own)):
        return own
    values = own.to_pylist() if isinstance(own, pa.Array) else own
    numbers = _numbers(column, table) if table.delimiter and _is_text_array(column) else None
    if numbers is not None:
        pairs = zip(arrow_array(taken(numbers, rows)).to_pylist(), values, strict=True)
        return [text if number is None else number for number, text in pairs]
    return [_moment(cell) if isinstance(cell, str) else cell for cell in values]


def with_sheet_dates(column: pa.Array) -> pa.Array:
    """Return a sheet's column with its dates, which were read as text, typed again.

    They become plain dates if every time is midnight.
    """
    if not is_text(column.type):
        return column
    moments = _dates(column)
    if not pa.types.is_timestamp(moments.type):
        return column
    days = moments.cast(pa.date32())
    return days if days.cast(moments.type).equals(moments) else moments


def _is_text_array(column: Column) -> bool:
    return isinstance(column, pa.Array) and is_text(column.type)


def _only(texts: pa.Array, is_wanted: pa.Array) -> pa.Array:
    """Return the texts with null in place of those that are not wanted."""
    return pc.if_else(is_wanted, texts, pa.nulls(len(texts), texts.type))


def _count_filled(texts: pa.Array) -> int:
    is_missing = pc.is_in(pc.utf8_lower(texts), arrow_array(list(spelling.MISSING)).cast(texts.type))
    return int(is_missing.false_count - texts.null_count)


def _numbers(texts: pa.Array, table: Table) -> pa.Array | None:
    """Return the texts as numbers, with null for each that is none. Return None for a column of words or codes."""
    mark = spelling.decimal_mark(sample_of(pa.chunked_array([texts]))) or decimal_mark_of(table)
    point, group = (",", ".") if mark == "comma" else (".", ",")
    numbers = None
    if mark != "comma":
        with suppress(pa.ArrowInvalid):
            texts[:64].cast(pa.float64())  # A failed cast still visits every cell.
            numbers = texts.cast(pa.float64())
    if numbers is None:
        # With no mark to go by, 1,234 could be either number.
        pattern = spelling.PATTERNS[mark] if mark else r"[-+]?\d+(?:\.\d+)?"
        plain = _only(texts, pc.match_substring_regex(texts, f"^{pattern}$"))
        for old, new in (group, ""), (" ", ""), ("'", ""), (point, "."):
            plain = pc.replace_substring(plain, old, new)
        numbers = plain.cast(pa.float64())
    n_numbers = len(numbers) - numbers.null_count
    if n_numbers <= _count_filled(texts.filter(numbers.is_null())) and not _is_mostly_measured(texts, n_numbers):
        return None
    if pc.any(pc.match_substring_regex(_only(texts, numbers.is_valid()), _CODE)).as_py():
        return None
    with suppress(pa.ArrowInvalid):
        numbers[:64].cast(pa.int64())  # Fractions fail here, before the whole column is visited.
        return numbers if pc.any(pc.match_substring(texts, point)).as_py() else numbers.cast(pa.int64())
    return numbers


def _is_mostly_measured(texts: pa.Array, n_numbers: int) -> bool:
    """Tell whether most cells are numbers or detection limits such as <0.05, which may outnumber those."""
    n_limits = pc.match_substring_regex(texts, r"^[<>≤≥]").true_count
    return bool(n_numbers and 2 * (n_numbers + n_limits) > _count_filled(texts))


def _dates(texts: pa.Array) -> pa.Array:
    """Return the texts as dates if all are spelled as Arrow writes them, so that JSON has the same text."""
    filled = _only(texts, pc.binary_length(texts).cast(pa.bool_()))
    for pattern, kind in (_DAY, pa.date32()), (f"{_DAY} {_CLOCK}", pa.timestamp("s")):
        if pc.all(pc.match_substring_regex(filled, f"^{pattern}$")).as_py():
            with suppress(pa.ArrowInvalid):
                return filled.cast(kind)
    return texts


def _moment(text: str) -> Any:
    """Return the date or time that a text spells in ISO 8601, or a duration such as 26:05:00, or else the text."""
    for kind, pattern in _MOMENTS.items():
        if pattern.fullmatch(text):
            with suppress(ValueError):
                moment = kind.fromisoformat(text)
                # Excel has no earlier dates, so those keep their spelling.
                return text if isinstance(moment, date) and moment.year < 1900 else moment
    duration = _DURATION.fullmatch(text)
    if not duration:
        return text
    hours, minutes, seconds = map(float, duration.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)
