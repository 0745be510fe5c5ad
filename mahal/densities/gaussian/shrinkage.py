"""Estimate the covariance of a table with too few rows for its columns (Ledoit and Wolf 2004)."""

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
    """Holds the Ledoit-Wolf estimate on scaled columns, whose correlations are pulled towards 0 by `intensity`."""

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
        """Leave out the rows with a wild cell, which would inflate its column's scale and go unseen."""
        rows = source.sample
        if not len(rows) or _has_clearly_no_wild_cell(rows):
            return source
        is_kept = source.in_table(farthest_cells(rows, *exact_typical_deviations(rows)) <= WILD_DEVIATIONS)
        return source.narrowed(is_kept) if is_kept.sum() >= FEWEST_TAME_SHARE * len(rows) else source

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        rows = source.sample
        moments = source.moments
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


def _has_clearly_no_wild_cell(rows: Floats) -> bool:
    """Return whether no cell of the (n, p) rows is even half as far as a wild one, by a subsample's scales."""
    # Where columns are contiguous, it is faster to find the two ends of each and test only those.
    ends = np.array([rows.min(axis=0), rows.max(axis=0)]) if rows.flags.f_contiguous else rows
    return bool(farthest_cells(ends, *typical_deviations(subsample(rows))).max() < WILD_DEVIATIONS / 2)


def _shrunk(source: RowSource, intensity: float) -> Gaussian:
    """Return the source's Gaussian, with its covariance moved towards its own diagonal by `intensity`."""
    moments = source.moments
    covariance = moments.covariance
    n = moments.weight
    shrunk = (1 - intensity) * covariance + intensity * np.diag(covariance.diagonal())
    has_spare_rows = n >= np.count_nonzero(~moments.constant) + SPARE_ROWS
    if has_spare_rows and not source.gaussian.is_full_rank and source.gaussian.relations.columns.any():
        # These rows are enough to show an exact relation, and shrinking must not loosen it.
        axes = source.gaussian.axes
        onto_plane = covariance @ axes.T @ axes
        return Gaussian.of(Moments.from_estimates(moments.mean, shrunk, n, n).stretched(onto_plane, moments.mean))
    return Gaussian(moments.mean, shrunk)


def _calibration(rows: Floats, squares: Floats, moments: Moments, intensity: float) -> Calibration:
    """Match a χ² to the leave-one-out distances for new rows, and one to the (n,) `squares` for training rows."""
    if len(rows) > MOST_LEFT_OUT_ROWS_PER_FEATURE * rows.shape[1]:
        null = matched_chi2(np.sort(squares)[evenly_spaced(len(rows), MOST_MATCHED_ROWS)])
        return Calibration(null, null)
    chosen = np.argsort(squares)[evenly_spaced(len(rows), MOST_MATCHED_ROWS)]
    left_out = _left_out_squares(rows[chosen], squares[chosen], moments, intensity)
    return Calibration(matched_chi2(left_out), matched_chi2(squares[chosen]))


def _intensity(rows: Floats, moments: Moments) -> float:
    """Return the shrinkage intensity of (n, p) rows: the correlations' sampling error over their distance from 0.

    It equals scikit-learn's `ledoit_wolf_shrinkage` of the scaled columns, and takes one pass that copies no rows.
    """
    n = len(rows)
    varies = ~moments.constant
    inverse_variances = varies / np.where(varies, moments.scatter.diagonal() / n, 1)
    fourth_powers = 0.0
    for block in blocks(rows):
        squared_lengths = inverse_variances @ deviations(rows[block], moments.mean) ** 2
        fourth_powers += np.sum(squared_lengths**2)
    correlations = moments.scatter / n * inverse_variances**0.5 * inverse_variances[:, None] ** 0.5
    squared_norm = np.sum(correlations**2)
    # These are b² and d² in Ledoit and Wolf (2004).
    noise = (fourth_powers / n - squared_norm) / n
    signal = squared_norm - varies.sum()
    return float(np.clip(noise / signal, 0, 1)) if signal > 1e-12 else 0.0


def _left_out_squares(rows: Floats, squares: Floats, moments: Moments, intensity: float) -> Floats:
    """Return the squared distance of each of the (n, p) rows under a fit without it, from its in-sample `squares`.

    The Sherman-Morrison formula takes the row out of the correlations, and a second factor out of the scales.
    """
    n = moments.weight
    varies = ~moments.constant
    scaled = (rows - moments.mean)[:, varies] ** 2 / moments.covariance.diagonal()[varies]
    leverage_per_square = n / (n - 1) ** 2
    rescaled = scaled * (n - 2) / (n - 1) / np.maximum(1 - leverage_per_square * scaled, LEAST_VARIANCE_LEFT)
    scale_factor = rescaled.sum(axis=1) / (scaled.sum(axis=1) + 1e-300)
    without_row = squares / np.maximum(1 - (1 - intensity) * leverage_per_square * squares, 1e-6)
    return np.asarray(without_row * scale_factor * (n / (n - 1)) ** 2)
