"""Sensors that stop varying."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, blocks

# What happens more often than this in a baseline is the way that the process works.
MOST_FAULTS = 3
# A column with fewer runs than this is a setting, which may stay as it is.
FEWEST_RUNS = 20
# An idle spell may well be longer than any in a baseline, so it takes at least this many rows to be a fault.
SHORTEST_FROZEN_REST = 200
# For a column that never repeats a value.
SHORTEST_LIMIT = 8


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

    It may stay for `rest_limits` at its `rests`, (p, 2): the ends of its range at which it has stayed before.
    """

    limits: Indices
    rests: Floats
    rest_limits: Indices

    @classmethod
    def of(cls, columns: Floats) -> Self:
        (limits, rest_limits), rests = np.zeros((2, len(columns)), np.intp), np.full((len(columns), 2), np.nan)
        for at, column in enumerate(columns):
            values = column[np.isfinite(column)]
            if len(firsts := _firsts_of_runs(values)) < FEWEST_RUNS:
                continue
            levels, lengths = values[firsts], np.diff(firsts, append=len(values))
            for side, end in enumerate([levels.min(), levels.max()]):
                if np.count_nonzero(lengths[levels == end] > 1) > 1:
                    rests[at, side] = end
            is_rest = (levels == rests[at, 0]) | (levels == rests[at, 1])
            limits[at] = _limit_of(lengths[~is_rest]) or _limit_of(lengths)
            rest_limits[at] = max(_limit_of(lengths[is_rest]), limits[at], SHORTEST_FROZEN_REST)
        return cls(limits, rests, rest_limits)

    @property
    def rows_may_repeat(self) -> bool:
        """Whether every column had runs of three in the baseline, so that equal rows are no surprise."""
        return not ((self.limits > 0) & (self.limits <= _limit(2))).any()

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
            is_rest = (values[ends - 1] == self.rests[at, 0]) | (values[ends - 1] == self.rests[at, 1])
            frozen_from = firsts + np.where(is_rest, self.rest_limits[at], limit) - 1
            if (is_stuck := frozen_from < ends).any():
                spans = zip(frozen_from[is_stuck].clip(min=0), ends[is_stuck], strict=True)
                frozen[at] = np.concatenate([present[first:end] for first, end in spans])
        return frozen, after

    def _may_repeat(self, columns: Floats, before: Runs) -> Mask:
        """Any run that counts holds two samples half the shortest limit apart, or lies at an end of the batch."""
        some, first, last = columns[:, :: SHORTEST_LIMIT // 2], columns[:, 0], columns[:, -1]
        second_last = columns[:, -2] if columns.shape[1] > 1 else before.values
        is_new = (before.lengths == 0) & ~np.isnan(first)
        has_clean_ends = (is_new | _differ(first, before.values)) & _differ(last, second_last)
        has_ties = np.zeros(len(columns), bool)
        for block in blocks(some.T):
            part = some[:, block.start : block.stop + 1]
            if not (changes := _differ(part[:, 1:], part[:, :-1])).all():
                has_ties |= ~changes.all(axis=1)
        return np.asarray((self.limits > 0) & (has_ties | ~has_clean_ends))


def _limit_of(lengths: Indices) -> int:
    """From runs of which a few may be faults themselves. 0 if there are none."""
    if not len(lengths):
        return 0
    longest_but_few = np.sort(lengths)[-MOST_FAULTS - 1] if len(lengths) > 2 * MOST_FAULTS else lengths.max()
    return _limit(lengths[lengths < _limit(longest_but_few)].max())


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
