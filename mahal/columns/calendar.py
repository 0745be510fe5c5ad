"""Find the columns that together spell a date or a time of day, such as `year`, `month` and `day`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats


class CalendarUnit(NamedTuple):
    """A unit of the calendar or the clock.

    `names` is a pattern for its names in some European languages, `most` is its largest value, and `divides` is the
    next larger unit.
    """

    names: str
    most: int
    divides: str = ""


CALENDAR_UNITS = {
    "year": CalendarUnit("year|yr|yy|yyyy|jahr|jaar|ann[ée]e|anno|a[ñn]i?o", 9999),
    "quarter": CalendarUnit("quarter|qtr", 4, "year"),
    "week": CalendarUnit("week|wk|woche|kw|semaine|semana", 53, "year"),
    "day of year": CalendarUnit("doy|jday|yday|julian( day)?|day( of year)?", 366, "year"),
    "month": CalendarUnit("month|mon|mo|mm|monat|maand|mois|mese?", 12, "year"),
    "day": CalendarUnit("day( of month)?|dd|dy|da|[td]ag|jour|giorno|d[íi]a", 31, "month"),
    "hour": CalendarUnit("hour|hr|hh|stunde|uur|heure|h?ora", 24, "day"),
    "minute": CalendarUnit("minute|min|mn|mi|mm|minuto|minuut", 59, "hour"),
    "second": CalendarUnit("second|sec|ss|sekunde|seconde|segundo", 61, "minute"),
}
_NAMED = {kind: re.compile(f"(?P<prefix>.*? )??({unit.names})").fullmatch for kind, unit in CALENDAR_UNITS.items()}
# A whole date, which an hour may follow.
_DATE = re.compile("date|datum|fecha|yyyymmdd").fullmatch
_ANY_PART = re.compile(f"(.* )?({'|'.join(unit.names for unit in CALENDAR_UNITS.values())})").fullmatch


def may_be_part(words: str) -> bool:
    """Return whether a column's name, as lower-case words, could be that of a date or of a part of one."""
    return bool(_DATE(words) or _ANY_PART(words))


def date_parts(columns: Mapping[int, tuple[str, Floats | None]]) -> set[int]:
    """Return the positions of the columns that are parts of a date or a time.

    `columns` maps a position to the words of the column's name and its (n,) values, or None if it holds no numbers.
    A part needs a column for a neighbouring unit, with the same prefix. So `mm` alone is a length, and `rain mm` is one
    even beside `year`. Hours and minutes with a prefix of their own are a duration, unless that prefix has a day too.
    """
    found: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for at, (words, values) in columns.items():
        for prefix, kind in _possible_units(words, values):
            found[prefix, kind].add(at)
    parts: set[int] = set()
    for (prefix, kind), positions in found.items():
        is_duration = prefix and (prefix, "day") not in found and (prefix, "year") not in found
        larger = found.get((prefix, CALENDAR_UNITS[kind].divides))
        # One column, such as `mm`, may match two units, and is not its own neighbour.
        if not is_duration and larger and len(positions | larger) > 1:
            parts |= positions | larger
    return {at for at in parts if not _DATE(columns[at][0])}


def _possible_units(words: str, values: Floats | None) -> Iterator[tuple[str, str]]:
    """Yield the name's prefix and the unit, for each unit that both a column's name and its values suit."""
    if _DATE(words):
        yield "", "day"
        return
    if values is None:
        return
    values = values[~np.isnan(values)]
    if values.min(initial=0) < 0:
        return
    is_whole = (values == np.rint(values)).all()
    for kind, unit in CALENDAR_UNITS.items():
        match = _NAMED[kind](words)
        if match and (is_whole or kind == "second") and values.max(initial=0) <= unit.most:
            yield match["prefix"] or "", kind
