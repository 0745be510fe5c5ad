"""Sensors that stop varying."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, blocks

# What happens more often than this in a baseline is the way that the process works.
MOST_FAULTS = 3
# A column with fewer runs than this is a setting, which may stay as it is.
FEWEST_RUNS = 20


class Runs(NamedTuple):
    """Each column's latest value, and in how many rows on end it has had it."""

    values: Floats
    lengths: Floats

    @classmethod
    def none(cls, p: int) -> Self:
        return cls(np.full(p, np.nan), np.zeros(p))


@dataclass(frozen=True, eq=False)
class Freezes:
    """A column is frozen once it has had one value in `limits` rows on end, or never if that is 0.

    It may stay for ever at its `rests`, (p, 2): the ends of its range that it has stayed at before, such as a pump's 0.
    """

    limits: Indices
    rests: Floats

    @classmethod
    def of(cls, columns: Floats) -> Self:
        limits, rests = np.zeros(len(columns), np.intp), np.full((len(columns), 2), np.nan)
        for at, column in enumerate(columns):
            values = column[np.isfinite(column)]
            if len(firsts := _firsts_of_runs(values)) < FEWEST_RUNS:
                continue
            levels, lengths = values[firsts], np.diff(firsts, append=len(values))
            for side, end in enumerate([levels.min(), levels.max()]):
                if np.count_nonzero(lengths[levels == end] > 1) > 1:
                    rests[at, side] = end
            if len(lengths := np.sort(lengths[~np.isin(levels, rests[at])])) > MOST_FAULTS:
                limits[at] = _limit(lengths[lengths < _limit(lengths[-MOST_FAULTS - 1])].max())
        return cls(limits, rests)

    def found_in(self, columns: Floats, before: Runs) -> tuple[dict[int, Indices], Runs]:
        """The rows in which each column is frozen, for those that have any, and the runs at the end."""
        if not columns.shape[1]:
            return {}, before
        frozen, after = {}, Runs(columns[:, -1].copy(), np.ones(len(columns)))
        for at in np.flatnonzero(self._may_repeat(columns, before)).tolist():
            column, limit, start = columns[at], int(self.limits[at]), 0
            is_carried = not _differ(column[0], before.values[at]) and before.lengths[at]
            if not is_carried and len(column) > 4 * limit and not _may_hold_run(column, limit):
                start = len(column) - 2 * limit
            present = start + np.flatnonzero(~np.isnan(column[start:]))
            if not len(present):
                after.values[at], after.lengths[at] = before.values[at], before.lengths[at]
                continue
            values = column[present]
            firsts = _firsts_of_runs(values)
            ends = np.append(firsts[1:], len(values))
            if not start and values[0] == before.values[at]:
                firsts[0] -= before.lengths[at]
            after.values[at], after.lengths[at] = values[-1], ends[-1] - firsts[-1]
            is_stuck = (ends - firsts >= limit) & (values[ends - 1, None] != self.rests[at]).all(axis=1)
            if is_stuck.any():
                spans = zip((firsts[is_stuck] + limit - 1).clip(min=0), ends[is_stuck], strict=True)
                frozen[at] = np.concatenate([present[first:end] for first, end in spans])
        return frozen, after

    def _may_repeat(self, columns: Floats, before: Runs) -> Mask:
        """Any run that counts holds two samples half the shortest limit apart, or lies at an end of the batch."""
        some, first, last = columns[:, :: _limit(1) // 2], columns[:, 0], columns[:, -1]
        second_last = columns[:, -2] if columns.shape[1] > 1 else before.values
        has_ends = _differ(first, before.values) | (before.lengths == 0) & ~np.isnan(first)
        has_ties = np.zeros(len(columns), bool)
        for block in blocks(some.T):
            part = some[:, block.start : block.stop + 1]
            if not (changes := _differ(part[:, 1:], part[:, :-1])).all():
                has_ties |= ~changes.all(axis=1)
        return np.asarray((self.limits > 0) & (has_ties | ~has_ends | ~_differ(last, second_last)))


def _limit(longest: int) -> int:
    """Chance makes no run four times the longest of many. Long runs come from quiet spells, which vary more."""
    return int(4 + 4 * longest + longest**2 // 4)


def _firsts_of_runs(values: Floats) -> Indices:
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def _differ(one: Floats, other: Floats) -> Mask:
    """False if either is missing."""
    return np.asarray((one < other) | (one > other))


def _may_hold_run(column: Floats, limit: int) -> bool:
    """Such a run would cover four of these samples on end."""
    some = column[:: limit // 4]
    is_alike = ~_differ(some[1:], some[:-1])
    return bool((is_alike[2:] & is_alike[1:-1] & is_alike[:-2]).any())
