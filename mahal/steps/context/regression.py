"""Say what the q columns of a row's context lead one to expect of its p features."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.document.context import RegressionDocument
from mahal.errors import InvalidModelError
from mahal.steps.centring import Centring

# Context is unfamiliar when it lies this share of the baseline's range outside it. Chance seldom goes so far.
UNFAMILIAR_EXCESS = 0.25
# In ranges. Farther context counts as this far, so that no spread overflows.
MOST_EXCESS = 1e6


class Place(NamedTuple):
    """Says where n cells of context lie: each at a `share` of the way from the knot `left` to the next.

    `excess` is how far it is outside the knots, in units of their range. One that is not `is_known` has no place.
    """

    left: Indices
    share: Floats
    excess: Floats
    is_known: Mask

    def subset(self, cells: Indices) -> "Place":
        """Return the places of some of the cells."""
        return Place(self.left[cells], self.share[cells], self.excess[cells], self.is_known[cells])

    def interpolate(self, table: Floats) -> Floats:
        """Return the (n, p) values of an (m, p) table with a row for each knot, and 0 for a cell that has no place."""
        rises = np.diff(table, axis=0, append=table[-1:])
        between = rises.take(self.left, axis=0)
        between *= self.share[:, None]
        between += table.take(self.left, axis=0)
        between[~self.is_known] = 0
        return between


class Knots(NamedTuple):
    """Holds the m rising `values` at which a column's effect is stated. Between labels there is nothing."""

    values: Floats
    are_labels: bool

    @np.errstate(over="ignore", invalid="ignore")
    def place(self, cells: Floats) -> Place:
        """Place a column's (n,) cells."""
        knots = self.values
        is_known = np.isin(cells, knots) if self.are_labels else np.isfinite(cells)
        cells = np.where(is_known, cells, knots[0])
        within = cells.clip(knots[0], knots[-1])
        position = np.interp(within, knots, np.arange(len(knots)))
        left = position.astype(np.intp)
        excess = np.minimum(np.abs(cells - within) / (np.ptp(knots) or 1), MOST_EXCESS)
        return Place(left, position - left, excess, is_known)


class Term(NamedTuple):
    """Holds what one column adds at its m `knots` to the features' `levels` and `log_spreads`, both (m, p).

    Over the baseline these average 0, and the levels have the (p,) standard `deviations`.
    """

    knots: Knots
    levels: Floats
    log_spreads: Floats
    deviations: Floats

    @property
    def has_effect(self) -> Mask:
        """Mark which of the p features depend on it."""
        return np.asarray(self.levels.any(axis=0) | self.log_spreads.any(axis=0))

    def doubts(self, place: Place) -> Floats:
        """Return the (n, p) standard errors of its levels, where the context is missing or outside the baseline's.

        Outside, the level is that of the nearest knot, though it may well go on changing as it did within.
        """
        if_outside = np.outer(place.excess, np.ptp(self.levels, axis=0))
        return np.where(place.is_known[:, None], if_outside, self.deviations)


@dataclass(frozen=True, eq=False)
class Regression:
    """Holds the features' (p,) `means`, their usual (p,) `spreads` given the context, and a term for each column."""

    means: Floats
    spreads: Floats
    terms: tuple[Term, ...]

    @property
    def is_predicted(self) -> Mask:
        """Mark which of the p features depend on the context."""
        return np.asarray(np.any([each.has_effect for each in self.terms], axis=0))

    def centring(self, context: Floats, n_alike: int = 1) -> Centring:
        """Return the step that takes out of n rows what their (n, q) context predicts.

        Where that is in doubt, the spread allows for `n_alike` rows that are judged together and share the error.
        """
        levels, log_spreads, variances = np.zeros((3, len(context), len(self.means)))
        for term, cells in zip(self.terms, context.T, strict=True):
            place = term.knots.place(cells)
            levels += place.interpolate(term.levels)
            log_spreads += place.interpolate(term.log_spreads)
            in_doubt = np.flatnonzero(~place.is_known | (place.excess > 0))
            doubts = term.doubts(place.subset(in_doubt))
            variances[in_doubt] += (doubts / self.spreads) ** 2
        # A feature that nothing predicts is moved from 0 to 0, which keeps its every digit.
        centre = np.where(self.is_predicted, self.means, 0)
        return Centring(centre + levels, centre, np.sqrt(np.exp(2 * log_spreads) + n_alike * variances))

    def unfamiliar(self, context: Floats) -> Mask:
        """Mark the cells of (n, q) context that are new labels, or lie far outside the baseline's numbers."""
        places = [term.knots.place(cells) for term, cells in zip(self.terms, context.T, strict=True)]
        is_outside = np.column_stack([~each.is_known | (each.excess > UNFAMILIAR_EXCESS) for each in places])
        return np.asarray(is_outside & ~np.isnan(context))

    def to_document(self) -> dict[str, Any]:
        """Return the fields of a `RegressionDocument`."""
        terms = [
            each._asdict() | {"knots": each.knots.values, "are_labels": each.knots.are_labels} for each in self.terms
        ]
        return {"means": self.means, "spreads": self.spreads, "terms": terms}

    @classmethod
    def from_document(cls, stated: RegressionDocument, p: int) -> Self:
        """Read a regression of p features. Raise if its arrays do not suit them."""
        try:
            terms = [
                Term(
                    Knots(np.array(each.knots), each.are_labels),
                    np.reshape(each.levels, (len(each.knots), p)),
                    np.reshape(each.log_spreads, (len(each.knots), p)),
                    np.reshape(each.deviations, p),
                )
                for each in stated.terms
            ]
            return cls(np.reshape(stated.means, p), np.reshape(stated.spreads, p), tuple(terms))
        except ValueError:
            raise InvalidModelError("The arrays in `regression` do not suit the features. Export it again.") from None
