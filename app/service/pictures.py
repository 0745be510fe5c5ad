"""Scores → a chart or the report."""

from typing import Literal

import numpy as np

from app.errors import InvalidOptionError, listed
from app.report import charts
from app.report.document import report
from app.report.drawing import render
from app.report.findings import Cloud, Findings
from app.report.plots import Plot
from app.service.options import Chart, ScoreOptions
from app.service.scores import Scores
from app.tables import Table
from app.tables.columns import cells


def draw(scores: Scores, form: Literal["html", "svg", "png"]) -> bytes:
    findings, options = findings_of(scores), scores.options
    has_plane = len(findings.features) > 1
    if form != "html":
        return render(plot_of(findings, options.chart or ("ellipse" if has_plane else "distance"), options), form)
    suits: dict[Chart, bool] = {
        "ellipse": has_plane,
        "distance": True,
        "qq": True,
        "dd": scores.is_training and findings.method == "mcd",
        "contributions": options.row is not None or (has_plane and findings.n_flagged > 0),
    }
    return report(findings, [plot_of(findings, chart, options) for chart in suits if suits[chart]], options.top)


def findings_of(scores: Scores) -> Findings:
    model, ids, everyone = scores.model, scores.ids, np.arange(len(scores.squares))
    clouds = [
        Cloud(
            None if each.label is None else str(each.label),
            each.fit.gaussian,
            scores.laws.get(at) or each.fit.laws[scores.cutoff],
            everyone[scores.rows.get(at, slice(0))],
        )
        for at, each in enumerate(model.populations)
    ]
    stored = f"{model.name}, version {model.version}" if model.name else "from a file"
    return Findings(
        model=None if scores.is_training else stored,
        method=model.method,
        cutoff=scores.cutoff,
        alpha=scores.alpha,
        features=model.features,
        clouds=clouds,
        values=scores.values,
        distances=np.sqrt(scores.squares),
        p_values=scores.p_values,
        is_flagged=scores.is_outlier,
        notes=scores.notes,
        explain=scores.explain,
        id_of=None if ids is None else lambda row: next(cells(ids[row : row + 1])),
        lof=scores.lof,
    )


def plot_of(findings: Findings, chart: Chart, options: ScoreOptions) -> Plot:
    match chart:
        case "ellipse":
            return charts.ellipse(findings, _axes(findings, options.axes), _row(findings, options.row))
        case "contributions":
            return charts.contributions(findings, _row(findings, options.row))
        case "dd" if findings.model:
            raise InvalidOptionError("chart=dd compares two fits of the same rows. Use it with detect, or chart=qq.")
        case _:
            return {"distance": charts.distance, "qq": charts.qq, "dd": charts.dd}[chart](findings)


def _axes(findings: Findings, names: tuple[str, ...]) -> list[int]:
    features = tuple(findings.features)
    if len(features) < 2:
        raise InvalidOptionError("chart=ellipse needs two features, and there is one. Use chart=distance.")
    header = Table(features, named=True, n_rows=0, columns=())  # Finds names as loosely as everywhere else.
    found = [at for at in map(header.find, names[:2]) if at is not None]
    if names and not len(set(found)) == len(names) == 2:
        raise InvalidOptionError(f"axes cannot be {listed(names)}. Name two different features of {listed(features)}.")
    return found


def _row(findings: Findings, row: int | None) -> int | None:
    if row is not None and row >= len(findings.distances):
        raise InvalidOptionError(f"row is past the table's {len(findings.distances):,} rows. Count them from 0.")
    if row is not None and not findings.is_scored[row]:
        raise InvalidOptionError(f"Row {row} has no score: it is empty, or its group has no fit. Choose another row.")
    return row
