"""Make the plots of a pca model: the outlier map, and a row's profile."""

from collections.abc import Sequence

import numpy as np

from mahal.arrays import Floats, Indices, scattered
from mahal.densities.abilities import HasComponents
from mahal.densities.population import Population
from mahal.errors import InvalidOptionError
from mahal.report.charts import NAME_ROOM, TAG_ROOM, scatter
from mahal.report.findings import Findings
from mahal.report.plots import Axis, BandedRow, Curve, Profile, Scatter
from mahal.text import legible

# Fewer rows than this say less about the band than the model does. More would not change the picture.
FEWEST_IN_BAND, MOST_IN_BAND = 10, 200
MOST_NAMED = 8


def outlier_map(findings: Findings) -> Scatter:
    """Plot Q against T² (Hubert, Rousseeuw and Vanden Branden 2005). With groups, their cutoffs become the unit."""
    scores = findings.scores
    limits = np.full((len(findings.group_views), 2), np.nan)
    assert scores.t2 is not None and scores.q is not None
    for own, view in zip(limits, findings.group_views, strict=True):
        density = view.population.density
        if isinstance(density, HasComponents):
            own[:] = view.threshold**2, density.thresholds(view.threshold**2)["q_threshold"]
    points = np.c_[scores.t2, scores.q]
    across, up = limits[0]
    unit = ""
    if findings.model.groups:
        points = points / limits[findings.group_of]
        across = up = 1
        unit = " ÷ group's cutoff"
    x = Axis(f"T², within the components{unit}", points[:, 0], (0, 1.1 * across))
    y = Axis(f"Q, off the components{unit}", points[:, 1], (0, 1.1 * up))
    right, top = (np.fmax.reduce(axis.values, initial=axis.usual[1]) for axis in (x, y))
    curves = [
        Curve("cutoff", "cutoff", np.array([0, right]), np.full(2, up)),
        Curve("cutoff", "cutoff", np.full(2, across), np.array([0, top])),
    ]
    remark = "To the right: the usual patterns, to an extreme degree. Above: a pattern of their own."
    farthest = scores.farthest(MOST_NAMED)
    if len(farthest):  # Their tags give way to each other where they lie close.
        remark += f" Farthest: {', '.join(findings.row_names(farthest.tolist(), TAG_ROOM).values())}."
    if np.isnan(limits).any():
        remark += " Groups with another method are left out."
    return scatter(findings, "Outlier map", remark, x, y, curves)


@np.errstate(over="ignore", invalid="ignore")
def profile(findings: Findings, row: int | None = None) -> Profile:
    """Plot the values and residuals of a row that has a score, by default the farthest, over their usual bands."""
    if row is None:
        row = farthest_in_subspace(findings)
    if row is None:
        raise InvalidOptionError("chart=profile draws a row that pca has scored, and there is none. Use chart=map.")
    scores = findings.scores
    view = findings.group_views[findings.group_of[row]]
    values = findings.judged[row]
    population: Population = view.population
    density = population.density
    if not isinstance(density, HasComponents):
        raise InvalidOptionError(f"The group of row {row} has no components of its own. Use chart=contributions.")
    is_normal = findings.is_complete & ~scores.is_outlier

    def around(centre: Floats, spread: Floats) -> Floats:
        """Return (3, p) values in the data's units: 2 sd below the centre, the centre, and 2 sd above."""
        return population.to_original(np.asarray(centre + np.outer([-2, 0, 2], spread)))

    normal = view.rows[is_normal[view.rows]]
    if len(normal) >= FEWEST_IN_BAND:
        band = "95% of normal rows"
        low, high = _middle(findings.judged, normal)
    else:
        band = "model's ± 2 sd"
        low, _, high = around(population.density.mean, density.usual_spread())
    below, fit, above = around(*density.reconstructed(population.transformed(values[None])))
    explained = scores.explain(np.array([row]))
    name = findings.row_names([row], NAME_ROOM)[row]
    is_flagged = bool(scores.is_outlier[row])
    first, last = explained.stretches[0].tolist()
    return Profile(
        f"{name[:1].upper() + name[1:] if scores.id is None else name} against the normal rows",
        legible(explained.reason(0), 170) if is_flagged else "It is not flagged.",
        scores.features,
        _numbers_in(scores.features),
        BandedRow("Value", values, band, low, high),
        BandedRow("Residual", values - fit, band, below - fit, above - fit),
        (first, last) if is_flagged and first >= 0 else None,
        is_flagged,
    )


def farthest_in_subspace(findings: Findings) -> int | None:
    """Return the farthest row that principal components have scored, or None if there is none."""
    assert findings.scores.t2 is not None
    return next(iter(findings.scores.farthest(1, ~np.isnan(findings.scores.t2)).tolist()), None)


def _middle(values: Floats, rows: Indices) -> Floats:
    """Return the (2, p) bounds of the middle 95% of these rows, in each column."""
    return np.quantile(values[rows[scattered(len(rows), MOST_IN_BAND)]], [0.025, 0.975], axis=0)


def _numbers_in(names: Sequence[str]) -> Floats | None:
    """Return the names as numbers if they all rise or all fall, as wavelengths do, or else None."""
    try:
        numbers = np.array(names, float)
    except ValueError:
        return None
    steps = np.diff(numbers)
    return numbers if (np.abs(numbers) < 1e100).all() and ((steps > 0).all() or (steps < 0).all()) else None
