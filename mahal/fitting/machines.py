"""Find the column that tells apart several machines or tags whose readings share one log."""

from collections.abc import Iterator

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.columns.categories import repeating_labels
from mahal.columns.gathering import Features
from mahal.columns.kinds import CODES, TEXT
from mahal.densities.forecast.cycles import WEEK
from mahal.densities.forecast.learning import fewest_rows
from mahal.densities.forecast.timeline import in_order, usual_step
from mahal.errors import quoted
from mahal.notes import Note
from mahal.tables import Table, Times

# In time order, machines take turns: the label changes at this share of the rows or more. A state lasts longer.
LEAST_TURNS = 0.3
# Taken apart, no more than this share of the rows may have the time of another row of their machine.
MOST_SHARED_TIMES = 0.05
# Or else some feature's steps must shrink to this share, and none may grow by this factor.
MOST_STEP_SHARE, MOST_STEP_GROWTH = 0.5, 1.2


def machine_column(table: Table, chosen: Features, times: Times) -> str | None:
    """Return the column whose labels take turns in time, each with a series of its own, if there is one.

    That is so if rows share their times and the column tells them apart, or if each label's rows are much smoother.
    """
    order = in_order(times.seconds)
    seconds, values = times.seconds[order], chosen.values[order]
    has_shared_times = _shared_share(seconds, np.zeros(len(order), np.intp)) > LEAST_TURNS
    shares = {}
    for name, all_codes in _candidates(table, chosen, takes_numbers=has_shared_times):
        codes = all_codes[order]
        counts = np.bincount(codes)
        has_enough = np.median(counts[counts > 0]) >= fewest_rows(len(chosen.names))
        if not has_enough or np.mean(np.diff(codes) != 0) < LEAST_TURNS:
            continue
        step_shares = _step_shares(values, codes)
        if has_shared_times:
            is_source = _shared_share(seconds, codes) < MOST_SHARED_TIMES
        else:
            is_smoother = step_shares.min() < MOST_STEP_SHARE and step_shares.max() < MOST_STEP_GROWTH
            is_source = is_smoother and not _follows_calendar(times, order, codes)
        if is_source:
            shares[name] = step_shares.min()
    return min(shares, key=shares.__getitem__, default=None)


def on_machines(column: str) -> Note:
    """Say that a column was taken for that of the machines."""
    finding = f"The log mixes the readings of each {quoted(column)}, so each is a series of its own."
    return Note("machines_found", finding, (column,), remedy="To mix them, leave that column out with {exclude}.")


def _candidates(table: Table, chosen: Features, *, takes_numbers: bool) -> Iterator[tuple[str, Indices]]:
    """Yield the name and the (n,) codes of each column of labels that repeat, and perhaps of whole numbers."""
    of_text = (*chosen.set_aside.get(TEXT, ()), *chosen.set_aside.get(CODES, ()))
    for name, labels in repeating_labels(table, of_text).items():
        yield name, labels.codes
    if takes_numbers and table.named and len(chosen.names) > 1:
        for name, column in zip(chosen.names, chosen.values.T, strict=True):
            if (column == column.round()).all():
                yield name, np.unique(column, return_inverse=True)[1]


def _follows_calendar(times: Times, order: Indices, codes: Indices) -> bool:
    """Tell whether the (n,) codes of the rows in this order only name the time of the week, as a weekday does."""
    # Machines that are read in turn follow the clock too, but within the hour.
    if not times.is_calendar or usual_step(times.seconds) < 3600:
        return False
    times_of_week = times.local[order] % WEEK
    n_pairs = len(np.unique(times_of_week + WEEK * codes))
    return n_pairs == len(np.unique(times_of_week)) < len(order)


def _shared_share(seconds: Floats, codes: Indices) -> float:
    """Return the share of the (n,) rising times that equal the one before with the same code."""
    by_label = np.argsort(codes, kind="stable")
    is_shared = (np.diff(seconds[by_label]) == 0) & (np.diff(codes[by_label]) == 0)
    return np.count_nonzero(is_shared) / max(len(seconds), 1)


@np.errstate(invalid="ignore", over="ignore")
def _step_shares(values: Floats, codes: Indices) -> Floats:
    """Return for the columns of (n, p) rows in time order the sizes of their steps within labels over all steps'.

    It is 1 for a column that never moves within a label, as that is only another name for the label.
    """
    by_label = np.argsort(codes, kind="stable")
    is_within = np.diff(codes[by_label]) == 0
    within = np.nansum(np.abs(np.diff(values[by_label], axis=0))[is_within], axis=0)
    mixed = np.nansum(np.abs(np.diff(values, axis=0)), axis=0)
    return np.where((within > 0) & np.isfinite(mixed), within / mixed, 1)
