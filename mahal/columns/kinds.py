"""Tell why a column is not a feature: it is text or empty, or it counts, identifies or dates the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mahal.errors import listed, quoted
from mahal.notes import Note
from mahal.tables.columns import Floats, is_categorical, is_text
from mahal.tables.names import shortened
from mahal.tables.numbers import holds_numbers
from mahal.tables.table import Table

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_IDENTIFIER = re.compile(r"(.* )?(id|uuid|guid)|id .*|row ?(id|names?)|unnamed \d+|index level \d+")
_COUNTER = re.compile(
    r"|n|i|\d|level \d|(.* )?(no|nr|num|number|index|idx|seq|sequence)"
    r"|row|line|record|key|obs|observation|case|sample|reading|serial|counter|step|run|item|entry"
    r"|rec|recno|recnum|rn|scan|sweep|frame|tick|packet|point|cycle|trial"
)
_TIMESTAMP = re.compile(
    r"(.* )?(time ?stamp|date|datetime|datum|yyyymmdd|epoch|ts)( .*)?|(created|updated)( at)?|.*ed at"
)
_CLOCK = re.compile(r"t|(unix |elapsed )?time( \w{1,7})?|elapsed|unixtime|x value|year|month|week|day")
_ANY_ROW_LABEL = re.compile("|".join(each.pattern for each in (_IDENTIFIER, _COUNTER, _TIMESTAMP, _CLOCK)))


@dataclass(frozen=True)
class Reason:
    """Why a column is set aside.

    `code` becomes that of the note, and `predicate` continues the sentence "Column 'a' …". A `usable` column can still
    be made a feature with the option `features`.
    """

    code: str
    predicate: str
    usable: bool = False

    def note(self, names: Sequence[str]) -> Note:
        """Say that these columns are set aside for this reason."""
        subject = f"Column {quoted(names[0])}" if len(names) == 1 else f"Each of the columns {listed(names)}"
        remedy = "To use it, list it in {features=}." if self.usable else ""
        finding = f"{subject} {self.predicate} and is not used."
        return Note(self.code, finding, tuple(map(shortened, names)), remedy=remedy)


EMPTY = Reason("empty_column", "is empty")
DATE_PART = Reason("time_column", "is a part of a date or a time", usable=True)
TEXT = Reason("text_column", "holds text")


def reason_by_kind(table: Table, position: int) -> Reason | None:
    """Return why a column's type rules it out as a feature, or None if it holds numbers."""
    column = table.columns[position]
    if position in table.index:
        return Reason("index_column", "is taken for a row index", usable=True)
    if holds_numbers(column, table.missing):
        return None
    if not isinstance(column, pa.ChunkedArray) or is_text(column.type):
        return TEXT
    if is_categorical(column):
        return Reason("text_column", "holds categories", usable=True)
    if pa.types.is_temporal(column.type):
        return Reason("time_column", "holds dates or times")
    return Reason("text_column", "does not hold single numbers")


def reason_by_values(table: Table, position: int, values: Floats, n_bad: int) -> Reason | None:
    """Return why a column's name and (n,) values rule it out, or None. `n_bad` cells were not numbers."""
    name = table.names[position]
    if n_bad and (n_bad > np.count_nonzero(~np.isnan(values)) or _IDENTIFIER.fullmatch(words_of(name))):
        return TEXT
    if np.isnan(values[0]) and np.isnan(values).all():
        return EMPTY
    if position in table.nameless and np.isnan(values).mean() > 0.5:
        return Reason("empty_column", "has no name and few values", usable=True)
    return _reason_by_name(name, values)


def _reason_by_name(name: str, values: Floats) -> Reason | None:
    """Return a reason if the column identifies, counts or dates the rows.

    Both the name and the values must say so: a `time` that goes up and down is a duration.
    """
    words = "row" if name == "X" else words_of(name)  # R's name for an index that it has read back.
    if not _ANY_ROW_LABEL.fullmatch(words):
        return None
    values = values[np.isfinite(values)]
    is_whole = bool((values == np.rint(values)).all())
    if _IDENTIFIER.fullmatch(words):
        return Reason("index_column", "identifies the rows", usable=True) if is_whole else None
    if len(values) < 3:
        return None
    with np.errstate(over="ignore"):
        steps = np.diff(values)
    if _COUNTER.fullmatch(words):
        # A filtered file skips some numbers and a logger restarts, but a measurement seldom steps by exactly one.
        is_counter = is_whole and (steps > 0).mean() > 0.95 and np.median(steps) == 1
        return Reason("index_column", "counts the rows", usable=True) if is_counter else None
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    # From these values on, a number can be a spreadsheet's day or a Unix time.
    earliest_date = 20_000 if _TIMESTAMP.fullmatch(words) or words == "day" else 1e9
    is_date = values.min() > earliest_date
    return Reason("time_column", "holds dates or times", usable=True) if is_monotonic or is_date else None


def words_of(name: str) -> str:
    """Split a name into lower-case words, so that `startTime` and `START_TIME` both become `start time`."""
    return " ".join(_WORD_BREAK.sub(" ", name).lower().split())
