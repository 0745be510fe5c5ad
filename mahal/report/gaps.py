"""Account for the rows that have no score or lack cells, so that each is counted once.

The notes count them by group and by stage, where one row may appear in several.
"""

from collections.abc import Iterator

import numpy as np

from mahal.errors import counted, listed
from mahal.notes import Note, columns_with_gaps
from mahal.report.findings import Findings
from mahal.tables import cells, taken

_REPLACED = frozenset({"empty_rows", "untimed_rows", "unknown_group", "missing_cells", "incomplete_rows"})


def with_gaps_counted_once(findings: Findings) -> list[Note]:
    """Return the scores' notes, with this account in place of those that it covers."""
    others = [note for note in findings.scores.notes if note.code not in _REPLACED]
    return [*_on_unscored_rows(findings), *others, *_on_partial_rows(findings)]


def _on_unscored_rows(findings: Findings) -> Iterator[Note]:
    """Give each row that has no score one reason."""
    scores = findings.scores
    rows = np.flatnonzero(~scores.is_scored)
    if not len(rows):
        return
    filled = rows[~np.isnan(findings.values[rows]).all(axis=1)]
    strays = filled[findings.group_of[filled] < 0]
    grouped = np.setdiff1d(filled, strays)
    n_untimed = int(np.isnan(scores.times.seconds[grouped]).sum()) if scores.times else 0
    labels = [] if scores.group is None else cells(taken(scores.group, strays))
    unknown = sorted({str(label) for label in labels if label not in (None, "")})
    which = f" ({listed(unknown)})" if unknown else ""
    counts = {
        "no measurement": len(rows) - len(strays) - n_untimed,
        "no time": n_untimed,
        f"no group, or one that has no fit{which}": len(strays),
    }
    parts = "; ".join(f"{count:,} with {reason}" for reason, count in counts.items() if count)
    yield Note("unknown_group" if len(strays) else "empty_rows", f"No score for {counted(len(rows), 'row')}: {parts}.")


def _on_partial_rows(findings: Findings) -> Iterator[Note]:
    """Say how many rows got a score in spite of gaps, and how many of those the fit left out."""
    rows = np.flatnonzero(findings.scores.is_scored & ~findings.is_complete)
    if not len(rows):
        return
    columns = columns_with_gaps(findings.scores.features, np.isnan(findings.values[rows]).sum(axis=0).tolist())
    finding = f"{counted(len(rows), 'row')} had missing cells in {listed(columns)}, and got a score from the others."
    uses_gaps = np.array([view.population.density.uses_gaps for view in findings.group_views])
    n_unfitted = np.count_nonzero(~uses_gaps[findings.group_of[rows]])
    if findings.rows.is_training and n_unfitted:
        finding += f" {'They' if n_unfitted == len(rows) else f'{n_unfitted:,} of them'} took no part in the fit."
    yield Note("missing_cells", finding)
