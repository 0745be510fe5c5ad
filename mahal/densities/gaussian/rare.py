"""Judge the columns that nearly always hold one value, such as a late fee, or the one that other columns give.

No covariance describes them: their variance is so small that each departure would be the table's worst outlier. So
they are held at their usual value, and a departure is as surprising as it was rare among the training rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.relations import COARSE_ROUNDING, ROUNDING
from mahal.covariance.rounding import rounding_of_constants
from mahal.covariance.screening import WILD_RATIO, complete_rows, subsample
from mahal.cutoffs.distribution import NullDistribution
from mahal.document.schema import RareValueDocument
from mahal.errors import InvalidModelError, listed, quoted
from mahal.notes import Note

# From this share up, the column's variance puts a departure no more than three standard deviations out.
MOST_SHARE = 0.1
# A column that the others explain better than this, such as a flag that moves them, is better left among them.
MOST_EXPLAINED = 0.5
# The next departure may well be somewhat larger than all those seen.
HEADROOM = 1.5
# That of a departure just past the ordinary ones.
WILD_P_VALUE = 1e-3


@dataclass(frozen=True, eq=False)
class RareValues:
    """Arrays have an entry for each of the k `columns`. A departure up to its `reach` has its `share` as p-value.

    A cell's usual value is `usual` plus its row times the (k, p) `slopes`, which are 0 unless a relation gives it.
    It departs if it is off by more than its tolerance.
    """

    columns: Indices
    usual: Floats
    slopes: Floats
    tolerances: Floats
    shares: Floats
    reach: Floats

    @classmethod
    def found_in(cls, rows: Floats) -> Self | None:
        """Find the columns of (n, p) rows, which may have gaps, that nearly always hold one value."""
        ordered = np.sort(subsample(rows).T, axis=1)  # Gaps sort last.
        counts, each = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(ordered))
        low, usual, high = (ordered[each, counts * sixths // 6] for sixths in (1, 3, 5))
        columns = np.flatnonzero(low == high)
        if not len(columns):
            return None
        sizes = _departures(rows[:, columns], usual[columns], _rounding(usual[columns]))
        n_departures, n_cells = np.count_nonzero(sizes, axis=0), np.count_nonzero(~np.isnan(rows[:, columns]), axis=0)
        is_seldom = (n_departures > 0) & (n_departures <= np.maximum(MOST_SHARE * n_cells, n_cells > 5))
        if is_seldom.any():
            is_seldom[is_seldom] = ~_is_bound_to_others(rows, columns[is_seldom])
        is_rare, shares, reach = _frequencies(sizes[:, is_seldom], n_cells[is_seldom])
        columns = columns[is_seldom][is_rare]
        slopes = np.zeros((len(columns), rows.shape[1]))
        return cls(columns, usual[columns], slopes, _rounding(usual[columns]), shares, reach) if len(columns) else None

    @classmethod
    def breaking(cls, gaussian: Gaussian, rows: Floats) -> Self | None:
        """Find the Gaussian's exact relations that several of the (n, p) rows break. One alone is an error."""
        if gaussian.is_full_rank or not gaussian.relations.columns.any():
            return None
        columns, slopes = gaussian.relations.solved
        usual = gaussian.mean[columns] - slopes @ gaussian.mean
        tolerances = COARSE_ROUNDING * gaussian.scale[columns]
        expected = _on_relations(rows, usual, slopes)
        sizes = _departures(rows[:, columns], expected, tolerances)
        own = np.flatnonzero(slopes.any(axis=1) & (np.count_nonzero(sizes, axis=0) > 1))
        n_cells = np.count_nonzero(~np.isnan(rows[:, columns] - expected), axis=0)
        is_rare, shares, reach = _frequencies(sizes[:, own], n_cells[own])
        own = own[is_rare]
        return cls(columns[own], usual[own], slopes[own], tolerances[own], shares, reach) if len(own) else None

    def with_totals(self, gaussian: Gaussian, n: int) -> Self:
        """Add the totals that a Gaussian of n rows shows to have one of these columns as a part.

        They are then held with it, or a true total would seem wrong beside its other parts.
        """
        if gaussian.is_full_rank or not gaussian.relations.columns[self.columns].any():
            return self
        columns, slopes = gaussian.relations.solved
        is_part = np.abs(slopes) * gaussian.scale > ROUNDING * gaussian.scale[columns, None]
        is_total = is_part[:, self.columns].any(axis=1)
        columns, slopes = columns[is_total], (slopes * is_part)[is_total]
        is_sum = (
            np.isclose(np.abs(slopes), slopes != 0).all() and np.delete(slopes, self.columns, axis=1).any(axis=1).all()
        )
        if not is_sum or np.isin(gaussian.relations.solved[0], self.columns).any():
            return self
        usual = gaussian.mean[columns] - slopes @ gaussian.mean
        tolerances = COARSE_ROUNDING * gaussian.scale[columns]
        return self._followed_by(
            type(self)(columns, usual, slopes, tolerances, np.full(len(columns), 1 / (n + 1)), tolerances)
        )

    def _followed_by(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))

    def joined(self, other: Self, rows: Floats) -> Self:
        """Return these columns and the other's, with the shares that they have together in the (n, p) rows."""
        both = self._followed_by(other)
        as_rare = _count_as_rare(both.departs(rows), both.shares)
        return replace(both, shares=np.maximum(both.shares, (as_rare + 1) / (len(rows) + 1)))

    def apply(self, rows: Floats) -> Floats:
        """Return the (n, p) rows with each of these columns at its usual value, if the row's other cells tell it."""
        held = rows.copy(order="K")
        for _ in range(2 if self.slopes[:, self.columns].any() else 1):  # A total follows its rare part.
            cells, usual = held[:, self.columns], self.usual_in(held)
            held[:, self.columns] = np.where(np.isnan(cells) | ~np.isfinite(usual), cells, usual)
        return held

    def usual_in(self, rows: Floats) -> Floats:
        """Return the usual values of these columns in (n, p) rows, as an array that broadcasts to (n, k)."""
        return _on_relations(rows, self.usual, self.slopes)

    @np.errstate(over="ignore")
    def min_squared_distances(self, rows: Floats, null: NullDistribution) -> Floats:
        """Return the (n, k) squared distances that the cells of the k rare columns give their rows at least."""
        sizes = self._sizes(rows)
        ratios = np.minimum(sizes / self.reach, FARTHEST_CELL)
        # A break also counts as a direction of its own, in standard deviations of its column.
        deviations = np.minimum(np.minimum(sizes, 1e300) / self._spreads, FARTHEST_CELL)
        ordinary = self._ordinary_squares(null)
        wild = np.maximum(ordinary, null.threshold_squared(WILD_P_VALUE)) * ratios**2
        return np.asarray(np.where(ratios > 1, wild, np.where(ratios > 0, ordinary, 0)) + deviations**2)

    def coordinates(self, rows: Floats, null: NullDistribution) -> Floats:
        """Return (n, k) coordinates for distances between rows, in which a departure of `reach` is as far as scored."""
        lengths = np.sqrt(self._ordinary_squares(null))
        return np.asarray((rows[:, self.columns] - self.usual_in(rows)) / self.reach * lengths)

    def _ordinary_squares(self, null: NullDistribution) -> Floats:
        """Return the squared distances that have the `shares` as p-values."""
        return np.array([null.threshold_squared(share) for share in self.shares.tolist()])

    def departs(self, rows: Floats) -> Mask:
        """Mark the (n, k) cells of these columns that do not hold the usual value."""
        return self._sizes(rows) > 0

    def renewed(self, rows: Floats, n_before: float) -> Self:
        """Return the same columns with these rows counted beside `n_before` earlier ones."""
        shares = (self.shares * n_before + self.departs(rows).sum(axis=0)) / (n_before + len(rows))
        return replace(self, shares=np.minimum(shares, 0.99))

    def to_document(self, features: Sequence[str]) -> dict[str, Any]:
        parts = []
        for at, usual, slopes, tolerance, share, reach in zip(*(each.tolist() for each in astuple(self)), strict=True):
            relation = {"slopes": slopes, "tolerance": tolerance} if any(slopes) else {}
            parts.append({"feature": features[at], "usual": usual, "share": share, "reach": reach} | relation)
        return {"rare_values": parts}

    @classmethod
    def from_document(cls, stated: Sequence[RareValueDocument], features: Sequence[str]) -> Self:
        positions = {name: at for at, name in enumerate(features)}
        slopes = np.zeros((len(stated), len(features)))
        for own, each in zip(slopes, stated, strict=True):
            if each.feature not in positions or len(each.slopes) not in (0, len(features)):
                raise InvalidModelError(f"rare_values names {quoted(each.feature)}, which is no feature. Correct it.")
            own[: len(each.slopes)] = each.slopes
        usual, tolerances, shares, reach = np.array([[e.usual, e.tolerance, e.share, e.reach] for e in stated]).T
        columns = np.array([positions[each.feature] for each in stated])
        return cls(columns, usual, slopes, np.maximum(tolerances, _rounding(usual)), shares, reach)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        is_related = self.slopes.any(axis=1)
        names = tuple(features[at] for at in self.columns[~is_related])
        if names:
            yield Note(
                "rare_values",
                f"Nearly all rows share their value of {listed(names)}. Another value there is as surprising as it was "
                "rare among these rows, unless it is far larger than theirs.",
                names,
            )
        names = tuple(features[at] for at in self.columns[is_related])
        if names:
            yield Note(
                "rare_breaks",
                f"In nearly all rows, {listed(names)} can be worked out from other columns. A row where it cannot is "
                "as surprising as that was rare among these rows, unless it is off by far more than they were.",
                names,
                remedy="If each such row is an error, {method=mcd} flags them all.",
            )

    @property
    def _spreads(self) -> Floats:
        """Return the standard deviations of the columns that relations give, and infinity for the others."""
        return np.where(self.slopes.any(axis=1), self.tolerances / COARSE_ROUNDING, np.inf)

    def _sizes(self, rows: Floats) -> Floats:
        return _departures(rows[:, self.columns], self.usual_in(rows), self.tolerances)


@np.errstate(over="ignore", invalid="ignore")
def _on_relations(rows: Floats, intercepts: Floats, slopes: Floats) -> Floats:
    """Return the (n, k) values that relations give in (n, p) rows, with NaN where one of their columns is missing."""
    if not slopes.any():
        return intercepts
    return np.asarray(np.column_stack([rows[:, own != 0] @ own[own != 0] for own in slopes]) + intercepts)


@np.errstate(over="ignore", invalid="ignore")
def _departures(cells: Floats, usual: Floats, tolerances: Floats) -> Floats:
    """Return how far each cell lies from the usual value, with 0 for a gap or for mere rounding."""
    sizes = np.abs(cells - usual)
    return np.where(sizes > tolerances, sizes, 0)


def _rounding(usual: Floats) -> Floats:
    return np.asarray(rounding_of_constants(usual) * (usual != 0))


def _frequencies(sizes: Floats, n_cells: Indices) -> tuple[Mask, Floats, Floats]:
    """Tell which columns of (n, k) departures are rare, and return the shares and reaches of those.

    With many such columns, many rows have some departure. So a share counts all that are at least as rare.
    """
    n, n_departures = len(sizes), np.count_nonzero(sizes, axis=0)
    as_rare = _count_as_rare(sizes > 0, n_departures / n_cells)
    is_rare = (as_rare <= MOST_SHARE * n) | (n_departures == 1)
    shares = np.maximum((as_rare + 1) / (n + 1), (n_departures + 1) / (n_cells + 1))
    return is_rare, shares[is_rare], np.array([_reach(own[own > 0]) for own in sizes.T[is_rare]])


def _count_as_rare(departs: Mask, rates: Floats) -> Indices:
    """Count, for each column of an (n, k) mask, the rows that depart in it or in one of no higher (k,) rate."""
    rarest = np.where(departs[departs.any(axis=1)], rates, np.inf).min(axis=1, initial=np.inf)
    return np.searchsorted(np.sort(rarest), rates, side="right")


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
