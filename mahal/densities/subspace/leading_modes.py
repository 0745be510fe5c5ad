"""Find modes within the leading principal components, as the classes among embeddings are, and measure rows by them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, representatives
from mahal.covariance.matching import Line
from mahal.covariance.modes import DEGREES, Modes, left_out
from mahal.covariance.splitting import LEAST_SHARE, MOST_ROWS, find_modes, fit_cloud
from mahal.densities.subspace.subspace import Projection
from mahal.document.schema import LeadingModesDocument
from mahal.errors import InvalidModelError

# Classes differ in the leading components. From 10 to 20 serve as well, and more leave a mode too few rows for each.
MOST_LEADING = 15
# Another class lies off the components by up to this multiple of the classes' own squared spread.
MOST_CLASS_OFFSET = 4


@dataclass(frozen=True, eq=False)
class LeadingModes:
    """Holds the `modes` of the first scores, and the `line` that turns a row's sparseness among them into a T."""

    modes: Modes
    line: Line

    @classmethod
    def found_in(cls, scores: Floats, t2: Floats, is_used: Mask, count: int | None) -> tuple[Self, Floats] | None:
        """Find the modes of the marked ones of (n, k) scores, whose held-out T² is `t2`, if there are several.

        Also return every row's T² by the modes, as if it were held out of them.
        """
        leading = scores[:, :MOST_LEADING]
        k = leading.shape[1]
        modes = _modes_of(scores[is_used], t2[is_used], count)
        if not modes:
            return None
        placement = modes.place(leading)
        own = placement.own_squares
        as_new = np.where(is_used, left_out(own, k, np.count_nonzero(is_used) * modes.shares[placement.nearest]), own)
        sparseness = placement.sparseness * np.sqrt((DEGREES + as_new) / (DEGREES + own))
        line = Line.matching(sparseness[is_used], np.sqrt(t2[is_used]))
        return cls(modes, line), line.distances(sparseness) ** 2

    def measure(self, scores: Floats) -> tuple[Floats, Indices]:
        """Return the T² that the modes give (n, k) scores, and the numbers of their modes."""
        placement = self.modes.place(scores[:, : self.modes.means.shape[1]])
        return self.line.distances(placement.sparseness) ** 2, placement.nearest

    def with_rows(self, scores: Floats, weights: Floats, before: float) -> Self:
        """Fold in (n, k) scores with (n,) weights, and move the modes with the centre, which follows those rows."""
        leading = scores[:, : self.modes.means.shape[1]]
        modes = self.modes.with_rows(leading, weights, before, np.zeros(leading.shape[1]))
        return replace(self, modes=replace(modes, means=modes.means - weights @ leading / (before + weights.sum())))

    def to_document(self) -> dict[str, Any]:
        return {"modes": self.modes.to_document(), "line": self.line._asdict()}

    @classmethod
    def from_document(cls, stated: LeadingModesDocument, n_components: int) -> Self:
        k = len(stated.modes[0].mean)
        if not 0 < k <= n_components:
            raise InvalidModelError("The modes in `pca` do not suit its components. Export the model again.")
        return cls(Modes.from_document(stated.modes, k), Line(**stated.line.model_dump()))


def other_classes(projection: Projection, variances: Floats, is_used: Mask) -> Mask:
    """Mark the unused rows that lie no farther off than the used rows' modes lie apart, if those have modes.

    A robust fit starts from part of the rows, and so leaves whole classes out. `variances` are the components'.
    """
    q = np.vecdot(projection.residuals, projection.residuals)
    is_peer: Mask = ~is_used & (q - np.median(q[is_used]) < MOST_CLASS_OFFSET * variances.sum())
    scores = projection.scores[is_used]
    has_classes = is_peer.mean() >= LEAST_SHARE and _modes_of(scores, scores**2 @ (1 / variances), None)
    return is_peer & bool(has_classes)


def _modes_of(scores: Floats, t2: Floats, count: int | None) -> Modes | None:
    """Return the modes of the leading ones of (n, k) scores, whose (n,) T² is `t2`, or None if they are one cloud."""
    leading = scores[:, :MOST_LEADING]
    rows = leading[representatives(t2, leading.shape[1], MOST_ROWS)]
    if not (rows.std(axis=0) > 0).all():
        return None
    noise = np.zeros(rows.shape[1])
    modes = find_modes(rows, noise, fit_cloud(rows, noise), count)
    return modes if len(modes) > 1 else None
