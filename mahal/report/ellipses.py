"""Project a population's ellipsoids, one for each mode, on the plane of two features."""

from collections.abc import Iterator, Sequence

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.gaussian import Gaussian
from mahal.densities.abilities import Ellipsoid, HasCovariance, HasModes
from mahal.errors import counted
from mahal.report.findings import GroupView
from mahal.report.plots import Curve

# The angles of the points on an ellipse.
_TURN = np.linspace(0, 2 * np.pi, 97)


def outlines(view: GroupView, pair: list[int], tag: str) -> Iterator[Curve]:
    """Yield a cloud's centre, contours and cutoff, or each mode's centre and limit. `tag` names the group."""
    ellipsoids = _ellipsoids(view)
    for mode, each in enumerate(ellipsoids):
        ring = _unit_ring(each.covariance[np.ix_(pair, pair)])
        x, y = _line(view, each, pair, np.zeros((2, 1)))
        yield Curve("centre", "centre", x, y)
        limit_x, limit_y = _line(view, each, pair, each.radius * ring)
        if len(ellipsoids) > 1:
            yield Curve("mode's limit", "cutoff", limit_x, limit_y, f"{tag} mode {mode}".lstrip())
            continue
        for radius in 1, 2:
            x, y = _line(view, each, pair, radius * ring)
            yield Curve("1 and 2 sd", "contour", x, y)
        yield Curve("cutoff", "cutoff", limit_x, limit_y, tag)


def caveats(group_views: Sequence[GroupView], n_hidden: int) -> Iterator[str]:
    """Say where the ellipses do not tell which rows are flagged. `n_hidden` features are not drawn."""
    densities = [view.population.density for view in group_views]
    hidden = f"{counted(n_hidden, 'other feature')}, not shown"
    if any(each.n_modes > 1 for each in densities):
        yield "Each limit is that of its mode alone."
        yield f"A row inside may be flagged for {hidden if n_hidden else 'one odd cell'}."
    elif n_hidden:
        yield f"A row inside the cutoff may be flagged for {hidden}."
    elif any(isinstance(each, HasModes) for each in densities):
        yield "A row inside the cutoff may be flagged for one odd cell."


def extent(group_views: Sequence[GroupView], feature: int) -> tuple[float, float]:
    """Return the range of a feature out to every ellipse.

    Under a transform an ellipse may reach far beyond the rows, so the range stops near those that were seen.
    """
    lows, highs = [], []
    for view in group_views:
        for each in _ellipsoids(view):
            reach = Gaussian(each.centre, each.covariance).scale[feature] * max(each.radius, 2)
            across = _in_own_units(view, each, [feature], reach * np.cos(_TURN)[None])
            low, high = across.min(), across.max()
            seen = view.population.ranges
            if view.population.steps and seen:
                span = seen.high[feature] - seen.low[feature]
                low = max(low, seen.low[feature] - span / 2)
                high = min(high, seen.high[feature] + span / 2)
            lows.append(low)
            highs.append(high)
    return min(lows), max(highs)


def _ellipsoids(view: GroupView) -> list[Ellipsoid]:
    density = view.population.density
    assert isinstance(density, HasCovariance)
    return density.ellipsoids(view.threshold)


def _unit_ring(covariance: Floats) -> Floats:
    """Return (2, m) offsets that lie at distance 1 under a (2, 2) covariance."""
    spread = np.sqrt(covariance.diagonal())
    correlation = np.clip(covariance[0, 1] / (spread.prod() or 1), -1, 1)
    # Two cosines whose phases differ by the arccosine of the correlation trace the ellipse.
    return np.asarray(spread[:, None] * np.cos([_TURN, _TURN - np.arccos(correlation)]))


@np.errstate(invalid="ignore", over="ignore")
def _line(view: GroupView, ellipsoid: Ellipsoid, pair: list[int], offsets: Floats) -> tuple[Floats, Floats]:
    """Return the x and y of (2, m) offsets from the centre, with a NaN where an angle passes the end of its turn."""
    points = _in_own_units(view, ellipsoid, pair, offsets)
    # Every step keeps the order of values, but for such a wrap.
    wraps = (np.diff(points) * np.diff(offsets) < 0).any(axis=0)
    x, y = np.insert(points, np.flatnonzero(wraps) + 1, np.nan, axis=1)
    return x, y


def _in_own_units(view: GroupView, ellipsoid: Ellipsoid, features: list[int], offsets: Floats) -> Floats:
    """Convert (k, m) offsets of k features from the centre to (k, m) values before any transform."""
    rows = np.tile(ellipsoid.centre, (offsets.shape[1], 1))
    rows[:, features] += offsets.T
    return view.population.to_original(rows).T[features]
