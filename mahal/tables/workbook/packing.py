"""Pack the cells of a sheet that is not compact into one that is, and put their values back in their places."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

from mahal.errors import TooLargeError
from mahal.tables.workbook import markup
from mahal.tables.workbook.archive import Book
from mahal.tables.workbook.time_formats import DATE
from mahal.tables.workbook.values import escaped, plain, text_element

_WIDTH = 256
# Strict Open XML has times in ISO 8601. A cell has no zone, and is exact to a millisecond.
_ISO_DURATION = re.compile(r"PT(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d+)?)S)?")
_ISO_EXCESS = re.compile(r"^T|(?<=\.\d{3})\d+|Z$")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# The last day of the year 9999, past which a spreadsheet shows no time.
_MOST_DAYS = 2_958_465
# A value that calamine would misread.
_Exact = float | str | timedelta


class PackedSheet:
    """Holds a sheet's cells side by side in the slots of `xml`, and remembers where each of them belongs."""

    def __init__(self, sheet: bytes, book: Book) -> None:
        self._book = book
        self._n_slots = 0
        # For each row that has values: their columns, and their slots.
        self._columns: dict[int, array[int]] = defaultdict(partial(array, "i"))
        self._slots: dict[int, array[int]] = defaultdict(partial(array, "i"))
        self._exact: dict[int, _Exact] = {}  # By their slots.
        cells = self._packed_cells(sheet)
        rows = (f"<row>{row}</row>".encode() for row in iter(lambda: "".join(islice(cells, _WIDTH)), ""))
        self.xml = b"".join([b"<worksheet><sheetData>", *rows, b"</sheetData></worksheet>"])
        self._check_span()

    def unpacked(self, packed_rows: Iterable[list[Any]], is_verbatim: bool) -> Iterator[tuple[int, list[Any]]]:
        """Yield the sheet's own rows that have values with their numbers, given the rows that were read from `xml`."""
        values = list(chain.from_iterable(islice(chain(row, repeat(None)), _WIDTH) for row in packed_rows))
        values += [None] * (self._n_slots - len(values))
        for slot, value in self._exact.items():
            values[slot] = plain(value, is_verbatim)
        self._check_text(values)
        for number, slots in sorted(self._slots.items()):
            cells = zip(self._columns[number], slots, strict=True)
            by_column = {column: values[slot] for column, slot in cells if values[slot] is not None}
            yield number, list(map(by_column.get, range(max(by_column, default=-1) + 1)))

    def _packed_cells(self, sheet: bytes) -> Iterator[str]:
        """Yield the XML of each slot. A shared string gets only one, so that calamine copies it only once."""
        shared_slots: dict[int, int] = {}
        for row, column, cell in markup.cells(sheet):
            text = markup.saved_value(cell)
            if not text:
                continue
            kind = cell.get("t", "n")
            slot = shared_slots.setdefault(self._string_index(text), self._n_slots) if kind == "s" else self._n_slots
            self._columns[row].append(column)
            self._slots[row].append(slot)
            style = int(cell.get("s") or 0)
            if (value := self._exact_value(kind, style, text)) is not None:
                self._exact[slot] = value
            if slot == self._n_slots:
                self._n_slots += 1
                yield _cell_element(kind, style, text) if value is None else "<c/>"

    def _exact_value(self, kind: str, style: int, text: str) -> _Exact | None:
        """Return a cell's value if calamine would misread it."""
        if kind == "d":
            return _iso_value(text)
        if kind != "n":
            return None
        if len(text) >= markup.LONG_INTEGER_DIGITS and text.removeprefix("-").isdecimal():
            return int(text)
        if style not in self._book.time_styles:
            return None
        days = float(text)
        if abs(days) > _MOST_DAYS:
            return days
        return _early_date(days, self._book) if days < 0 and self._book.time_styles[style] == DATE else None

    def _string_index(self, text: str) -> int:
        """Return the position of a shared string. calamine would take many wrong ones for the first."""
        index = int(text)
        if not 0 <= index < len(self._book.strings):
            raise ValueError("a cell refers to a text that is not there")
        return index

    def _check_span(self) -> None:
        """Raise if the rows, with the empty cells to the left of their last ones, are too many or too long."""
        most = self._book.limits.max_cells
        if not all(0 <= row < markup.MOST_ROWS for row in self._columns):
            raise TooLargeError(f"The sheet has cells outside Excel's {markup.MOST_ROWS:,} rows. Delete them.")
        if sum(max(columns) + 1 for columns in self._columns.values()) > most:
            raise TooLargeError(f"The sheet spans over {most:,} cells. Delete the unused ones.")

    def _check_text(self, values: list[Any]) -> None:
        """Raise if long texts are repeated so often that the table would be far larger than the file."""
        lengths = [len(value) if isinstance(value, str) else 0 for value in values]
        size = sum(map(lengths.__getitem__, chain.from_iterable(self._slots.values())))
        self._book.limits.check_expansion(self._book.n_bytes, size, "The text of the workbook's cells")


def _iso_value(text: str) -> _Exact | None:
    """Return a duration, which calamine would leave as text, or a day, which would get a time."""
    if duration := _ISO_DURATION.fullmatch(text):
        hours, minutes, seconds = map(float, duration.groups("0"))
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return text if _ISO_DAY.fullmatch(text) else None


def _early_date(days: float, book: Book) -> _Exact:
    """Spell a date before the book's first day, of which calamine would keep only the time. Before year 1 is none."""
    epoch = datetime(1904, 1, 1) if book.counts_from_1904 else datetime(1899, 12, 30)
    since = timedelta(milliseconds=round(timedelta(days) / timedelta(milliseconds=1)))
    return str(epoch + since) if since >= datetime.min - epoch else days


def _cell_element(kind: str, style: int, text: str) -> str:
    """Return the XML of a cell. It states no position, and so follows the one before."""
    if kind == "d":
        text = _ISO_EXCESS.sub("", text)
    value = f"<is>{text_element(text)}</is>" if kind == "inlineStr" else f"<v>{escaped(text)}</v>"
    return f'<c t="{escaped(kind)}" s="{style}">{value}</c>'
