"""Read times that are numbers: 20240304, Unix times, a spreadsheet's days, or a plain count."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mahal.arrays import Floats
from mahal.tables.times.values import DAY, HOUR, Times, TimeSpelling, Unit, refuse_any

# A number is taken for a Unix time or a spreadsheet's day only from 1990 to 2100. Smaller ones are usually counters.
_SECONDS_AT_1990, _SECONDS_AT_2100 = 631_152_000, 4_102_444_800
# The share of cells that settles the unit, so that a few wrong ones do not turn dates into plain numbers.
_DECISIVE_SHARE = 0.9
_SAMPLE = 1000
# Unix times are also dates in digits for at most 31 rows on end, as when steps of 100 seconds pass for days.
_MOST_BY_CHANCE = 40
_SERIAL_1970 = 25569
_NAMES_A_DATE = re.compile(r"(?i:(?<![a-z])dat(?:e|um)|stamp)|Date").search
_TWO_READINGS = "which may be a Unix time or a date and an hour. Write the times as 2024-03-04 13:05:00."


def from_numbers(numbers: Floats, name: str, known: TimeSpelling | None) -> Times:
    """Read numbers of shape (rows,) as times. The whole column settles their unit only where no baseline has."""
    refuse_any(np.isinf(numbers))
    if known and known.kind == "calendar":
        return Times(_row_by_row(numbers, known.unit), known)
    unit = None if known and known.kind == "number" else _unit_of_column(numbers, name)
    if unit is None:
        return Times(numbers, TimeSpelling("number"))
    seconds = _TO_SECONDS[unit](numbers)
    refuse_any(~np.isfinite(seconds) & ~np.isnan(numbers))
    return Times(seconds, TimeSpelling(unit=unit))


def clock_from_numbers(numbers: Floats) -> Floats:
    """Return the seconds from midnight for whole hours, or for a spreadsheet's fractions of a day."""
    is_fraction = (numbers > 0) & (numbers < 1)
    is_hour = np.isin(numbers, np.arange(25))
    refuse_any(~(is_fraction | is_hour | np.isnan(numbers)), "which is not a time of day. Write it as 13:05:00.")
    return np.where(is_fraction, _days_as_seconds(numbers), numbers * HOUR)


def _unit_of_column(numbers: Floats, name: str) -> Unit | None:
    """Return the unit in which most of the numbers are dates, or None for plain numbers."""
    present = numbers[~np.isnan(numbers)]
    sample = present[:: len(present) // _SAMPLE + 1]
    if not len(sample):
        return None
    if len(np.unique(sample)) > _MOST_BY_CHANCE and not np.isnan(_from_digits(sample)).any():
        refuse_any(_is_hour_before_1900(numbers), _TWO_READINGS)
    for unit in _TO_SECONDS:
        if _is_date(sample, unit).mean() >= _DECISIVE_SHARE:
            return None if unit == "serial" and _may_be_counter(sample, name) else unit
    return None


def _may_be_counter(days: Floats, name: str) -> bool:
    """Tell a count of steps or seconds such as 45000 from days, which fall on whole seconds, as 45000.04167 does."""
    is_clock_like = not (_days_as_seconds(days) % 1).any() and (days.round(3) != days).any()
    return not (is_clock_like or _NAMES_A_DATE(name))


def _row_by_row(numbers: Floats, baseline_unit: Unit | None) -> Floats:
    """Return each number's seconds, in the baseline's unit unless it is a date only in another."""
    if baseline_unit not in ("digits", "s"):
        refuse_any(_is_date(numbers, "digits") & _is_date(numbers, "s"), _TWO_READINGS)
    seconds = np.full(len(numbers), np.nan)
    unread = np.flatnonzero(~np.isnan(numbers))
    for unit in (baseline_unit, *_TO_SECONDS) if baseline_unit else _TO_SECONDS:
        if not len(unread):
            return seconds
        is_date = _is_date(numbers[unread], unit)
        seconds[unread[is_date]] = _TO_SECONDS[unit](numbers[unread[is_date]])
        unread = unread[~is_date]
    if baseline_unit:
        seconds[unread] = _TO_SECONDS[baseline_unit](numbers[unread])
    is_unread = ~np.isfinite(seconds) & ~np.isnan(numbers)
    refuse_any(is_unread, "which is not a date, but the baseline's times were dates. Send dates here too.")
    return seconds


def _is_date(numbers: Floats, unit: Unit) -> NDArray[np.bool_]:
    """Tell which numbers are, in this unit, dates of the years for which the unit is recognized."""
    seconds = _TO_SECONDS[unit](numbers)
    if unit == "digits":
        return ~np.isnan(seconds) & ~_is_hour_before_1900(numbers)
    return (seconds >= _SECONDS_AT_1990) & (seconds < _SECONDS_AT_2100)


def _is_hour_before_1900(numbers: Floats) -> NDArray[np.bool_]:
    """Tell which numbers have ten digits and begin with 18. They are the Unix seconds of 2027 to 2030."""
    return (numbers >= 18e8) & (numbers < 19e8)


@np.errstate(over="ignore")  # A number too large for that is no date anyway.
def _days_as_seconds(days: Floats) -> Floats:
    """Convert days to seconds, rounded to milliseconds.

    They are rounded to a whole second wherever that would be written as the same days, to five to eight decimals.
    """
    whole = np.rint(days * DAY)
    is_whole = np.logical_or.reduce([(whole / DAY).round(decimals) == days for decimals in range(5, 9)])
    return np.where(is_whole, whole, (days * DAY).round(3))


def _from_digits(numbers: Floats) -> Floats:
    """Return the seconds from 1970 of numbers from 202403 to 20240304130500, in the years 1800 to 2099.

    Any other number gives NaN.
    """
    # Pad each number with zeros to the 14 digits of YYYYMMDDhhmmss.
    padded = np.full(len(numbers), np.nan)
    is_whole = numbers == np.floor(numbers)
    for scale in 1e8, 1e6, 1e4, 1e2, 1:
        fits = (numbers >= 18e12 / scale) & (numbers < 21e12 / scale)
        if scale != 1:  # Only seconds may have a fraction.
            fits &= is_whole
        first_day = 1e6 if scale == 1e8 else 0  # A month begins on its first day.
        padded[fits] = numbers[fits] * scale + first_day
    digits = np.nan_to_num(padded).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**place % 100 for place in (4, 3, 2, 1, 0))
    year = digits // 100**5
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    clock = hour * HOUR + minute * 60 + second
    is_date = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    is_valid = is_date & (minute < 60) & (second < 60) & (clock <= DAY)
    fraction = (padded - digits).round(2)
    return np.where(is_valid, days.astype(np.int64) * DAY + clock + fraction, np.nan)


_TO_SECONDS: dict[Unit, Callable[[Floats], Floats]] = {
    "digits": _from_digits,
    "s": lambda numbers: numbers,
    "ms": lambda numbers: numbers / 1e3,
    "us": lambda numbers: numbers / 1e6,
    "ns": lambda numbers: numbers / 1e9,
    "serial": lambda numbers: _days_as_seconds(numbers) - _SERIAL_1970 * DAY,
}
