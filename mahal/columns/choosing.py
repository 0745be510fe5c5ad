"""Choose a table's features for a fit, or match its columns to a model's features for scoring."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mahal.arrays import Floats
from mahal.columns.calendar import date_parts, may_be_part
from mahal.columns.gathering import Features, blank_named_codes, copyable, gather, on_readings, refuse_bad_cells
from mahal.columns.kinds import DATE_PART, EMPTY, ZERO_PADDED, Reason, reason_by_kind, reason_by_values, words_of
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError, listed
from mahal.notes import Note
from mahal.tables.layout import SKIP_ROWS
from mahal.tables.names import numbered, require_short_name
from mahal.tables.numbers import Reading, read_numbers
from mahal.tables.table import Table


def choose_features(
    table: Table, *, features: Sequence[str] = (), exclude: Sequence[str] = (), reserved: Sequence[str] = ()
) -> Features:
    """Read the columns to fit on: those in `features`, or else all that hold measurements.

    `features` and `exclude` hold names or patterns. `reserved` names the columns that label rows, groups or times.
    """
    if not table.n_rows:
        raise TooFewRowsError("The table has no rows. Send the rows to fit on.")
    left_out = {*table.require(table.matching(exclude)), *map(table.find, (*reserved, *table.lists))}
    if not features:
        return _measurements(table, [at for at in range(len(table.names)) if at not in left_out])
    wanted: list[int] = []
    for name in features:
        matches = table.require(table.matching([name]))
        if "*" in name:  # A pattern may well match a column that is left out.
            matches = [at for at in matches if at not in left_out]
        wanted += matches
    positions = list(dict.fromkeys(wanted))
    if not positions:
        raise InvalidOptionError(f"Every column of {listed(features)} is left out. Exclude fewer.")
    both = [table.names[at] for at in positions if at in left_out]
    if both:
        raise InvalidOptionError(
            f"{listed(both)} cannot be in `features` and also in `exclude`, `id` or `group_by`. Choose one."
        )
    chosen = gather(table, positions, tuple(table.names[at] for at in positions))
    for at, (column, reading) in enumerate(zip(chosen.values.T, chosen.readings.values(), strict=False)):
        if len(reading.bad_cells) > np.count_nonzero(~np.isnan(column)):  # It is text, not numbers with some words.
            refuse_bad_cells(replace(table, takes_words=False), positions[at], reading, "leave it empty")
    return chosen


def match_features(
    table: Table, names: Sequence[str], *, reserved: Sequence[str] = (), positional: bool = False
) -> Features:
    """Read a model's features from a table, in the model's order: by name if possible, or else by position.

    `positional` says that the model was fitted without names. `reserved` names the columns that label rows, groups or
    times.
    """
    names = tuple(names)
    if not table.n_rows and (positional or not table.named):
        return Features(names, np.empty((0, len(names))), table.notes)
    if table.flat and len(names) > 1:  # A bare list of numbers is one row.
        if table.n_rows != len(names):
            raise _count_error(table.n_rows, names)
        row = Table.from_list(table.columns[0], names)
        return gather(_copy_read_settings(table, row), range(len(names)), names)
    if table.names == names and not reserved:
        return gather(table, range(len(names)), names)
    exact = _exact_positions(table, names) if table.named else None
    if exact:
        return gather(table, exact, names)
    if table.named and not (positional and any(table.find(name) is None for name in names)):
        table = _with_absent_keys(table, names) if table.keyed else table
        return gather(table, _distinct_positions(table, names), names)
    return _match_by_position(table, names, reserved)


def _exact_positions(table: Table, names: tuple[str, ...]) -> list[int] | None:
    """Return the features' positions if the table has each under its very name, and no name twice."""
    positions = dict(zip(table.names, range(len(table.names)), strict=True))
    is_exact = len(positions) == len(table.names) and all(map(positions.__contains__, names))
    return list(map(positions.__getitem__, names)) if is_exact else None


def _match_by_position(table: Table, names: tuple[str, ...], reserved: Sequence[str]) -> Features:
    """Take the columns that are not reserved for the features, in order. Raise if their number does not fit."""
    left_out = set(map(table.find, reserved))
    positions = [at for at in range(len(table.names)) if at not in left_out]
    if table.keyed:
        in_order = _numbered_keys(table, positions)
        if in_order:
            unnamed = Table.from_columns([table.columns[at] for at in in_order], None)
            return match_features(_copy_read_settings(table, unnamed), names, positional=True)
        if len(names) > 1:
            raise UnusableDataError(
                f"The model was fitted without column names, and JSON keys such as {listed(table.names, 3)} have no "
                f"order to match it by. Send each row as a list, use the keys {listed(names)}, "
                "or list the keys in the model's order with columns=."
            )
    if len(positions) == len(names) and not table.index:
        return gather(table, positions, names)
    if names != numbered(len(names)) and set(names) <= set(table.names):
        # The fit left some unnamed columns out, and these rows have them too.
        return gather(table, table.require(names), names)
    if not table.named and isinstance(table.columns, np.ndarray):
        raise _count_error(len(positions), names)
    # Labels take no feature's place. Nor do empty columns, unless the count says they are missing values.
    empty = []
    if len(positions) > len(names):
        usable = _measurements(table, positions)
        empty = list(usable.set_aside.get(EMPTY, ()))
        if len(usable.names) == len(names):
            return Features(names, usable.values, usable.notes)
        positions = sorted(table.require([*usable.names, *empty]))
    if len(positions) != len(names) or not empty:
        raise _count_error(len(set(positions) - set(table.index)), names)
    return gather(table, positions, names)


def _copy_read_settings(source: Table, table: Table) -> Table:
    """Give `table` the decimal mark, units, missing values and notes of the `source` that it was made from."""
    table.decimal = source.decimal
    table.likely_decimal = source.likely_decimal
    table.units = source.units
    table.missing = source.missing
    table.takes_words = source.takes_words
    table.notes = source.notes
    return table


def _with_absent_keys(table: Table, names: Sequence[str]) -> Table:
    """Add an empty column for each feature that no JSON row has, as many writers leave a null out.

    A table that lacks half of the features is more likely another model's, and stays as it is.
    """
    absent = tuple(name for name in names if table.find(name) is None)
    if not 0 < len(absent) < len(names) / 2:
        return table
    note = Note("absent_columns", f"No row has {listed(absent)}, so the other features alone are scored.", absent)
    columns = [*table.columns, *np.full((len(absent), table.n_rows), np.nan)]
    return replace(table, names=table.names + absent, columns=columns, notes=(*table.notes, note))


def _numbered_keys(table: Table, positions: Sequence[int]) -> list[int]:
    """Return those of the positions whose columns are named 0, 1, 2 and so on, in that order.

    pandas writes unnamed columns so. The result is empty unless the numbers run from 0 with no gap.
    """
    numbers = {name: at for at, name in enumerate(table.names) if name.isdecimal()}
    expected = list(map(str, range(len(numbers))))
    if numbers.keys() != set(expected):
        return []
    wanted = set(positions)
    return [numbers[name] for name in expected if numbers[name] in wanted]


def _count_error(count: int, names: Sequence[str]) -> UnusableDataError:
    """Return the error for rows that have `count` values, when the model has another number of features."""
    return UnusableDataError(
        f"Each row has {count:,} values, but the model has {len(names):,} features: {listed(names)}. "
        "Send one value for each, in that order, or name the columns."
    )


def _distinct_positions(table: Table, names: Sequence[str]) -> list[int]:
    """Return each feature's position. Raise if one column, such as `a`, matches two features, such as `a` and `A`."""
    positions = table.require(names)
    if len(set(positions)) < len(positions):
        uses = Counter(positions)
        alike = [name for name, at in zip(names, positions, strict=True) if uses[at] > 1]
        raise UnusableDataError(f"The features {listed(alike)} match the same column. Send a column for each.")
    return positions


def _measurements(table: Table, positions: Sequence[int]) -> Features:
    """Read those of the columns that hold measurements, and record why each of the others is set aside."""
    # A table that is one array already needs no reading. Otherwise each kept column is read into a row of `values`.
    matrix = table.columns if isinstance(table.columns, np.ndarray) else None
    values = np.empty((len(positions), table.n_rows if matrix is None else 0))
    kept: dict[int, Reading] = {}
    set_aside: dict[Reason, list[str]] = {}
    parts = date_part_positions(table)
    for position in positions:
        name = table.names[position]
        reading = Reading()
        column = values[len(kept)] if matrix is None else matrix[position].astype(np.float64, copy=False)
        reason = DATE_PART if position in parts else reason_by_kind(table, position)
        if reason is None:
            if matrix is None:
                reading = read_numbers(table, position, column)
            reason = reason_by_values(table, position, blank_named_codes(column, table), len(reading.bad_cells))
        if reason:
            set_aside.setdefault(reason, []).append(name)
        else:
            require_short_name(name)
            refuse_bad_cells(table, position, reading, f"leave the column out with exclude={copyable(name)}")
            kept[position] = reading

    if not kept:
        raise _no_measurements_error(table, set_aside)
    names = tuple(table.names[at] for at in kept)
    table.require(names)  # Refuses duplicates.
    chosen = (
        blank_named_codes(values[: len(kept)].T, table) if matrix is None else gather(table, list(kept), names).values
    )
    readings = dict(zip(names, kept.values(), strict=True))
    return Features(names, chosen, (*table.notes, *on_readings(readings)), readings, set_aside)


def _no_measurements_error(table: Table, set_aside: dict[Reason, list[str]]) -> UnusableDataError:
    sentences = [
        "The table has no column of measurements.",
        *(reason.note(names).message for reason, names in set_aside.items()),
        "Send at least one column of numbers, or choose columns with features=.",
    ]
    if table.line_of:
        sentences.append(SKIP_ROWS)
    return UnusableDataError(" ".join(sentences))


def date_part_positions(table: Table) -> set[int]:
    """Return the positions of the columns that are parts of a date or a time. Excluded ones count as neighbours too."""
    if not table.named:
        return set()
    candidates = {at: words for at, words in enumerate(map(words_of, table.names)) if may_be_part(words)}
    if len(candidates) < 2:
        return set()
    return date_parts({at: (words, _numbers_in(table, at)) for at, words in candidates.items()})


def _numbers_in(table: Table, position: int) -> Floats | None:
    """Return a column's (n,) values, or None if it does not hold numbers."""
    if reason_by_kind(table, position) not in (None, ZERO_PADDED):
        return None
    values = np.empty(table.n_rows)
    try:
        read_numbers(table, position, values)
    except UnusableDataError:  # It is refused later, if it is used.
        return None
    return values
