"""Choose the charts that suit the scores, and draw one of them or the whole report."""

from typing import Literal

from mahal.densities.abilities import HasComponents, HasCovariance
from mahal.errors import InvalidOptionError, listed
from mahal.options import Chart, ScoreOptions
from mahal.report import charts
from mahal.report.document import report
from mahal.report.drawing import render
from mahal.report.findings import Findings
from mahal.report.plots import Plot
from mahal.report.subspace_charts import farthest_in_subspace, outlier_map, profile
from mahal.report.timeline import MOST_NAMED_SENSORS, timeline
from mahal.scores import Scores
from mahal.tables import Table


def draw(scores: Scores, form: Literal["html", "svg", "png"]) -> bytes:
    """Return the report as HTML, or one chart as SVG or PNG."""
    findings = Findings(scores)
    options = scores.options
    if form != "html":
        return render(plot_of(findings, options.chart or _default_chart(findings), options), form)
    plots = [plot_of(findings, chart, options) for chart in _report_charts(findings, options)]
    return report(findings, plots, options.top)


def _default_chart(findings: Findings) -> Chart:
    if findings.model.is_series:
        return "timeline"
    if findings.has_components:
        return "map"
    return "ellipse" if _suits_ellipse(findings) else "distance"


def _report_charts(findings: Findings, options: ScoreOptions) -> list[Chart]:
    """Return the charts that the report shows, in their order."""
    scores = findings.scores
    has_row_to_explain = options.row is not None or (len(scores.features) > 1 and scores.n_outliers > 0)
    suits: dict[Chart, bool]
    if findings.model.is_series:
        suits = {"timeline": True, "contributions": options.row is not None}
    elif findings.has_components:
        has_profile = _has_profile(findings, _row(findings, options.row))
        suits = {"map": True, "profile": has_profile, "distance": True, "contributions": has_row_to_explain}
    else:
        suits = {
            "ellipse": _suits_ellipse(findings),
            "distance": True,
            "qq": True,
            "dd": findings.rows.is_training and findings.model.populations[0].density.is_robust,
            "contributions": has_row_to_explain,
        }
    return [chart for chart in suits if suits[chart]]


def _suits_ellipse(findings: Findings) -> bool:
    return len(findings.scores.features) > 1 and _has_covariances(findings)


def _has_profile(findings: Findings, row: int | None) -> bool:
    """Tell whether principal components judged this row, or by default the farthest one if any is flagged."""
    if row is None and findings.scores.n_outliers:
        row = farthest_in_subspace(findings)
    if row is None:
        return False
    return isinstance(findings.group_views[findings.group_of[row]].population.density, HasComponents)


def plot_of(findings: Findings, chart: Chart, options: ScoreOptions) -> Plot:
    """Make the plot of one chart. Raise if it does not suit the model or the options."""
    match chart:
        case "timeline" if not findings.model.is_series:
            raise InvalidOptionError("chart=timeline is for a series. Use chart=distance, or fit with time=COLUMN.")
        case "timeline":
            return timeline(findings, _sensors(findings, options.axes), _row(findings, options.row))
        case "ellipse" | "qq" | "dd" if findings.model.is_series:
            raise InvalidOptionError(
                f"chart={chart} takes each row by itself, and in a series a row's distance depends on those before it. "
                "Use chart=timeline."
            )
        case "map" | "profile" if not findings.has_components:
            raise InvalidOptionError(f"chart={chart} is for a pca model. Use chart=distance, or fit with method=pca.")
        case "map":
            return outlier_map(findings)
        case "profile":
            return profile(findings, _row(findings, options.row))
        case "ellipse" | "dd" if not _has_covariances(findings):
            raise InvalidOptionError(
                f"chart={chart} needs a full covariance, which this model, or one of its groups, does not have. "
                f"Use chart={'map' if findings.has_components else 'distance'}."
            )
        case "ellipse":
            return charts.ellipse(findings, _axes(findings, options.axes), _row(findings, options.row))
        case "contributions":
            return charts.contributions(findings, _row(findings, options.row))
        case "dd" if not findings.rows.is_training:
            raise InvalidOptionError("chart=dd compares two fits of the same rows. Use it with detect, or chart=qq.")
        case _:
            return {"distance": charts.distance, "qq": charts.qq, "dd": charts.dd}[chart](findings)


def _has_covariances(findings: Findings) -> bool:
    return all(isinstance(each.density, HasCovariance) for each in findings.model.populations.examples)


def _axes(findings: Findings, names: tuple[str, ...]) -> list[int]:
    """Return the positions of the two features that are named for an ellipse, or none if none is named."""
    features = tuple(findings.scores.features)
    if len(features) < 2:
        raise InvalidOptionError("chart=ellipse needs two features, and there is one. Use chart=distance.")
    found = _found(features, names[:2])
    if names and not len(set(found)) == len(names) == 2:
        raise InvalidOptionError(f"axes cannot be {listed(names)}. Name two different features of {listed(features)}.")
    return found


def _sensors(findings: Findings, names: tuple[str, ...]) -> list[int]:
    """Return the positions of the features that are named for a timeline's lanes."""
    features = tuple(findings.scores.features)
    found = _found(features, names[:MOST_NAMED_SENSORS])
    if len(set(found)) < len(names):
        raise InvalidOptionError(
            f"axes cannot be {listed(names)}. Name up to {MOST_NAMED_SENSORS} different features of {listed(features)}."
        )
    return found


def _found(features: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    """Return the positions of those names that are features."""
    header = Table(features, named=True, n_rows=0, columns=())  # Finds names as loosely as everywhere else.
    return [at for at in map(header.find, names) if at is not None]


def _row(findings: Findings, row: int | None) -> int | None:
    """Return the row that was asked for, if any. Raise if it has no score."""
    if row is not None and row >= len(findings.distances):
        raise InvalidOptionError(f"row is past the table's {len(findings.distances):,} rows. Count them from 0.")
    if row is not None and not findings.scores.is_scored[row]:
        raise InvalidOptionError(f"Row {row} has no score: it is empty, or its group has no fit. Choose another row.")
    return row
