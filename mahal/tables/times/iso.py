"""Read times the quick ways: from Arrow's own types, and from the plain ISO 8601 that Arrow casts to them."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mahal.arrays import Floats
from mahal.tables.columns import copy_numbers
from mahal.tables.times.parts import distinct, offset_of
from mahal.tables.times.values import DAY, BadTimeError, Kind, Times, TimeSpelling

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?").fullmatch
_CALENDAR = TimeSpelling()


def from_typed(column: pa.ChunkedArray) -> Times:
    """Read a column that has one of Arrow's types of date, time or duration."""
    kind: Kind = "clock" if pa.types.is_time(column.type) else "calendar"
    if pa.types.is_duration(column.type):
        kind = "number"
    seconds = _seconds(column)
    offsets = None
    if getattr(column.type, "tz", None):
        try:
            offsets = np.rint(_seconds(pc.local_timestamp(column)) - seconds)
        except pa.ArrowInvalid:
            raise BadTimeError(0, "whose time zone is not known here. Convert the column to UTC.") from None
    return Times(seconds, TimeSpelling(kind), offsets)


def from_iso(texts: pa.ChunkedArray) -> Times | None:
    """Read plain ISO 8601. Return None unless every cell is that, and all or none of them have a zone."""
    for zone in None, "UTC":
        try:
            texts[:64].cast(pa.timestamp("ns", zone))  # A failed cast still visits every cell.
            seconds = _seconds(texts.cast(pa.timestamp("ns", zone)))
        except pa.ArrowInvalid:
            continue
        if zone and pc.min(pc.binary_length(texts)).as_py() <= len("2024-03-04 13-05"):
            return None  # Arrow takes those minutes for an offset.
        return Times(seconds, _CALENDAR, _offsets(texts) if zone else None)
    return None


def from_one_iso(cell: object) -> Times | None:
    """Read one cell of ISO 8601, or return None. Streams send single rows, for which Arrow is slower."""
    if not (isinstance(cell, str) and _ISO(cell)):
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    offset = moment.utcoffset()
    if offset is None:
        return Times(np.array([moment.replace(tzinfo=UTC).timestamp()]), _CALENDAR)
    return Times(np.array([moment.timestamp()]), _CALENDAR, np.array([offset.total_seconds()]))


def _seconds(column: pa.ChunkedArray) -> Floats:
    kind = column.type
    counts = np.empty(len(column))
    copy_numbers(column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()), counts)
    return counts * DAY if kind == pa.date32() else counts / _PER_SECOND[getattr(kind, "unit", "ms")]


def _offsets(texts: pa.ChunkedArray) -> Floats:
    """Return each cell's seconds east of UTC, from its last six characters.

    An end such as `05.12Z` has many distinct values, so those with Z are not looked at.
    """
    ends = pc.binary_slice(texts.cast(pa.large_binary()), -6)
    ends = pc.if_else(pc.ends_with(ends, "Z"), pa.nulls(len(ends), ends.type), ends)
    return distinct(ends.combine_chunks().cast(pa.string())).read(offset_of)
