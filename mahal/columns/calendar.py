"""Columns that together spell a date or a time of day."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats


class Part(NamedTuple):
    """Its names in some European languages, its largest value, and the part that it divides."""

    names: str
    most: int
    divides: str = ""


PARTS = {
    "year": Part("year|yr|yy|yyyy|jahr|jaar|ann[ée]e|anno|a[ñn]i?o", 9999),
    "quarter": Part("quarter|qtr", 4, "year"),
    "week": Part("week|wk|woche|kw|semaine|semana", 53, "year"),
    "day of year": Part("doy|jday|yday|julian( day)?|day( of year)?", 366, "year"),
    "month": Part("month|mon|mo|mm|monat|maand|mois|mese?", 12, "year"),
    "day": Part("day( of month)?|dd|dy|da|[td]ag|jour|giorno|d[íi]a", 31, "month"),
    "hour": Part("hour|hr|hh|stunde|uur|heure|h?ora", 24, "day"),
    "minute": Part("minute|min|mn|mi|mm|minuto|minuut", 59, "hour"),
    "second": Part("second|sec|ss|sekunde|seconde|segundo", 61, "minute"),
}
_NAMED = {kind: re.compile(f"(?P<prefix>.*? )??({part.names})").fullmatch for kind, part in PARTS.items()}
# A whole date, which an hour may follow.
_DATE = re.compile("date|datum|fecha|yyyymmdd").fullmatch
_ANY_PART = re.compile(f"(.* )?({'|'.join(part.names for part in PARTS.values())})").fullmatch


def may_be_part(words: str) -> bool:
    return bool(_DATE(words) or _ANY_PART(words))


def date_parts(columns: Mapping[int, tuple[str, Floats | None]]) -> set[int]:
    """Of columns with their names' words and any numbers, those beside a neighbouring part with the same prefix.

    So `mm` alone is a length, and `rain mm` is one even beside `year`. Hours and minutes with a prefix of their own
    are a duration, unless that prefix has a day too.
    """
    found: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for at, (words, values) in columns.items():
        if _DATE(words):
            found["", "day"].add(at)
        elif values is not None and (values := values[~np.isnan(values)]).min(initial=0) >= 0:
            for kind, part in PARTS.items():
                is_whole = kind == "second" or (values == np.rint(values)).all()
                if (named := _NAMED[kind](words)) and is_whole and values.max(initial=0) <= part.most:
                    found[named["prefix"] or "", kind].add(at)
    pairs = (
        (own, found.get((prefix, PARTS[kind].divides)))
        for (prefix, kind), own in found.items()
        if not prefix or (prefix, "day") in found or (prefix, "year") in found
    )
    parts = {at for own, larger in pairs if larger and len(own | larger) > 1 for at in own | larger}
    return {at for at in parts if not _DATE(columns[at][0])}
