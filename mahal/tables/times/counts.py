"""Times that are numbers: 20240304, Unix times, a spreadsheet's days, or a plain count."""

import re
from collections.abc import Callable

import numpy as np

from mahal.arrays import Floats
from mahal.tables.times.values import DAY, HOUR, Times, TimeSpelling, Unit, refuse_any

# A number is taken for a Unix time or a spreadsheet's day only from 1990 to 2100. Smaller ones are usually counters.
_FROM, _UNTIL = 631_152_000, 4_102_444_800
# The share of cells that settles the unit, so that a few wrong ones do not turn dates into plain numbers.
_MOST = 0.9
_SAMPLE = 1000
_SERIAL_1970 = 25569
_NAMES_A_DATE = re.compile(r"(?i:(?<![a-z])dat(?:e|um)|stamp)|Date").search


def from_numbers(numbers: Floats, name: str, known: TimeSpelling | None) -> Times:
    refuse_any(np.isinf(numbers))
    unit = None if known and known.kind == "number" else _unit(numbers[~np.isnan(numbers)], name, known)
    if unit is None:
        return Times(numbers, TimeSpelling("number"))
    seconds = _SECONDS[unit](numbers)
    refuse_any(~np.isfinite(seconds) & ~np.isnan(numbers))
    return Times(seconds, TimeSpelling(unit=unit))


def clock_from_numbers(numbers: Floats) -> Floats:
    """Beside a date: whole hours, or a spreadsheet's fractions of a day."""
    is_fraction = (numbers > 0) & (numbers < 1)
    is_hour = np.isin(numbers, np.arange(25))
    refuse_any(~(is_fraction | is_hour | np.isnan(numbers)), "which is not a time of day. Write it as 13:05:00.")
    return np.where(is_fraction, _days_as_seconds(numbers), numbers * HOUR)


def _unit(numbers: Floats, name: str, known: TimeSpelling | None) -> Unit | None:
    sample, remembered = numbers[:: len(numbers) // _SAMPLE + 1], known.unit if known else None
    if not len(sample):
        return remembered
    for unit in (remembered, *_SECONDS) if remembered else _SECONDS:
        seconds = _SECONDS[unit](sample)
        fits = ~np.isnan(seconds) if unit == "digits" else (seconds >= _FROM) & (seconds < _UNTIL)
        if np.count_nonzero(fits) >= _MOST * len(sample):
            # 45000 may as well count steps or seconds, but those do not fall on whole seconds of a day, as 45000.04167.
            is_doubtful = unit == "serial" and not (known or _NAMES_A_DATE(name))
            return None if is_doubtful and ((seconds % 1).any() or (sample.round(3) == sample).all()) else unit
    return remembered


@np.errstate(over="ignore")  # A number too large for that is no date anyway.
def _days_as_seconds(days: Floats) -> Floats:
    """A whole second, wherever that would be written as the same five or more decimals. Else milliseconds."""
    whole = np.rint(days * DAY)
    is_whole = np.logical_or.reduce([(whole / DAY).round(decimals) == days for decimals in range(5, 9)])
    return np.where(is_whole, whole, (days * DAY).round(3))


def _from_digits(numbers: Floats) -> Floats:
    """From 202403 to 20240304130500, in the years 1800 to 2099. NaN for any other number."""
    padded = np.full(len(numbers), np.nan)
    for scale in 1e8, 1e6, 1e4, 1e2, 1:
        fits = (numbers >= 18e12 / scale) & (numbers < 21e12 / scale) & ((scale == 1) | (numbers == np.floor(numbers)))
        padded[fits] = numbers[fits] * scale + (1e6 if scale == 1e8 else 0)  # A month begins on its first day.
    digits = np.nan_to_num(padded).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**place % 100 for place in (4, 3, 2, 1, 0))
    months = ((digits // 100**5 - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    clock = hour * HOUR + minute * 60 + second
    is_date = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    is_valid = is_date & (minute < 60) & (second < 60) & (clock <= DAY)
    return np.where(is_valid, days.astype(np.int64) * DAY + clock + (padded - digits).round(2), np.nan)


_SECONDS: dict[Unit, Callable[[Floats], Floats]] = {
    "digits": _from_digits,
    "s": lambda numbers: numbers,
    "ms": lambda numbers: numbers / 1e3,
    "us": lambda numbers: numbers / 1e6,
    "ns": lambda numbers: numbers / 1e9,
    "serial": lambda numbers: _days_as_seconds(numbers) - _SERIAL_1970 * DAY,
}
