"""Cut times in text into a date, the fields of a clock and a zone.

Each of those has few distinct values, which are read once each.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mahal.arrays import Floats, Indices
from mahal.tables import spelling
from mahal.tables.columns import arrow_array
from mahal.tables.times.values import HOUR, refuse_any

_FIELD, _GAP = r"(?:\d{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})", r"[-/., ]{1,3}"
_DATE = rf"\d{{8}}|\d{{1,5}} days?|\d{{4}}[- ]?q\d|q\d[- ]\d{{4}}|{_FIELD}(?:{_GAP}{_FIELD}){{1,2}}"
_CELL = re.compile(
    r"\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}[., ]{1,3})?"
    rf"(?:(?P<date>{_DATE})"
    # A date may be the start of a week as pandas writes it, or have a zone and no clock, as in XML Schema.
    r"(?:\.?$|/\d{4}-\d\d-\d\d$|(?=z|\+)|t|\.? at | - |(?<=\d{4}):|[-_., ] ?))?"
    r"(?:(?P<hour>\d{3,4}(?=:)|\d{1,2})(?:(?P<mark>[-:.h]?)(?P<minute>\d\d)"
    r"(?:(?P=mark)(?P<second>\d\d)"
    r"(?:(?:[.,]|:(?=\d{3}))(?P<fraction>\d{1,12}))?)?)?"  # 13:05:00:5 may have 5 or 500 milliseconds.
    r" ?(?P<am_pm>[ap](?:\.?m\.?|\b))?)?"
    r"(?: ?(?P<zone>(?:gmt|utc)?[-+]\d\d?(?::?\d\d)?(?: [a-z]{3,5})?|[a-z]{1,4})"
    r"(?: ?[(\[][a-z][-+\w/ ]{1,50}[)\]])?)?"  # A zone's name in brackets is not read, so it needs an offset.
    r"(?(hour)(?: (?P<year>\d{4}))?)\]?",
    re.ASCII,
)
# The zones of RFC 2822 and of Europe, in hours east of UTC.
_ZONES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?(?!\d)").search
# T13-05 is 13:00 at five hours west in ISO 8601, and 13:05 in a file's name.
_MINUTES_OR_OFFSET = "0t00-00"
_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")


class EncodedTexts(NamedTuple):
    """Holds a column of text as its distinct texts, and each row's position among them. An absent text is ""."""

    texts: list[str]
    codes: Indices

    def read(self, value: Callable[[str], float]) -> Floats:
        """Apply `value` once to each distinct text, and return the results for all rows, of shape (rows,)."""
        return np.array(list(map(value, self.texts)), np.float64)[self.codes]


class TimeFields(NamedTuple):
    """Holds the date, the clock and the zone of every cell. The arrays have the shape (rows,)."""

    date: EncodedTexts
    # Seconds from midnight, NaN where a cell has no clock.
    clock: Floats
    # Seconds east of UTC, or None if no cell names a zone.
    offsets: Floats | None
    has_am_pm: bool


def split_times(texts: pa.Array) -> TimeFields:
    """Split lower-case times into their parts.

    Cells that differ only in their digits have one shape, which is matched once.
    """
    valid, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    zeroed = pa.py_buffer(data.to_pybytes().translate(_AS_ZEROS))
    shapes = distinct(pa.Array.from_buffers(pa.string(), len(texts), [valid, offsets, zeroed], offset=texts.offset))
    # Where each group of the pattern starts and ends, in each shape.
    spans = np.zeros((_CELL.groups, len(shapes.texts), 2), np.int32)
    for at, shape in enumerate(shapes.texts):
        if spelling.is_missing(shape):
            continue
        found = None if shape.endswith(_MINUTES_OR_OFFSET) else _CELL.fullmatch(shape)
        if not found or not (found["date"] or found["minute"] or found["am_pm"]):
            refuse_any(shapes.codes == at)
        else:
            spans[:, at] = np.maximum([found.span(group + 1) for group in range(_CELL.groups)], 0)
    parts = {name: _cut(data, starts, shapes.codes, spans[group - 1]) for name, group in _CELL.groupindex.items()}
    dates = _with_year(parts["date"], parts["year"])
    return TimeFields(dates, _clock(parts), _offsets(parts["zone"]), has_am_pm=any(parts["am_pm"].texts))


def distinct(texts: pa.Array) -> EncodedTexts:
    encoded = texts.dictionary_encode(null_encoding="encode")
    codes = np.from_dlpack(encoded.indices).astype(np.intp)
    return EncodedTexts([text or "" for text in encoded.dictionary.to_pylist()], codes)


def _cut(data: pa.Buffer, starts: NDArray[np.int32], shapes: Indices, span: NDArray[np.int32]) -> EncodedTexts:
    """Cut one part out of every cell. `span`, of shape (shapes, 2), says where it lies in a cell of each shape.

    Arrow slices every cell alike, so the text is given new bounds instead, in which every second string is wanted.
    """
    if not span.any():
        return EncodedTexts([""], np.zeros(len(shapes), np.intp))
    bounds = span.take(shapes, axis=0) + starts[:-1, None]
    pieces = pa.Array.from_buffers(pa.string(), bounds.size - 1, [None, pa.py_buffer(bounds), data])
    return distinct(pieces.take(arrow_array(np.arange(0, bounds.size, 2))))


def _with_year(date: EncodedTexts, year: EncodedTexts) -> EncodedTexts:
    """Join to the dates a year that comes after the clock, where C's `ctime` puts it."""
    if not any(year.texts):
        return date
    pairs, codes = np.unique(date.codes.astype(np.intp) * len(year.texts) + year.codes, return_inverse=True)
    dates, years = np.divmod(pairs, len(year.texts))
    return EncodedTexts([f"{date.texts[d]} {year.texts[y]}".strip() for d, y in zip(dates, years, strict=True)], codes)


def _clock(parts: dict[str, EncodedTexts]) -> Floats:
    """Return the seconds from midnight, of shape (rows,), with NaN where a cell has no clock."""
    hour = parts["hour"].read(lambda text: float(text or "nan"))
    minute, second = (parts[name].read(lambda text: float(text or 0)) for name in ("minute", "second"))
    is_bad = (minute > 59) | (second > 60)  # 60 is a leap second.
    if any(parts["am_pm"].texts):
        pm_hours = parts["am_pm"].read(lambda text: 12 * (text[0] == "p") if text else np.nan)
        is_bad |= (hour > 12) & (pm_hours == 0)
        hour = np.where(np.isnan(pm_hours) | (hour > 12), hour, hour % 12 + pm_hours)
    refuse_any(is_bad)
    fraction = parts["fraction"].read(lambda text: float(f"0.{text}"))
    return hour * HOUR + minute * 60 + second + fraction


def _offsets(zones: EncodedTexts) -> Floats | None:
    if not any(zones.texts):
        return None
    offsets = zones.read(offset_of)
    refuse_any(np.isnan(offsets), "whose time zone is not known. Write it as an offset, such as +01:00.")
    return offsets


def offset_of(zone: str) -> float:
    """Return a zone's seconds east of UTC, which is 0 for no zone and NaN for an unknown one."""
    found = _OFFSET(zone)
    if not found:
        return _ZONES.get(zone, np.nan) * HOUR if zone else 0
    sign = -1 if found[1] == "-" else 1
    hours = int(found[2])
    minutes = int(found[3] or 0)
    return sign * (hours * HOUR + minutes * 60) if hours < 24 and minutes < 60 else np.nan
