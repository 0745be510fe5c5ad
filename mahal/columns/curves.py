"""Notice a table whose columns are curves, such as spectra with a row for each wavelength."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mahal.arrays import Floats
from mahal.columns.kinds import reason_by_kind, reason_by_values, words_of
from mahal.errors import UnusableDataError, quoted
from mahal.notes import Note
from mahal.tables import Table, cells
from mahal.tables.numbers import read_numbers

# Fewer columns are more likely sensors side by side, and fewer rows make no curve.
FEWEST_CURVES, FEWEST_POINTS = 6, 30
# Work budgets. A table with more rows has too many to become columns.
MOST_CURVES_READ, MOST_POINTS = 30, 10_000
# Most steps along an axis are within this share of the one before. Those of sorted measurements are not.
MOST_STEP_CHANGE = 0.25
# Most curves correlate this well with their mean, and with themselves one row on.
LEAST_LIKENESS, LEAST_SMOOTHNESS = 0.8, 0.5
# A number with any letters around it, such as "850,5 nm" or R's "X850".
_POINT = re.compile(r"[^\d-]*(-?\d+(?:[.,]\d+)?)(?:\s*[^\W\d_].*)?").fullmatch
_NAMES_TIME = re.compile(r"\b(time|elapsed|m?s|sec(ond)?s?|min(ute)?s?|h|hours?|days?)\b").search


def holds_curves(table: Table) -> bool:
    """Tell whether the first column is an axis other than time, along which the others trace much the same curve."""
    if len(table.names) <= FEWEST_CURVES or not FEWEST_POINTS <= table.n_rows <= MOST_POINTS:
        return False
    start = _points(table, FEWEST_POINTS)
    if not (_is_axis(start) and _is_axis(_points(table, table.n_rows))):
        return False
    reason = None if 0 in table.nameless else reason_by_values(table, 0, start, 0)
    if (reason and reason.usable) or _NAMES_TIME(
        words_of(table.names[0])
    ):  # Its name says that it counts or dates the rows.
        return False
    curves = np.array(list(_standardised_columns(table)))
    if len(curves) < FEWEST_CURVES:
        return False
    mean_curve = curves.mean(axis=0)
    is_alike = (curves * mean_curve).mean(axis=1) > LEAST_LIKENESS * mean_curve.std()
    is_smooth = (curves[:, 1:] * curves[:, :-1]).mean(axis=1) > LEAST_SMOOTHNESS
    return bool(np.mean(is_alike & is_smooth) > 0.5)


def on_curves(table: Table, is_turned: bool) -> Note:
    """Say that the table may be meant the other way round."""
    axis = table.names[0]
    finding = (
        f"Each column looks like a curve along {quoted(axis)}, as a spectrum does. "
        "The points of that axis are judged here, and not the curves."
    )
    remedy = "To judge the curves, " + ("drop {transpose}." if is_turned else "turn the table with {transpose=true}.")
    return Note("curves_in_columns", finding, (axis,), remedy=remedy)


def _points(table: Table, count: int) -> Floats:
    """Return the (count,) numbers in the first cells of the first column, or NaN where a cell has none."""
    found = (_POINT(str(cell)) for cell in cells(table.columns[0][:count]))
    return np.array([float(each[1].replace(",", ".")) if each else np.nan for each in found])


def _is_axis(points: Floats) -> bool:
    """Tell whether (n,) points rise or fall evenly, and do not just count the rows."""
    steps = np.diff(points)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    is_count = points[0] in (0, 1) and (steps == 1).all()
    return not is_count and bool(np.median(np.abs(np.diff(steps) / steps[1:])) < MOST_STEP_CHANGE)


def _standardised_columns(table: Table) -> Iterator[Floats]:
    """Yield the (n,) values of the first numeric columns after the axis, with mean 0 and variance 1. Gaps are 0."""
    for position in range(1, min(len(table.names), 1 + MOST_CURVES_READ)):
        values = np.full(table.n_rows, np.nan)
        if reason_by_kind(table, position) is None:
            with suppress(UnusableDataError):
                read_numbers(table, position, values)
        is_known = np.abs(values) < 1e100
        known = values[is_known]
        if len(known) and known.std():
            yield np.where(is_known, values - known.mean(), 0) / known.std()
