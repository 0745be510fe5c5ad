"""Scores → a workbook: the results, and a summary."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mahal.scores import Scores
from mahal.tables.workbook_writing import require_room, write_workbook

_ROWS = {"all": "All", "flagged": "The flagged ones", "normal": "Those that are not flagged"}


def workbook(scores: Scores) -> bytes:
    rows, table = range(scores.n_rows) if scores.rows is None else scores.rows.tolist(), scores.table
    require_room(len(rows), len(scores.kept.names) if scores.kept else 1)  # Before any cell is made.
    lines = {table.line_word.replace(" ", "_"): list(map(table.line_of, rows))} if table and table.line_of else {}
    columns = scores.to_columns("cells", lines)
    if lines and scores.rows is not None:  # A person would take the first number for the one to look up.
        columns["row"] = columns.pop("row")
    names, values = zip(*((name, value) for name, value in _summary(scores) if value is not None), strict=True)
    return write_workbook({"Results": columns, "Summary": {"Item": names, "Value": values}})


def _summary(scores: Scores) -> Iterator[tuple[str, Any]]:
    yield "Rows in the table", scores.n_rows
    yield "Flagged", scores.n_outliers
    yield "Without a score", int(np.count_nonzero(~scores.is_scored)) or None
    is_cut = scores.options.rows == "flagged" and len(scores.outliers) < scores.n_outliers
    yield "Rows in the results", f"The farthest {len(scores.outliers):,}" if is_cut else _ROWS[scores.options.rows]
    yield "Model", scores.model_name
    yield "Version", scores.version
    yield "Method", scores.model.method if scores.model else None
    yield "Alpha", scores.alpha
    yield "Cutoff", scores.cutoff
    yield "Threshold", scores.threshold or "Each group's own"
    yield from (("Feature", name) for name in scores.features)
    yield from (("Note", note.message) for note in scores.notes)
