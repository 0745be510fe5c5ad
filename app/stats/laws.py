"""How squared distances are distributed for normal rows: p-values and cutoffs."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
from scipy import special

from app.stats.arrays import Floats

Family = Literal["chi2", "beta_prime", "beta"]
TINY = float(np.finfo(float).tiny)
# For larger batches, interpolating the tail is much faster than the special functions, and good to about 8 digits.
MOST_EXACT_ROWS = 600
PIECES = 1024


@dataclass(frozen=True, eq=False)
class Law:
    """d² / scale follows χ²(df1), or a beta prime (a scaled F) or beta law with shapes df1/2 and df2/2.

    `knots` bend that law to fit a measured one. Each pairs the family's log p-value with the true one.
    """

    family: Family
    scale: float
    df1: float
    df2: float = 0.0
    knots: tuple[tuple[float, float], ...] = ()

    @classmethod
    def chi2(cls, rank: int) -> Self:
        return cls("chi2", 1.0, rank)

    @classmethod
    def of_new_rows(cls, n: float, rank: int) -> Self:
        """Hotelling's law, for rows that took no part in a classical fit."""
        return cls("beta_prime", (n + 1) * (n - 1) / n, rank, n - rank)

    @classmethod
    def of_training_rows(cls, n: float, rank: int) -> Self:
        """Wilks' law, for the rows of a classical fit."""
        return cls("beta", (n - 1) ** 2 / n, rank, n - rank - 1)

    def through(self, squares: Floats, tails: Floats) -> Self:
        """This law, bent to have the given falling p-values at the given rising squared distances."""
        own = np.log(self._tail(squares) + TINY)
        falls = own < np.minimum.accumulate(np.r_[0, own[:-1]])
        return replace(self, knots=tuple(zip(own[falls].tolist(), np.log(tails[falls]).tolist(), strict=True)))

    def p_values(self, squares: Floats) -> Floats:
        if len(squares) > MOST_EXACT_ROWS:
            logs = _tabulated(self).log_tails(squares)
        elif self.knots:
            logs = self._log_tail(squares)
        else:
            return self._tail(squares)
        return np.exp(_bend(logs, *self._bends) if self.knots else logs)

    def threshold_squared(self, alpha: float) -> float:
        return _threshold_squared(self, alpha)

    def quantiles(self, tails: Floats) -> Floats:
        """The squared distances that have these p-values."""
        return self._quantiles(np.exp(_bend(np.log(tails), *self._bends[::-1])) if self.knots else tails)

    def marginal(self, kept: int, rank: int) -> "Law":
        """The law of rows that were measured in only some of the directions."""
        return _marginal(self, kept, rank)

    @cached_property
    def _bends(self) -> tuple[Floats, Floats]:
        own, true = np.array([(0, 0), *self.knots][::-1]).T
        return own.copy(), true.copy()

    def _tail(self, squares: Floats) -> Floats:
        x = squares / self.scale
        if self.family == "chi2":
            return np.asarray(special.chdtrc(self.df1, x))
        rest = 1 / (1 + x) if self.family == "beta_prime" else np.maximum(1 - x, 0)
        return np.asarray(special.betainc(self.df2 / 2, self.df1 / 2, rest))

    def _log_tail(self, squares: Floats) -> Floats:
        return np.asarray(special.xlogy(1, self._tail(squares)))  # Unlike np.log, it takes 0 without a warning.

    def _quantiles(self, tails: Floats) -> Floats:
        if self.family == "chi2":
            return np.asarray(self.scale * special.chdtri(self.df1, tails))
        rest = np.maximum(special.betaincinv(self.df2 / 2, self.df1 / 2, tails), 1e-150)
        return np.asarray(self.scale * (1 / rest - 1 if self.family == "beta_prime" else 1 - rest))


class _Tabulated:
    """A family's log p-value as cubic pieces in the distance, over the range where nearly all rows lie."""

    def __init__(self, law: Law) -> None:
        self.law = law
        median, far = np.sqrt(law._quantiles(np.array([0.5, 1e-9])))
        reach = min(far, median + 8, 0.8 * law.scale**0.5 if law.family == "beta" else np.inf)
        self.density = PIECES / reach
        nodes = np.linspace(0, 1, 4)
        distances = (np.arange(PIECES)[:, None] + nodes) / self.density
        self.terms = np.linalg.solve(np.vander(nodes), np.log(law._tail(distances**2) + TINY).T)

    def log_tails(self, squares: Floats) -> Floats:
        logs = np.empty(len(squares))
        for start in range(0, len(squares), 8192):
            self._fill(logs[start : start + 8192], squares[start : start + 8192])
        return logs

    def _fill(self, logs: Floats, squares: Floats) -> None:
        position = np.fmin(np.sqrt(squares) * self.density, PIECES)
        piece = position.astype(np.intp)
        position -= piece
        self.terms[0].take(piece, mode="clip", out=logs)
        for term in self.terms[1:]:
            logs *= position
            logs += term.take(piece, mode="clip")
        if len(beyond := np.flatnonzero(piece == PIECES)):
            logs[beyond] = self.law._log_tail(squares[beyond])
        np.minimum(logs, 0, out=logs)


_tabulated = lru_cache(maxsize=256)(_Tabulated)


@lru_cache(maxsize=4096)
def _threshold_squared(law: Law, alpha: float) -> float:
    return float(law.quantiles(np.array([alpha]))[0])


@lru_cache(maxsize=1024)
def _marginal(law: Law, kept: int, rank: int) -> Law:
    return replace(law, df1=law.df1 * kept / rank, df2=law.df2 + rank - kept)


def _bend(logs: Floats, given: Floats, wanted: Floats) -> Floats:
    """Straight between the knots, and parallel to the family's own tail beyond the last."""
    return np.asarray(np.interp(logs, given, wanted) + np.minimum(logs - given[0], 0))
