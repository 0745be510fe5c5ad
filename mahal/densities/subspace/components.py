"""The leading components of (n, p) rows, and what each row would leave off them if it had been held out."""

from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, evenly_spaced


class Components(NamedTuple):
    """The rows are about `scores` @ `loadings`, which are (n, m) and orthonormal (m, p), the largest first."""

    scores: Floats
    loadings: Floats

    @classmethod
    def of(cls, rows: Floats, start: Floats, n_steps: int) -> Self:
        """By subspace iteration from (m, p) directions (Halko, Martinsson and Tropp 2011)."""
        loadings = start
        for _ in range(n_steps):
            sizes, turn = _principal(loadings := _orthonormal((rows @ loadings.T).T) @ rows)
            loadings = turn @ loadings / sizes[:, None]
        return cls(rows @ loadings.T, loadings)

    @property
    def squares(self) -> Floats:
        """Each component's sum of squares."""
        return np.asarray(np.vecdot(self.scores.T, self.scores.T))

    def first(self, k: int) -> Self:
        return type(self)(self.scores[:, :k], self.loadings[:k])

    def held_out(self, residual_squares: Floats) -> tuple[Floats, Floats]:
        """Each row's T² and Q under the mean and components of the others.

        Without a row, the loadings are the others' sum weighted by their scores. That tilts the subspace away from
        the row's residual, in proportion to its leverage, which has a closed form.
        """
        n, sizes = len(self.scores), np.maximum(self.squares, 1e-100)
        scores, residuals = self.scores * (n / (n - 1)), np.sqrt(residual_squares) * (n / (n - 1))
        pulls = scores / sizes * ((n - 1) / n)
        freed = residuals / np.maximum(1 - np.vecdot(pulls, scores), 1e-9)
        tilts = pulls * freed[:, None]
        lengths = 1 + np.vecdot(tilts, tilts)
        within = scores - tilts * (freed / lengths)[:, None]
        leverages = within**2 @ (1 / sizes) * ((n - 1) / n)
        return leverages * n / np.maximum(1 - leverages, 1e-3), freed**2 / lengths


def some_rows(rows: Floats, lengths: Floats, count: int) -> Floats:
    """Directions to start from, which no order of the rows changes."""
    return rows[np.argsort(lengths, kind="stable")[evenly_spaced(len(rows), count)]]


def _principal(vectors: Floats) -> tuple[Floats, Floats]:
    """The singular values of (m, p) vectors that rounding has not swamped, and the rotation that gives them."""
    squares, turn = np.linalg.eigh(vectors @ vectors.T)
    is_real = squares > max(1e-13 * squares[-1], 1e-200)
    return np.sqrt(squares[is_real][::-1]), turn.T[is_real][::-1]


def _orthonormal(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.qr(vectors.T).Q.T)
