"""Hold times that have been read, and what must be remembered to read later ones alike."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from mahal.arrays import Floats, Indices

HOUR, DAY = 3600, 86400
EPOCH = datetime(1970, 1, 1)
# The years 1 to 9999, which Python's dates span.
EARLIEST = (datetime.min - EPOCH).total_seconds()
LATEST = (datetime(9999, 12, 31, 23, 59, 59) - EPOCH).total_seconds()

Kind: TypeAlias = Literal["calendar", "clock", "number"]
Order: TypeAlias = Literal["dmy", "mdy", "ymd"]
Unit: TypeAlias = Literal["digits", "s", "ms", "us", "ns", "serial"]


@dataclass(frozen=True)
class TimeSpelling:
    """Records how a column writes its times, which a whole column settles and one row could not."""

    kind: Kind = "calendar"
    # The unit of dates that are numbers. `digits` is 20240304, and `serial` a spreadsheet's count of days.
    unit: Unit | None = None
    # The order of day, month and year in dates such as 03/04/2024.
    order: Order | None = None
    # The column's only date, if its order had to be guessed. The next date settles the order by lying near it.
    lone_date: str | None = None
    # The earliest year that two digits stand for, which is POSIX's unless the column runs through it.
    first_year: int = 1969
    # The zone that the caller named, in which times with no offset are read and whose wall clock cycles follow.
    zone: str | None = None


@dataclass(frozen=True)
class Times:
    """Holds a column of times as seconds. Every array has the shape (rows,)."""

    # Dates count from 1970 in UTC, and times of day from the first midnight. Plain numbers stay. NaN is missing.
    seconds: Floats
    spelling: TimeSpelling
    # Seconds east of UTC, if the column names a zone.
    offsets: Floats | None = None
    # In a column with no zone, how far the wall clock was ahead of `seconds` before it was put back in autumn.
    summer: Floats | None = None

    @property
    def is_calendar(self) -> bool:
        return self.spelling.kind == "calendar"

    @property
    def is_wall_clock(self) -> bool:
        """Tell whether the dates are what a local clock showed: they state no offset, and are no Unix times."""
        return self.offsets is None and self.spelling.unit in (None, "digits", "serial")

    @cached_property
    def local(self) -> Floats:
        """Return the seconds that the wall clock showed."""
        ahead = self.summer if self.offsets is None else self.offsets
        return self.seconds if ahead is None else self.seconds + ahead

    def texts(self, rows: Indices) -> list[str | float]:
        """Return these rows' times in ISO 8601, or as plain numbers. A missing time is NaN."""
        return [self._text(row) for row in rows]

    def _text(self, row: int) -> str | float:
        seconds = float(self.seconds[row])
        if self.spelling.kind == "number" or np.isnan(seconds):
            return int(seconds) if seconds.is_integer() and abs(seconds) < 2**53 else seconds
        ahead = self.summer if self.offsets is None else self.offsets
        offset = timedelta(seconds=0 if ahead is None else ahead[row])
        moment = EPOCH + (timedelta(seconds=seconds) + offset)
        if self.offsets is not None:
            moment = moment.replace(tzinfo=timezone(offset))
        digits = "milliseconds" if moment.microsecond and not moment.microsecond % 1000 else "auto"
        return (moment if self.is_calendar else moment.timetz()).isoformat(timespec=digits)


class BadTimeError(Exception):
    """Reports a cell that is no usable time. Its message continues "Column 'time' has 'x' in line 3, ..."."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def refuse_any(is_bad: np.ndarray, problem: str = "") -> None:
    """Raise `BadTimeError` for the first row that the mask of shape (rows,) marks, if any."""
    if is_bad.any():
        unreadable = "which is not a time like the others. Correct or empty it. A spelling such as 2024-03-04 13:05:00"
        raise BadTimeError(int(is_bad.argmax()), problem or f"{unreadable} is always read.")
