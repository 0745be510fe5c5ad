"""Judge the columns that nearly always hold one value, such as a pool's area or a late fee.

No covariance describes them: their variance is so small that each departure would be the table's worst outlier. So
they are held at their usual value, and a departure is as surprising as it was rare among the training rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.distances import measure
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import rounding_of_constants
from mahal.covariance.screening import complete_rows, subsample
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.gaussian.estimate import Fit
from mahal.document.schema import RareValueDocument
from mahal.errors import InvalidModelError, listed, quoted
from mahal.notes import Note

# From this share up, the column's variance puts a departure no more than three standard deviations out.
MOST_SHARE = 0.1
# A column that the others explain better than this, such as a flag that moves them, is better left among them.
MOST_EXPLAINED = 0.5
# A departure this many times the median one is wild: an exponential sample has one in a thousand.
WILD_RATIO = 10
# The next departure may well be somewhat larger than all those seen.
HEADROOM = 1.5
# That of a departure just past the ordinary ones.
WILD_P_VALUE = 1e-3


@dataclass(frozen=True, eq=False)
class RareValues:
    """Arrays have an entry for each of the `columns`. A departure up to its `reach` has its `share` as p-value."""

    columns: Indices
    usual: Floats
    shares: Floats
    reach: Floats

    @classmethod
    def found_in(cls, rows: Floats) -> Self | None:
        """Find such columns in (n, p) rows, which may have gaps."""
        ordered = np.sort(subsample(rows).T, axis=1)  # Gaps sort last.
        counts, each = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(ordered))
        low, usual, high = (ordered[each, counts * sixths // 6] for sixths in (1, 3, 5))
        columns = np.flatnonzero(low == high)
        if not len(columns):
            return None
        sizes = _departures(rows[:, columns], usual[columns])
        n_departures, n_cells = np.count_nonzero(sizes, axis=0), np.count_nonzero(~np.isnan(rows[:, columns]), axis=0)
        is_rare = (n_departures > 0) & (n_departures <= np.maximum(MOST_SHARE * n_cells, n_cells > 5))
        if is_rare.any():
            is_rare[is_rare] = ~_is_bound_to_others(rows, columns[is_rare])
        # With many such columns, many rows have some departure. So a share counts all that are at least as rare.
        rates = np.where(is_rare, n_departures / n_cells, np.inf)
        rarest = np.where(sizes[sizes.any(axis=1)] > 0, rates, np.inf).min(axis=1)
        as_rare = np.searchsorted(np.sort(rarest), rates, side="right")
        is_rare &= (as_rare <= MOST_SHARE * len(rows)) | (n_departures == 1)
        if not is_rare.any():
            return None
        shares = np.maximum((as_rare + 1) / (len(rows) + 1), (n_departures + 1) / (n_cells + 1))
        reach = np.array([_reach(own[own > 0]) for own in sizes.T[is_rare]])
        return cls(columns[is_rare], usual[columns[is_rare]], shares[is_rare], reach)

    def apply(self, rows: Floats) -> Floats:
        """Return the (n, p) rows with each of these columns at its usual value."""
        held = rows.copy(order="K")
        cells = rows[:, self.columns]
        held[:, self.columns] = np.where(np.isnan(cells), cells, self.usual)
        return held

    @np.errstate(over="ignore")
    def min_squared_distances(self, rows: Floats, null: NullDistribution) -> Floats:
        """Return the (n, k) squared distances that the cells of the k rare columns give their rows at least."""
        ratios = np.minimum(_departures(rows[:, self.columns], self.usual) / self.reach, FARTHEST_CELL)
        ordinary = self._ordinary_squares(null)
        wild = np.maximum(ordinary, null.threshold_squared(WILD_P_VALUE)) * ratios**2
        return np.where(ratios > 1, wild, np.where(ratios > 0, ordinary, 0))

    def coordinates(self, rows: Floats, null: NullDistribution) -> Floats:
        """Return (n, k) coordinates for distances between rows, in which a departure of `reach` is as far as scored."""
        lengths = np.sqrt(self._ordinary_squares(null))
        return np.asarray((rows[:, self.columns] - self.usual) / self.reach * lengths)

    def _ordinary_squares(self, null: NullDistribution) -> Floats:
        """Return the squared distances that have the `shares` as p-values."""
        return np.array([null.threshold_squared(share) for share in self.shares.tolist()])

    def departs(self, rows: Floats) -> Mask:
        """Mark the (n, k) cells of these columns that do not hold the usual value."""
        return _departures(rows[:, self.columns], self.usual) > 0

    def renewed(self, rows: Floats, n_before: float) -> Self:
        """Return the same columns with these rows counted beside `n_before` earlier ones."""
        shares = (self.shares * n_before + self.departs(rows).sum(axis=0)) / (n_before + len(rows))
        return replace(self, shares=np.minimum(shares, 0.99))

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        columns = zip(*(each.tolist() for each in (self.columns, self.usual, self.shares, self.reach)), strict=True)
        return {
            "rare_values": [
                {"feature": features[at], "usual": usual, "share": share, "reach": reach}
                for at, usual, share, reach in columns
            ]
        }

    @classmethod
    def from_document(cls, stated: Sequence[RareValueDocument], features: Sequence[str]) -> Self:
        positions = {name: at for at, name in enumerate(features)}
        unknown = [each.feature for each in stated if each.feature not in positions]
        if unknown:
            raise InvalidModelError(f"rare_values names {quoted(unknown[0])}, which is no feature. Correct it.")
        numbers = np.array([[each.usual, each.share, each.reach] for each in stated]).T
        return cls(np.array([positions[each.feature] for each in stated]), *numbers)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        names = tuple(features[at] for at in self.columns)
        yield Note(
            "rare_values",
            f"Nearly all rows share their value of {listed(names)}. Another value there is as surprising as it was "
            "rare among these rows, unless it is far larger than theirs.",
            names,
        )


def loosened_for_departures(fit: Fit, given: Floats, source: RowSource) -> Fit:
    """Widen a robust fit in the directions in which the rows with a rare value all lie far out.

    A total equals its one part only until a rare fee is added. The fit then holds that relation exactly, or if some
    such rows took part, very nearly. The `source` holds the `given` (n, p) rows after the steps.
    """
    gaussian = fit.estimate.gaussian
    if not (fit.estimate.is_robust and gaussian.constant.any()):
        return fit
    departs = _departures(given[:, gaussian.constant], gaussian.mean[gaussian.constant]) > 0
    is_far = source.is_usable & (fit.distances.squares > gaussian.rank + WILD_RATIO**2)
    departs_far = departs & is_far[:, None]
    is_mostly_far = departs_far.sum(axis=0) >= np.maximum(departs.sum(axis=0) / 2, 2)
    is_cause = is_mostly_far & (departs.mean(axis=0) <= MOST_SHARE)
    if not is_cause.any():
        return fit
    misses = _misses(gaussian, source.table[departs_far[:, is_cause].any(axis=1)])
    # The typical miss is then two standard deviations.
    wider = Gaussian(gaussian.mean, gaussian.covariance + misses.T @ misses / (4 * len(misses)))
    estimate = replace(fit.estimate, gaussian=wider)
    n = max(fit.sample_size, wider.rank + 2)
    return Fit(
        estimate, fit.used, measure(wider, source.table), estimate.calibration(n) or fit.calibration, n, fit.notes
    )


def _misses(gaussian: Gaussian, rows: Floats) -> Floats:
    """Return the deviations of (n, p) rows in the directions in which most of them are wild, without the wildest."""
    white = gaussian.whiten(rows)
    # Directions are taken from the rows' signs, so that no single row chooses one.
    signs = white / (np.linalg.norm(white, axis=1, keepdims=True) + 1e-300)
    directions = np.linalg.eigh(signs.T @ signs)[1]
    ordinary = directions[:, np.median(np.abs(white @ directions), axis=0) <= WILD_RATIO]
    misses = rows - gaussian.mean - white @ ordinary @ ordinary.T @ gaussian.axes @ gaussian.covariance
    sizes = np.abs(misses / gaussian.scale).max(axis=1)
    return np.asarray(misses[sizes <= WILD_RATIO * np.median(sizes)])


@np.errstate(over="ignore", invalid="ignore")
def _departures(cells: Floats, usual: Floats) -> Floats:
    """Return how far each cell lies from the usual value, with 0 for a gap or for mere rounding."""
    sizes = np.abs(cells - usual)
    return np.where(sizes > rounding_of_constants(usual) * (usual != 0), sizes, 0)


def _reach(sizes: Floats) -> float:
    """Return the largest departure that counts as ordinary, from the sizes of those that were seen."""
    return HEADROOM * float(sizes[sizes <= WILD_RATIO * np.quantile(sizes, 0.5, method="lower")].max())


def _is_bound_to_others(rows: Floats, columns: Indices) -> Mask:
    """Mark the `columns` that the other columns explain. If none of the others varies, mark them all."""
    is_complete, others = complete_rows(rows), np.setdiff1d(np.arange(rows.shape[1]), columns)
    if not len(others) or not (np.fmax.reduce(rows[:, others]) > np.fmin.reduce(rows[:, others])).any():
        return np.ones(len(columns), bool)
    moments = Moments.of(rows, is_complete)
    if moments.weight < 2 * rows.shape[1]:
        return np.zeros(len(columns), bool)
    covariance = moments.covariance
    rest = Gaussian(moments.mean[others], covariance[np.ix_(others, others)])
    explained = ((rest.axes @ covariance[np.ix_(others, columns)]) ** 2).sum(axis=0)
    # A few departures that happen to fall in far rows would pass for explained.
    is_frequent = np.count_nonzero(rows[is_complete][:, columns] != np.nanmedian(rows[:, columns], axis=0), axis=0) > 5
    variances = covariance.diagonal()[columns]
    # A column that they explain in full is a part of a total, and says nothing that the total does not.
    return np.asarray(is_frequent & (explained > MOST_EXPLAINED * variances) & (explained < (1 - 1e-6) * variances))
