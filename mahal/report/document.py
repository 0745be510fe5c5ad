"""Write the report, as one self-contained HTML page."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mahal.errors import counted
from mahal.report import summary, wording
from mahal.report.canvas import WIDTH
from mahal.report.drawing import render
from mahal.report.episodes import account, headline, worst
from mahal.report.findings import Findings, explained_in_turn
from mahal.report.flagged_rows import flagged_rows
from mahal.report.gaps import with_gaps_counted_once
from mahal.report.modes import mode_table
from mahal.report.names import abridged
from mahal.report.plots import Plot, TimelinePlot
from mahal.report.style import STYLE, STYLE_SOURCE
from mahal.text import legible, number

LISTED, MOST_LISTED = 100, 1000
# Causes are counted in as many rows as hold this many cells, between those two numbers.
TALLIED_CELLS = 2**20
# More columns of values would not fit across a printed page. A wider table shows only its commonest causes.
MOST_VALUES, MOST_BLAMED, MOST_LABELS = 6, 4, 2
# In letters: a name in running text, and one that heads a column.
NAME_ROOM, HEADING_ROOM = 120, 36
# The longest words of the columns' headings fit across a printed page if they have this many letters in all.
PRINTED_LETTERS = 72
# A heading may wrap here, as in "flow_rate", "Sepal.Length" and "flowRate".
_WORD_END = re.compile(r"(?<=[\s_/])|(?<=[^\W\d]\.)|(?<=[a-z]{2})(?=[A-Z][a-z])")

TEMPLATES = Environment(
    loader=PackageLoader("mahal.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.filters.update(counted=counted, legible=legible, number=number, plain=wording.plain, words=_WORD_END.split)
TEMPLATES.filters["abridged"] = lambda names: list(abridged(names, NAME_ROOM).values())


def report(findings: Findings, plots: Sequence[Plot], top: int | None = None) -> bytes:
    """Return the page with these plots. `top` is how many of the flagged rows to list, or of a series' episodes."""
    scores = findings.scores
    count = min(LISTED if top is None else top, MOST_LISTED)
    is_series = findings.model.is_series
    notes = with_gaps_counted_once(findings)
    page = TEMPLATES.get_template("series.html" if is_series else "report.html").render(
        (_episodes if is_series else _flagged_rows)(findings, count),
        findings=findings,
        scores=scores,
        model=findings.model,
        date=datetime.now(UTC).date(),
        n_unscored=int(np.count_nonzero(~scores.is_scored)),
        left_out=summary.left_out(findings),
        method=list(wording.method(findings)),
        cutoff=wording.CUTOFFS[scores.cutoff],
        cautions=[note for note in notes if note.code in wording.CAUTIONS],
        notes=[note for note in notes if note.code not in {*wording.CAUTIONS, *wording.CHOICES}],
        charts=[render(plot, "svg").decode() for plot in plots if not isinstance(plot, TimelinePlot)],
        timelines=[(render(plot, "svg").decode(), render(plot, "svg", WIDTH).decode()) for plot in _by_machine(plots)],
        style=STYLE,
        style_source=STYLE_SOURCE,
    )
    return page.encode(errors="replace")


def _by_machine(plots: Sequence[Plot]) -> Iterator[TimelinePlot]:
    """Yield a timeline of its own for each machine, so that a printed page can end between two."""
    for plot in plots:
        if isinstance(plot, TimelinePlot):
            for at, track in enumerate(plot.tracks):
                yield plot._replace(tracks=[track], remark="" if at else plot.remark)


def _episodes(findings: Findings, count: int) -> dict[str, Any]:
    """Return the template's variables for a series, with its worst `count` episodes."""
    scores = findings.scores
    names = findings.feature_names(NAME_ROOM)
    real = (each for each in scores.episodes or () if not each["chance"])
    causes = [names[main["name"]] for each in real for main in each["features"][:1]]
    found = list(account(scores))
    if len(causes) > 1 and len(names) > 1:
        found.append(summary.main_causes(causes, len(causes), "episode"))
    return {
        "headline": headline(scores),
        "found": found,
        "episodes": [each.in_words() for each in worst(scores, count)],
    }


def _flagged_rows(findings: Findings, count: int) -> dict[str, Any]:
    """Return the template's variables for a table, with its farthest `count` flagged rows."""
    scores = findings.scores
    names = findings.feature_names(NAME_ROOM)
    affordable = min(max(TALLIED_CELLS // len(names), LISTED), MOST_LISTED)
    tallied = max(count, affordable)
    farthest = scores.farthest(tallied)
    causes_by_row = [explained.causes(at) for _, explained, at in explained_in_turn(scores, farthest)]
    causes = [cause.name for own in causes_by_row for cause in own[:1]]
    found = [" ".join(summary.against_chance(scores))]
    if causes and len(names) > 1:
        found.append(
            summary.main_causes(
                [names.get(each) or legible(each, NAME_ROOM) for each in causes], scores.n_outliers, "flagged row"
            )
        )
    blamed = dict(Counter(cause for cause in causes if cause in names).most_common(MOST_BLAMED))
    measured = [name for name in names if len(names) <= MOST_VALUES or name in blamed]
    doubted = Counter(cause.name for own in causes_by_row[:count] for cause in own if cause.name not in names)
    shown = measured + [name for name, _ in doubted.most_common(MOST_LABELS)]
    headings = abridged([*names, *doubted], HEADING_ROOM)
    return {
        "headline": f"{scores.n_outliers:,} of {counted(scores.n_rows, 'row')} flagged",
        "found": found,
        "rows": list(flagged_rows(findings, farthest[:count], shown)),
        "ids": findings.row_names(farthest[:count].tolist(), NAME_ROOM),
        "names": names,
        "headings": headings,
        "groups": findings.group_names(NAME_ROOM),
        "shown": shown,
        "n_measured": len(measured),
        "is_cramped": sum(max(map(len, _WORD_END.split(headings[name]))) for name in shown) > PRINTED_LETTERS,
        "is_far": summary.beyond_chance(scores),
        "modes": mode_table(findings),
    }
