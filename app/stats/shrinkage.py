"""A covariance for tables with too few rows for their columns (Ledoit and Wolf 2004)."""

from typing import NamedTuple

import numpy as np

from app.stats.arrays import Floats, Mask
from app.stats.gaussian import Gaussian
from app.stats.moments import Moments
from app.stats.screening import exact_typical_deviations, farthest_cells, glimpse, typical_deviations

SPARE_ROWS = 5
WILD_DEVIATIONS = 200


class Shrunk(NamedTuple):
    gaussian: Gaussian
    intensity: float


def without_wild_rows(table: Floats, usable: Mask) -> Mask:
    """A wild cell would inflate its own column's scale and vanish among many columns, so its row is left out."""
    rows = table if usable.all() else table[usable]
    if not len(rows) or farthest_cells(rows, *typical_deviations(glimpse(rows))).max() < WILD_DEVIATIONS / 2:
        return usable
    tame = usable & (farthest_cells(table, *exact_typical_deviations(rows)) <= WILD_DEVIATIONS)
    return tame if tame.sum() >= 0.75 * len(rows) else usable


def fit_shrinkage(rows: Floats, everyone: Moments) -> Shrunk:
    """scikit-learn's Ledoit-Wolf estimate on scaled columns: the correlations are pulled towards zero."""
    from sklearn.covariance import ledoit_wolf_shrinkage  # Slow to import, and most fits never need it.

    covariance, varies = everyone.covariance, ~everyone.constant
    scaled = (rows - everyone.mean)[:, varies] / np.sqrt(covariance.diagonal()[varies])
    intensity = float(ledoit_wolf_shrinkage(scaled, assume_centered=True)) if varies.any() else 0.0
    shrunk = (1 - intensity) * covariance + intensity * np.diag(covariance.diagonal())
    if len(rows) >= varies.sum() + SPARE_ROWS and (plain := Gaussian.of(everyone)).related.any():
        # These rows are enough to show an exact relation, and shrinking must not loosen it.
        onto_plane = covariance @ plain.axes.T @ plain.axes
        return Shrunk(
            Gaussian.of(
                Moments.from_estimates(everyone.mean, shrunk, len(rows), len(rows)).stretched(onto_plane, everyone.mean)
            ),
            intensity,
        )
    return Shrunk(Gaussian(everyone.mean, shrunk), intensity)


def left_out_squares(rows: Floats, squares: Floats, everyone: Moments, intensity: float) -> Floats:
    """Each row's squared distance under a fit without it, from its in-sample `squares`.

    The Sherman-Morrison formula takes the row out of the correlations, and a second factor out of the scales.
    """
    n, varies = len(rows), ~everyone.constant
    scaled = (rows - everyone.mean)[:, varies] ** 2 / everyone.covariance.diagonal()[varies]
    pull = n / (n - 1) ** 2
    rescaled = scaled * (n - 2) / (n - 1) / np.maximum(1 - pull * scaled, 0.25)
    scale_factor = rescaled.sum(axis=1) / (scaled.sum(axis=1) + 1e-300)
    freed = squares / np.maximum(1 - (1 - intensity) * pull * squares, 1e-6)
    return np.asarray(freed * scale_factor * (n / (n - 1)) ** 2)
