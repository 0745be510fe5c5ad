"""Find frozen sensors, which repeat one value for far longer than they did in the baseline.

A run is a stretch of equal values in one column. Gaps neither end a run nor count towards its length."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, blocks
from mahal.densities.forecast.spells import EARLIER, Spell, Spells

# What happens more often than this in a baseline counts as normal.
MOST_FAULTS = 3
# A column with fewer runs than this is a setting, which may stay as it is.
FEWEST_RUNS = 20
# An idle spell may well be longer than any in a baseline, so it takes at least this many rows to be a fault.
SHORTEST_FROZEN_REST = 200
# This is the limit of a column that never repeats a value.
SHORTEST_LIMIT = 8
# Up to this limit, a column repeats its values only by a rare chance.
LIMIT_OF_FINE_COLUMN = 13


class Runs(NamedTuple):
    """The latest run of each column: its value and its length, both (p,)."""

    values: Floats
    lengths: Floats

    @classmethod
    def none(cls, p: int) -> Self:
        """Return the runs of p columns that have no past."""
        return cls(np.full(p, np.nan), np.zeros(p))


@dataclass(frozen=True, eq=False)
class Freezes:
    """The run lengths at which p columns count as frozen.

    A column is frozen once it has had one value in `limits`, (p,), rows on end, or never if that is 0. At its `rests`,
    (p, 2), the `rest_limits`, (p,), apply. Those are the ends of its range at which it has idled before, or NaN.
    """

    limits: Indices
    rests: Floats
    rest_limits: Indices

    @classmethod
    def of(cls, columns: Floats) -> Self:
        """Set the limits from the runs in a baseline's (p, n) columns."""
        p = len(columns)
        limits = np.zeros(p, np.intp)
        rest_limits = np.zeros(p, np.intp)
        rests = np.full((p, 2), np.nan)
        for at, column in enumerate(columns):
            values = column[np.isfinite(column)]
            starts = _run_starts(values)
            if len(starts) < FEWEST_RUNS:
                continue
            levels = values[starts]
            lengths = np.diff(starts, append=len(values))
            for side, extreme in enumerate([levels.min(), levels.max()]):
                n_stays = np.count_nonzero(lengths[levels == extreme] > 1)
                if n_stays > 1:
                    rests[at, side] = extreme
            is_rest = _is_rest(levels, rests[at])
            limits[at] = run_limit(lengths[~is_rest]) or run_limit(lengths)
            rest_limits[at] = max(run_limit(lengths[is_rest]), limits[at], SHORTEST_FROZEN_REST)
        return cls(limits, rests, rest_limits)

    @property
    def rows_may_repeat(self) -> bool:
        """Tell whether every column had runs of four in the baseline, so that equal rows are no surprise."""
        return not ((self.limits > 0) & (self.limits <= LIMIT_OF_FINE_COLUMN)).any()

    def found_in(self, columns: Floats, before: Runs, patience: Floats | None = None) -> tuple[Spells, Runs]:
        """Search (p, n) columns that follow the runs `before`. Return the frozen spells, and the runs at the end.

        Any `patience`, (p, n), multiplies the limits.
        """
        p, n = columns.shape
        spells = Spells([], np.full(p, n - 1 if n else EARLIER))
        if not n:
            return spells, before
        after = Runs(columns[:, -1].copy(), np.ones(len(columns)))
        for at in np.flatnonzero(self._may_repeat(columns, before)).tolist():
            column = columns[at]
            limit = int(self.limits[at])
            may_continue = not _differ(column[0], before.values[at]) and before.lengths[at]
            # A long column that cannot hold a frozen run is read only for its last run.
            only_end_matters = not may_continue and len(column) > 4 * limit and not _may_hold_run(column, limit)
            n_skipped = len(column) - 2 * limit if only_end_matters else 0
            present = n_skipped + np.flatnonzero(~np.isnan(column[n_skipped:]))
            if not len(present):
                after.values[at] = before.values[at]
                after.lengths[at] = before.lengths[at]
                spells.last_firsts[at] = EARLIER
                continue
            values = column[present]
            starts = _run_starts(values)
            stops = np.append(starts[1:], len(values))
            if not n_skipped and values[0] == before.values[at]:
                starts[0] -= before.lengths[at]
            after.values[at] = values[-1]
            after.lengths[at] = stops[-1] - starts[-1]
            is_rest = _is_rest(values[stops - 1], self.rests[at])
            frozen_from = starts + np.where(is_rest, self.rest_limits[at], limit) - 1
            first_slots = np.where(starts < 0, EARLIER, present[starts.clip(min=0)])
            spells.last_firsts[at] = first_slots[-1]
            for run in np.flatnonzero(frozen_from < stops).tolist():
                places = np.arange(max(frozen_from[run], 0), stops[run])
                if patience is not None:
                    own_limit = frozen_from[run] - starts[run] + 1
                    places = places[places - starts[run] + 1 >= own_limit * patience[at, present[places]]]
                if len(places):
                    spells.found.append(Spell(at, int(first_slots[run]), present[places]))
        return spells, after

    def _may_repeat(self, columns: Floats, before: Runs) -> Mask:
        """Mark which of the (p, n) columns need a full search, from a sample of their values.

        Any run that counts holds two samples half the shortest limit apart, or lies at an end of the batch.
        """
        first, last = columns[:, 0], columns[:, -1]
        second_last = columns[:, -2] if columns.shape[1] > 1 else before.values
        is_first_value = (before.lengths == 0) & ~np.isnan(first)
        begins_new_run = is_first_value | _differ(first, before.values)
        has_clean_ends = begins_new_run & _differ(last, second_last)
        samples = columns[:, :: SHORTEST_LIMIT // 2]
        has_ties = np.zeros(len(columns), bool)
        for block in blocks(samples.T):
            part = samples[:, block.start : block.stop + 1]
            changes = _differ(part[:, 1:], part[:, :-1])
            if not changes.all():
                has_ties |= ~changes.all(axis=1)
        return np.asarray((self.limits > 0) & (has_ties | ~has_clean_ends))


def run_limit(lengths: Indices) -> int:
    """Return the limit for runs of these lengths, of which a few may be faults themselves, or 0 if there are none."""
    if not len(lengths):
        return 0
    longest_but_few = np.sort(lengths)[-MOST_FAULTS - 1] if len(lengths) > 2 * MOST_FAULTS else lengths.max()
    normal_lengths = lengths[lengths < _limit(longest_but_few)]
    return _limit(normal_lengths.max())


def _limit(longest: int) -> int:
    """Return the length at which a run is frozen, given the longest normal one.

    Chance seldom makes a run twice the longest of many. Long runs come from quiet spells, which vary more: without
    the square, a rain gauge is frozen in 1% of its rows.
    """
    return int(6 + 2 * longest + longest**2 // 20)


def _run_starts(values: Floats) -> Indices:
    is_start = np.r_[True, values[1:] != values[:-1]]
    return np.flatnonzero(is_start[: len(values)])


def _is_rest(levels: Floats, rests: Floats) -> Mask:
    """Mark the levels that equal either of a column's two rests."""
    return np.asarray((levels == rests[0]) | (levels == rests[1]))


def _differ(one: Floats, other: Floats) -> Mask:
    """Mark where both values are present and unequal."""
    return np.asarray((one < other) | (one > other))


def _may_hold_run(column: Floats, limit: int) -> bool:
    """Tell whether a column may hold a run of `limit` values, which would cover four samples on end."""
    samples = column[:: limit // 4]
    is_alike = ~_differ(samples[1:], samples[:-1])
    return bool((is_alike[2:] & is_alike[1:-1] & is_alike[:-2]).any())
