"""Columns that together spell a date or a time of day."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats


class Part(NamedTuple):
    """Its names in English, German, French and Spanish, its largest value, and the part that it divides."""

    names: str
    most: int
    divides: str = ""


PARTS = {
    "year": Part("year|yr|yy|yyyy|jahr|ann[ée]e|a[ñn]i?o", 9999),
    "quarter": Part("quarter|qtr", 4, "year"),
    "week": Part("week|wk|woche|kw|semaine|semana", 53, "year"),
    "day of year": Part("doy|jday|yday|julian( day)?|day( of year)?", 366, "year"),
    "month": Part("month|mon|mo|mm|monat|mois|mes", 12, "year"),
    "day": Part("day( of month)?|dd|dy|da|tag|jour|d[íi]a", 31, "month"),
    "hour": Part("hour|hr|hh|stunde|heure|hora", 24, "day"),
    "minute": Part("minute|min|mn|mi|mm|minuto", 59, "hour"),
    "second": Part("second|sec|ss|sekunde|seconde|segundo", 60, "minute"),
}
# "Visits per month" is a measurement.
_NAMED = {kind: re.compile(f"(?!.*per )(.* )?({part.names})").fullmatch for kind, part in PARTS.items()}


def may_be_part(words: str) -> bool:
    return any(is_named(words) for is_named in _NAMED.values())


def date_parts(columns: Mapping[int, tuple[str, Floats]]) -> set[int]:
    """Of columns with their names' words, those that have a neighbouring part beside them: `mm` alone is a length."""
    found: dict[str, set[int]] = {kind: set() for kind in PARTS}
    for at, (words, values) in columns.items():
        values = values[~np.isnan(values)]
        if (values == np.rint(values)).all() and values.min(initial=0) >= 0:
            for kind, part in PARTS.items():
                if _NAMED[kind](words) and values.max(initial=0) <= part.most:
                    found[kind].add(at)
    found["day"] |= found["day of year"] if found["year"] else set()
    pairs = ((found[kind], found[part.divides]) for kind, part in PARTS.items() if part.divides)
    return {at for own, larger in pairs if own and larger and len(own | larger) > 1 for at in own | larger}
