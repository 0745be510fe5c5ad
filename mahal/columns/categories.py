"""Choose the columns whose labels are checked, and the columns of text that hold durations."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from mahal.columns.labels import LONGEST_KEPT, Labels
from mahal.errors import InvalidOptionError, TooLargeError, quoted
from mahal.tables import Column, Table, taken
from mahal.tables.columns import may_be_spelled, sample_of
from mahal.tables.names import require_short_name
from mahal.tables.units import DURATION, SECONDS, quantity

# Labels repeat if most rows have one that this many rows have, or in a small table this share of them.
FREQUENT_ROWS, FREQUENT_SHARE = 10, 0.15
# A work budget, and a bound on the size of a model.
MOST_CATEGORIES = 200
_MONTHS = "january february march april may june july august september october november december"
# Dates repeat too, but new rows rightly have new ones.
_HAS_DATE = re.compile(
    r"\d[-/.]\w{1,3}[-/.]\d|\d:\d\d|\b(?:19|20)\d\d(?:\b|[A-Z])"
    rf"|(?i:\b(?:{'|'.join(f'{name[:3]}|{name}' for name in _MONTHS.split())})\b)"
).search
# A time of day has two digits for its hour, and half of a table's are later than this.
_CLOCK = re.compile(r"(?:[01]\d|2[0-3]):").match
USUAL_HOUR = 6


def named_categories(table: Table, positions: Sequence[int]) -> dict[str, Labels]:
    """Read the columns that a caller wants checked. Raise if one cannot be."""
    if len(positions) > MOST_CATEGORIES:
        raise TooLargeError(f"A model checks up to {MOST_CATEGORIES} columns of labels. Name fewer with categories.")
    if positions and not table.named:
        raise InvalidOptionError("Columns of labels are matched by name. Name the columns with columns=.")
    found = {}
    for at in positions:
        require_short_name(table.names[at])
        labels = Labels.of(table.columns[at], table.missing)
        if not labels or max(labels.counts.values(), default=0) < 2:
            raise InvalidOptionError(f"No label recurs in {quoted(table.names[at])}. Leave it out of categories.")
        found[table.names[at]] = labels
    return found


def repeating_labels(table: Table, names: Iterable[str]) -> dict[str, Labels]:
    """Read those of the named columns whose labels repeat. Names and free text do not."""
    found: dict[str, Labels] = {}
    for name in names if table.named else ():
        if len(found) < MOST_CATEGORIES and table.names.count(name) == 1:
            labels = Labels.of(table.columns[table.names.index(name)], table.missing, most=table.n_rows / 2)
            if labels and _repeat(labels.counts):
                found[name] = labels
    return found


def _repeat(counts: dict[str, int]) -> bool:
    """Tell whether most rows that have a label have a frequent one that is short and no date."""
    n = sum(counts.values())
    fewest = np.clip(FREQUENT_SHARE * n, FREQUENT_ROWS / 2, FREQUENT_ROWS)
    frequent = (text for text, count in counts.items() if count >= fewest and len(text) <= LONGEST_KEPT)
    return 2 * sum(counts[text] for text in frequent if not _HAS_DATE(text)) > n


def duration_units(table: Table, asked_for: Collection[str] = ()) -> dict[str, str]:
    """Return the unit, seconds, of each column of durations such as 1:07:24. One that is `asked_for` is no clock."""
    units = {}
    for name, column in zip(table.names, table.columns, strict=True) if table.has_text else ():
        sample = sample_of(column) if may_be_spelled(column) else ()
        texts = [cell.strip() for cell in sample if isinstance(cell, str) and any(map(str.isdigit, cell))]
        durations = list(filter(DURATION.fullmatch, texts))
        if 2 * len(durations) > len(texts) and (name in asked_for or not _is_clock(column, durations)):
            units[name] = SECONDS
    return units


def _is_clock(column: Column, sample: list[str]) -> bool:
    """Tell whether cells that are spelled as durations are times of day: they lie in the daytime, or run in order."""
    if all(map(_CLOCK, sample)) and np.median([int(text[:2]) for text in sample]) > USUAL_HOUR:
        return True
    first = Labels.of(taken(column, np.arange(min(len(column), 1000))))
    assert first
    seconds = np.array([quantity(text, "", SECONDS, "point") for text in first.texts], float)[first.codes]
    steps = np.diff(seconds[~np.isnan(seconds)])
    n_rises, n_falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(3 * min(n_rises, n_falls) <= max(n_rises, n_falls))
