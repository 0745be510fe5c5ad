"""Find modes within the leading principal components, as the classes among embeddings are, and measure rows by them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, representatives
from mahal.covariance.matching import Line
from mahal.covariance.modes import DEGREES, Modes, left_out
from mahal.covariance.splitting import MOST_ROWS, find_modes, fit_cloud
from mahal.document.schema import LeadingModesDocument
from mahal.errors import InvalidModelError

# Classes differ in the leading components. From 10 to 20 serve as well, and more leave a mode too few rows for each.
MOST_LEADING = 15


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
        rows = leading[is_used][representatives(t2[is_used], k, MOST_ROWS)]
        noise = np.zeros(k)
        if not (rows.std(axis=0) > 0).all():
            return None
        modes = find_modes(rows, noise, fit_cloud(rows, noise), count)
        if len(modes) == 1:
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

    def to_document(self) -> dict[str, Any]:
        return {"modes": self.modes.to_document(), "line": self.line._asdict()}

    @classmethod
    def from_document(cls, stated: LeadingModesDocument, n_components: int) -> Self:
        k = len(stated.modes[0].mean)
        if not 0 < k <= n_components:
            raise InvalidModelError("The modes in `pca` do not suit its components. Export the model again.")
        return cls(Modes.from_document(stated.modes, k), Line(**stated.line.model_dump()))
