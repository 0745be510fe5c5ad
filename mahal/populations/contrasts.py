"""Turn the rows of several groups into one sample, whose covariance is that within the groups."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask

# Each step drops the rows that drew the mean farthest, so three undo outliers of three very different sizes.
CONCENTRATION_STEPS = 3


class Grouped(NamedTuple):
    """(n, p) rows in the order of their groups' `numbers`. Each of the k groups has some."""

    rows: Floats
    numbers: Indices

    @property
    def _starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.numbers, prepend=-1))

    def sums(self, values: Floats | Mask) -> Floats:
        """Add up (n, ...) values within each group, which gives (k, ...)."""
        return np.add.reduceat(values, self._starts, dtype=float)

    @np.errstate(invalid="ignore")
    def means(self, among: Mask) -> Floats:
        """Return the (k, p) means of the cells that these rows have, with NaN where a group has none."""
        counts = among[:, None] & ~np.isnan(self.rows)
        cells = np.where(counts, self.rows, 0)
        sizes = self.sums(counts)
        rough = self.sums(cells) / sizes
        # The second pass makes the mean of equal cells exact, so that a constant stays one.
        np.subtract(cells, rough.take(self.numbers, axis=0), out=cells, where=counts)
        return rough + self.sums(cells) / sizes

    def deviations(self, among: Mask) -> Floats:
        """Return all (n, p) rows less their groups' means, which are taken among these rows."""
        means = self.means(among).take(self.numbers, axis=0)
        return np.subtract(self.rows, means, out=means)

    def sizes(self, among: Mask) -> Floats:
        """Return for each row how many of these are in its group."""
        return self.sums(among)[self.numbers]

    def without_outliers(self, among: Mask, measure: Callable[[Floats], Floats], limit: float) -> Mask:
        """Mark the nearer half of each group, and the rows whose squared distance from its mean is within the limit.

        `measure` gives the squared lengths of (n, p) deviations.
        """
        core = among
        halves = self.sizes(among) // 2 + 1
        places = np.arange(len(self.rows)) - np.searchsorted(self.numbers, self.numbers)
        for _ in range(CONCENTRATION_STEPS):
            order = np.lexsort((measure(self.deviations(core)), ~among, self.numbers))
            core = np.zeros(len(among), bool)
            core[order[places < halves]] = True
        # Half of the rows may lie to one side, so those near them give a better mean to judge by.
        for _ in range(2):
            is_far = measure(self.deviations(core)) > limit * (1 + 1 / self.sizes(core))
            core = core | (among & ~is_far)
        return core

    def farthest(self, sizes: Floats) -> Mask:
        """Mark the row of each group that has the largest of these (n,) sizes."""
        return np.asarray(sizes == np.fmax.reduceat(sizes, self._starts)[self.numbers])

    def differences(self, among: Mask, last: Mask | None = None) -> Floats:
        """Return the differences of successive ones of these rows within each group, scaled to the rows' covariance.

        A row takes part in two differences, but those that come `last` in their group in only one.
        """
        order = np.arange(len(among)) if last is None else np.lexsort((last, self.numbers))
        order = order[among[order]]
        return np.asarray(np.diff(self.rows[order], axis=0)[np.diff(self.numbers[order]) == 0] / np.sqrt(2))

    def contrasts(self, is_kept: Mask) -> Floats:
        """Return one row fewer for each group, all with the covariance of the rows themselves.

        A Householder reflection turns a group's m kept rows into their mean and m - 1 independent contrasts. The
        other rows are measured from that mean as new rows are.
        """
        contrasts = self.deviations(is_kept)
        roots = np.sqrt(self.sums(is_kept))[:, None]
        order = np.lexsort((np.isnan(self.rows).sum(axis=1), ~is_kept, self.numbers))
        pivots = order[self._starts]
        reflections = np.nan_to_num(contrasts[pivots]) / (1 + roots)
        np.subtract(contrasts, reflections.take(self.numbers, axis=0), out=contrasts, where=is_kept[:, None])
        contrasts[~is_kept] /= np.sqrt(1 + 1 / self.sizes(is_kept)[~is_kept, None])
        return np.delete(contrasts, pivots, axis=0)


def canonical_order(rows: Floats, numbers: Indices) -> Indices:
    """Order (n, p) rows by their groups' numbers, and within each in a way that no given order or unit changes.

    The rows are sorted by a weighted sum of their cells, and then shuffled by fixed draws, so that neighbours are
    no more alike than any two rows of a group.
    """
    sizes = np.fmax.reduce(np.abs(rows), initial=0)
    irrational_weights = np.sqrt(np.arange(2, rows.shape[1] + 2)) / np.where(sizes > 0, sizes, 1)
    cells = np.where(np.isnan(rows), np.pi * sizes, rows)  # No value is as large, so a gap differs from all.
    order = np.lexsort((np.einsum("ij,j->i", cells, irrational_weights), numbers))
    shuffled = order[np.random.default_rng(0).permutation(len(order))]
    return shuffled[np.argsort(numbers[shuffled], kind="stable")]


def as_centred_sample(contrasts: Floats) -> Floats:
    """Undo the reflection for a single group. With a row more and a mean of 0, a fit loses no degree of freedom."""
    root = np.sqrt(len(contrasts) + 1)
    pivot = -np.nansum(contrasts, axis=0) / root
    return np.vstack([contrasts + pivot / (1 + root), pivot])
