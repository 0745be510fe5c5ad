"""Find the column that tells apart several machines or tags whose readings share one log."""

import re
from itertools import combinations

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.columns.categories import repeating_labels
from mahal.columns.gathering import Features
from mahal.columns.kinds import CODES, TEXT
from mahal.densities.forecast.learning import fewest_rows
from mahal.densities.forecast.profile import WEEK
from mahal.densities.forecast.timeline import in_order, usual_step
from mahal.errors import listed
from mahal.notes import Note
from mahal.tables import Table, Times

# In time order, machines take turns: the label changes at least this share as often as it could. A state lasts longer.
LEAST_TURNS = 0.3
# Rows share their times if this share of them have that of the row before, and do not if under that share do.
MANY_SHARED_TIMES, FEW_SHARED_TIMES = 0.3, 0.05
# Taken apart, some feature's steps must shrink to this share, and none may grow by this factor.
MOST_STEP_SHARE, MOST_STEP_GROWTH = 0.5, 1.2
# Rows keep a beat if this share of the steps in time are within a tenth of the median one.
REGULAR_SHARE = 0.8
# A work budget: the columns that are tried in pairs.
MOST_PAIRED = 4
# Nothing but its name tells a machine's number from an hour or a setting.
_NAMES_MACHINE = re.compile(
    r"(?i)(?:id|\bn[or]|number|machine|device|sensor|unit|station|site|turbine|meter|node|channel|tag|pump|line)\W*$"
).search


def machine_columns(table: Table, chosen: Features, times: Times) -> tuple[str, ...]:
    """Return the column, or the two, whose labels take turns in time, each with a series of its own. Or return none.

    That is so if rows share their times and the labels tell them apart, or if each label's rows are much smoother.
    """
    candidates = _candidates(table, chosen)
    if not candidates:
        return ()
    order = in_order(times.seconds)
    seconds, values = times.seconds[order], chosen.values[order]
    has_shared_times = np.count_nonzero(np.diff(seconds) == 0) > MANY_SHARED_TIMES * len(order)
    pairs = combinations(list(candidates)[:MOST_PAIRED], 2) if has_shared_times else ()
    ranks = {}
    for names in [*combinations(candidates, 1), *pairs]:
        codes = _joined([candidates[name][order] for name in names])
        if not _take_turns(codes, fewest_rows(len(chosen.names))):
            continue
        own_steps = _steps_within(seconds, codes)
        shares = _step_shares(values, codes)
        if has_shared_times:
            is_source = np.mean(own_steps == 0) < FEW_SHARED_TIMES
        else:
            is_smoother = shares.min() < MOST_STEP_SHARE and shares.max() < MOST_STEP_GROWTH
            # One machine that switches between states keeps its beat, and its states do not.
            is_state = _is_regular(np.diff(seconds)) and not _is_regular(own_steps)
            is_source = is_smoother and not is_state and not _follows_calendar(times, order, codes)
        if is_source:
            ranks[names] = len(names), shares.min()
    return min(ranks, key=ranks.__getitem__, default=())


def on_machines(columns: tuple[str, ...]) -> Note:
    """Say that these columns were taken for those of the machines."""
    finding = f"The log mixes the readings of each {listed(columns)}, so each is a series of its own."
    return Note("machines_found", finding, columns, remedy="To mix them, leave those labels out with {exclude}.")


def _candidates(table: Table, chosen: Features) -> dict[str, Indices]:
    """Return the (n,) codes of each column of text whose labels repeat, and of such numbers that name machines."""
    set_aside = {name for names in chosen.set_aside.values() for name in names}
    of_numbers = filter(_NAMES_MACHINE, (*set_aside, *chosen.names) if len(chosen.names) > 1 else set_aside)
    names = {*chosen.set_aside.get(TEXT, ()), *chosen.set_aside.get(CODES, ()), *of_numbers}
    found = repeating_labels(table, (name for name in table.names if name in names))
    return {name: labels.codes for name, labels in found.items()}


def _joined(columns: list[Indices]) -> Indices:
    """Return (n,) codes from 0 on for the labels in one column of codes, or for their pairs in two."""
    first, last = columns[0].astype(np.intp), columns[-1]
    return np.unique(first * (int(last.max(initial=0)) + 1) + last, return_inverse=True)[1]


def _take_turns(codes: Indices, fewest: int) -> bool:
    """Tell whether the (n,) codes, in time order, change often, and most have enough rows for a fit."""
    counts = np.bincount(codes)
    if len(counts) < 2 or np.median(counts) < fewest:
        return False
    most_changes = min(2 * (len(codes) - counts.max()), len(codes))
    return bool(np.count_nonzero(np.diff(codes)) >= LEAST_TURNS * most_changes)


def _is_regular(steps: Floats) -> bool:
    return bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.1, atol=0)) >= REGULAR_SHARE)


def _follows_calendar(times: Times, order: Indices, codes: Indices) -> bool:
    """Tell whether the (n,) codes of the rows in this order only name the time of the week, as a weekday does."""
    # Machines that are read in turn follow the clock too, but within the hour.
    if not times.is_calendar or usual_step(times.seconds) < 3600:
        return False
    times_of_week = times.local[order] % WEEK
    n_pairs = len(np.unique(times_of_week + WEEK * codes))
    return n_pairs == len(np.unique(times_of_week)) < len(order)


def _steps_within(values: Floats, codes: Indices) -> Floats:
    """Return the steps from each of n values, or rows of values, to the next with the same one of the (n,) codes."""
    by_label = np.argsort(codes, kind="stable")
    return np.asarray(np.diff(values[by_label], axis=0)[np.diff(codes[by_label]) == 0])


@np.errstate(invalid="ignore", over="ignore")
def _step_shares(values: Floats, codes: Indices) -> Floats:
    """Return for the columns of (n, p) rows in time order the sizes of their steps within labels over all steps'.

    It is 1 for a column that never moves within a label, as that is only another name for the label.
    """
    within = np.nansum(np.abs(_steps_within(values, codes)), axis=0)
    mixed = np.nansum(np.abs(np.diff(values, axis=0)), axis=0)
    return np.where((within > 0) & np.isfinite(mixed), within / mixed, 1)
