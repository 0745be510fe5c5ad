"""Recognize the rows below a block of data: totals, remarks and empty rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mahal.errors import UnusableDataError
from mahal.notes import Note
from mahal.tables.block import Row, filled, is_blank, is_comment, text_at, text_of
from mahal.tables.layout import Layout
from mahal.tables.numbers import read_numbers
from mahal.tables.summaries import count_summaries
from mahal.tables.table import Table

# The footer is judged from this many filled rows.
TAIL = 40

_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|average|avg|mean|summe|gesamt|insgesamt|somme|totale|totaal|suma|"
    r"итого|合计|总计|合計|합계)(?: ?:| \(.*\))?",
    re.IGNORECASE,
)
# These may well be names, so they count only in the few rows below a total or a mean.
_STATISTIC = re.compile(r"(?i)(?:min(?:imum)?|max(?:imum)?|median|count|n|sd|st(?:andar)?d\.? ?(?:dev\w*\.?)?):?")


@dataclass(frozen=True)
class Footer:
    """Says where the footer starts among the last `rows` of a sheet.

    If it is `in_doubt`, the row at `start` may be data with an id such as `Sum`.
    """

    rows: Sequence[Row]
    start: int
    in_doubt: bool = False

    @property
    def notes(self) -> tuple[Note, ...]:
        count = sum(not is_blank(row) for row in self.rows[self.start :])
        finding = f"Rows of totals or remarks below the data are skipped: {count}."
        return (Note("skipped_rows", finding, n_rows=count),) if count else ()

    def settled(self, above: Table, layout: Layout) -> "Footer":
        """Return the footer as the numbers show it: without a row in doubt, or with summaries that no word names."""
        if self.in_doubt and not _sums_up(self.rows[self.start], above, layout):
            return Footer(self.rows, self.start + 1)
        filled_rows = [at for at, row in enumerate(self.rows[: self.start]) if not is_blank(row)]
        n_summaries = 0 if layout.one_column else count_summaries(above, layout.block.numeric)
        return Footer(self.rows, filled_rows[-n_summaries]) if 0 < n_summaries <= len(filled_rows) else self


def find_footer(tail: Sequence[Row], layout: Layout) -> Footer:
    """Find the footer among the last rows of a sheet."""
    end = len(tail)
    while end and (is_blank(tail[end - 1]) or _is_footer(tail[end - 1], tail[: end - 1], layout)):
        end -= 1
    totals = [at for at in range(end, len(tail)) if _summary_column(tail[at], layout) is not None]
    in_doubt = totals == [end] and _may_be_data(tail[end], tail[:end], layout)
    return Footer(tail, end, in_doubt)


def _summary_column(row: Row, layout: Layout) -> int | None:
    """Return the position of a word such as "Total" if that is the row's only text, and else None."""
    words = [at for at, cell in enumerate(row) if layout.block.kind(cell) == "text"]
    return words[0] if len(words) == 1 and _SUMMARY.fullmatch(text_of(row[words[0]])) else None


def _may_be_data(row: Row, above: Sequence[Row], layout: Layout) -> bool:
    """Tell whether a row like a total is as full as the others, with a plain word in a column of ids."""
    at = _summary_column(row, layout) or 0
    ids = [text_at(other, at) for other in above if not is_blank(other)]
    is_id = text_of(row[at]).isalpha() and len(set(ids)) == len(ids)
    return is_id and bool(above) and len(filled(row)) >= len(filled(above[-1])) > 1


def _sums_up(row: Row, above: Table, layout: Layout) -> bool:
    """Tell whether a row holds totals or means of the table above it.

    One sum is proof. A mean is also a likely value for data, so it takes more evidence.
    """
    own = Table.from_columns([[row[at] if at < len(row) else None] for at in range(layout.width)], None)
    own.decimal = above.decimal
    cell = np.empty(1)
    values = np.empty(above.n_rows)
    are_means = []
    are_far = []
    for at in (at for at in layout.block.numeric if at < layout.width):
        try:
            read_numbers(own, at, cell)
            read_numbers(above, at, values)
        except UnusableDataError:  # Only a column that is used may cause a refusal.
            continue
        finite = values[np.isfinite(values)]
        if np.isfinite(cell[0]) and finite.any():
            # The total is rounded to its last digit, and may be that of the cells before they were rounded.
            decimals = np.format_float_positional(cell[0], precision=6).partition(".")[2]
            last_place = 10.0 ** -len(decimals)
            with np.errstate(all="ignore"):
                if abs(cell[0] - finite.sum()) <= last_place / 2 + 1e-3 * abs(cell[0]):
                    return True
                are_far.append(abs(cell[0] - finite.mean()) > 2 * np.ptp(finite) + last_place)
                are_means.append(abs(cell[0] - finite.mean()) <= last_place)
    if 2 * sum(are_far) > len(are_far):  # A total that is out of date, as after rows were filtered.
        return True
    if not are_means:
        return True
    label = text_at(row, _summary_column(row, layout) or 0)
    if label.lower().startswith(("av", "mean")):
        return any(are_means)
    return len(are_means) > 1 and all(are_means)


def _is_footer(row: Row, above: Sequence[Row], layout: Layout) -> bool:
    """Tell whether a row is a comment, a total, a statistic or a remark, given the rows above it."""
    block = layout.block
    if is_comment(row):
        return not (block.is_data(row) and len(row) == layout.width)
    if not block.numeric or "text" not in map(block.kind, row):
        return False
    earlier = [other for other in above if not is_blank(other)]
    at = _summary_column(row, layout)
    if at is not None:
        # A label that the rows above have too is a category.
        return len(earlier) > 1 and not any(text_of(row[at]) in map(text_of, other) for other in earlier)
    if _STATISTIC.fullmatch(filled(row)[0]) and any(_summary_column(other, layout) is not None for other in above[-6:]):
        return True
    if layout.one_column or not earlier or block.is_data(row):
        return False
    return _is_remark(row, above, layout)


def _is_remark(row: Row, above: Sequence[Row], layout: Layout) -> bool:
    """Tell a remark from a row of data that has gaps or typing errors."""
    block = layout.block
    last = next((at for at in reversed(range(len(above))) if block.is_data(above[at])), len(above))
    # A row is apart if an empty row or another part of the footer lies between it and the last row of data.
    is_apart = last + 1 < len(above) and (
        any(map(is_blank, above[last:])) or _is_footer(above[last + 1], above[: last + 1], layout)
    )
    is_short = len(row) < layout.fewest_cells
    first = next(at for at, cell in enumerate(row) if text_of(cell))
    label = text_of(row[first])
    labels = [text_at(other, first) for other in above[: last + 1]]
    is_keyed = ":" in label and not any(":" in other for other in labels)
    if "number" in block.kinds(row):  # As in `Rows:,50`.
        is_pair = len(filled(row)) == 2 and not block.has_code(row)
        is_unlike_data = is_apart and (is_short or bool(block.codes))
        return is_pair and (is_keyed or is_unlike_data)
    if len(filled(row)) == 1 and (is_apart or len(row) < layout.width):
        return True
    # A row of data with no values still has a label like those above it.
    is_prose = len(label.split()) > 1 + max((len(other.split()) for other in labels), default=0)
    is_misplaced = len(filled(row)) == 1 and (first in block.codes or (first in block.numeric and " " in label))
    return not block.has_code(row) and (is_apart or is_short or is_keyed or is_prose or is_misplaced)
