"""Findings → one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mahal.errors import counted
from mahal.report.drawing import render
from mahal.report.episodes import account, headline, worst
from mahal.report.findings import Findings, explained_in_turn
from mahal.report.plots import Plot
from mahal.report.style import STYLE, STYLE_SOURCE
from mahal.text import legible, number

LISTED, MOST_LISTED = 100, 1000

_TEMPLATES = Environment(
    loader=PackageLoader("mahal.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters.update(counted=counted, legible=legible, number=number)


def report(findings: Findings, plots: Sequence[Plot], top: int | None = None) -> bytes:
    """`top` is how many of the flagged rows to list, or of a series' episodes."""
    scores, count = findings.scores, min(LISTED if top is None else top, MOST_LISTED)
    listing: dict[str, Any]
    if findings.model.is_series:
        lines = [each.in_words() for each in worst(scores, count)]
        template, listing = "series.html", {"headline": headline(scores), "account": account(scores), "episodes": lines}
    else:
        template, listing = "report.html", {"rows": list(_flagged_rows(findings, min(count, scores.n_outliers)))}
    page = _TEMPLATES.get_template(template).render(
        listing,
        findings=findings,
        n_scored=int(np.count_nonzero(findings.scores.is_scored)),
        noted=list(dict.fromkeys(name for note in findings.scores.notes for name in note.columns)),
        charts=[render(plot, "svg").decode() for plot in plots],
        style=STYLE,
        style_source=STYLE_SOURCE,
    )
    return page.encode(errors="replace")


def _flagged_rows(findings: Findings, count: int) -> Iterator[dict[str, Any]]:
    for row, explained, at in explained_in_turn(findings.scores, findings.farthest(count)):
        yield {
            "number": row,
            "group": findings.clouds[findings.cloud_of[row]].label,
            "causes": explained.causes(at),
            "stretch_reason": explained.reason(at) if explained.stretches[at, 0] >= 0 else None,
        }
