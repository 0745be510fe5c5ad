"""Measure how far stretches of an autocorrelated process stray by chance, on held-out stretches of its baseline.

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
class StretchVariation:
    """Describes how stretches of k different `lengths` varied among `n_rows` autocorrelated training rows.

    `levels`, (2p,), are the means of the p whitened channels, then of their absolute values. `variances`, (k, 2p), are
    those of their means over a stretch, times its length. `medians` and `deviations`, (k, 2), describe the log
    statistics for the mean and for the spread. `runs`, (k, 2), say how many gross outliers, and how many rare values,
    count as one. `gross_share` is the share of held-out rows that are gross outliers.
    """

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
        """Measure stretches of up to `longest` among (n, p) rows in time order.

        `reach`, (n,), is each row's squared distance over that of a gross outlier. `departs` has a column for each
        rare-value feature, and marks the rows that have a rare value there.
        """
        n, p = rows.shape
        own = _whitened(rows, reference)
        held_out = _held_out(own, reach < 1)
        squares = np.vecdot(held_out, held_out)
        is_gross = reach >= 1
        # A row also counts as gross if it would be so at its held-out distance.
        is_gross |= np.minimum(reach, 1) * squares > np.vecdot(own, own)
        is_far = is_gross | (squares >= np.quantile(squares, 1 - FAR_SHARE))
        levels = _levels(own)
        marks = np.c_[is_far, departs]
        sums = _running_sums(held_out, levels, marks)

        lengths = np.unique(np.geomspace(1, min(longest, LONGEST * n), N_LENGTHS).round().astype(np.intp))
        # Variances are of a window's sum over the root of its length. They never fall with the length, though
        # those of a cycle do: a length between two measured ones need not hold whole periods.
        whole = np.r_[np.repeat(INDEPENDENT, p), np.ones(marks.shape[1])]
        of_others = np.tile(whole, (FOLDS, 1))  # The same variances, with each fold left out in turn.
        measured = []
        for length in lengths:
            starts = evenly_spaced(n - length + 1, MOST_WINDOWS)
            squared_shifts = (sums[starts + length] - sums[starts]) ** 2 / length
            folds = (starts + length // 2) * FOLDS // n
            is_other = folds != np.arange(FOLDS)[:, None]
            whole = np.maximum(whole, squared_shifts.mean(axis=0))
            of_others = np.maximum(of_others, is_other @ squared_shifts / is_other.sum(axis=1)[:, None])
            logs = _log_statistics((squared_shifts / of_others[folds])[:, : 2 * p], levels)
            median = np.median(logs, axis=0)
            deviation = np.sqrt(2 * np.mean(np.maximum(logs - median, 0) ** 2, axis=0))  # Of the upper half.
            far_run = whole[2 * p]
            longest_run = whole[2 * p :].max()
            measured.append((whole[: 2 * p], median, deviation, [far_run, longest_run]))
        variances, medians, deviations, runs = map(np.array, zip(*measured, strict=True))
        return cls(n, float(is_gross.mean()), lengths.astype(float), levels, variances, medians, deviations, runs)

    @classmethod
    def from_document(cls, stated: MemoryDocument, p: int) -> Self:
        k = len(stated.lengths)
        return cls(
            n_rows=stated.n_rows,
            gross_share=stated.gross_share,
            lengths=np.array(stated.lengths),
            levels=as_array(stated.levels, 2 * p),
            variances=as_array(stated.variances, k, 2 * p),
            medians=as_array(stated.medians, k, 2),
            deviations=as_array(stated.deviations, k, 2),
            runs=as_array(stated.runs, k, 2),
        )

    def p_values(self, rows: Floats, reference: Gaussian) -> tuple[float, float]:
        """Return the p-values of the mean and of the spread of a batch of (n, p) rows."""
        n = len(rows)
        rank = reference.rank
        variances = self._variances_of_means(n)
        squared_shifts = (_levels(_whitened(rows, reference)) - self.levels) ** 2 / variances
        # Few stretches may agree by chance, so the law is at least as wide as that of independent channels.
        median = np.maximum(self._interpolate(n, self.medians), np.log(special.chdtri(rank, 0.5)))
        deviation = np.maximum(self._interpolate(n, self.deviations), 1.25 / rank**0.5)
        n_stretches = min(self.n_rows / min(n, self.lengths[-1]), self._effective_rows)
        mean, spread = special.stdtr(n_stretches, (median - _log_statistics(squared_shifts, self.levels)) / deviation)
        return float(mean), float(spread)

    def run_lengths(self, n: int) -> Floats:
        """Return how many gross outliers, and how many rare values, count as one in a batch of n rows."""
        measured = np.exp(self._interpolate(n, np.log(self.runs)))
        growth = max(n / self.lengths[-1], 1) ** self._growth_exponents(self.runs)
        return np.asarray(measured * growth)

    @property
    def _effective_rows(self) -> float:
        """Return how many independent rows would tell as much about a typical channel's mean, and at least a few."""
        means, _ = np.split(self._variances_of_means(self.n_rows), 2)
        return max(2 / float(np.median(means)), FEWEST_DEGREES)

    def _variances_of_means(self, n: float) -> Floats:
        """Return the (2p,) variances of the channels' means over n rows.

        Past the longest measured stretch they go on falling at the same rate, down to the baseline's own error.
        """
        length = min(n, self.lengths[-1])
        powers = self._growth_exponents(self.variances) - 1
        of_batch = (n / length) ** powers
        of_baseline = (self.n_rows / length) ** powers
        measured = np.exp(self._interpolate(length, np.log(self.variances))) / length
        return np.asarray(measured * (of_batch + of_baseline) / (1 + of_baseline))

    def _growth_exponents(self, table: Floats) -> Floats:
        """Return the power of the length with which each column of a (k, m) table grows at its end.

        It is 0 once the autocorrelation has died out, and at most 1.
        """
        logs = np.log(table)
        return np.asarray(((logs[-1] - self._interpolate(self.lengths[-1] / 4, logs)) / np.log(4)).clip(0, 1))

    def _interpolate(self, length: float, table: Floats) -> Floats:
        """Interpolate the rows of a (k, m) table at a length, linearly in the length's logarithm."""
        weights = [np.interp(np.log(length), np.log(self.lengths), each) for each in np.eye(len(table))]
        return np.asarray(weights @ table)


def measured_rows(n: int, p: int) -> tuple[Indices, int]:
    """Return the positions of the rows to measure, and the length of each contiguous piece of them."""
    length = max(MOST_CELLS // p // PIECES, 100)
    if n <= length * PIECES:
        return np.arange(n), n
    starts = np.linspace(0, n - length, PIECES).astype(np.intp)
    return (starts[:, None] + np.arange(length)).ravel(), length


def _running_sums(whitened: Floats, levels: Floats, marks: Mask) -> Floats:
    """Return the (n + 1, 2p + m) running totals, from 0, of the centred channels and the m standardised marks."""
    shares = marks.mean(axis=0)
    standardised = (marks - shares) / np.sqrt(shares * (1 - shares) + 1e-12)
    sums = np.zeros((len(whitened) + 1, len(levels) + marks.shape[1]))
    for block in blocks(whitened):  # A running total down the rows of a whole table would miss the cache.
        part = np.hstack([_channels(whitened[block]) - levels, standardised[block]])
        part[0] += sums[block.start]
        part.cumsum(axis=0, out=sums[1:][block])
    return sums


def _whitened(rows: Floats, gaussian: Gaussian) -> Floats:
    """Whiten (n, p) rows symmetrically, so that each channel stays close to its column and updates barely move it."""
    rotation = gaussian.axes * gaussian.scale * np.sqrt(gaussian.variances)[:, None]
    root = gaussian.axes.T @ rotation
    reach = FILL_DEVIATIONS**2 * gaussian.scale
    whitened = np.empty(rows.shape)
    for block in blocks(rows):
        np.matmul((rows[block] - gaussian.mean).clip(-reach, reach), root, out=whitened[block])
    return whitened


def _held_out(whitened: Floats, is_near: Mask) -> Floats:
    """Whiten each contiguous fold of (n, p) rows anew, by the near rows of the other folds."""
    folds = list(zip(np.array_split(whitened, FOLDS), np.array_split(is_near, FOLDS), strict=True))
    moments = [Moments.of(*fold) for fold in folds]
    parts = []
    for at, (rows, _) in enumerate(folds):
        first, *rest = moments[:at] + moments[at + 1 :]
        others = sum(rest, first)
        variances, vectors = np.linalg.eigh(others.covariance)
        parts.append((rows - others.mean) @ (vectors / np.sqrt(variances.clip(LEAST_VARIANCE)) @ vectors.T))
    return np.vstack(parts)


def _channels(whitened: Floats) -> Floats:
    """Return (n, 2p) channels: the whitened values with their extremes compressed, then their absolute values."""
    values = LINEAR_REACH * np.arcsinh(whitened / LINEAR_REACH)
    return np.hstack([values, np.abs(values)])


def _levels(whitened: Floats) -> Floats:
    """Return the (2p,) means of the channels."""
    return np.asarray(sum(_channels(whitened[block]).sum(axis=0) for block in blocks(whitened)) / len(whitened))


def _log_statistics(squared_shifts: Floats, levels: Floats) -> Floats:
    """Sum (..., 2p) squared deviations into the (..., 2) log statistics for the mean and the spread.

    A column that was constant is left out, even if an update has since made it vary.
    """
    p = len(levels) // 2
    return np.asarray(np.log(squared_shifts.reshape(*squared_shifts.shape[:-1], 2, p) @ (levels[p:] > 1e-6) + 1e-12))
