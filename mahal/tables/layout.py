"""Where the table is in a sheet of cells: below titles, names and units, and above totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Any

from mahal.errors import Place, UnusableDataError
from mahal.notes import Note
from mahal.tables import spelling
from mahal.tables.options import ReadOptions

Row = Sequence[Any]

# The layout is judged from this many rows at each end.
HEAD, TAIL = 120, 12

_UNIT = re.compile(
    r"[\[(].*[\])]|[^\s\d]\S{0,7}/\S{1,8}|[%‰°$€£].{0,3}|-|deg ?\w?|units?"
    r"|[kcmµμnMGh]?(?:m[23²³]?|g|s|[lL]|Pa|bar|V|A|Wh?|Hz|J|Nm?|B|mol)|[CFKht]"
    r"|(?i:psi|rpm|pp[mb]|db|sec|min|lbs?|ft|in|mph|mmhg|usd|eur|gbp|pcs|years?|days?|celsius)"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|average|avg|mean|summe|gesamt|insgesamt|somme|totale|totaal|suma|"
    r"итого|合计|总计|合計|합계)(?: ?:| \(.*\))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    """`start` is the first row of data. `names` is empty without a header, and has '' for a blank name."""

    start: int
    width: int
    names: tuple[str, ...]
    numeric: tuple[int, ...]
    # An empty line in a table of one column is a missing value.
    one_column: bool
    notes: tuple[Note, ...]

    @cached_property
    def fewest_cells(self) -> int:
        """A row may omit its last cells only if they are not numeric."""
        return max((at + 1 for at in self.numeric if at < self.width), default=0)


def ragged_row(number: int, n_cells: int, layout: Layout) -> UnusableDataError:
    return UnusableDataError(
        f"Row {number} has {n_cells:,} cells, but the table has {layout.width:,} columns. Give "
        "every row a cell for each column, and put quotes around cells that hold the delimiter.",
        [Place(number)],
    )


def text_of(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def is_blank(row: Row) -> bool:
    return not any(map(text_of, row))


def is_comment(row: Row) -> bool:
    """`#1,2.5` and `#N/A,2.5` are data."""
    first = text_of(row[0]) if row else ""
    return first.startswith(("# ", "##", "```")) or (first == "#" and len(row) == 1)


def find_layout(head: Sequence[Row], options: ReadOptions) -> Layout:
    filled = [at for at, row in enumerate(head) if not is_blank(row)]
    body = [head[at] for at in filled if not is_comment(head[at])]
    body = body[len(body) // 2 :][-8:]
    numeric = _numeric_columns(body)
    first = next((at for at in filled if _is_data(head[at], numeric)), len(head))
    header = _find_header(head, filled, first, numeric, options.header)

    if header is not None:
        below = [at for at in filled if at > header]
        units = [at for at in below[:1] if len(below) > 1 and _is_units(head[at], numeric, len(head[header]))]
        start = (units or [header])[0] + 1
    else:
        # Only titles are skipped. A row with a mistyped number is data, to be reported as such.
        start = next((at for at in filled if not _is_title(head[at], numeric)), len(head))
    rows = [head[at] for at in filled if at >= start and not is_comment(head[at])]
    names = [] if header is None else _names(head[header], rows)
    width = len(names) or max(map(len, rows[:1] or head), default=0)
    if options.columns:
        spare = not any(text_of(cell) for row in [names, *rows] for cell in row[len(options.columns) :])
        names = [*options.columns, *[""] * (width - len(options.columns) if spare else 0)]

    notes = []
    if skipped := sum(at < start and at != header for at in filled):
        notes.append(Note("skipped_rows", f"Rows of titles or units above the data are skipped: {skipped}."))
    if header is not None and header == first and options.header is None:
        notes.append(Note("header", "The first row is read as column names. If it is data, say header=false."))
    one_column = width == 1 or (len(numeric) == 1 and all(_n_filled(row) == 1 for row in rows))
    return Layout(start, width, tuple(names), numeric, one_column, tuple(notes))


def find_footer(tail: Sequence[Row], layout: Layout) -> tuple[int, tuple[Note, ...]]:
    """How many of the last rows are data. Below them are totals, remarks and empty rows."""
    end = len(tail)
    while end and (is_blank(last := tail[end - 1]) or is_comment(last) or _is_footer(last, tail[: end - 1], layout)):
        end -= 1
    skipped = [next(filter(None, map(text_of, row))) for row in tail[end:] if not is_blank(row)]
    message = f"Rows of totals or remarks below the data are skipped: {len(skipped)}."
    return end, (Note("skipped_rows", message),) if skipped else ()


def _n_filled(row: Row) -> int:
    return sum(bool(text_of(cell)) for cell in row)


def _kinds(row: Row, columns: Sequence[int]) -> list[str]:
    return [spelling.kind(row[at]) if at < len(row) else "missing" for at in columns]


def _numeric_columns(rows: Sequence[Row]) -> tuple[int, ...]:
    def is_numeric(cells: Sequence[Any]) -> bool:
        lead = 0.0  # Numbers count double, so that a typing error does not make a column text.
        for kind in map(spelling.kind, reversed(cells)):
            lead += {"number": 1, "text": -0.5, "missing": 0}[kind]
            if lead >= 2:
                break
        return lead > 0

    return tuple(at for at, cells in enumerate(zip_longest(*rows)) if is_numeric(cells))


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    kinds = _kinds(row, numeric)
    return "text" not in kinds and 2 * kinds.count("number") > len(kinds) and not is_comment(row)


def _is_title(row: Row, numeric: Sequence[int]) -> bool:
    alone = _n_filled(row) == 1 and len(numeric) > 1 and "text" in map(spelling.kind, row)
    return is_comment(row) or alone


def _find_header(
    head: Sequence[Row], filled: Sequence[int], first: int, numeric: Sequence[int], given: bool | None
) -> int | None:
    """The row above the data with the most names. Among equals, the first after the last gap."""
    if given is False or not filled:
        return None
    candidates = [at for at in filled if at < first and _may_be_header(head[at], numeric)]
    if not numeric:
        candidates = [at for at in candidates if at <= next(iter(filled[10:]), at)]
        return max(candidates, key=lambda at: _n_filled(head[at]), default=filled[0] if given else None)

    def merit(at: int) -> tuple[bool, int, int]:
        names = {text_of(cell) for cell in head[at] if _is_name(cell)}
        n_blank_above = at - filled.index(at)
        return not is_comment(head[at]), len(names), n_blank_above

    if candidates:
        best = max(candidates, key=merit)
        # Repeated names must not hand the header to the row of units below it.
        above = best - 1
        return above if above in candidates and _is_units_below(head[above], head[best]) else best
    rows = [at for at in filled if not _is_title(head[at], numeric)]
    if rows and (given or _is_numbered_header(head[rows[0]], [head[at] for at in rows[1:9]], numeric)):
        return rows[0]
    return None


def _is_name(cell: object) -> bool:
    """Not a date or a number, as the details above a table often are."""
    return any(character.isalpha() for character in text_of(cell))


def _is_units_below(above: Row, row: Row) -> bool:
    return _n_filled(above) >= _n_filled(row) and all(map(_UNIT.fullmatch, filter(None, map(text_of, row))))


def _may_be_header(row: Row, numeric: Sequence[int]) -> bool:
    if not numeric:
        return "text" in map(spelling.kind, row) and not is_comment(row)
    if is_comment(row) and not 1 < len(row) == numeric[-1] + 1:
        return False
    kinds = _kinds(row, numeric)
    if kinds.count("text") > kinds.count("number"):
        return (kinds[-1] == "text" and len(row) > 1) or not _is_title(row, numeric)
    # No name need stand above the only numeric column, if that is an index or the header is one cell short.
    names = row[1:] if numeric == (0,) and not text_of(row[0]) else row if len(row) == numeric[-1] > 1 else ()
    return bool(names) and all(map(_is_name, names))


def _is_numbered_header(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Years, or evenly spaced names such as wavelengths and pandas' 0, 1, 2, unlike the rows below."""

    def rising(cells: Row) -> list[int]:
        texts = [text_of(cell) for cell in cells if spelling.kind(cell) == "number"]
        numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 10]
        return numbers if len(numbers) == len(texts) > 1 and numbers == sorted(set(numbers)) else []

    numbers = rising(row) if below else []
    if not numbers:
        return False
    values = [text_of(other[at]) for other in below for at in numeric if at < len(other)]
    if all(_YEAR.fullmatch(str(number)) for number in numbers):
        return 4 * sum(_YEAR.fullmatch(text) is not None for text in values) < len(values)
    if len({b - a for a, b in pairwise(numbers)}) > 1 or all(map(rising, below)):
        return False
    fractions = 2 * sum("." in text or "," in text for text in values) > len(values)
    if numbers[:2] == [0, 1]:
        return fractions or not text_of(row[0]) or len(numbers) > 4
    return fractions and len(numbers) > 4


def _is_units(row: Row, numeric: Sequence[int], width: int) -> bool:
    kinds = _kinds(row, numeric)
    if not numeric or "number" in kinds:
        return False
    texts = [text_of(row[at]) for at in numeric if at < len(row)]
    if "text" not in kinds:
        # Dashes alone are missing values, unless the row also lacks the labels that data rows have.
        return set(texts) == {"-"} and _n_filled(row) == len(numeric) < width
    return kinds.count("text") > 1 or all(map(_UNIT.fullmatch, filter(None, texts)))


def _names(header: Row, rows: Sequence[Row]) -> list[str]:
    names = [text_of(cell) for cell in header]
    if is_comment(header):  # As NumPy writes a header.
        names[0] = names[0].lstrip("# ")
    if rows and all(len(row) == len(names) + 1 and text_of(row[-1]) for row in rows[:3]):
        # R writes no name, and no delimiter, above its row names.
        labels = [text_of(row[0]) for row in rows[:8]]
        counted = labels == [str(count + 1) for count in range(len(labels))]
        if len(rows) > 1 and (counted or all(map(_is_name, labels))):
            names.insert(0, "")
    return names


def _is_footer(row: Row, above: Sequence[Row], layout: Layout) -> bool:
    words = [text_of(cell) for cell in row if spelling.kind(cell) == "text"]
    if not words or not layout.numeric:
        return False
    earlier = [other for other in above if not is_blank(other)]
    if len(words) == 1 and _SUMMARY.fullmatch(words[0]):
        # A label that the rows above have too is a category.
        return len(earlier) > 1 and not any(words[0] in map(text_of, other) for other in earlier)
    apart = len(row) < layout.width or (len(earlier) < len(above) and any(map(is_blank, above[-3:])))
    return bool(earlier) and apart and _n_filled(row) == 1 and not layout.one_column
