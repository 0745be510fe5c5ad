"""Tell why a column is not a feature: it is text or empty, or it counts, identifies or dates the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mahal.errors import listed, quoted
from mahal.notes import Note
from mahal.tables.columns import Column, Floats, cells, is_categorical, is_text, may_be_spelled, sample_of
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
_NUMBERED_THING = re.compile(
    r"(order|flight|invoice|ticket|account|customer|patient|subject|respondent|store|product|part)( (no|nr|number))?"
    r"|(?!.* of )(.* )?(code|zip|zipcode|postcode|fips|sku|ean|upc|isbn|phone)"
)
# Such as PID, pollno or Kundennr. The few words that end so too and name a measurement are spared.
_LIKE_AN_ID = re.compile(r"(?i)(?!.*(aid|bid|acid|fluid|liquid|solid|lipid)$).+id|.{3,}(no|nr|nummer)")
# Fewer different values are more likely a degree or a count, as an `order` of 1 to 3 is.
FEWEST_NUMBERED = 20
LEAST_PADDED_SHARE, SHORTEST_CODE = 0.1, 4
_LEADING_ZERO = re.compile(r"0\d").match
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
CODES = Reason("text_column", "holds categories", usable=True)
ZERO_PADDED = Reason("index_column", "holds codes with leading zeros", usable=True)
_IDENTIFIES = Reason("index_column", "identifies the rows", usable=True)


def reason_by_kind(table: Table, position: int) -> Reason | None:
    """Return why a column's type rules it out as a feature, or None if it holds numbers."""
    column = table.columns[position]
    if position in table.index:
        return Reason("index_column", "is taken for a row index", usable=True)
    if _is_zero_padded(column):
        return ZERO_PADDED
    if holds_numbers(column, table.missing) or table.names[position] in table.units:
        return None
    if not isinstance(column, pa.ChunkedArray) or is_text(column.type):
        return TEXT
    if is_categorical(column):
        return CODES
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
    return _IDENTIFIES if _is_numbering(name, values) else _reason_by_name(name, values)


def _is_zero_padded(column: Column) -> bool:
    """Tell whether many cells are digits that were padded to one width. Short ones, as angles are, must not repeat."""
    texts = [cell.strip() for cell in sample_of(column) if isinstance(cell, str)] if may_be_spelled(column) else []
    digits = [text for text in texts if text.isdecimal()]
    n_padded = sum(bool(_LEADING_ZERO(text)) for text in digits)
    if len(set(map(len, digits))) != 1 or 2 * len(digits) <= len(texts) or n_padded <= LEAST_PADDED_SHARE * len(digits):
        return False
    return len(digits[0]) >= SHORTEST_CODE or len(set(map(str, cells(column)))) == len(column)


def _is_numbering(name: str, values: Floats) -> bool:
    """Tell whether whole numbers name things: the column is called after one, or like an id and they look like ids."""
    is_thing = _NUMBERED_THING.fullmatch(words_of(name))
    if not (is_thing or _LIKE_AN_ID.fullmatch(name)):
        return False
    values = values[np.isfinite(values)]
    n_different = len(np.unique(values))
    if n_different < FEWEST_NUMBERED or (values != np.rint(values)).any():
        return False
    # Ids differ, and are given out in order, or with few gaps, or with about one number of digits.
    is_given_out = (np.diff(values) > 0).all() or np.ptp(values) < 2 * len(values) or values.max() < 3 * values.min()
    return bool(is_thing or (n_different == len(values) and is_given_out))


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
        return _IDENTIFIES if is_whole else None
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
