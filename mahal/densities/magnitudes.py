"""Judge positive values that lie an order of magnitude from all others, such as a price given in thousands.

No transform need show them: unless a column is logged, a thousandth of its lowest value lies next to that value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, blocks
from mahal.covariance.screening import WILD_RATIO, last_before_gap
from mahal.covariance.splitting import LEAST_SHARE
from mahal.cutoffs.distribution import TINY, NullDistribution
from mahal.document.schema import MagnitudesDocument
from mahal.errors import InvalidModelError

# So few ordinary values in a gap do not bridge it, as one house sold for a token sum would to the prices in thousands.
STRAY_SHARE = 0.001
# A value this many times smaller still is a zero with the residue of arithmetic, such as 0.1 + 0.2 - 0.3.
RESIDUE = 1e-9


@dataclass(frozen=True, eq=False)
class Magnitudes:
    """The (p,) least and greatest ordinary positive values. An end that is open is 0 or infinite.

    A `share` of new rows would pass an end. One that does so by a factor of r is taken to be r times rarer still, as
    it is where a density stays level down to zero.
    """

    low: Floats
    high: Floats
    share: float

    @classmethod
    def of(cls, rows: Floats, some: Floats, columns: Mask) -> Self:
        """Find the ends of the marked columns of (n, p) rows, which may have gaps. `some` show their bulk."""
        p = rows.shape[1]
        low, high = np.zeros(p), np.full(p, np.inf)
        n_strays = int(STRAY_SHARE * len(rows)) + 1
        ordered = np.sort(some.T, axis=1)
        # A column that passes through zero has no magnitude to speak of.
        for at in np.flatnonzero(columns & (ordered[:, int(LEAST_SHARE / 2 * len(some))] >= 0)).tolist():
            positive = ordered[at][ordered[at] > 0]
            n_outer = int(LEAST_SHARE * len(positive))
            if n_outer:
                bulk_low, bulk_high = positive[n_outer], positive[-1 - n_outer]
                column = np.ascontiguousarray(rows[:, at])
                lowest = column[(column <= bulk_low) & (column > TINY)]
                low[at] = 1 / last_before_gap(1 / lowest, n_strays) if len(lowest) else 0
                high[at] = last_before_gap(np.r_[bulk_high, column[column > bulk_high]], n_strays)
        return cls(low, high, (n_strays + 1) / len(rows))

    @cached_property
    def is_open(self) -> bool:
        """Tell whether no value at all is wild."""
        return not self.low.any() and bool(np.isinf(self.high).all())

    def wild_cells(self, rows: Floats) -> tuple[Indices, Indices]:
        """Return the rows and the columns of the wild cells among (n, p) rows."""
        low, high = self._limits
        found = [np.empty(0, np.intp)]
        for block in () if self.is_open else blocks(rows):
            cells = rows[block]
            is_wild = (cells > high) | ((cells < low) & (cells > RESIDUE * low))
            found.append(np.flatnonzero(is_wild) + block.start * len(low))
        return np.divmod(np.concatenate(found), len(low))

    def wild_rows(self, rows: Floats) -> Mask:
        """Mark the (n, p) rows that have a wild cell."""
        is_wild = np.zeros(len(rows), bool)
        is_wild[self.wild_cells(rows)[0]] = True
        return is_wild

    @np.errstate(over="ignore", divide="ignore")
    def squared_distances(self, values: Floats, columns: Indices, null: NullDistribution) -> Floats:
        """Return the squared distances that are as rare as the wild `values` of these columns, both (m,)."""
        ratios = np.minimum(values / self.low[columns], self.high[columns] / values)
        # Any of the columns might have had such a value (Bonferroni's rule).
        chances = ratios * np.count_nonzero(self.low) * self.share
        return null.quantiles(chances.clip(np.finfo(float).eps, 1 / WILD_RATIO))

    def including(self, rows: Floats) -> Self:
        """Return the ends that also hold those cells of the (n, p) rows that are not wild."""
        low, high = self._limits
        least = np.min(rows, axis=0, where=rows >= low, initial=np.inf)
        greatest = np.max(rows, axis=0, where=rows <= high, initial=0)
        return type(self)(np.minimum(self.low, least), np.maximum(self.high, greatest), self.share)

    def to_document(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "share": self.share}  # JSON has null for infinity.

    @classmethod
    def from_document(cls, stated: MagnitudesDocument, p: int) -> Self:
        if not len(stated.low) == len(stated.high) == p:
            raise InvalidModelError(f"The magnitudes need {p} values at each end. Correct them, or leave them out.")
        high = [np.inf if each is None else each for each in stated.high]
        return cls(np.array(stated.low), np.array(high), stated.share)

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        return self.low / WILD_RATIO, self.high * WILD_RATIO
