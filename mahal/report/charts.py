"""Make the plots of the charts that take each row by itself."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from mahal.arrays import Floats
from mahal.cutoffs.distribution import NullDistribution
from mahal.errors import counted
from mahal.explain.explanations import Cause
from mahal.report.ellipses import caveats, extent, outlines
from mahal.report.findings import NEVER_THINNED, Findings
from mahal.report.plots import Axis, Bar, Bars, Curve, Scatter
from mahal.report.scales import REACH
from mahal.text import number

MOST_ELLIPSES, MOST_TAGS, MOST_BARS = 6, 5, 8
# In letters: a name on a line of its own, and one beside a point.
NAME_ROOM, TAG_ROOM = 36, 18
# In choosing axes, no row counts for more than one that is 20 standard deviations out.
HEAVIEST_ROW = 20.0**2
# Quantiles are slow to find, so those of more rows than this are interpolated.
MOST_QUANTILES = 100
DISTANCE = "Mahalanobis distance"
# The shares of a straight line at which its points lie.
_ALONG = np.linspace(0, 1, 65)


def ellipse(findings: Findings, axes: Sequence[int] = (), row: int | None = None) -> Scatter:
    """Plot two features against each other, with each group's ellipses. Of many groups, draw only that of `row`."""
    pair = list(axes) or _top_two_features(findings)
    group_views = findings.group_views
    remarks = []
    is_shown = findings.scores.is_scored
    if len(group_views) > MOST_ELLIPSES:
        rows = findings.farthest(1) if row is None else [row]
        chosen = findings.group_of[rows[0]] if len(rows) else 0
        remarks.append(f"Only group {findings.group_names(30)[chosen]} of {len(group_views):,} is shown.")
        group_views = [group_views[chosen]]
        is_shown = is_shown & (findings.group_of == chosen)
    remarks += caveats(group_views, len(findings.scores.features) - 2)
    if findings.rows.centring:
        remarks.append("The values are adjusted to an average context.")
    points = np.where(is_shown, findings.judged.T[pair], np.nan)
    gaps = np.count_nonzero(is_shown & np.isnan(points).any(axis=0))
    if gaps:
        remarks.append(f"Left out for a missing cell: {counted(int(gaps), 'row')}.")
    tags = dict(zip((view.label for view in findings.group_views), findings.group_names(TAG_ROOM), strict=True))
    curves = [curve for view in group_views for curve in outlines(view, pair, tags[view.label])]
    short = findings.feature_names(NAME_ROOM)
    names = [short[findings.scores.features[at]] for at in pair]
    x, y = (Axis(name, cells, extent(group_views, at)) for name, cells, at in zip(names, points, pair, strict=True))
    return scatter(findings, f"{names[1]} against {names[0]}", " ".join(remarks), x, y, curves)


def distance(findings: Findings) -> Scatter:
    """Plot each row's distance against its number."""
    count = len(findings.distances)
    remark = f"{findings.scores.n_outliers:,} flagged at alpha {findings.scores.alpha:g}."
    if not findings.model.is_series and (findings.scores.is_scored & ~findings.is_complete).any():
        remark += " Rows with missing cells have a lower cutoff than the line."
    places = findings.row_numbers
    first, last = (places[0], places[-1]) if count else (0, 0)
    x = Axis(findings.scores.row_word.capitalize(), places, (first, max(last, first + 1)), counts=True)
    y, cutoff = _distance_axis(findings, DISTANCE)
    curves = [Curve("cutoff", "cutoff", np.array(x.usual), np.full(2, cutoff))]
    return scatter(findings, "Distance by row", remark, x, y, curves)


def qq(findings: Findings) -> Scatter:
    """Plot each complete row's distance against the quantile of its rank in its group's null distribution."""
    expected = np.full(len(findings.distances), np.nan)
    for view in findings.group_views:
        rows = view.rows[findings.is_complete[view.rows]]
        expected[rows[np.argsort(-findings.distances[rows])]] = _falling_quantiles(view.null, len(rows))
    reach = float(np.fmax.reduce(expected, initial=0)) or 1
    remark = "Normal rows follow the line. Outliers and heavy tails rise above it."
    if (findings.scores.is_scored & ~findings.is_complete).any():
        remark += " Rows with missing cells are left out."
    x = Axis("Distance expected of normal rows", expected, (0, reach))
    y = Axis(DISTANCE, findings.distances, (0, reach))
    curves = [Curve("as expected", "guide", _ALONG * reach, _ALONG * reach)]
    return scatter(findings, "Distances against those expected", remark, x, y, curves)


def dd(findings: Findings) -> Scatter:
    """Make the distance-distance plot (Rousseeuw and Van Driessen 1999), of the rows that were fitted."""
    classical = findings.rows.classical_distances()
    if findings.model.groups:
        classical /= np.array([view.threshold for view in findings.group_views])[findings.group_of]
    is_robust = findings.model.populations[0].density.is_robust
    kind = "Robust" if is_robust else "Fitted"
    y, cutoff = _distance_axis(findings, f"{kind} distance")
    x = Axis(y.label.replace(kind, "Classical"), classical, y.usual)
    reach = max(float(np.fmax.reduce(classical, initial=0)), cutoff)
    diagonal = _ALONG * min(reach, (REACH + 1) * cutoff)
    curves = [
        Curve("cutoff", "cutoff", np.array([0, reach]), np.full(2, cutoff)),
        Curve("cutoff", "cutoff", np.full(2, cutoff), np.array([0, np.fmax.reduce(y.values, initial=cutoff)])),
        Curve("equal", "guide", diagonal, diagonal),
    ]
    remark = "Outliers pull a classical fit towards themselves. It misses those in the upper left."
    if not is_robust:
        remark = "This fit does not resist outliers. A robust fit (mcd) would show the rows that it masks."
    return scatter(findings, f"{kind} against classical distance", remark, x, y, curves)


def contributions(findings: Findings, row: int | None = None) -> Bars:
    """Plot the features' contributions to the distance of a row that has a score, by default the farthest."""
    label = "Bars: fall in squared distance at the expected value"
    rows = findings.farthest(1) if row is None else np.array([row])
    if not len(rows):
        return Bars("Contributions", "", label, [], False)
    row = int(rows[0])
    is_flagged = bool(findings.scores.is_outlier[row])
    explained = findings.scores.explain(rows)
    sizes = explained.contributions[0]
    expected = explained.expected[0]
    order = [at for at in explained.order[0] if not np.isnan(sizes[at])]
    causes = {
        at: Cause(findings.scores.features[at], findings.values[row, at], expected[at]) for at in order[:MOST_BARS]
    }
    names = findings.feature_names(NAME_ROOM)
    bars = [Bar(names[cause.name], cause.detail, sizes[at]) for at, cause in causes.items()]
    remark = f"It is {'' if is_flagged else 'not '}flagged, at distance {number(findings.distances[row])}."
    if len(order) > len(bars):
        remark += f" These are the largest {len(bars)} of {len(order):,} features."
    return Bars(f"What sets {findings.row_names([row], NAME_ROOM)[row]} apart", remark, label, bars, is_flagged)


def scatter(findings: Findings, title: str, remark: str, x: Axis, y: Axis, curves: list[Curve]) -> Scatter:
    """Make a scatter plot of the rows, with the names of the farthest flagged ones."""
    farthest = findings.farthest(NEVER_THINNED)
    tags = findings.row_names(farthest[: min(MOST_TAGS, findings.scores.n_outliers)].tolist(), TAG_ROOM)
    return Scatter(title, remark, x, y, curves, findings.scores.is_outlier, farthest, tags)


def _top_two_features(findings: Findings) -> list[int]:
    """Return the two features that contribute most to the distances of the farthest rows."""
    sizes = np.nan_to_num(findings.scores.explain(findings.farthest(20)).contributions, posinf=1e300)
    sizes /= np.maximum(sizes.max(axis=1, keepdims=True) / HEAVIEST_ROW, 1)
    return sorted(np.argsort(-sizes.sum(axis=0), kind="stable")[:2].tolist())


def _distance_axis(findings: Findings, label: str) -> tuple[Axis, float]:
    """Return the axis of the distances, and the cutoff on it. With groups, each one's own cutoff is the unit."""
    thresholds = np.array([view.threshold for view in findings.group_views])
    if findings.model.groups:
        return Axis(f"{label} ÷ group's cutoff", findings.distances / thresholds[findings.group_of], (0, 1)), 1
    return Axis(label, findings.distances, (0, thresholds[0])), thresholds[0]


def _falling_quantiles(null: NullDistribution, count: int) -> Floats:
    """Return the (count,) distances that as many normal rows are expected to have, largest first."""
    tails = (np.arange(count) + 0.5) / max(count, 1)
    if count <= MOST_QUANTILES:
        return np.sqrt(null.quantiles(tails))
    odds = special.logit(tails)
    nodes = np.linspace(odds[0], odds[-1], MOST_QUANTILES)
    return np.asarray(np.interp(odds, nodes, np.sqrt(null.quantiles(special.expit(nodes)))))
