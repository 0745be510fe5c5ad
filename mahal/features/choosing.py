"""Which columns are features: chosen for a fit, or matched to a model's for scoring."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mahal.errors import InvalidOptionError, Place, TooFewRowsError, UnusableDataError, listed, quoted
from mahal.features.kinds import EMPTY, Reason, reason_by_kind, reason_by_values
from mahal.notes import Note
from mahal.tables.columns import Floats, cells
from mahal.tables.names import numbered, require_short_name
from mahal.tables.numbers import Reading, read_numbers
from mahal.tables.table import Table


@dataclass(frozen=True)
class Features:
    """`values` has shape (rows, features), in either memory order, with NaN for missing cells."""

    names: tuple[str, ...]
    values: Floats
    notes: tuple[Note, ...] = ()


def choose_features(
    table: Table, *, features: Sequence[str] = (), exclude: Sequence[str] = (), reserved: Sequence[str] = ()
) -> Features:
    """The columns to fit on: those in `features`, or else all that hold measurements."""
    if not table.n_rows:
        raise TooFewRowsError("The table has no rows. Send the rows to fit on.")
    left_out = {*table.require(exclude), *map(table.find, reserved)}
    if not features:
        return _measurements(table, [at for at in range(len(table.names)) if at not in left_out])
    positions = list(dict.fromkeys(table.require(features)))
    if both := [table.names[at] for at in positions if at in left_out]:
        raise InvalidOptionError(
            f"{listed(both)} cannot be in `features` and also in `exclude`, `id` or `group_by`. Choose one."
        )
    return _gather(table, positions, tuple(table.names[at] for at in positions))


def match_features(
    table: Table, names: Sequence[str], *, reserved: Sequence[str] = (), positional: bool = False
) -> Features:
    """A model's features, in its order. `positional` says that it was fitted without names."""
    names = tuple(names)
    if not table.n_rows and (positional or not table.named):
        return Features(names, np.empty((0, len(names))), table.notes)
    if table.flat and len(names) > 1:
        if table.n_rows != len(names):
            raise _miscount(table.n_rows, names)
        row = Table.from_list(table.columns[0], names)
        row.decimal = table.decimal
        return _gather(row, range(len(names)), names)
    if table.names == names and not reserved:
        return _gather(table, range(len(names)), names)
    if table.named and not (positional and any(table.find(name) is None for name in names)):
        return _gather(table, _distinct(table, names), names)

    left_out = set(map(table.find, reserved))
    positions = [at for at in range(len(table.names)) if at not in left_out]
    if table.keyed:
        if in_order := _numbered_keys(table, positions):
            unnamed = Table.from_columns([table.columns[at] for at in in_order], None)
            unnamed.decimal, unnamed.notes = table.decimal, table.notes
            return match_features(unnamed, names, positional=True)
        if len(names) > 1:
            raise UnusableDataError(
                f"The model was fitted without column names, and JSON keys such as {listed(table.names, 3)} have no "
                f"order to match it by. Send each row as a list, use the keys {listed(names)}, "
                "or list the keys in the model's order with columns=."
            )
    if len(positions) == len(names) and not table.index:
        return _gather(table, positions, names)
    if names != numbered(len(names)) and set(names) <= set(table.names):
        # The fit left some unnamed columns out, and these rows have them too.
        return _gather(table, table.require(names), names)
    if not table.named and isinstance(table.columns, np.ndarray):
        raise _miscount(len(positions), names)
    # Labels take no feature's place. Nor do empty columns, unless the count says they are missing values.
    empty = []
    if len(positions) > len(names):
        usable = _measurements(table, positions)
        empty = [name for note in usable.notes if note.code == EMPTY.code for name in note.columns]
        if len(usable.names) == len(names):
            return Features(names, usable.values, usable.notes)
        positions = sorted(table.require([*usable.names, *empty]))
    if len(positions) != len(names) or not empty:
        raise _miscount(len(set(positions) - set(table.index)), names)
    return _gather(table, positions, names)


def _numbered_keys(table: Table, positions: Sequence[int]) -> list[int]:
    """Those of the columns that are named 0, 1, 2 and so on, as pandas writes unnamed ones, in that order."""
    numbers = {name: at for at, name in enumerate(table.names) if name.isdecimal()}
    expected = list(map(str, range(len(numbers))))
    if numbers.keys() != set(expected):
        return []
    wanted = set(positions)
    return [numbers[name] for name in expected if numbers[name] in wanted]


def _miscount(count: int, names: Sequence[str]) -> UnusableDataError:
    return UnusableDataError(
        f"Each row has {count:,} values, but the model has {len(names):,} features: {listed(names)}. "
        "Send one value for each, in that order, or name the columns."
    )


def _distinct(table: Table, names: Sequence[str]) -> list[int]:
    """A column `a` must not stand in for both of the features `a` and `A`."""
    positions = table.require(names)
    if len(set(positions)) < len(positions):
        uses = Counter(positions)
        alike = [name for name, at in zip(names, positions, strict=True) if uses[at] > 1]
        raise UnusableDataError(f"The features {listed(alike)} match the same column. Send a column for each.")
    return positions


def _gather(table: Table, positions: Sequence[int], names: tuple[str, ...]) -> Features:
    """These columns as numbers, or an error about the first cell that is none."""
    for position in positions:
        require_short_name(table.names[position])
    if isinstance(table.columns, np.ndarray):
        whole = isinstance(positions, range) or positions == list(range(len(table.names)))
        chosen = table.columns if whole else table.columns[positions]
        return Features(names, chosen.T.astype(np.float64, copy=False), table.notes)
    values, notes = np.empty((len(positions), table.n_rows)), list(table.notes)
    for position, out in zip(positions, values, strict=True):
        notes += _accept(table, position, read_numbers(table, position, out), "or leave it empty")
    return Features(names, values.T, tuple(notes))


def _measurements(table: Table, positions: Sequence[int]) -> Features:
    """Those of the columns that hold measurements, with a note on the others."""
    whole = table.columns if isinstance(table.columns, np.ndarray) else None
    values = np.empty((len(positions), table.n_rows if whole is None else 0))
    kept: list[int] = []
    notes = list(table.notes)
    set_aside: dict[Reason, list[str]] = {}
    for position in positions:
        name, reading = table.names[position], Reading()
        out = values[len(kept)] if whole is None else whole[position].astype(np.float64, copy=False)
        reason = reason_by_kind(table, position)
        if reason is None and whole is None:
            reading = read_numbers(table, position, out)
        if reason := reason or reason_by_values(table, position, out, len(reading.bad_rows)):
            set_aside.setdefault(reason, []).append(name)
        else:
            require_short_name(name)
            # The remedy is there to be copied, so only a name that could command a terminal is quoted.
            shown = name[:60] if name.isprintable() else quoted(name)
            notes += _accept(table, position, reading, f"or leave the column out with exclude={shown}")
            kept.append(position)

    reasons = tuple(reason.note(names) for reason, names in set_aside.items())
    if not kept:
        raise UnusableDataError(
            " ".join(["The table has no column of measurements.", *(note.message for note in reasons)])
            + " Send at least one column of numbers, or choose columns with features=."
        )
    names = tuple(table.names[at] for at in kept)
    table.require(names)  # Refuses duplicates.
    chosen = values[: len(kept)].T if whole is None else _gather(table, kept, names).values
    return Features(names, chosen, (*notes, *reasons))


def _accept(table: Table, position: int, reading: Reading, remedy: str) -> tuple[Note, ...]:
    """Refuse a feature's bad cells, and note its unit."""
    name = table.names[position]
    if rows := reading.bad_rows:
        cell = next(cells(table.columns[position][rows[0] : rows[0] + 1]))
        what = f"the text {quoted(cell)}" if isinstance(cell, str) else "a list or an object"
        others = f", and {len(rows) - 1:,} more cells that are not numbers" if len(rows) > 1 else ""
        header = " If that row holds the names, say header=true." if not (rows[0] or table.named) else ""
        raise UnusableDataError(
            f"Column {quoted(name)} has {what} in row {rows[0]}{others}. Correct the cell, {remedy}.{header}",
            [Place(row, name) for row in rows[:5]],
        )
    if reading.unit:
        message = f"Column {quoted(name)} is read as numbers, without the unit {quoted(reading.unit)}."
        return (Note("unit_in_cells", message, (name,)),)
    return ()
