"""Findings → one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.errors import counted
from app.report.drawing import render
from app.report.findings import Findings
from app.report.plots import Plot
from app.report.style import STYLE, STYLE_SOURCE
from app.report.text import against, legible, number

LISTED, MOST_LISTED = 100, 1000
# A further feature is a reason if it contributes this share of what the first does.
MOST_REASONS, LEAST_SHARE = 3, 0.25

_TEMPLATES = Environment(
    loader=PackageLoader("app.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters.update(counted=counted, legible=legible, number=number)


def report(findings: Findings, plots: Sequence[Plot], top: int | None = None) -> bytes:
    """`top` is how many of the flagged rows to list."""
    page = _TEMPLATES.get_template("report.html").render(
        findings=findings,
        n_scored=int(np.count_nonzero(findings.is_scored)),
        noted=list(dict.fromkeys(name for note in findings.notes for name in note.columns)),
        charts=[render(plot, "svg").decode() for plot in plots],
        rows=list(_flagged_rows(findings, min(LISTED if top is None else top, MOST_LISTED, findings.n_flagged))),
        style=STYLE,
        style_source=STYLE_SOURCE,
    )
    return page.encode(errors="replace")


def _flagged_rows(findings: Findings, count: int) -> Iterator[dict[str, Any]]:
    rows = findings.farthest(count)
    contributions, expectations = findings.explain(rows)
    for row, sizes, expected in zip(rows.tolist(), contributions, expectations, strict=True):
        order = np.argsort(-sizes, kind="stable")[:MOST_REASONS]
        yield {
            "number": row,
            "group": findings.clouds[findings.cloud_of[row]].label,
            "reasons": [
                (findings.features[at], against(findings.values[row, at], expected[at]))
                for at in order[sizes[order] >= LEAST_SHARE * sizes[order[0]]]
            ],
        }
