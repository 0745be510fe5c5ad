"""Find the column that tells apart several machines or tags whose readings share one log."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.columns.categories import repeating_labels
from mahal.columns.gathering import Features
from mahal.columns.kinds import CODES, TEXT
from mahal.densities.forecast.learning import fewest_rows
from mahal.errors import quoted
from mahal.notes import Note
from mahal.tables import Table, Times

# In time order, machines take turns: the label changes at this share of the rows or more. A state lasts longer.
LEAST_TURNS = 0.3
# Taken apart, a feature's steps must shrink to this share, or the label is one of the rows and not of their source.
MOST_STEP_SHARE = 0.5


def machine_column(table: Table, chosen: Features, times: Times) -> str | None:
    """Return the text column whose labels take turns in time, each with a smoother series of its own, if any."""
    order = np.argsort(times.seconds, kind="stable")
    shares = {}
    candidates = (*chosen.set_aside.get(TEXT, ()), *chosen.set_aside.get(CODES, ()))
    for name, labels in repeating_labels(table, candidates).items():
        codes = labels.codes[order]
        has_enough = min(labels.counts.values()) >= fewest_rows(len(chosen.names))
        if has_enough and "" not in labels.texts and np.mean(np.diff(codes) != 0) >= LEAST_TURNS:
            shares[name] = _step_share(chosen.values[order], codes)
    best = min(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] < MOST_STEP_SHARE else None


def on_machines(column: str) -> Note:
    """Say that a column was taken for that of the machines."""
    finding = f"The log mixes the readings of each {quoted(column)}, so each is a series of its own."
    return Note("machines_found", finding, (column,), remedy="To mix them, leave that column out with {exclude}.")


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _step_share(values: Floats, codes: Indices) -> float:
    """Return the least, over the columns of (n, p) rows in time order, of their steps within labels over all steps."""
    by_label = np.argsort(codes, kind="stable")
    within, mixed = (np.nansum(np.abs(np.diff(each, axis=0)), axis=0) for each in (values[by_label], values))
    return float(np.fmin.reduce(within / mixed, initial=1))
