"""Word the cells and the reasons of the flagged rows that the report lists."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mahal.arrays import Indices
from mahal.explain.explanations import Cause
from mahal.explain.suspects import Suspect, in_full
from mahal.explain.wrong_numbers import suspect_cells
from mahal.report.findings import Findings
from mahal.report.modes import mode_of
from mahal.tables import cells
from mahal.text import legible

# The letters of a label or a word that a cell shows.
TEXT_ROOM = 40


class Cell(NamedTuple):
    """A cell's text, whether it is suspect, and what was probably meant, if that is plain."""

    text: str
    is_suspect: bool = False
    suggestion: str = ""


class FlaggedRow(NamedTuple):
    """The row at `position`, with its `cells` by column. A `stretch_reason` stands in place of its `causes`."""

    position: int
    cells: Mapping[str, Cell]
    causes: Sequence[Cause]
    stretch_reason: str | None
    mode: str


def flagged_rows(findings: Findings, rows: Indices, columns: Sequence[str]) -> Iterator[FlaggedRow]:
    """Yield the rows at these positions, with their cells in some columns of measurements or labels."""
    for explained in findings.scores.explained_in_batches(rows):
        suspects: dict[int, dict[str, Suspect]] = {}
        for each in suspect_cells(findings.rows, explained):
            suspects.setdefault(each.row, {})[each.column] = each
        for at, row in enumerate(explained.rows.tolist()):
            own = suspects.get(row, {})
            shown = {name: _cell(findings, row, name, own.get(name)) for name in columns}
            causes = [_with_suggestion(cause, own[cause.name]) for cause in explained.causes(at) if cause.name in own]
            stretch_reason = explained.reason(at) if explained.stretches[at, 0] >= 0 else None
            yield FlaggedRow(row, shown, causes, stretch_reason, mode_of(findings, row))


def _with_suggestion(cause: Cause, suspect: Suspect) -> Cause:
    return cause if suspect.suggestion is None else cause._replace(words=suspect.detail)


def _cell(findings: Findings, row: int, column: str, suspect: Suspect | None) -> Cell:
    if suspect:
        return Cell(_text(suspect.value), True, "" if suspect.suggestion is None else _text(suspect.suggestion))
    features, table = findings.scores.features, findings.scores.table
    if column in features:
        return Cell(_text(findings.values.item(row, features.index(column))))
    at = table.find(column) if table else None
    return Cell("" if table is None or at is None else _text(next(cells(table.columns[at][row : row + 1]))))


def _text(value: object) -> str:
    if isinstance(value, float):
        return "missing" if np.isnan(value) else in_full(value).replace(",", "")
    return "missing" if value is None else legible(str(value), TEXT_ROOM)
