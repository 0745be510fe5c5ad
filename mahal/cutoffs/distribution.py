"""Convert between squared distances and p-values, under the distribution that normal rows have."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices
from mahal.document.schema import NullDistributionDocument

Family = Literal["chi2", "beta_prime", "student", "beta"]
# A row with a smaller p-value than this is a gross outlier, which normal rows hardly ever are.
GROSS = 1e-4
TINY = float(np.finfo(float).tiny)
# For larger batches, interpolating the tail is much faster than the special functions, and good to about 8 digits.
MOST_EXACT_ROWS = 600
PIECES = 1024
# The knots' correction is tabulated in cells of the log p-value, so narrow that few of them hold a knot.
CELLS_PER_NAT, CELLS = 512, 4096


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """Describes the squared distances d² of normal rows.

    d² / scale follows χ²(df1), or a beta prime (a scaled F) or beta distribution with shapes df1/2 and df2/2.

    The family `student` is a beta prime too, but that of a multivariate t, whose marginals keep df2.

    `knots` correct that family to match measured quantiles. Each pairs the family's log p-value with the true one.
    """

    family: Family
    scale: float
    df1: float
    df2: float = 0.0
    knots: tuple[tuple[float, float], ...] = ()

    @classmethod
    def from_document(cls, stated: NullDistributionDocument) -> Self:
        return cls(
            stated.family, stated.scale, stated.df1, stated.df2, tuple((own, true) for own, true in stated.knots)
        )

    def interpolated(self, squares: Floats, tails: Floats) -> Self:
        """Return this distribution with knots that give the rising `squares` the falling p-values `tails`."""
        own = np.log(self._tail(squares) + TINY)
        falls = own < np.minimum.accumulate(np.r_[0, own[:-1]])
        return replace(self, knots=tuple(zip(own[falls].tolist(), np.log(tails[falls]).tolist(), strict=True)))

    def p_values(self, squares: Floats) -> Floats:
        """Return the chance that a normal row lies beyond each of the (n,) squared distances."""
        if len(squares) > MOST_EXACT_ROWS:
            return _tabulated(self.family, self.scale, self.df1, self.df2, self.knots).p_values(squares)
        if not self.knots:
            return self._tail(squares)
        return np.exp(_between_knots(self._log_tail(squares), *self._knots))

    def threshold_squared(self, alpha: float) -> float:
        """Return the squared distance that a share `alpha` of normal rows exceed."""
        return _threshold_squared(self, alpha)

    def quantiles(self, tails: Floats) -> Floats:
        """Return the squared distances that have the p-values `tails`."""
        if self.knots:
            own, true = self._knots
            tails = np.exp(_between_knots(np.log(tails), true, own))
        return self._quantiles(tails)

    def marginal(self, kept: int, rank: int) -> "NullDistribution":
        """Return the distribution of rows that were measured in only `kept` of the `rank` directions."""
        return _marginal(self, kept, rank)

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """Return the knots' log p-values under the family, and their true ones. Both rise, and end at 0."""
        own, true = np.array([(0, 0), *self.knots][::-1]).T
        return own.copy(), true.copy()

    def _tail(self, squares: Floats) -> Floats:
        """Return the family's own p-values, without the knots' correction."""
        x = squares / self.scale
        if self.family == "chi2":
            return np.asarray(special.chdtrc(self.df1, x))
        rest = 1 / (1 + x) if self.family != "beta" else np.maximum(1 - x, 0)
        return np.asarray(special.betainc(self.df2 / 2, self.df1 / 2, rest))

    def _log_tail(self, squares: Floats) -> Floats:
        return np.asarray(special.xlogy(1, self._tail(squares)))  # Unlike np.log, it takes 0 without a warning.

    def _quantiles(self, tails: Floats) -> Floats:
        """Return the family's own quantiles, without the knots' correction."""
        if self.family == "chi2":
            return np.asarray(self.scale * special.chdtri(self.df1, tails))
        rest = np.maximum(special.betaincinv(self.df2 / 2, self.df1 / 2, tails), 1e-150)
        return np.asarray(self.scale * (1 / rest - 1 if self.family != "beta" else 1 - rest))


class Calibration(NamedTuple):
    """Holds one null distribution for new rows, and one for a fit's own rows, which lie nearer to it."""

    new_rows: NullDistribution
    training_rows: NullDistribution


class TrainingRows(NamedTuple):
    """Holds what a cutoff is estimated from.

    `squares`, (n,), are the rows' squared distances, and `directions`, (n,), count the directions that each was
    measured in. `held_out` returns the squared distances of the rows at given positions under a fit of the others,
    which needs `fewest_rows`. `left_out` approximates that for each row alone. With `is_gated`, a distance is the
    largest of several, some of which count only far out.
    """

    squares: Floats
    directions: Indices
    rank: int
    fewest_rows: int
    held_out: Callable[[Indices], Floats]
    left_out: Callable[[], Floats]
    is_gated: bool = False

    @property
    def n(self) -> int:
        return len(self.squares)


class _Tabulated:
    """Approximates a family's log p-value by cubic pieces in the distance, where nearly all rows lie."""

    def __init__(self, null: NullDistribution) -> None:
        self.null = null
        median, far = np.sqrt(null._quantiles(np.array([0.5, 1e-9])))
        reach = min(far, median + 8, 0.8 * null.scale**0.5 if null.family == "beta" else np.inf)
        self.pieces_per_unit = PIECES / reach
        logs = np.log(null._tail(np.linspace(0, reach, 3 * PIECES + 1) ** 2) + TINY)
        # Each cubic goes through four evenly spaced nodes. `terms`, (4, PIECES), has the highest power first.
        at_nodes = [logs[node::3][:PIECES] for node in range(4)]
        self.terms = np.linalg.inv(np.vander(np.linspace(0, 1, 4))) @ at_nodes

    def p_values(self, squares: Floats) -> Floats:
        values = np.empty(len(squares))
        for start in range(0, len(squares), 8192):
            logs = self._log_tails(squares[start : start + 8192])
            np.exp(self._corrected(logs) if self.null.knots else logs, out=values[start : start + 8192])
        return values

    def _log_tails(self, squares: Floats) -> Floats:
        """Evaluate the cubics by Horner's rule, and the exact tail for rows beyond the last piece."""
        position = np.fmin(np.sqrt(squares) * self.pieces_per_unit, PIECES)
        piece = position.astype(np.intp)
        position -= piece
        logs: Floats = self.terms[0].take(piece, mode="clip")
        for term in self.terms[1:]:
            logs *= position
            logs += term.take(piece, mode="clip")
        beyond = np.flatnonzero(piece == PIECES)
        if len(beyond):
            logs[beyond] = self.null._log_tail(squares[beyond])
        return np.minimum(logs, 0, out=logs)

    def _corrected(self, logs: Floats) -> Floats:
        """Correct log p-values by the knots. It looks up cells, as a search would take longer than all the rest."""
        slopes, intercepts = self._lines
        cells = _cells(logs)
        corrected: Floats = slopes.take(cells, mode="clip") * logs + intercepts.take(cells, mode="clip")
        others = np.flatnonzero(np.isnan(corrected))
        corrected[others] = _between_knots(logs[others], *self.null._knots)
        return corrected

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        """Return each cell's slope and intercept, with NaN for a cell that holds a knot and for the endless last."""
        edges = -np.arange(CELLS + 2) / CELLS_PER_NAT
        heights = _between_knots(edges, *self.null._knots)
        slopes = np.diff(heights) * -CELLS_PER_NAT
        slopes[_cells(self.null._knots[0])] = slopes[CELLS] = np.nan
        return slopes, heights[:-1] - slopes * edges[:-1]


@lru_cache(maxsize=256)
def _tabulated(*fields: Any) -> _Tabulated:
    """Return the table for a distribution's fields. It is cached by value, so groups of one size share it."""
    return _Tabulated(NullDistribution(*fields))


@lru_cache(maxsize=4096)
def _threshold_squared(null: NullDistribution, alpha: float) -> float:
    return float(null.quantiles(np.array([alpha]))[0])


@lru_cache(maxsize=1024)
def _marginal(null: NullDistribution, kept: int, rank: int) -> NullDistribution:
    return replace(
        null, df1=null.df1 * kept / rank, df2=null.df2 if null.family == "student" else null.df2 + rank - kept
    )


def _cells(logs: Floats) -> Indices:
    """Return the index of the cell that each log p-value falls in."""
    return np.fmin(logs * -CELLS_PER_NAT, CELLS).astype(np.intp)


def _between_knots(logs: Floats, given: Floats, wanted: Floats) -> Floats:
    """Map log p-values from the `given` knots to the `wanted`: linearly between them, and with slope 1 beyond."""
    return np.asarray(np.interp(logs, given, wanted) + np.minimum(logs - given[0], 0))
