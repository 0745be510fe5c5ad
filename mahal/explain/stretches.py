"""Find the stretch of neighbouring columns that is off in a row, such as a foreign band in a spectrum."""

import numpy as np

from mahal.arrays import Floats, Indices

SHORTEST_STRETCH = 3
# Each length of window that is tried is about this many times the one before.
LENGTH_RATIO = 1.4
# The best window of p columns of noise has a squared score of about 2 ln p. A stretch must pass that by this much.
CHANCE_MARGIN = 10


def find_stretches(errors: Floats) -> Indices:
    """Return the first and last column of each row's stretch, (n, 2), or -1 where a row has none.

    The (n, p) errors are signed, and 0 at gaps. A scan statistic picks the window whose errors add up to the most
    for its length, so a faint band outweighs a single cell that is larger by chance.
    """
    n, p = errors.shape
    rows = np.arange(n)
    totals = np.cumulative_sum(errors, axis=1, include_initial=True)
    starts, stops = _best_windows(totals)
    heights = (totals[rows, stops] - totals[rows, starts]) / (stops - starts)
    starts, stops = _edges(totals, (starts + stops) // 2, heights)

    lengths = stops - starts
    squared_scores = (totals[rows, stops] - totals[rows, starts]) ** 2 / lengths
    is_outside = (np.arange(p) < starts[:, None]) | (np.arange(p) >= stops[:, None])
    noise_variances = np.sum(errors**2, axis=1, where=is_outside) / np.maximum(p - lengths, 1)
    stands_out = squared_scores > (2 * np.log(p) + CHANCE_MARGIN) * noise_variances
    is_stretch = stands_out & (lengths >= SHORTEST_STRETCH)
    return np.where(is_stretch[:, None], np.c_[starts, stops - 1], -1)


def _best_windows(totals: Floats) -> tuple[Indices, Indices]:
    """Return where each row's window with the largest |sum| / √length starts and stops, given (n, p + 1) totals."""
    n, p = len(totals), totals.shape[1] - 1
    n_lengths = int(np.log(p) / np.log(LENGTH_RATIO)) + 2
    lengths = np.unique(np.geomspace(1, p, n_lengths).round().astype(np.intp))
    starts = np.empty((len(lengths), n), np.intp)
    scores = np.empty((len(lengths), n))
    for at, length in enumerate(lengths):
        sums = np.abs(totals[:, length:] - totals[:, :-length])
        starts[at] = sums.argmax(axis=1)
        scores[at] = sums.max(axis=1) / np.sqrt(length)
    best = scores.argmax(axis=0)
    best_starts = starts[best, np.arange(n)]
    return best_starts, best_starts + lengths[best]


def _edges(totals: Floats, middles: Indices, heights: Floats) -> tuple[Indices, Indices]:
    """Return the start and stop of the run around each row's middle whose errors most exceed half of its height."""
    positions = np.arange(totals.shape[1])
    excess = np.sign(heights)[:, None] * (totals - heights[:, None] / 2 * positions)
    starts = np.where(positions <= middles[:, None], excess, np.inf).argmin(axis=1)
    stops = np.where(positions > middles[:, None], excess, -np.inf).argmax(axis=1)
    return starts, stops


def with_peaks_first(weights: Floats, errors: Floats, stretches: Indices) -> Floats:
    """Return the (n, p) weights of causes, with the worst cell of each row's stretch raised above all others."""
    columns = np.arange(weights.shape[1])
    firsts, lasts = stretches[:, :1], stretches[:, 1:]
    inside = np.where((columns >= firsts) & (columns <= lasts), errors, 0)
    sides = np.sign(inside.sum(axis=1, keepdims=True))
    is_peak = (columns == np.argmax(inside * sides, axis=1, keepdims=True)) & (firsts >= 0)
    return np.where(is_peak, np.nextafter(weights.max(axis=1, keepdims=True), np.inf), weights)
