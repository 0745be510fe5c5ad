"""Improve many subsets of a small sample side by side."""

from functools import cached_property

import numpy as np

from mahal.arrays import EPSILON, Floats, Indices, Mask, column_squares
from mahal.covariance.triangular import FEWEST_WIDE_COLUMNS, inverse_factor, lower_product

# Keeps a subset that lies in a plane invertible. The search is then drawn to it, as it should be.
RIDGE = 1e-14
# Up to this many features, one product with a table of pairwise products beats a product for each subset.
MOST_TABULATED_FEATURES = 24
# A work budget: exchanges are tried between this many of the farthest members and of the nearest other rows.
EXCHANGE_WINDOW = 32


class LiftedRows:
    """Holds (n, p) whitened rows z as y = (1, z). A batch of k subsets is a (k, n) mask.

    With M the mean of y yᵀ over a subset, det M is the determinant of the subset's covariance
    and yᵀ M⁻¹ y is one plus a row's squared distance, so one small matrix stands for both estimates.
    """

    def __init__(self, white: Floats) -> None:
        self.white = white
        self.n, self.p = white.shape
        self._lifted = np.column_stack([np.ones(self.n), white])
        # Equal rows would tie, and a subset would then take in more than its size.
        self._tie_breaker = 1 + np.arange(self.n) * (1e-9 / self.n)

    @cached_property
    def _pairs(self) -> Floats:
        """Return the ((p + 1)², n) products of each two entries of y."""
        columns = np.ascontiguousarray(self._lifted.T)
        return np.reshape(columns[:, None] * columns, (-1, self.n))

    def _is_tabulated(self, count: int) -> bool:
        return self.p <= MOST_TABULATED_FEATURES and count > 4

    @cached_property
    def _all_products(self) -> Floats:
        return np.asarray(self._lifted.T @ self._lifted)

    @cached_property
    def _squares(self) -> Floats:
        return column_squares(self._lifted.T)

    def _products(self, subset: Mask) -> Floats:
        """Return the sum of y yᵀ over an (n,) subset. On a wide table, most rows are summed as all less the others."""
        is_by_others = self.p >= FEWEST_WIDE_COLUMNS and subset.mean() > 0.5
        # Others that lie far out would cost more digits than the ridge covers.
        if is_by_others and EPSILON * self._squares.sum() < RIDGE * self._squares[subset].sum():
            others = self._lifted[~subset]
            return np.asarray(self._all_products - others.T @ others)
        members = self._lifted[subset]
        return np.asarray(members.T @ members)

    def moments(self, subsets: Mask) -> Floats:
        """Return each subset's matrix M, as a (k, p + 1, p + 1) array."""
        side = self.p + 1
        if self._is_tabulated(len(subsets)):
            sums = (subsets.astype(float) @ self._pairs.T).reshape(-1, side, side)
        else:
            sums = np.array([self._products(subset) for subset in subsets])
        means: Floats = sums / sums[:, :1, :1]
        diagonals = np.einsum("kii->ki", means)
        diagonals += RIDGE * diagonals.sum(axis=1, keepdims=True)
        return means

    def objectives(self, subsets: Mask) -> Floats:
        """Return the (k,) log-determinants of the subsets' covariances."""
        logs: Floats = np.linalg.slogdet(self.moments(subsets))[1]
        return logs

    def squared_distances(self, subsets: Mask) -> Floats:
        """Return the (k, n) squared distances from each subset to every row."""
        moments = self.moments(subsets)
        if self._is_tabulated(len(subsets)):
            forms = np.linalg.inv(moments).reshape(len(subsets), -1) @ self._pairs
        elif self.p < FEWEST_WIDE_COLUMNS:
            inverses = np.linalg.inv(moments)
            forms = np.array([np.einsum("ij,ij->i", self._lifted @ each, self._lifted) for each in inverses])
        else:
            forms = np.array([column_squares(lower_product(each, self._lifted.T)) for each in inverse_factor(moments)])
        forms -= 1
        return forms

    def nearest(self, scores: Floats, size: int) -> Mask:
        """Mark the `size` lowest scores in each row of a (k, n) array."""
        scores = scores * self._tie_breaker
        subsets: Mask = scores <= np.partition(scores, size - 1, axis=1)[:, size - 1 : size]
        for tied in np.flatnonzero(subsets.sum(axis=1) != size):
            subsets[tied, np.argsort(scores[tied], kind="stable")[size:]] = False
        return subsets

    def concentrate(self, subsets: Mask, size: int, steps: int = 1) -> Mask:
        """Take C-steps (Rousseeuw and Van Driessen 1999), each of which moves a subset to its `size` nearest rows."""
        for _ in range(steps):
            previous = subsets
            subsets = self.nearest(self.squared_distances(previous), size)
            if np.array_equal(previous, subsets):
                break
        return subsets

    def anneal(self, subsets: Mask, size: int, strengths: tuple[float, ...]) -> Mask:
        """Take one C-step for each strength. At 1 a member has its leave-one-out distance, and at 0 its plain one.

        A member pulls the covariance towards itself and so looks nearer than it is. With few rows for
        each feature, that freezes plain C-steps at once, in whatever subset they started from.
        """
        for strength in strengths:
            forms = self.squared_distances(subsets) + 1
            leverages = forms * subsets * (strength / subsets.sum(axis=1, keepdims=True))
            subsets = self.nearest(forms / np.maximum(1 - leverages, 1e-6), size)
        return subsets

    def best(self, subsets: Mask, count: int) -> Mask:
        """Return the `count` tightest different subsets, tightest first."""
        objectives = self.objectives(subsets)
        order = np.argsort(objectives)
        is_new = np.diff(objectives[order], prepend=-np.inf) > 1e-9
        return subsets[order[is_new][:count]]

    def exchange(self, subsets: Mask, rounds: int) -> Mask:
        """Swap the one member and outsider that lower each determinant most, while any do (Hawkins 1994)."""
        subsets = subsets.copy()
        size = int(subsets[0].sum())
        active: Indices = np.arange(len(subsets) if size < self.n else 0)
        inner = min(size, EXCHANGE_WINDOW)
        outer = min(self.n - size, EXCHANGE_WINDOW)
        for _ in range(rounds):
            if not len(active):
                break
            current = subsets[active]
            each = np.arange(len(active))
            projected = self._lifted @ np.linalg.inv(self.moments(current)) / size
            leverages = np.einsum("kij,ij->ki", projected, self._lifted)
            # No member's leverage exceeds 1, so this sorts the members first.
            order = np.argsort(np.where(current, leverages - 2, leverages), axis=1)
            leaving = order[:, size - inner : size]
            entering = order[:, size : size + outer]
            cross = projected[each[:, None], leaving] @ self._lifted[entering].transpose(0, 2, 1)
            shrink = 1 - leverages[each[:, None], leaving]
            grow = 1 + leverages[each[:, None], entering]
            # The factor by which each swap multiplies the determinant.
            ratios = (shrink[:, :, None] * grow[:, None, :] + cross**2).reshape(len(active), -1)
            leaver, entrant = np.divmod(ratios.argmin(axis=1), outer)
            gains = ratios.min(axis=1) < 1 - 1e-7
            active = active[gains]
            subsets[active, leaving[each, leaver][gains]] = False
            subsets[active, entering[each, entrant][gains]] = True
        return subsets
