"""Read dates in text, and settle the order of day, month and year from the whole column."""

import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from mahal.arrays import Floats
from mahal.tables.times.parts import EncodedTexts
from mahal.tables.times.values import DAY, EPOCH, Order, TimeSpelling, refuse_any

_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: at + 1 for at, name in enumerate(_NAMES.split()) for length in range(3, 10)}
_FIELDS = re.compile(r"q\d|\d+|[a-z]{3,}").findall
# Dates such as 03/04/2024, whose meaning depends on the order of their fields.
_IS_AMBIGUOUS = re.compile(r"\d\d?\D+\d\d?\D+\d+").fullmatch
_DAY_OF_YEAR = re.compile(r"(\d{4})[-/ ](\d{3})").fullmatch
_ORDERS: tuple[Order, ...] = "dmy", "mdy", "ymd"
# A wrong order turns days into months, which makes rows at least 14 times as uneven. Chance seldom gives 4.
_DECISIVE_RATIO = 4


def read_dates(
    dates: EncodedTexts, clock: Floats, has_am_pm: bool, known: TimeSpelling | None
) -> tuple[Floats, TimeSpelling]:
    """Return each row's midnight in seconds from 1970, NaN if it has no date, and the spelling that was found.

    `clock`, of shape (rows,), and `has_am_pm` only help to tell the order. `known` is the baseline's spelling.
    """
    spelling = known or TimeSpelling()
    ambiguous = list(filter(_IS_AMBIGUOUS, dates.texts))
    orders = _ORDERS if ambiguous else _ORDERS[:1]
    if spelling.order:
        orders = (spelling.order,)
    has_date = dates.read(bool) > 0
    readings = {order: _midnights(dates, order, spelling.first_year) for order in orders}
    is_bad = {order: np.isnan(midnights) & has_date for order, midnights in readings.items()}
    possible = [order for order in orders if not is_bad[order].any()]
    if not possible:
        order = min(orders, key=lambda order: np.count_nonzero(is_bad[order]))
        named = "/".join({"d": "day", "m": "month", "y": "year"}[letter] for letter in order)
        like = f" as {named}, the order of the {'baseline' if spelling.order else 'other rows'}" if ambiguous else ""
        refuse_any(is_bad[order], f"which is not a date{like}. Correct it, or write the dates as 2024-03-04.")
    if spelling.lone_date and ambiguous:
        possible = _nearest({order: readings[order] for order in possible}, spelling.lone_date, spelling.first_year)
    if len(possible) > 1:
        possible = _likeliest({order: readings[order] + clock for order in possible}, ambiguous[0])
    order = "mdy" if has_am_pm and "mdy" in possible else possible[0]
    if len(possible) > 1 and len(ambiguous) == 1 and (not known or known.lone_date == ambiguous[0]):
        # No order changes the spacing of one day's rows, so it can wait for the next date.
        return readings[order], replace(spelling, lone_date=ambiguous[0])
    for other in possible:
        refuse_any(
            has_date & (readings[other] != readings[order]),
            "and no row tells whether the day or the month comes first. Write the dates as 2024-03-04.",
        )
    if ambiguous and len(possible) == 1:
        spelling = replace(spelling, order=order, lone_date=None)
    first_year = spelling.first_year if known else _first_year(readings[order], spelling.first_year)
    if first_year != spelling.first_year:
        return _midnights(dates, order, first_year), replace(spelling, first_year=first_year)
    return readings[order], spelling


def names_a_day(text: str) -> bool:
    """Tell whether a date goes down to the day, rather than to a month or a quarter."""
    return text.isdigit() or len(_FIELDS(text)) == 3 or bool(_DAY_OF_YEAR(text))


def _nearest(readings: dict[Order, Floats], lone_date: str, first_year: int) -> list[Order]:
    """Return the orders in which the dates lie nearest to the baseline's only date, or all if none can read that."""
    distances = {}
    for order, midnights in readings.items():
        lone = _midnight(lone_date, order, first_year)
        if not np.isnan(lone):
            distances[order] = np.nanmin(abs(midnights - lone))
    near = [order for order in distances if distances[order] <= _DECISIVE_RATIO * min(distances.values())]
    return near or list(readings)


def _likeliest(readings: dict[Order, Floats], example: str) -> list[Order]:
    """Return the orders that space the rows most evenly, narrowed to those that are customary for the `example`."""
    unevenness = {}
    for order, seconds in readings.items():
        steps = np.diff(np.unique(seconds[~np.isnan(seconds)]))
        unevenness[order] = steps.mean() / np.median(steps) if len(steps) else 1
    even = [order for order in readings if unevenness[order] < _DECISIVE_RATIO * min(unevenness.values())]
    customary: tuple[Order, ...]
    if "." in example:
        customary = ("dmy",)
    elif "-" in example:  # Only hyphens allow a short year first, as in 24-03-04.
        customary = _ORDERS
    else:
        customary = ("dmy", "mdy")
    return [order for order in even if order in customary] or even


def _first_year(midnights: Floats, first_year: int) -> int:
    """Return the earliest year that two digits stand for, moved back if the column runs through it.

    A column with both 68 and 69 runs through 1968, not 2068.
    """
    last_new_year = (date(first_year + 99, 1, 1) - EPOCH.date()).days * DAY
    if not (midnights >= last_new_year).any():
        return first_year
    moments = midnights[~np.isnan(midnights)].astype("M8[s]")
    years = set((moments.astype("M8[Y]").astype(int) + 1970).tolist())
    while {first_year, first_year + 99} <= years and len(years) < 100:
        years = (years - {first_year + 99}) | {first_year - 1}
        first_year -= 1
    return first_year


def _midnights(dates: EncodedTexts, order: Order, first_year: int) -> Floats:
    return dates.read(lambda text: _midnight(text, order, first_year))


def _midnight(text: str, order: Order, first_year: int) -> float:
    """Return a date's midnight in seconds from 1970, or NaN if the text is no date."""
    try:
        year, month, day = _year_month_day(text, order)
        full_year = first_year + (int(year) - first_year) % 100 if len(year) == 2 else int(year)
        found = date(full_year, MONTHS.get(month) or int(month), int(day))
    except (ValueError, OverflowError):
        return np.nan
    is_well_formed = len(year) in (2, 4) and len(day) <= 2 and (month in MONTHS or len(month) <= 2)
    return (found - EPOCH.date()).days * DAY if is_well_formed else np.nan


def _year_month_day(text: str, order: Order) -> tuple[str, str, str]:
    """Split a date into its year, month and day. Raise ValueError if it has no such fields."""
    if text.isdigit():
        return text[:4], text[4:6], text[6:]
    fields = _FIELDS(text)
    if _DAY_OF_YEAR(text):
        found = date(int(fields[0]), 1, 1) + timedelta(days=int(fields[1]) - 1)
        if found.year != int(fields[0]):
            raise ValueError(text)
        return fields[0], str(found.month), str(found.day)
    is_year_first = bool(fields) and len(fields[0]) == 4 and fields[0].isdigit()
    if len(fields) == 2:
        year, month = fields if is_year_first else fields[::-1]
        if len(year) != 4 and not (month in MONTHS and "-" in text):  # Excel writes Mar-24, but Mar 24 has no year.
            raise ValueError(text)
        if month[0] == "q":  # A quarter stands for its first month.
            month = str(3 * int(month[1:]) - 2)
        return year, month, "1"
    if not _IS_AMBIGUOUS(text) or not all(map(str.isdigit, fields)):
        # A full year in front, or a month's name, shows the order by itself.
        if is_year_first:
            order = "ymd"
        elif fields and fields[0] in MONTHS:
            order = "mdy"
        else:
            order = "dmy"
    named = dict(zip(order, fields, strict=True))
    return named["y"], named["m"], named["d"]
