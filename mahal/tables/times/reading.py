"""Read a table's column of times, or its two columns of date and time of day, as `Times`."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mahal.arrays import Floats
from mahal.errors import Place, UnusableDataError, quoted
from mahal.tables import spelling
from mahal.tables.columns import Column, arrow_array, is_categorical, is_numeric, is_text, may_be_spelled, sample_of
from mahal.tables.numbers import named_codes, read_numbers
from mahal.tables.packed import unpacked
from mahal.tables.table import Table
from mahal.tables.times.counts import clock_from_numbers, from_numbers
from mahal.tables.times.dates import MONTHS, names_a_day, read_dates
from mahal.tables.times.iso import from_iso, from_one_iso, from_typed
from mahal.tables.times.parts import split_times
from mahal.tables.times.repeats import days_passed, summer_time
from mahal.tables.times.values import DAY, EARLIEST, LATEST, BadTimeError, Times, TimeSpelling, refuse_any
from mahal.tables.times.zones import in_zone

_KINDS = {"calendar": "dates", "clock": "times of day", "number": "plain numbers"}
# Beside a date, 11.05.00 is a time of day.
_POINTED = re.compile(r" *\d\d?\.\d\d\.\d\d").match
_DAYS = re.compile(r"(\d+) days?").fullmatch


def time_columns(table: Table, name: str) -> list[str]:
    """Return the columns that `time=name` means: one, two as in `Date,Time`, or none if one is absent."""
    found = list(map(table.find, _names(table, name)))
    return [] if None in found else [table.names[at] for at in found if at is not None]


def read_times(
    table: Table, name: str, known: TimeSpelling | None = None, *, after: float | None = None, zone: str | None = None
) -> Times:
    """Read the times that `time=name` means. Raise for a cell that is no time, and name its row.

    `known` is the spelling of the baseline. `after` is a stream's latest time, which gives a time of day its day.
    """
    positions = table.require(_names(table, name))
    at = positions[-1]  # The column that is being read, which an error names.
    try:
        clock = _time_of_day(table, at) if len(positions) == 2 else None
        at = positions[0]
        times = _read(table, at, known, clock)
        if clock is not None:
            times = _join_date_and_clock(times, clock)
        times = _match_baseline(times, known)
        times = times if times.spelling.kind == "number" else _make_continuous(times, after)
        zone = known.zone if known else zone
        return in_zone(times, zone) if zone and table.n_rows else times
    except BadTimeError as error:
        column = table.names[at]
        raise UnusableDataError(
            f"Column {quoted(column)} has {_shown(table.columns[at], error.row)} in {table.where(error.row)}, {error}",
            [Place(error.row, column)],
        ) from None


def _names(table: Table, name: str) -> list[str]:
    """Split `Date,Time` into two names, unless a column has that very name."""
    return name.split(",") if name.count(",") == 1 and table.find(name) is None else [name]


def _shown(column: Column, row: int) -> str:
    """Return a cell as an error's message shows it."""
    try:
        cell = _cell(column, row)
    except (ValueError, OverflowError, KeyError, OSError):  # Python has no such year or zone.
        return "a time"
    return quoted(f"{cell:.15g}" if isinstance(cell, float) else cell)


def _column(table: Table, at: int) -> Column:
    column = table.columns[at]
    return unpacked(column) if is_categorical(column) else column


def _cell(column: Column, row: int) -> object:
    return column[row].as_py() if isinstance(column, pa.ChunkedArray) else column[row]


def _read(table: Table, at: int, known: TimeSpelling | None, clock: Times | None = None) -> Times:
    """Read one column by the quickest way that fits it. `clock` is the time of day from another column, if any."""
    column = _column(table, at)
    if not len(column):
        return Times(np.empty(0), known or TimeSpelling())
    if isinstance(column, pa.ChunkedArray) and not (is_text(column.type) or is_numeric(column.type)):
        if not pa.types.is_temporal(column.type) or pa.types.is_interval(column.type):
            raise BadTimeError(0, "which is not a time. Name a column of dates, times or numbers.")
        return from_typed(column)
    times = from_one_iso(_cell(column, 0)) if len(column) == 1 else None
    if times:
        return times
    if _holds_numbers(column):
        return from_numbers(_numbers(table, at), table.names[at], known)
    texts = (column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([arrow_array(column)])).cast("string")
    return from_iso(texts) or _from_text(texts, table, known, clock)


def _holds_numbers(column: Column) -> bool:
    """Tell from a sample whether the column's times are numbers rather than text."""
    if not may_be_spelled(column):
        return not isinstance(column, pa.ChunkedArray) or is_numeric(column.type)
    sample = sample_of(column)
    if all(spelling.kind(cell) == "missing" for cell in sample):
        sample = pc.unique(arrow_array(column))[:32].to_pylist()
    # 2024 Jan would pass for a number with a unit.
    kinds = ["text" if str(cell).lower().rpartition(" ")[2] in MONTHS else spelling.kind(cell) for cell in sample]
    return kinds.count("number") > kinds.count("text")


def _numbers(table: Table, at: int) -> Floats:
    numbers = np.empty(table.n_rows)
    bad_rows = read_numbers(table, at, numbers).bad_cells
    if bad_rows:
        raise BadTimeError(min(bad_rows), "which is not a number like the other times. Correct or empty it.")
    if table.missing:
        numbers[np.isin(numbers, named_codes(table))] = np.nan
    return numbers


def _from_text(texts: pa.ChunkedArray, table: Table, known: TimeSpelling | None, beside: Times | None) -> Times:
    """Read dates, times of day or elapsed times in any spelling. `beside` is a column of times of day, if any."""
    cells = _tidied(texts, table)
    times = from_iso(pa.chunked_array([pc.ascii_upper(cells)]))
    if times:
        return times
    dates, clock, offsets, has_am_pm = split_times(cells)
    if all(not text or _DAYS(text) for text in dates.texts):  # No date, or an elapsed time as in `2 days 01:00:00`.
        days = dates.read(lambda text: float(text.split()[0]) if text else np.nan)
        if np.isnan(days).all() and not (clock > DAY).any():
            return Times(clock if offsets is None else clock - offsets, TimeSpelling("clock"), offsets)
        elapsed = np.where(np.isnan(days), clock, days * DAY + np.nan_to_num(clock))
        return Times(elapsed, TimeSpelling("number"))
    has_clock_without_day = (dates.read(names_a_day) == 0) & ~np.isnan(clock)
    refuse_any((clock > DAY + 1) | has_clock_without_day)
    clock = np.nan_to_num(clock)
    midnights, found = read_dates(dates, clock if beside is None else beside.seconds, has_am_pm, known)
    return Times(midnights + (clock if offsets is None else clock - offsets), found, offsets)


def _tidied(texts: pa.ChunkedArray, table: Table) -> pa.Array:
    """Return the cells in lower case, with plain single spaces, and with null for missing ones."""
    cells = pc.utf8_trim_whitespace(texts.combine_chunks())
    if pc.string_is_ascii(cells).false_count or pc.match_substring_regex(cells, r"  |\t").true_count:
        cells = pc.replace_substring_regex(cells, r"[\s\pZ]+", " ")
    cells = pc.ascii_lower(cells)
    missing = arrow_array([*spelling.MISSING, *(text.strip().lower() for text in table.missing)])
    return pc.if_else(pc.is_in(cells, missing), pa.nulls(len(cells), cells.type), cells)


def _time_of_day(table: Table, at: int) -> Times:
    """Read the second column of `time=Date,Time`."""
    column = _column(table, at)
    if _holds_numbers(column):
        return Times(clock_from_numbers(_numbers(table, at)), TimeSpelling("clock"))
    if may_be_spelled(column) and any(_POINTED(str(cell)) for cell in sample_of(column)):
        texts = pc.replace_substring(arrow_array(column).cast(pa.string()), ".", ":")
        return _from_text(pa.chunked_array([texts]), table, None, None)
    times = _read(table, at, None)
    if times.is_calendar:
        refuse_any(~np.isnan(times.seconds), "which is not a time of day. Name the date first, as in time=Date,Time.")
    return times


def _join_date_and_clock(dates: Times, clock: Times) -> Times:
    """Add the times of day to the dates' midnights."""
    if not dates.is_calendar:
        refuse_any(~np.isnan(dates.seconds), "which is not a date. Name the date first, as in time=Date,Time.")
    seconds = dates.local // DAY * DAY + clock.seconds
    if clock.offsets is None and dates.offsets is not None:
        return Times(seconds - dates.offsets, dates.spelling, dates.offsets)
    return Times(seconds, dates.spelling, clock.offsets)


def _match_baseline(times: Times, known: TimeSpelling | None) -> Times:
    """Give the times the baseline's spelling, unless they settle an order. Raise if they are of another kind."""
    if known is None or times.spelling == known:
        return times
    # An elapsed time looks like a time of day until it passes 24:00.
    if (times.spelling.kind == "calendar") != (known.kind == "calendar"):
        kind = _KINDS[known.kind]
        refuse_any(~np.isnan(times.seconds), f"but the baseline's times were {kind}. Send {kind} here too.")
    is_settled = times.spelling.order and times.spelling.kind == known.kind
    return Times(times.seconds, times.spelling if is_settled else known, times.offsets)


def _make_continuous(times: Times, after: float | None) -> Times:
    """Round the times, and undo a clock's repeats at midnight and at the end of summer time.

    They are rounded to the microsecond, about the most that a float holds, so that every spelling gives the very same
    number.
    """
    local = times.local
    refuse_any((local < EARLIEST) | (local > LATEST), "which is outside the years 1 to 9999. Correct or empty it.")
    whole = np.floor(times.seconds)
    seconds = whole + np.rint((times.seconds - whole) * 1e6) / 1e6
    if not times.is_calendar:
        return replace(times, seconds=seconds + days_passed(seconds, after))
    # The repair moves the rows before the repeated hour, which in a stream would put them behind those already seen.
    summer = summer_time(seconds) if times.is_wall_clock and after is None else None
    return Times(seconds if summer is None else seconds - summer, times.spelling, times.offsets, summer)
