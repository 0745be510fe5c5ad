"""Write scores as a workbook, with sheets for the results, a summary, and a series' episodes."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, time
from typing import Any

import numpy as np

from mahal.report.episodes import episodes_of
from mahal.scores import Scores
from mahal.tables import folded
from mahal.tables.workbook.writing import Marks, NumberFormats, require_room, write_workbook
from mahal.text import legible

# Spreadsheets grow slow to open with more comments.
MOST_MARKS = 20_000
_ROWS = {"all": "All", "flagged": "The flagged ones", "normal": "Those that are not flagged, and any without a score"}


def workbook(scores: Scores) -> bytes:
    """Return the bytes of an xlsx file. Raise if the results do not fit on a sheet."""
    rows = range(scores.n_rows) if scores.rows is None else scores.rows.tolist()
    require_room(len(rows), len(scores.kept.names) if scores.kept else 1)  # Before any cell is made.
    columns = scores.row_columns("cells")
    names, values = zip(*((name, value) for name, value in _summary(scores) if value is not None), strict=True)
    sheets = {"Results": columns, "Summary": {"Item": names, "Value": values}}
    if scores.episodes is not None:
        sheets["Episodes"] = _episodes(scores)
    if scores.options.cells:
        numbers = {scores.row_word.replace(" ", "_"): [scores.row_number(each.row) for each in scores.suspects]}
        sheets["Cells"] = numbers | scores.cell_columns("cells")
    return write_workbook(sheets, _marks(scores, rows, columns), _number_formats(scores, rows, columns))


def _marks(scores: Scores, rows: Sequence[int], columns: Collection[str]) -> Marks:
    """Return the comment of each suspect cell that is among these rows and the kept columns."""
    if not scores.kept or scores.options.rows == "normal":
        return {}
    # A kept column is renamed if a result has its name.
    renamed = {folded(name): f"input_{name}" if f"input_{name}" in columns else name for name in scores.kept.names}
    places = {row: place for place, row in enumerate(rows)} if scores.rows is not None else {}
    return {
        (places.get(each.row, each.row), renamed[folded(each.column)]): legible(f"{each.column} is {each.detail}", 300)
        for each in scores.suspects[:MOST_MARKS]
        if folded(each.column) in renamed
    }


def _number_formats(scores: Scores, rows: Sequence[int], columns: Collection[str]) -> NumberFormats:
    """Return the formats that the kept cells of these rows had, if they came from a workbook."""
    table = scores.table
    if not (scores.kept and table and table.number_formats):
        return {}
    by_row = table.number_formats([scores.row_number(row) for row in rows])
    first = list(columns).index("distance") - len(scores.kept.positions)
    return {
        first + place: [formats.get(position) for formats in by_row]
        for place, position in enumerate(scores.kept.positions)
    }


def _episodes(scores: Scores) -> dict[str, Any]:
    """Return the columns of the sheet of all episodes. A row of an earlier batch has no number."""
    episodes = list(episodes_of(scores))
    times = scores.times

    def field(name: str) -> list[Any]:
        return [each.fields[name] for each in episodes]

    columns = {"group": field("group")} if scores.group is not None else {}
    columns["kind"] = field("kind")
    if times:
        columns |= {name: list(map(_time_cell, field(name))) for name in ("start", "end")}
        columns["duration" if times.spelling.kind == "number" else "seconds"] = [each.duration for each in episodes]
    columns |= {name: field(name) for name in ("n_flagged", "peak_distance", "reason", "open", "chance")}
    for name in "first", "last", "peak":
        rows = (each.row(name) for each in episodes)
        numbers = [None if row < 0 else scores.row_number(row) for row in rows]
        columns[f"{name}_{scores.row_word.replace(' ', '_')}"] = numbers
    return columns


def _time_cell(when: str | float | None) -> object:
    """Convert an episode's time to a cell's value. Excel has no time zones, so a time that has one stays text."""
    if not isinstance(when, str):
        return when
    moment = datetime.fromisoformat(when) if "T" in when else time.fromisoformat(when)
    return when if moment.tzinfo else moment


def _summary(scores: Scores) -> Iterator[tuple[str, Any]]:
    """Yield the items of the summary sheet. One that does not apply has the value None."""
    yield "Source", scores.options.source or None
    yield "Sheet", scores.table and scores.table.sheet
    yield "Rows in the table", scores.n_rows
    yield "Flagged", scores.n_outliers
    yield "Episodes", None if scores.episodes is None else len(scores.episodes)
    yield "Without a score", int(np.count_nonzero(~scores.is_scored)) or None
    is_cut = scores.options.rows == "flagged" and len(scores.outliers) < scores.n_outliers
    yield "Rows in the results", f"The farthest {len(scores.outliers):,}" if is_cut else _ROWS[scores.options.rows]
    yield "Model", scores.model_name
    yield "Version", scores.version
    yield "Method", "forecast errors" if scores.episodes is not None else scores.model and scores.model.method
    yield "Alpha", scores.alpha
    yield "Cutoff", scores.cutoff
    yield "Threshold", scores.threshold or "Each group's own"
    yield "Threshold of T²", scores.q_threshold and scores.threshold_squared
    yield "Threshold of Q", scores.q_threshold
    yield from (("Note", note.message) for note in scores.notes)
    yield from (("Labels checked", name) for name in (scores.model.categories if scores.model else ()))
    yield from (("Context", name) for name in (scores.model.context if scores.model else ()))
    yield from (("Feature", name) for name in scores.features)  # Last, as there may be thousands.
