"""Know the last rows of a table for its totals and means by their numbers, whatever word stands beside them."""

from collections.abc import Sequence

import numpy as np

from mahal.errors import UnusableDataError
from mahal.tables.columns import Floats
from mahal.tables.numbers import read_numbers
from mahal.tables.table import Table

MOST_SUMMARIES, FEWEST_DATA_ROWS = 6, 3
# A row of data would match the sums or means so closely in at most this share of tables.
MOST_CHANCE = 1e-5
# A spreadsheet sums the cells before they are rounded for display, which moves a total by about this share.
ROUNDING_SHARE = 1e-6


def count_summaries(table: Table, numeric: Sequence[int]) -> int:
    """Count the last rows, of which the first has sums or means of those above, and the others any statistics."""
    chances = dict.fromkeys(range(min(MOST_SUMMARIES, table.n_rows - FEWEST_DATA_ROWS), 0, -1), 1.0)
    column = np.empty(table.n_rows)
    for at in numeric:
        if not chances or at >= len(table.names):  # Most tables are settled by their first column.
            break
        try:
            read_numbers(table, at, column)
        except UnusableDataError:  # Only a column that is used may cause a refusal.
            continue
        matches = {count: _chance_of_match(column[:-count], column[-count:]) for count in chances}
        chances = {count: chances[count] * chance for count, chance in matches.items() if chance is not None}
    return next((count for count, chance in chances.items() if chance < MOST_CHANCE), 0)


@np.errstate(all="ignore")
def _chance_of_match(data: Floats, last: Floats) -> float | None:
    """Return the chance that data would match as well as the `last` cells do, or None if they are no summaries."""
    if np.isnan(last).all():
        return 1
    total = data.sum()
    if np.isnan(total):
        data = data[~np.isnan(data)]
        total = data.sum()
    if len(data) < FEWEST_DATA_ROWS or not np.isfinite(total):
        return 1 if np.isnan(last).all() else None
    mean = total / len(data)
    slack = np.array([_last_place(cell) / 2 + ROUNDING_SHARE * abs(cell) for cell in last.tolist()])
    if min(abs(last[0] - total), abs(last[0] - mean)) > slack[0]:
        return None
    spread = data.std(ddof=1)
    statistics = np.array([total, mean, spread, np.median(data), data.min(), data.max(), len(data)])
    if (np.abs(last[:, None] - statistics).min(axis=1) > slack).any():
        return None
    # A round number, such as the centre of a designed experiment, matches more easily.
    digits = np.format_float_positional(last[0], trim="-")
    roundness = 1 if "." in digits else 10.0 ** (len(digits) - len(digits.rstrip("0")))
    return float(np.fmin(2 * slack[0] * roundness / max(spread, abs(last[0] - mean)), 1))


def _last_place(value: float) -> float:
    """Return the unit of a number's last decimal place, or 1 for a whole number."""
    return float(10.0 ** -len(np.format_float_positional(value, precision=9).partition(".")[2]))
