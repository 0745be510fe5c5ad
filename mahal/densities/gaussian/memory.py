"""How far stretches of a process with memory stray by chance, measured on held-out stretches of its baseline.

Rows are whitened into one channel for each column. A stretch has two summaries of each channel: its mean, and its
mean absolute value. Their squared deviations, each over its variance in stretches of that length, add up to one
statistic for the mean and one for the spread, whose logarithms are compared with those of the held-out stretches.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices, Mask, blocks, evenly_spaced
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.screening import FILL_DEVIATIONS
from mahal.document.schema import MemoryDocument, as_array

FOLDS = 5
# Work budgets. A longer baseline is measured on `PIECES` contiguous pieces of it.
MOST_CELLS, PIECES, MOST_WINDOWS, N_LENGTHS = 400_000, 20, 400, 7
# The longest stretch measured is this share of the rows. Longer ones are too few, and are extrapolated.
LONGEST = 0.1
# In standard deviations. Beyond this, values count by their logarithm, so that no spike rules a variance.
LINEAR_REACH = 3
# The variances of a standard normal value and of its absolute value. No channel counts as steadier than that.
INDEPENDENT = np.array([[1], [1 - 2 / np.pi]])
# The least share of its variance that a direction keeps when a fold is held out, as one that varies only there.
LEAST_VARIANCE = 0.01
# Gross outliers are too few to show their runs, so those of the farthest rows stand for them.
FAR_SHARE = 0.02
# With fewer degrees of freedom, a baseline that never settles would find no shift at all.
FEWEST_DEGREES = FOLDS - 1


@dataclass(frozen=True)
class Memory:
    """The fields are those of `MemoryDocument`. The mean comes before the spread, in pairs and in halves of a row."""

    n_rows: int
    gross_share: float
    lengths: Floats
    levels: Floats
    variances: Floats
    medians: Floats
    deviations: Floats
    runs: Floats

    @classmethod
    def of(cls, rows: Floats, reference: Gaussian, reach: Floats, departs: Mask, longest: int) -> Self:
        """`reach` is each row's squared distance over that of a gross outlier, and `departs` marks its rare values."""
        n, p = rows.shape
        own = _whitened(rows, reference)
        held_out = _held_out(own, reach < 1)
        squares, is_gross = np.vecdot(held_out, held_out), reach >= 1
        is_gross |= np.minimum(reach, 1) * squares > np.vecdot(own, own)
        is_far = is_gross | (squares >= np.quantile(squares, 1 - FAR_SHARE))
        levels, marks = _levels(own), np.c_[is_far, departs]
        shares = marks.mean(axis=0)
        marks = (marks - shares) / np.sqrt(shares * (1 - shares) + 1e-12)
        sums = np.zeros((n + 1, 2 * p + marks.shape[1]))
        for block in blocks(rows):  # A running total down the rows of a whole table would miss the cache.
            part = np.hstack([_channels(held_out[block]) - levels, marks[block]])
            part[0] += sums[block.start]
            part.cumsum(axis=0, out=sums[1:][block])

        lengths = np.unique(np.geomspace(1, min(longest, LONGEST * n), N_LENGTHS).round().astype(np.intp))
        # Variances are of a window's sum over the root of its length. They never fall with the length, though
        # those of a cycle do: a length between two measured ones need not hold whole periods.
        whole = np.r_[np.repeat(INDEPENDENT, p), np.ones(marks.shape[1])]
        of_others, measured = np.tile(whole, (FOLDS, 1)), []
        for length in lengths:
            starts = evenly_spaced(n - length + 1, MOST_WINDOWS)
            strays, folds = (sums[starts + length] - sums[starts]) ** 2 / length, (starts + length // 2) * FOLDS // n
            is_other = folds != np.arange(FOLDS)[:, None]
            whole = np.maximum(whole, strays.mean(axis=0))
            of_others = np.maximum(of_others, is_other @ strays / is_other.sum(axis=1)[:, None])
            logs = _log_statistics((strays / of_others[folds])[:, : 2 * p], levels)
            median = np.median(logs, axis=0)
            deviation = np.sqrt(2 * np.mean(np.maximum(logs - median, 0) ** 2, axis=0))  # Of the upper half.
            measured.append((whole[: 2 * p], median, deviation, [whole[2 * p], whole[2 * p :].max()]))
        variances, medians, deviations, runs = map(np.array, zip(*measured, strict=True))
        return cls(n, float(is_gross.mean()), lengths.astype(float), levels, variances, medians, deviations, runs)

    @classmethod
    def from_document(cls, stated: MemoryDocument, p: int) -> Self:
        k = len(stated.lengths)
        pairs = (as_array(each, k, 2) for each in (stated.medians, stated.deviations, stated.runs))
        arrays = np.array(stated.lengths), as_array(stated.levels, 2 * p), as_array(stated.variances, k, 2 * p)
        return cls(stated.n_rows, stated.gross_share, *arrays, *pairs)

    def p_values(self, rows: Floats, reference: Gaussian) -> tuple[float, float]:
        """Of a batch's mean and of its spread."""
        n, rank = len(rows), reference.rank
        variances = self._variances_of_means(n)
        strays = (_levels(_whitened(rows, reference)) - self.levels) ** 2 / variances
        # Few stretches may agree by chance, so the law is at least as wide as that of independent channels.
        median = np.maximum(self._at(n, self.medians), np.log(special.chdtri(rank, 0.5)))
        deviation = np.maximum(self._at(n, self.deviations), 1.25 / rank**0.5)
        n_stretches = min(self.n_rows / min(n, self.lengths[-1]), self._effective_rows)
        mean, spread = special.stdtr(n_stretches, (median - _log_statistics(strays, self.levels)) / deviation)
        return float(mean), float(spread)

    def run_lengths(self, n: int) -> Floats:
        """How many gross outliers, and how many rare values, count as one in a batch of n rows."""
        return np.asarray(
            np.exp(self._at(n, np.log(self.runs))) * max(n / self.lengths[-1], 1) ** self._slopes(self.runs)
        )

    @property
    def _effective_rows(self) -> float:
        """How many independent rows would tell as much about a typical channel's mean. A t law needs a few."""
        means, _ = np.split(self._variances_of_means(self.n_rows), 2)
        return max(2 / float(np.median(means)), FEWEST_DEGREES)

    def _variances_of_means(self, n: float) -> Floats:
        """Past the longest stretch they fall as they last did, but for the baseline's own error."""
        length = min(n, self.lengths[-1])
        powers = self._slopes(self.variances) - 1
        of_batch, of_baseline = (n / length) ** powers, (self.n_rows / length) ** powers
        measured = np.exp(self._at(length, np.log(self.variances))) / length
        return np.asarray(measured * (of_batch + of_baseline) / (1 + of_baseline))

    def _slopes(self, table: Floats) -> Floats:
        """The power of the length with which each column grows at the end: 0 once memory has faded, and at most 1."""
        logs = np.log(table)
        return np.asarray(((logs[-1] - self._at(self.lengths[-1] / 4, logs)) / np.log(4)).clip(0, 1))

    def _at(self, length: float, table: Floats) -> Floats:
        weights = [np.interp(np.log(length), np.log(self.lengths), each) for each in np.eye(len(table))]
        return np.asarray(weights @ table)


def measured_rows(n: int, p: int) -> tuple[Indices, int]:
    """The positions of the rows to measure, and how many of them in a row are contiguous."""
    length = max(MOST_CELLS // p // PIECES, 100)
    if n <= length * PIECES:
        return np.arange(n), n
    return (np.linspace(0, n - length, PIECES).astype(np.intp)[:, None] + np.arange(length)).ravel(), length


def _whitened(rows: Floats, gaussian: Gaussian) -> Floats:
    """Symmetrically, so that each channel stays close to its column, and an update changes it little."""
    rotation = gaussian.axes * gaussian.scale * np.sqrt(gaussian.variances)[:, None]
    reach, root = FILL_DEVIATIONS**2 * gaussian.scale, gaussian.axes.T @ rotation
    whitened = np.empty(rows.shape)
    for block in blocks(rows):
        np.matmul((rows[block] - gaussian.mean).clip(-reach, reach), root, out=whitened[block])
    return whitened


def _held_out(whitened: Floats, is_near: Mask) -> Floats:
    """Each contiguous fold, whitened anew by the near rows of the others."""
    folds = list(zip(np.array_split(whitened, FOLDS), np.array_split(is_near, FOLDS), strict=True))
    moments, parts = [Moments.of(*fold) for fold in folds], []
    for at, (rows, _) in enumerate(folds):
        first, *rest = moments[:at] + moments[at + 1 :]
        others = sum(rest, first)
        variances, vectors = np.linalg.eigh(others.covariance)
        parts.append((rows - others.mean) @ (vectors / np.sqrt(variances.clip(LEAST_VARIANCE)) @ vectors.T))
    return np.vstack(parts)


def _channels(whitened: Floats) -> Floats:
    values = LINEAR_REACH * np.arcsinh(whitened / LINEAR_REACH)
    return np.hstack([values, np.abs(values)])


def _levels(whitened: Floats) -> Floats:
    return np.asarray(sum(_channels(whitened[block]).sum(axis=0) for block in blocks(whitened)) / len(whitened))


def _log_statistics(strays: Floats, levels: Floats) -> Floats:
    """(..., 2p) → (..., 2). A column that was constant has no level, even if an update has since made it vary."""
    p = len(levels) // 2
    return np.asarray(np.log(strays.reshape(*strays.shape[:-1], 2, p) @ (levels[p:] > 1e-6) + 1e-12))
