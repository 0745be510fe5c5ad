"""A covariance for tables with too few rows for their columns (Ledoit and Wolf 2004)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, blocks, deviations, evenly_spaced
from mahal.covariance.distances import measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.screening import exact_typical_deviations, farthest_cells, subsample, typical_deviations
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import Calibration
from mahal.cutoffs.matched import matched_chi2
from mahal.densities.gaussian.estimate import Estimate, Fit
from mahal.document.schema import PopulationDocument
from mahal.options import FitOptions

# A relation is believed only with this many more rows than columns. With one, a few repeated rows make a false one.
SPARE_ROWS = 5
# A cell this many typical deviations out is wild. At 20 the tails of lognormal columns are cut and false alarms
# double. At 2000, a cell 300 standard deviations out goes unseen among 100 columns.
WILD_DEVIATIONS = 200
# If fewer rows than this share have no wild cell, the columns are just long-tailed, and every row is used.
FEWEST_TAME_SHARE = 0.75
# Work budgets. A row's mean leverage is p / n, so past these rows per feature, leaving it out moves d² by about 0.1%.
MOST_MATCHED_ROWS = 20_000
MOST_LEFT_OUT_ROWS_PER_FEATURE = 1000
# Leaving out a column's only nonzero cell would leave it no variance, and the cutoff would soar.
# The column keeps at least this share.
LEAST_VARIANCE_LEFT = 0.25


@dataclass(frozen=True)
class Shrinkage(Estimate):
    """The Ledoit-Wolf estimate on scaled columns: the correlations are pulled towards zero by the `intensity`."""

    method = "shrinkage"
    description = "A fit that trusts the correlations between columns only in part (shrinkage)."
    why_chosen = "the rows are few for so many columns"
    has_rank_as_degrees = False
    update_refusal = "Its shrinkage depends on all the rows"
    drift_refusal = "A shrunk covariance differs from the data's on purpose"

    intensity: float | None = None

    @classmethod
    def fewest_rows(cls, p: int) -> int:
        return 5

    @classmethod
    def screen(cls, source: RowSource) -> RowSource:
        """A wild cell would inflate its own column's scale and vanish among many columns, so its row is left out."""
        rows = source.sample
        if not len(rows) or _is_clearly_tame(rows):
            return source
        is_tame = source.in_table(farthest_cells(rows, *exact_typical_deviations(rows)) <= WILD_DEVIATIONS)
        return source.narrowed(is_tame) if is_tame.sum() >= FEWEST_TAME_SHARE * len(rows) else source

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        rows, moments = source.sample, source.moments
        intensity = _intensity(rows, moments)
        gaussian = _shrunk(source, intensity)
        distances = measure(gaussian, source.table)
        calibration = _calibration(rows, distances.squares[source.is_usable], moments, intensity)
        return Fit(cls(gaussian, intensity), source.is_usable, distances, calibration, len(rows))

    def to_document(self) -> dict[str, Any]:
        return {"shrinkage": self.intensity}

    @classmethod
    def from_document(cls, gaussian: Gaussian, document: PopulationDocument) -> Self:
        return cls(gaussian, document.shrinkage)


def _is_clearly_tame(rows: Floats) -> bool:
    """By a subsample's scales, with a factor of two to spare. Of contiguous columns, the two ends are soonest found."""
    ends = np.array([rows.min(axis=0), rows.max(axis=0)]) if rows.flags.f_contiguous else rows
    return bool(farthest_cells(ends, *typical_deviations(subsample(rows))).max() < WILD_DEVIATIONS / 2)


def _shrunk(source: RowSource, intensity: float) -> Gaussian:
    moments = source.moments
    covariance, n = moments.covariance, moments.weight
    shrunk = (1 - intensity) * covariance + intensity * np.diag(covariance.diagonal())
    has_spare_rows = n >= np.count_nonzero(~moments.constant) + SPARE_ROWS
    if has_spare_rows and not (plain := source.gaussian).is_full_rank and plain.relations.columns.any():
        # These rows are enough to show an exact relation, and shrinking must not loosen it.
        onto_plane = covariance @ plain.axes.T @ plain.axes
        return Gaussian.of(Moments.from_estimates(moments.mean, shrunk, n, n).stretched(onto_plane, moments.mean))
    return Gaussian(moments.mean, shrunk)


def _calibration(rows: Floats, squares: Floats, moments: Moments, intensity: float) -> Calibration:
    """New rows follow the leave-one-out distances, and training rows the in-sample `squares`."""
    if len(rows) > MOST_LEFT_OUT_ROWS_PER_FEATURE * rows.shape[1]:
        null = matched_chi2(np.sort(squares)[evenly_spaced(len(rows), MOST_MATCHED_ROWS)])
        return Calibration(null, null)
    chosen = np.argsort(squares)[evenly_spaced(len(rows), MOST_MATCHED_ROWS)]
    left_out = _left_out_squares(rows[chosen], squares[chosen], moments, intensity)
    return Calibration(matched_chi2(left_out), matched_chi2(squares[chosen]))


def _intensity(rows: Floats, moments: Moments) -> float:
    """The value of scikit-learn's `ledoit_wolf_shrinkage`, from one pass that copies no rows."""
    n, varies = len(rows), ~moments.constant
    weights = varies / np.where(varies, moments.scatter.diagonal() / n, 1)
    fourth = sum(np.sum((weights @ deviations(rows[block], moments.mean) ** 2) ** 2) for block in blocks(rows))
    size = np.sum((moments.scatter / n * weights**0.5 * weights[:, None] ** 0.5) ** 2)
    noise, signal = (fourth / n - size) / n, size - varies.sum()
    return float(np.clip(noise / signal, 0, 1)) if signal > 1e-12 else 0.0


def _left_out_squares(rows: Floats, squares: Floats, moments: Moments, intensity: float) -> Floats:
    """Each row's squared distance under a fit without it, from its in-sample `squares`.

    The Sherman-Morrison formula takes the row out of the correlations, and a second factor out of the scales.
    """
    n, varies = moments.weight, ~moments.constant
    scaled = (rows - moments.mean)[:, varies] ** 2 / moments.covariance.diagonal()[varies]
    pull = n / (n - 1) ** 2
    rescaled = scaled * (n - 2) / (n - 1) / np.maximum(1 - pull * scaled, LEAST_VARIANCE_LEFT)
    scale_factor = rescaled.sum(axis=1) / (scaled.sum(axis=1) + 1e-300)
    freed = squares / np.maximum(1 - (1 - intensity) * pull * squares, 1e-6)
    return np.asarray(freed * scale_factor * (n / (n - 1)) ** 2)
