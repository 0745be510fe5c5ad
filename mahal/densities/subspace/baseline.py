"""Keep what a subspace's drift tests compare batches with: the plain moments of its rows, column by column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Mask, blocks, deviations
from mahal.document.census import SubspaceBaselineDocument
from mahal.errors import InvalidModelError


def with_distances(rows: Floats, t2: Floats, q: Floats) -> Floats:
    """Append to (n, p) rows the cube roots of their T² and the logarithms of their Q, which are both about normal."""
    return np.vstack([rows.T, np.cbrt(t2), np.log(q + 1e-300)]).T


@dataclass(frozen=True, eq=False)
class Baseline:
    """Holds the (p + 2,) `means` and `variances` of rows `with_distances`, but for a `gross_share` of gross outliers.

    The rows' weights add up to `weight`, and their squares to `squared_weight`.
    """

    weight: float
    squared_weight: float
    means: Floats
    variances: Floats
    gross_share: float

    @classmethod
    def of(cls, rows: Floats, is_near: Mask, weights: Floats | None = None) -> Self:
        """Describe the near ones, of which there must be some, among (n, p + 2) complete rows with (n,) weights."""
        weights = np.ones(len(rows)) if weights is None else weights
        own = weights * is_near
        means = own @ rows / own.sum()
        squares = (deviations(rows[block], means) ** 2 @ own[block] for block in blocks(rows, fewest=64))
        variances = np.sum(list(squares), axis=0) / own.sum()
        return cls(float(own.sum()), float(own @ own), means, variances, float(1 - own.sum() / weights.sum()))

    @property
    def effective_rows(self) -> float:
        return self.weight**2 / self.squared_weight

    def with_batch(self, batch: "Baseline", fading: float) -> "Baseline":
        """Merge a batch in, after the earlier rows have faded by this factor."""
        weight = self.weight * fading + batch.weight
        gain = batch.weight / weight
        step = batch.means - self.means
        return Baseline(
            weight,
            self.squared_weight * fading**2 + batch.squared_weight,
            self.means + gain * step,
            self.variances + gain * (batch.variances - self.variances + (1 - gain) * step**2),
            self.gross_share + gain * (batch.gross_share - self.gross_share),
        )

    def to_document(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_document(cls, stated: SubspaceBaselineDocument, p: int) -> Self:
        if not len(stated.means) == len(stated.variances) == p + 2:
            raise InvalidModelError("The baseline in `pca` does not suit the features. Export the model again.")
        moments = np.array([stated.means, stated.variances])
        return cls(stated.weight, stated.squared_weight, moments[0], moments[1], stated.gross_share)
