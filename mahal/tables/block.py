"""Describe the rows of data in a sheet, so that any other row can be judged by how it differs from them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import Any

from mahal.tables import spelling

Row = Sequence[Any]

# Enough rows for a column's numbers to outvote a typing error or a row of names.
SAMPLE = 8


def text_of(cell: object) -> str:
    """Return a cell as text without surrounding spaces, which is "" for None."""
    return "" if cell is None else str(cell).strip()


def text_at(row: Row, at: int) -> str:
    """Return the text of a row's cell, or "" if the row is too short to have it."""
    return text_of(row[at]) if at < len(row) else ""


def filled(row: Row) -> list[str]:
    """Return the texts of the cells that are not blank."""
    return list(filter(None, map(text_of, row)))


def is_blank(row: Row) -> bool:
    """Tell whether a row has nothing but None and spaces."""
    for cell in row:  # noqa: SIM110
        # Spelling out a float would take most of the time.
        if cell is not None and (type(cell) is float or text_of(cell)):
            return False
    return True


def is_comment(row: Row) -> bool:
    """Tell whether a row is a comment or a Markdown fence. `#1,2.5` and `#N/A,2.5` are data."""
    first = text_at(row, 0)
    return first.startswith(("# ", "##", "```")) or (first == "#" and len(row) == 1)


def _shape_of(label: str) -> str:
    """Return a label's shape, with "a" for each run of letters and "9" for each run of digits.

    `R-007` and `S-12` have the same shape, and so do two dates.
    """
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", label))


class Block:
    """Describes the block of data in some rows of a sheet: which columns hold numbers, and which dates or ids.

    It is judged from the last of the rows, as a preamble may take up the first.
    """

    def __init__(self, rows: Sequence[Row], missing: Iterable[str]) -> None:
        # The words that the caller says are missing values.
        self.missing = frozenset(text.casefold() for text in missing if spelling.kind(text) == "text")
        self.sample = self._sample_of_data(rows)
        columns = list(zip_longest(*self.sample))
        # The positions of the numeric columns, and of all columns that are not blank.
        self.numeric = tuple(at for at, cells in enumerate(columns) if self._is_numeric(cells))
        self.used = [at for at, cells in enumerate(columns) if not is_blank(cells)]
        self.width = max(self.used, default=-1) + 1
        # The shapes of the cells in each column of dates or ids, by its position.
        self.codes: dict[int, set[str]] = {}
        for at in set(self.used) - set(self.numeric):
            shapes = [_shape_of(text_of(cell)) for cell in columns[at]]
            with_digits = [shape for shape in shapes if "9" in shape]
            if 4 * len(with_digits) > 3 * len(self.sample):  # Not all, as a remark may be among the rows.
                self.codes[at] = set(with_digits)

    def kind(self, cell: object) -> str:
        """Return whether a cell is a "number", "text" or "missing"."""
        return "missing" if self.missing and text_of(cell).casefold() in self.missing else spelling.kind(cell)

    def kinds(self, row: Row) -> list[str]:
        """Return the kinds of a row's cells in the numeric columns."""
        return [self.kind(row[at]) if at < len(row) else "missing" for at in self.numeric]

    def is_data(self, row: Row) -> bool:
        """Tell whether a row fits the block, with numbers in most numeric columns and text in none."""
        if not self.numeric or len(row) <= self.numeric[-1] or not is_blank(row[: self.used[0]]):
            return False
        kinds = self.kinds(row)
        return "text" not in kinds and 2 * kinds.count("number") > len(kinds)

    def is_title(self, row: Row) -> bool:
        """Tell whether a row is a lone text above several numeric columns, or a comment."""
        is_lone_text = len(filled(row)) == 1 and len(self.numeric) > 1 and "text" in map(self.kind, row)
        return is_lone_text or (is_comment(row) and not self.has_code(row))

    def has_code(self, row: Row) -> bool:
        """Tell whether a row has a date or an id like those of the data."""
        return any(_shape_of(text_at(row, at)) in found for at, found in self.codes.items())

    def _sample_of_data(self, rows: Sequence[Row]) -> list[Row]:
        """Return up to `SAMPLE` rows that are likely to be data."""
        rows = [row for row in rows if not is_blank(row)]
        rows = [row for row in rows if not is_comment(row)][1:] or rows  # The first may be the header.
        second_half = rows[len(rows) // 2 :]
        sample = self._last_with_numbers(second_half)
        if sample:
            return sample
        # Remarks may fill the second half. Then it takes three rows of numbers, as fewer may be details of a preamble.
        sample = self._last_with_numbers(rows)
        return sample if len(sample) > 2 else second_half[-SAMPLE:]

    def _last_with_numbers(self, rows: Sequence[Row]) -> list[Row]:
        """Return the last `SAMPLE` rows that have a number, from the bottom up."""
        found = (row for row in reversed(rows[-8 * SAMPLE :]) if "number" in map(self.kind, row))
        return list(islice(found, SAMPLE))

    def _is_numeric(self, cells: Row) -> bool:
        """Tell whether a column's numbers outvote its texts."""
        lead = 0.0  # Numbers count double, so that a typing error does not make a column text.
        for kind in map(self.kind, cells):
            lead += {"number": 1, "text": -0.5, "missing": 0}[kind]
            if lead >= 2:
                break
        return lead > 0
