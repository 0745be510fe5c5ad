"""What the rows of data in a sheet look like. Any other row is judged by how it differs from them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import Any

from mahal.tables import spelling

Row = Sequence[Any]

# Enough rows for a column's numbers to outvote a typing error or a row of names.
SAMPLE = 8


def text_of(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def text_at(row: Row, at: int) -> str:
    return text_of(row[at]) if at < len(row) else ""


def filled(row: Row) -> list[str]:
    return list(filter(None, map(text_of, row)))


def is_blank(row: Row) -> bool:
    return not any(map(text_of, row))


def is_comment(row: Row) -> bool:
    """`#1,2.5` and `#N/A,2.5` are data."""
    first = text_at(row, 0)
    return first.startswith(("# ", "##", "```")) or (first == "#" and len(row) == 1)


def pattern(label: str) -> str:
    """What `R-007` and `S-12` have in common, or two dates."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", label))


class Block:
    """Judged from the last of some rows, as a preamble may take up the first."""

    def __init__(self, rows: Sequence[Row], missing: Iterable[str]) -> None:
        self.missing = frozenset(text.casefold() for text in missing if spelling.kind(text) == "text")
        rows = [row for row in rows if not is_blank(row)]
        rows = [row for row in rows if not is_comment(row)][1:] or rows
        # Remarks may fill the second half. Then it takes three rows of numbers, as fewer may be details of a preamble.
        later, everything = rows[len(rows) // 2 :], self._last_with_numbers(rows)
        self.sample = self._last_with_numbers(later) or (everything if len(everything) > 2 else later[-SAMPLE:])
        columns = list(zip_longest(*self.sample))
        self.numeric = tuple(at for at, cells in enumerate(columns) if self._is_numeric(cells))
        self.used = [at for at, cells in enumerate(columns) if not is_blank(cells)]
        self.width = max(self.used, default=-1) + 1
        # The columns of dates or codes, and their patterns. A remark may be among the rows.
        self.codes: dict[int, set[str]] = {}
        for at in set(self.used) - set(self.numeric):
            found = [each for cell in columns[at] if "9" in (each := pattern(text_of(cell)))]
            if 4 * len(found) > 3 * len(self.sample):
                self.codes[at] = set(found)

    def kind(self, cell: object) -> str:
        return "missing" if self.missing and text_of(cell).casefold() in self.missing else spelling.kind(cell)

    def kinds(self, row: Row) -> list[str]:
        """Of the cells in the numeric columns."""
        return [self.kind(row[at]) if at < len(row) else "missing" for at in self.numeric]

    def is_data(self, row: Row) -> bool:
        if not self.numeric or len(row) <= self.numeric[-1] or not is_blank(row[: self.used[0]]):
            return False
        kinds = self.kinds(row)
        return "text" not in kinds and 2 * kinds.count("number") > len(kinds)

    def is_title(self, row: Row) -> bool:
        alone = len(filled(row)) == 1 and len(self.numeric) > 1 and "text" in map(self.kind, row)
        return alone or (is_comment(row) and not self.has_code(row))

    def has_code(self, row: Row) -> bool:
        """Whether it has a date or an id like those of the data."""
        return any(pattern(text_at(row, at)) in found for at, found in self.codes.items())

    def _last_with_numbers(self, rows: Sequence[Row]) -> list[Row]:
        found = (row for row in reversed(rows[-8 * SAMPLE :]) if "number" in map(self.kind, row))
        return list(islice(found, SAMPLE))

    def _is_numeric(self, cells: Row) -> bool:
        lead = 0.0  # Numbers count double, so that a typing error does not make a column text.
        for kind in map(self.kind, cells):
            lead += {"number": 1, "text": -0.5, "missing": 0}[kind]
            if lead >= 2:
                break
        return lead > 0
