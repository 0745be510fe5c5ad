"""Preview a table: show how its columns were read, and guess which of them name, date and group the rows."""

import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from xml.etree import ElementTree

import numpy as np

from mahal.columns.categories import duration_units, repeating_labels
from mahal.columns.choosing import date_part_positions
from mahal.columns.curves import holds_curves
from mahal.columns.gathering import blank_named_codes
from mahal.columns.kinds import CODES, DATE_PART, TEXT, Reason, reason_by_kind, reason_by_values
from mahal.errors import MahalError, UnusableDataError
from mahal.explain.suspects import or_none
from mahal.fitting.features import choose_columns
from mahal.fitting.machines import machine_columns
from mahal.options import FitOptions, joined
from mahal.tables import Table, cells, read_times, time_columns
from mahal.tables.columns import sample_of
from mahal.tables.names import shortened
from mahal.tables.numbers import read_numbers

N_SHOWN = 5
# The example is the fullest of the first rows.
N_EXAMPLES = 20
# A column with some bad cells holds times if half of this many parts of it do.
N_PARTS = 16
# Ids and times stand near the start, and trying every column of a wide table would be slow.
N_CANDIDATES = 20
LONGEST_ID = 64
# Real ids have the odd repeat or gap, and a category has many.
DISTINCT_SHARE = 0.9
# A work budget: the first cells, which are searched for repeats.
N_NEIGHBOURS = 20_000


@dataclass(frozen=True)
class ColumnPreview:
    """One column's kind and its first cells.

    `kind` is measurement, label, text, time, index or empty. A fit measures the first kind and checks the second.
    On request it measures any `usable` column. `text` and `number` are its cell in a row that serves as an example.
    """

    name: str
    kind: str
    usable: bool
    cells: list[str]
    text: str
    number: float | None


@dataclass(frozen=True)
class Preview:
    """A table's columns, its workbook's sheets, and the likely values of the options `id` and `time`.

    `machines` is the likely `group_by` of a series, and with `holds_curves` the table is better transposed.
    """

    n_rows: int
    columns: list[ColumnPreview]
    sheets: list[str]
    id: str | None
    time: str | None
    machines: str | None
    holds_curves: bool


def preview(table: Table, verbatim: Table, file: bytes) -> Preview:
    """Describe a table, given also with its cells `verbatim`. It was read from `file`, which is within the limits."""
    parts = date_part_positions(table)
    table = replace(table, units=duration_units(table))
    reasons = dict.fromkeys(table.coded if len(table.coded) < len(table.names) else (), CODES)
    reasons |= dict.fromkeys(parts, DATE_PART)
    texts = [["" if cell is None else str(cell) for cell in cells(each[:N_EXAMPLES])] for each in verbatim.columns]
    n_blanks = [row.count("") for row in zip(*texts, strict=True)]
    example = int(np.argmin(n_blanks or [0]))
    columns = [_column(table, at, own, example, reasons.get(at)) for at, own in enumerate(texts)]
    labels = {
        at: each
        for at, each in enumerate(columns)
        if each.kind not in ("measurement", "empty") and at not in parts and table.names.count(each.name) == 1
    }
    candidates = list(islice(labels.items(), N_CANDIDATES))
    times = [each.name for _, each in candidates if each.kind != "index" and _holds_times(table, each.name)]
    columns = [replace(each, kind="time") if each.name in times else each for each in columns]
    distinct = [each.name for at, each in candidates if _looks_like_id(table, at)]
    # A time serves as the id only if nothing else does.
    likely_id = min(distinct, key=lambda name: name in times, default=None)
    sheets = _sheets(file) if table.line_word == "sheet row" else []
    time = _likely_time(table, times, distinct)
    machines = _likely_machines(table, time) if time else None
    return Preview(table.n_rows, columns, sheets, likely_id, time, machines, holds_curves(table))


def _column(table: Table, position: int, texts: list[str], example: int, reason: Reason | None) -> ColumnPreview:
    """Describe one column, whose first cells are spelled `texts`. `reason` is why it is no feature, if known."""
    shown = list(map(shortened, texts[:N_SHOWN]))
    number = None
    reason = reason or reason_by_kind(table, position)
    if (reason is None or reason.usable) and table.n_rows:
        with suppress(UnusableDataError):  # The cells are shown as they stand, and a fit says what is wrong.
            values = np.empty(table.n_rows)
            bad_rows = read_numbers(table, position, values).bad_cells
            values = blank_named_codes(values, table)
            number = or_none(values.item(example))
            reason = reason or reason_by_values(table, position, values, len(bad_rows))
            if reason is None:
                shown = [text if row in bad_rows else _number(values[row]) for row, text in enumerate(shown)]
    kind = reason.code.removesuffix("_column") if reason else "measurement"
    name = table.names[position]
    if reason in (TEXT, CODES) and repeating_labels(table, [name]):
        kind = "label"
    return ColumnPreview(
        name, kind, not reason or reason.usable, shown, shortened(texts[example]) if texts else "", number
    )


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.15g}"


def _looks_like_id(table: Table, position: int) -> bool:
    """Return whether a column's cells are short and nearly all different, as ids are."""
    sample = sample_of(table.columns[position])
    texts = {str(cell) for cell in sample if cell is not None and not isinstance(cell, list | dict | bytes)}
    if len(texts) <= DISTINCT_SHARE * len(sample) or max(map(len, texts)) > LONGEST_ID:
        return False
    # Spaced cells of a sorted category differ too, but its neighbours do not.
    neighbours = list(map(str, cells(table.columns[position][:N_NEIGHBOURS])))
    return len(set(neighbours)) > DISTINCT_SHARE * len(neighbours)


def _holds_times(table: Table, name: str) -> bool:
    """Tell whether a column holds times, if only in most parts. The fit of a series then names any bad cell."""
    names = tuple(time_columns(table, name))

    def can_read(rows: slice) -> bool:
        columns = [table.columns[at][rows] for at in table.require(names)]
        with suppress(UnusableDataError):
            read_times(replace(table, names=names, columns=columns, n_rows=len(columns[0])), name)
            return True
        return False

    if not table.n_rows:
        return False
    size = max(table.n_rows // N_PARTS, 1)
    parts = [slice(start, start + size) for start in range(0, table.n_rows, size)]
    return can_read(slice(None)) or 2 * sum(map(can_read, parts)) > len(parts)


def _likely_time(table: Table, times: list[str], distinct: list[str]) -> str | None:
    """Guess the option `time`. A date that repeats may have its time of day in the next column of times."""
    pair = ",".join(times[:2])
    is_split = len(times) > 1 and times[0] not in distinct and _holds_times(table, pair)
    return pair if is_split else next(iter(times), None)


def _likely_machines(table: Table, time: str) -> str | None:
    """Return the columns by which a fit would part the series, as the option `group_by` names them."""
    with suppress(MahalError):  # The fit says what is wrong.
        features = choose_columns(table, FitOptions(time=time)).features
        names = machine_columns(table, features, read_times(table, time))
        return names[0] if len(names) == 1 else joined(names) or None
    return None


def _sheets(file: bytes) -> list[str]:
    """Return the names of an xlsx file's sheets, or an empty list if they cannot be read."""
    try:
        with zipfile.ZipFile(io.BytesIO(file)) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        return []
    return [sheet.get("name", "") for sheet in book.iterfind("{*}sheets/{*}sheet")]
