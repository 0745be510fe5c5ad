"""Findings → the plot of each chart."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from mahal.arrays import Floats
from mahal.covariance.gaussian import Gaussian
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.abilities import HasCovariance
from mahal.errors import counted
from mahal.explain.explanations import Cause
from mahal.report.findings import NEVER_THINNED, Cloud, Findings
from mahal.report.plots import Axis, Bar, Bars, Curve, Scatter, Stroke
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
_TURN, _ALONG = np.linspace(0, 2 * np.pi, 97), np.linspace(0, 1, 65)


def ellipse(findings: Findings, axes: Sequence[int] = (), row: int | None = None) -> Scatter:
    """Among many groups, only that of `row` is drawn."""
    pair, clouds, remarks = list(axes) or _weightiest_pair(findings), findings.clouds, []
    is_shown = findings.scores.is_scored
    if len(clouds) > MOST_ELLIPSES:
        chosen = next((findings.cloud_of[each] for each in (findings.farthest(1) if row is None else [row])), 0)
        remarks.append(f"Only group {findings.group_names(30)[chosen]} of {len(clouds):,} is shown.")
        clouds, is_shown = [clouds[chosen]], is_shown & (findings.cloud_of == chosen)
    if rest := len(findings.scores.features) - 2:
        remarks.append(f"A row inside the cutoff may be flagged for {counted(rest, 'other feature')}, not shown.")
    points = np.where(is_shown, findings.values.T[pair], np.nan)
    if gaps := np.count_nonzero(is_shown & np.isnan(points).any(axis=0)):
        remarks.append(f"Left out for a missing cell: {counted(int(gaps), 'row')}.")
    tags = dict(zip((cloud.label for cloud in findings.clouds), findings.group_names(TAG_ROOM), strict=True))
    curves = [curve for cloud in clouds for curve in _contours(cloud, pair, tags[cloud.label])]
    short = findings.feature_names(NAME_ROOM)
    names = [short[findings.scores.features[at]] for at in pair]
    x, y = (Axis(name, cells, _extent(clouds, at)) for name, cells, at in zip(names, points, pair, strict=True))
    return scatter(findings, f"{names[1]} against {names[0]}", " ".join(remarks), x, y, curves)


def distance(findings: Findings) -> Scatter:
    count, remark = (
        len(findings.distances),
        f"{findings.scores.n_outliers:,} flagged at alpha {findings.scores.alpha:g}.",
    )
    if not findings.model.is_series and (findings.scores.is_scored & ~findings.is_complete).any():
        remark += " Rows with missing cells have a lower cutoff than the line."
    places = findings.row_numbers
    first, last = (places[0], places[-1]) if count else (0, 0)
    x = Axis(findings.scores.row_word.capitalize(), places, (first, max(last, first + 1)), counts=True)
    y, cutoff = _distance_axis(findings, DISTANCE)
    curves = [Curve("cutoff", "cutoff", np.array(x.usual), np.full(2, cutoff))]
    return scatter(findings, "Distance by row", remark, x, y, curves)


def qq(findings: Findings) -> Scatter:
    """Each complete row against the quantile that its rank has under its own cloud's null."""
    expected = np.full(len(findings.distances), np.nan)
    for cloud in findings.clouds:
        rows = cloud.rows[findings.is_complete[cloud.rows]]
        expected[rows[np.argsort(-findings.distances[rows])]] = _falling_quantiles(cloud.null, len(rows))
    reach = float(np.fmax.reduce(expected, initial=0)) or 1
    remark = "Normal rows follow the line. Outliers and heavy tails rise above it."
    if (findings.scores.is_scored & ~findings.is_complete).any():
        remark += " Rows with missing cells are left out."
    x = Axis("Distance expected of normal rows", expected, (0, reach))
    y = Axis(DISTANCE, findings.distances, (0, reach))
    curves = [Curve("as expected", "guide", _ALONG * reach, _ALONG * reach)]
    return scatter(findings, "Distances against those expected", remark, x, y, curves)


def dd(findings: Findings) -> Scatter:
    """The distance-distance plot (Rousseeuw and Van Driessen 1999), of the rows that were fitted."""
    classical = findings.rows.classical_distances()
    if findings.model.groups:
        classical /= np.array([cloud.threshold for cloud in findings.clouds])[findings.cloud_of]
    kind = "Robust" if (is_robust := findings.model.populations[0].density.is_robust) else "Fitted"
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
    """Of a row that has a score, by default the farthest."""
    label = "Bars: fall in squared distance at the expected value"
    rows = findings.farthest(1) if row is None else np.array([row])
    if not len(rows):
        return Bars("Contributions", "", label, [], False)
    row, is_flagged = int(rows[0]), bool(findings.scores.is_outlier[rows[0]])
    explained = findings.scores.explain(rows)
    sizes, expected = explained.contributions[0], explained.expected[0]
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
    farthest = findings.farthest(NEVER_THINNED)
    tags = findings.row_names(farthest[: min(MOST_TAGS, findings.scores.n_outliers)].tolist(), TAG_ROOM)
    return Scatter(title, remark, x, y, curves, findings.scores.is_outlier, farthest, tags)


def _weightiest_pair(findings: Findings) -> list[int]:
    """The features that contribute most to the distances of the farthest rows."""
    sizes = np.nan_to_num(findings.scores.explain(findings.farthest(20)).contributions, posinf=1e300)
    sizes /= np.maximum(sizes.max(axis=1, keepdims=True) / HEAVIEST_ROW, 1)
    return sorted(np.argsort(-sizes.sum(axis=0), kind="stable")[:2].tolist())


def _gaussian(cloud: Cloud) -> Gaussian:
    density = cloud.population.density
    assert isinstance(density, HasCovariance)
    return density.gaussian


def _contours(cloud: Cloud, pair: list[int], tag: str) -> list[Curve]:
    """The shadows that the ellipsoids of equal distance cast on the plane of two features."""
    covariance = _gaussian(cloud).covariance[np.ix_(pair, pair)]
    spread = np.sqrt(covariance.diagonal())
    lag = np.arccos(np.clip(covariance[0, 1] / (spread.prod() or 1), -1, 1))
    ring = spread[:, None] * np.cos([_TURN, _TURN - lag])

    def curve(name: str, stroke: Stroke, offsets: Floats, tag: str = "") -> Curve:
        x, y = _in_own_units(cloud, pair, offsets)
        return Curve(name, stroke, x, y, tag)

    return [
        curve("centre", "centre", np.zeros((2, 1))),
        *(curve("1 and 2 sd", "contour", radius * ring) for radius in (1, 2)),
        curve("cutoff", "cutoff", cloud.threshold * ring, tag),
    ]


def _in_own_units(cloud: Cloud, features: list[int], offsets: Floats) -> Floats:
    """(k, m) offsets of k features from the centre, as values before any transform."""
    rows = np.tile(cloud.population.density.mean, (offsets.shape[1], 1))
    rows[:, features] += offsets.T
    return cloud.population.to_original(rows).T[features]


def _extent(clouds: Sequence[Cloud], feature: int) -> tuple[float, float]:
    """Out to the cutoff. Under a transform that may be far beyond the rows, so it stops near those that were seen."""
    lows, highs = [], []
    for cloud in clouds:
        reach = _gaussian(cloud).scale[feature] * max(cloud.threshold, 2)
        ((low, high),) = _in_own_units(cloud, [feature], np.array([[-reach, reach]]))
        if cloud.population.steps and (seen := cloud.population.ranges):
            span = seen.high[feature] - seen.low[feature]
            low, high = max(low, seen.low[feature] - span / 2), min(high, seen.high[feature] + span / 2)
        lows.append(low)
        highs.append(high)
    return min(lows), max(highs)


def _distance_axis(findings: Findings, label: str) -> tuple[Axis, float]:
    """With the height of the cutoff on it. Groups have cutoffs of their own, so those become the unit."""
    thresholds = np.array([cloud.threshold for cloud in findings.clouds])
    if findings.model.groups:
        return Axis(f"{label} ÷ group's cutoff", findings.distances / thresholds[findings.cloud_of], (0, 1)), 1
    return Axis(label, findings.distances, (0, thresholds[0])), thresholds[0]


def _falling_quantiles(null: NullDistribution, count: int) -> Floats:
    tails = (np.arange(count) + 0.5) / max(count, 1)
    if count <= MOST_QUANTILES:
        return np.sqrt(null.quantiles(tails))
    odds = special.logit(tails)
    nodes = np.linspace(odds[0], odds[-1], MOST_QUANTILES)
    return np.asarray(np.interp(odds, nodes, np.sqrt(null.quantiles(special.expit(nodes)))))
