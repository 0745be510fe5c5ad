"""Dates in text, and the order of day, month and year that a whole column settles."""

import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from mahal.arrays import Floats
from mahal.tables.times.parts import Part
from mahal.tables.times.values import DAY, EPOCH, Order, TimeSpelling, refuse_any

_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: at + 1 for at, name in enumerate(_NAMES.split()) for length in range(3, 10)}
_FIELDS = re.compile(r"q\d|\d+|[a-z]{3,}").findall
_HAS_ORDER = re.compile(r"\d\d?\D+\d\d?\D+\d+").fullmatch
_DAY_OF_YEAR = re.compile(r"(\d{4})[-/ ](\d{3})").fullmatch
_ORDERS: tuple[Order, ...] = "dmy", "mdy", "ymd"
# A wrong order turns days into months, which makes rows at least 14 times as uneven. Chance seldom gives 4.
_CLEARLY = 4


def read_dates(dates: Part, clock: Floats, has_halves: bool, known: TimeSpelling | None) -> tuple[Floats, TimeSpelling]:
    """Each row's midnight, NaN if it has no date. The clock only helps to tell the order."""
    spelling = known or TimeSpelling()
    ordered = list(filter(_HAS_ORDER, dates.texts))
    orders = (spelling.order,) if spelling.order else _ORDERS if ordered else _ORDERS[:1]
    has_date = dates.read(bool) > 0
    readings = {order: _midnights(dates, order, spelling.first_year) for order in orders}
    is_bad = {order: np.isnan(midnights) & has_date for order, midnights in readings.items()}
    possible = [order for order in orders if not is_bad[order].any()]
    if not possible:
        order = min(orders, key=lambda order: np.count_nonzero(is_bad[order]))
        named = "/".join({"d": "day", "m": "month", "y": "year"}[letter] for letter in order)
        like = f" as {named}, the order of the {'baseline' if spelling.order else 'other rows'}" if ordered else ""
        refuse_any(is_bad[order], f"which is not a date{like}. Correct it, or write the dates as 2024-03-04.")
    if spelling.lone_date and ordered:
        lone = {order: _midnight(spelling.lone_date, order, spelling.first_year) for order in possible}
        away = {order: np.nanmin(abs(readings[order] - lone[order])) for order in possible if not np.isnan(lone[order])}
        possible = [order for order in away if away[order] <= _CLEARLY * min(away.values())] or possible
    if len(possible) > 1:
        possible = _likeliest({order: readings[order] + clock for order in possible}, ordered[0])
    order = "mdy" if has_halves and "mdy" in possible else possible[0]
    if len(possible) > 1 and len(ordered) == 1 and (not known or known.lone_date == ordered[0]):
        # No order changes the spacing of one day's rows, so it can wait for the next date.
        return readings[order], replace(spelling, lone_date=ordered[0])
    for other in possible:
        refuse_any(
            has_date & (readings[other] != readings[order]),
            "and no row tells whether the day or the month comes first. Write the dates as 2024-03-04.",
        )
    if ordered and len(possible) == 1:
        spelling = replace(spelling, order=order, lone_date=None)
    if not known and (first_year := _first_year(readings[order], spelling.first_year)) != spelling.first_year:
        return _midnights(dates, order, first_year), replace(spelling, first_year=first_year)
    return readings[order], spelling


def names_a_day(text: str) -> bool:
    """Tell whether a date goes down to the day, rather than to a month or a quarter."""
    return text.isdigit() or len(_FIELDS(text)) == 3 or bool(_DAY_OF_YEAR(text))


def _likeliest(readings: dict[Order, Floats], example: str) -> list[Order]:
    """The orders with the most even rows. Among those, points mean day first, and only hyphens allow 24-03-04."""
    unevenness = {}
    for order, seconds in readings.items():
        steps = np.diff(np.unique(seconds[~np.isnan(seconds)]))
        unevenness[order] = steps.mean() / np.median(steps) if len(steps) else 1
    even = [order for order in readings if unevenness[order] < _CLEARLY * min(unevenness.values())]
    customary = ("dmy",) if "." in example else _ORDERS if "-" in example else ("dmy", "mdy")
    return [order for order in even if order in customary] or even


def _first_year(midnights: Floats, first_year: int) -> int:
    """A column with both 68 and 69 runs through 1968, not 2068."""
    if not (midnights >= (date(first_year + 99, 1, 1) - EPOCH.date()).days * DAY).any():
        return first_year
    years = set((midnights[~np.isnan(midnights)].astype("M8[s]").astype("M8[Y]").astype(int) + 1970).tolist())
    while {first_year, first_year + 99} <= years and len(years) < 100:
        years = (years - {first_year + 99}) | {first_year - 1}
        first_year -= 1
    return first_year


def _midnights(dates: Part, order: Order, first_year: int) -> Floats:
    return dates.read(lambda text: _midnight(text, order, first_year))


def _midnight(text: str, order: Order, first_year: int) -> float:
    """NaN if it is no date."""
    try:
        year, month, day = _year_month_day(text, order)
        full_year = first_year + (int(year) - first_year) % 100 if len(year) == 2 else int(year)
        found = date(full_year, MONTHS.get(month) or int(month), int(day))
    except (ValueError, OverflowError):
        return np.nan
    is_well_formed = len(year) in (2, 4) and len(day) <= 2 and (month in MONTHS or len(month) <= 2)
    return (found - EPOCH.date()).days * DAY if is_well_formed else np.nan


def _year_month_day(text: str, order: Order) -> tuple[str, str, str]:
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
        return year, str(3 * int(month[1:]) - 2) if month[0] == "q" else month, "1"
    if not _HAS_ORDER(text) or not all(map(str.isdigit, fields)):
        order = "ymd" if is_year_first else "mdy" if fields and fields[0] in MONTHS else "dmy"
    named = dict(zip(order, fields, strict=True))
    return named["y"], named["m"], named["d"]
