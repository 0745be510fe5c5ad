"""Compute moving sums and find stretches in arrays whose last axis is time."""

import numpy as np

from mahal.arrays import Floats, Indices, Mask


def moving_sums(values: Floats, width: int, stride: int = 1) -> Floats:
    """Return the moving sums of `width` values that lie `stride` apart. The width is a power of two.

    The last axis is shorter by (width − 1) × stride, and its last sum ends at the last value. Unlike differences of
    a running total, these sums have the same digits wherever a batch begins.
    """
    while width > 1:
        values = values[..., stride:] + values[..., :-stride]
        width //= 2
        stride *= 2
    return values


def stretches(positions: Indices, most_apart: int = 1) -> tuple[Indices, Indices]:
    """Group rising positions that lie at most so far apart. Return the index of each group's first, and of its last."""
    steps = np.diff(positions, prepend=positions[:1] - most_apart - 1)
    firsts = np.flatnonzero(steps > most_apart)
    stops = np.append(firsts[1:], len(positions))[: len(firsts)]
    return firsts, stops - 1


def widened(is_set: Mask, before: int, after: int) -> Mask:
    """Return an (n,) mask in which so many slots `before` and `after` each set one are set too."""
    totals = np.pad(is_set, (after + 1, before)).cumsum()
    return np.asarray(totals[before + after + 1 :] > totals[: len(is_set)])


def interpolated(columns: Floats) -> Floats:
    """Return the (p, n) columns with each gap bridged by a straight line, and an empty column at 0."""
    is_gap = np.isnan(columns)
    whole = np.where(is_gap, 0, columns)
    for at in np.flatnonzero(is_gap.any(axis=1) & ~is_gap.all(axis=1)).tolist():
        present = np.flatnonzero(~is_gap[at])
        whole[at, is_gap[at]] = np.interp(np.flatnonzero(is_gap[at]), present, columns[at, present])
    return whole
