"""Find the leading principal components of some rows, and choose how many of them to keep."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, evenly_spaced
from mahal.densities.subspace.noise import LEAST_NOISE

# A component is kept if it is this many times the largest that noise would give (Johnstone 2001).
NOISE_MARGIN = 1.3
# Work budgets: the most components that are chosen, and the spare directions that speed the iteration.
MOST_COMPONENTS = 100
SPARE_DIRECTIONS = 4


class Components(NamedTuple):
    """Approximates (n, p) rows as (n, m) `scores` times orthonormal (m, p) `loadings`, the largest component first."""

    scores: Floats
    loadings: Floats

    @classmethod
    def of(cls, rows: Floats, start: Floats, n_steps: int) -> Self:
        """Find the components by subspace iteration from (m, p) directions (Halko, Martinsson and Tropp 2011)."""
        loadings = start
        for _ in range(n_steps):
            row_basis = np.linalg.qr(rows @ loadings.T).Q
            loadings = _right_singular_vectors(row_basis.T @ rows)
        return cls(rows @ loadings.T, loadings)

    @property
    def squares(self) -> Floats:
        """Return each component's sum of squared scores, (m,)."""
        return np.asarray(np.vecdot(self.scores.T, self.scores.T))

    def first(self, k: int) -> Self:
        """Return the k largest components."""
        return type(self)(self.scores[:, :k], self.loadings[:k])

    def count_above_noise(self, rows: Floats, most: int) -> int:
        """Count the components of the (n, p) rows up to the last that stands clear of the noise left beside it."""
        n, p = rows.shape
        squares = self.squares[:most]
        counts = np.arange(1, len(squares) + 1)
        total = np.vdot(rows, rows)
        unexplained = np.maximum(total - squares.cumsum(), LEAST_NOISE**2 * total)
        noise_variances = unexplained / np.maximum((n - 1 - counts) * (p - counts), 1)
        largest_by_chance = noise_variances * (n**0.5 + p**0.5) ** 2
        return int(counts[squares > NOISE_MARGIN * largest_by_chance].max(initial=1))

    def held_out(self, residual_squares: Floats) -> tuple[Floats, Floats]:
        """Return each row's T² and Q under the mean and components of the others, given its (n,) Q under these.

        Without a row, the loadings are the others' sum weighted by their scores. That tilts the subspace away from
        the row's residual, in proportion to its leverage, which has a closed form.
        """
        n = len(self.scores)
        sums_of_squares = np.maximum(self.squares, 1e-100)
        # A row lies this many times as far from the mean of the others.
        recentring = n / (n - 1)
        scores = self.scores * recentring
        residuals = np.sqrt(residual_squares) * recentring

        # The deleted residual of a regression of the columns on the scores.
        weights = scores / sums_of_squares / recentring
        deleted = residuals / np.maximum(1 - np.vecdot(weights, scores), 1e-9)

        # The row is projected on the tilted subspace.
        tilts = weights * deleted[:, None]
        squared_norms = 1 + np.vecdot(tilts, tilts)
        tilted_scores = scores - tilts * (deleted / squared_norms)[:, None]
        leverages = tilted_scores**2 @ (1 / sums_of_squares) / recentring
        t2 = leverages * n / np.maximum(1 - leverages, 1e-3)
        return t2, deleted**2 / squared_norms


def most_components(n: int, p: int) -> int:
    """Return the most components to choose for n rows of p columns.

    That is a fifth of the rows, since more leave each row a residual of its own. Small tables may have a third.
    """
    by_rows = max(n // 5, min(n // 3, 6))
    return max(min(by_rows, MOST_COMPONENTS, p // 2), 1)


def starting_directions(rows: Floats, lengths: Floats, count: int) -> Floats:
    """Pick `count` of the (n, p) rows by the ranks of their (n,) lengths, so that their order plays no part."""
    return rows[np.argsort(lengths, kind="stable")[evenly_spaced(len(rows), count)]]


def _right_singular_vectors(vectors: Floats) -> Floats:
    """Return those right singular vectors of an (m, p) array that rounding has not swamped, the largest first."""
    squares, left = np.linalg.eigh(vectors @ vectors.T)
    is_real = squares > max(1e-13 * squares[-1], 1e-200)
    singular_values = np.sqrt(squares[is_real][::-1])
    return np.asarray(left.T[is_real][::-1] @ vectors / singular_values[:, None])
