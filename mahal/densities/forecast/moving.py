"""Moving sums and runs. Time runs along the last axis of every array in this package."""

import numpy as np

from mahal.arrays import Floats, Indices, Mask


def moving_sums(values: Floats, width: int, stride: int = 1) -> Floats:
    """Sums of `width` values, a power of two, that lie `stride` apart. The result is shorter, and ends where they do.

    Unlike differences of a running total, these have the same digits wherever a batch begins.
    """
    while width > 1:
        values = values[..., stride:] + values[..., :-stride]
        width, stride = width // 2, stride * 2
    return values


def stretches(positions: Indices, most_apart: int = 1) -> tuple[Indices, Indices]:
    """Rising positions in groups: the index of each group's first position, and of its last."""
    firsts = np.flatnonzero(np.diff(positions, prepend=positions[:1] - most_apart - 1) > most_apart)
    return firsts, np.append(firsts[1:], len(positions))[: len(firsts)] - 1


def widened(is_set: Mask, before: int, after: int) -> Mask:
    totals = np.pad(is_set, (after + 1, before)).cumsum()
    return np.asarray(totals[before + after + 1 :] > totals[: len(is_set)])


def interpolated(columns: Floats) -> Floats:
    """With each gap bridged by a straight line, and an empty column at 0."""
    is_gap = np.isnan(columns)
    whole = np.where(is_gap, 0, columns)
    for at in np.flatnonzero(is_gap.any(axis=1) & ~is_gap.all(axis=1)).tolist():
        present = np.flatnonzero(~is_gap[at])
        whole[at, is_gap[at]] = np.interp(np.flatnonzero(is_gap[at]), present, columns[at, present])
    return whole
