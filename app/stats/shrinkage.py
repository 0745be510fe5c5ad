"""A covariance for tables with too few rows for their columns (Ledoit and Wolf 2004)."""

from typing import NamedTuple

import numpy as np

from app.stats.arrays import Floats, Mask, blocks, deviations, evenly_spaced
from app.stats.calibration import matched_law
from app.stats.gaussian import Gaussian
from app.stats.laws import Law
from app.stats.moments import Moments
from app.stats.screening import exact_typical_deviations, farthest_cells, glimpse, typical_deviations

SPARE_ROWS = 5
MOST_MATCHED_ROWS = 20_000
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
    """The Ledoit-Wolf estimate on scaled columns: the correlations are pulled towards zero."""
    covariance, varies = everyone.covariance, ~everyone.constant
    intensity = _intensity(rows, everyone)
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


def shrinkage_laws(rows: Floats, squares: Floats, everyone: Moments, intensity: float) -> tuple[Law, Law]:
    """The laws of new rows and of these, matched to their left-out and their own distances."""
    if len(rows) > 1000 * rows.shape[1]:  # Leaving one row out of so many changes nothing.
        law = matched_law(np.sort(squares)[evenly_spaced(len(rows), MOST_MATCHED_ROWS)])
        return law, law
    chosen = np.argsort(squares)[evenly_spaced(len(rows), MOST_MATCHED_ROWS)]
    left_out = _left_out_squares(rows[chosen], squares[chosen], everyone, intensity)
    return matched_law(left_out), matched_law(squares[chosen])


def _intensity(rows: Floats, everyone: Moments) -> float:
    """The value of scikit-learn's `ledoit_wolf_shrinkage`, from one pass that copies no rows."""
    n, varies = len(rows), ~everyone.constant
    weights = varies / np.where(varies, everyone.scatter.diagonal() / n, 1)
    fourth = sum(np.sum((weights @ deviations(rows[block], everyone.mean) ** 2) ** 2) for block in blocks(rows))
    size = np.sum((everyone.scatter / n * weights**0.5 * weights[:, None] ** 0.5) ** 2)
    noise, signal = (fourth / n - size) / n, size - varies.sum()
    return float(np.clip(noise / signal, 0, 1)) if signal > 1e-12 else 0.0


def _left_out_squares(rows: Floats, squares: Floats, everyone: Moments, intensity: float) -> Floats:
    """Each row's squared distance under a fit without it, from its in-sample `squares`.

    The Sherman-Morrison formula takes the row out of the correlations, and a second factor out of the scales.
    """
    n, varies = everyone.weight, ~everyone.constant
    scaled = (rows - everyone.mean)[:, varies] ** 2 / everyone.covariance.diagonal()[varies]
    pull = n / (n - 1) ** 2
    rescaled = scaled * (n - 2) / (n - 1) / np.maximum(1 - pull * scaled, 0.25)
    scale_factor = rescaled.sum(axis=1) / (scaled.sum(axis=1) + 1e-300)
    freed = squares / np.maximum(1 - (1 - intensity) * pull * squares, 1e-6)
    return np.asarray(freed * scale_factor * (n / (n - 1)) ** 2)
