"""How squared distances are distributed for normal rows: p-values and cutoffs."""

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
# The knots' lines are looked up in cells of the log p-value: so fine that few hold a knot, over nearly all rows' range.
CELLS_PER_NAT, CELLS = 512, 4096


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """d² / scale follows χ²(df1), or a beta prime (a scaled F) or beta distribution with shapes df1/2 and df2/2.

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
        """This distribution, corrected to have the given falling p-values at the given rising squared distances."""
        own = np.log(self._tail(squares) + TINY)
        falls = own < np.minimum.accumulate(np.r_[0, own[:-1]])
        return replace(self, knots=tuple(zip(own[falls].tolist(), np.log(tails[falls]).tolist(), strict=True)))

    def p_values(self, squares: Floats) -> Floats:
        if len(squares) > MOST_EXACT_ROWS:
            return _tabulated(self.family, self.scale, self.df1, self.df2, self.knots).p_values(squares)
        return np.exp(_between_knots(self._log_tail(squares), *self._knots)) if self.knots else self._tail(squares)

    def threshold_squared(self, alpha: float) -> float:
        return _threshold_squared(self, alpha)

    def quantiles(self, tails: Floats) -> Floats:
        """The squared distances that have these p-values."""
        return self._quantiles(np.exp(_between_knots(np.log(tails), *self._knots[::-1])) if self.knots else tails)

    def marginal(self, kept: int, rank: int) -> "NullDistribution":
        """The distribution of rows that were measured in only some of the directions."""
        return _marginal(self, kept, rank)

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        own, true = np.array([(0, 0), *self.knots][::-1]).T
        return own.copy(), true.copy()

    def _tail(self, squares: Floats) -> Floats:
        x = squares / self.scale
        if self.family == "chi2":
            return np.asarray(special.chdtrc(self.df1, x))
        rest = 1 / (1 + x) if self.family != "beta" else np.maximum(1 - x, 0)
        return np.asarray(special.betainc(self.df2 / 2, self.df1 / 2, rest))

    def _log_tail(self, squares: Floats) -> Floats:
        return np.asarray(special.xlogy(1, self._tail(squares)))  # Unlike np.log, it takes 0 without a warning.

    def _quantiles(self, tails: Floats) -> Floats:
        if self.family == "chi2":
            return np.asarray(self.scale * special.chdtri(self.df1, tails))
        rest = np.maximum(special.betaincinv(self.df2 / 2, self.df1 / 2, tails), 1e-150)
        return np.asarray(self.scale * (1 / rest - 1 if self.family != "beta" else 1 - rest))


class Calibration(NamedTuple):
    """The rows of a fit lie nearer to it than new rows do, so each kind has its own distribution."""

    new_rows: NullDistribution
    training_rows: NullDistribution


class TrainingRows(NamedTuple):
    """What a cutoff may be made from: the rows' squared distances, and the directions that each was measured in.

    `held_out` gives some rows' under a fit of the others. `left_out` approximates that for each row alone.
    """

    squares: Floats
    directions: Indices
    rank: int
    fewest_rows: int
    held_out: Callable[[Indices], Floats]
    left_out: Callable[[], Floats]

    @property
    def n(self) -> int:
        return len(self.squares)


class _Tabulated:
    """A family's log p-value as cubic pieces in the distance, over the range where nearly all rows lie."""

    def __init__(self, null: NullDistribution) -> None:
        self.null = null
        median, far = np.sqrt(null._quantiles(np.array([0.5, 1e-9])))
        reach = min(far, median + 8, 0.8 * null.scale**0.5 if null.family == "beta" else np.inf)
        self.density = PIECES / reach
        logs = np.log(null._tail(np.linspace(0, reach, 3 * PIECES + 1) ** 2) + TINY)
        self.terms = np.linalg.inv(np.vander(np.linspace(0, 1, 4))) @ [logs[node::3][:PIECES] for node in range(4)]

    def p_values(self, squares: Floats) -> Floats:
        values = np.empty(len(squares))
        for start in range(0, len(squares), 8192):
            logs = self._log_tails(squares[start : start + 8192])
            np.exp(self._corrected(logs) if self.null.knots else logs, out=values[start : start + 8192])
        return values

    def _log_tails(self, squares: Floats) -> Floats:
        position = np.fmin(np.sqrt(squares) * self.density, PIECES)
        piece = position.astype(np.intp)
        position -= piece
        logs: Floats = self.terms[0].take(piece, mode="clip")
        for term in self.terms[1:]:
            logs *= position
            logs += term.take(piece, mode="clip")
        if len(beyond := np.flatnonzero(piece == PIECES)):
            logs[beyond] = self.null._log_tail(squares[beyond])
        return np.minimum(logs, 0, out=logs)

    def _corrected(self, logs: Floats) -> Floats:
        """By the knots. A search among them for every row would take longer than all the rest."""
        (slopes, intercepts), cells = self._lines, _cells(logs)
        corrected: Floats = slopes.take(cells, mode="clip") * logs + intercepts.take(cells, mode="clip")
        others = np.flatnonzero(np.isnan(corrected))
        corrected[others] = _between_knots(logs[others], *self.null._knots)
        return corrected

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        """Each cell's slope and intercept. They are NaN where it holds a knot, and in the last, which has no end."""
        edges = -np.arange(CELLS + 2) / CELLS_PER_NAT
        heights = _between_knots(edges, *self.null._knots)
        slopes = np.diff(heights) * -CELLS_PER_NAT
        slopes[_cells(self.null._knots[0])] = slopes[CELLS] = np.nan
        return slopes, heights[:-1] - slopes * edges[:-1]


@lru_cache(maxsize=256)
def _tabulated(*fields: Any) -> _Tabulated:
    """By value, so that groups of one size share a table."""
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
    return np.fmin(logs * -CELLS_PER_NAT, CELLS).astype(np.intp)


def _between_knots(logs: Floats, given: Floats, wanted: Floats) -> Floats:
    """Straight between the knots, and parallel to the family's own tail beyond the last."""
    return np.asarray(np.interp(logs, given, wanted) + np.minimum(logs - given[0], 0))
