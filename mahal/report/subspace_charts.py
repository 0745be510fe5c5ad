"""Findings of a pca model → the outlier map, and a row's profile."""

from collections.abc import Sequence

import numpy as np

from mahal.arrays import Floats, Indices, evenly_spaced
from mahal.densities.abilities import HasComponents
from mahal.densities.population import Population
from mahal.errors import InvalidOptionError
from mahal.report.charts import NAME_ROOM, TAG_ROOM, scatter
from mahal.report.findings import Findings
from mahal.report.plots import Axis, Banded, Curve, Profile, Scatter
from mahal.text import legible

# Fewer rows than this say less about the band than the model does. More would not change the picture.
FEWEST_IN_BAND, MOST_IN_BAND = 10, 200
MOST_NAMED = 8


def outlier_map(findings: Findings) -> Scatter:
    """T² against Q (Hubert, Rousseeuw and Vanden Branden 2005). With groups, their cutoffs become the unit."""
    scores, limits = findings.scores, np.full((len(findings.clouds), 2), np.nan)
    assert scores.t2 is not None and scores.q is not None
    for own, cloud in zip(limits, findings.clouds, strict=True):
        density = cloud.population.density
        if isinstance(density, HasComponents):
            own[:] = cloud.threshold**2, density.thresholds(cloud.threshold**2)["q_threshold"]
    points, (across, up), unit = np.c_[scores.t2, scores.q], limits[0], ""
    if findings.model.groups:
        points, across, up, unit = points / limits[findings.cloud_of], 1, 1, " ÷ group's cutoff"
    x = Axis(f"T², within the components{unit}", points[:, 0], (0, 1.1 * across))
    y = Axis(f"Q, off the components{unit}", points[:, 1], (0, 1.1 * up))
    right, top = (np.fmax.reduce(axis.values, initial=axis.usual[1]) for axis in (x, y))
    curves = [
        Curve("cutoff", "cutoff", np.array([0, right]), np.full(2, up)),
        Curve("cutoff", "cutoff", np.full(2, across), np.array([0, top])),
    ]
    remark = "To the right: the usual patterns, to an extreme degree. Above: a pattern of their own."
    if len(farthest := scores.farthest(MOST_NAMED)):  # Their tags give way to each other where they lie close.
        remark += f" Farthest: {', '.join(findings.row_names(farthest.tolist(), TAG_ROOM).values())}."
    if np.isnan(limits).any():
        remark += " Groups with another method are left out."
    return scatter(findings, "Outlier map", remark, x, y, curves)


@np.errstate(over="ignore", invalid="ignore")
def profile(findings: Findings, row: int | None = None) -> Profile:
    """Of a row that has a score, by default the farthest."""
    if row is None and (row := farthest_in_subspace(findings)) is None:
        raise InvalidOptionError("chart=profile draws a row that pca has scored, and there is none. Use chart=map.")
    scores, cloud, values = findings.scores, findings.clouds[findings.cloud_of[row]], findings.values[row]
    population: Population = cloud.population
    density = population.density
    if not isinstance(density, HasComponents):
        raise InvalidOptionError(f"The group of row {row} has no components of its own. Use chart=contributions.")
    is_normal = findings.is_complete & ~scores.is_outlier

    def around(centre: Floats, spread: Floats) -> Floats:
        return population.to_original(np.asarray(centre + np.outer([-2, 0, 2], spread)))

    normal = cloud.rows[is_normal[cloud.rows]]
    if len(normal) >= FEWEST_IN_BAND:
        band = "95% of normal rows"
        low, high = _middle(findings.values, normal)
    else:
        band = "model's ± 2 sd"
        low, _, high = around(population.density.mean, density.usual_spread())
    below, fit, above = around(*density.reconstructed(population.transformed(values[None])))
    explained, name = scores.explain(np.array([row])), findings.row_names([row], NAME_ROOM)[row]
    is_flagged, (first, last) = bool(scores.is_outlier[row]), explained.stretches[0].tolist()
    return Profile(
        f"{name[:1].upper() + name[1:] if scores.id is None else name} against the normal rows",
        legible(explained.reason(0), 170) if is_flagged else "It is not flagged.",
        scores.features,
        _numbers_in(scores.features),
        Banded("Value", values, band, low, high),
        Banded("Residual", values - fit, band, below - fit, above - fit),
        (first, last) if is_flagged and first >= 0 else None,
        is_flagged,
    )


def farthest_in_subspace(findings: Findings) -> int | None:
    assert findings.scores.t2 is not None
    return next(iter(findings.scores.farthest(1, ~np.isnan(findings.scores.t2)).tolist()), None)


def _middle(values: Floats, rows: Indices) -> Floats:
    return np.quantile(values[rows[evenly_spaced(len(rows), MOST_IN_BAND)]], [0.025, 0.975], axis=0)


def _numbers_in(names: Sequence[str]) -> Floats | None:
    """Such as wavelengths: all of them numbers, rising or falling."""
    try:
        numbers = np.array(names, float)
    except ValueError:
        return None
    steps = np.diff(numbers)
    return numbers if (np.abs(numbers) < 1e100).all() and ((steps > 0).all() or (steps < 0).all()) else None
