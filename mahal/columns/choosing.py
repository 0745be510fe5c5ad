"""Which columns are features: chosen for a fit, or matched to a model's for scoring."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mahal.arrays import Floats
from mahal.columns.calendar import date_parts, may_be_part
from mahal.columns.gathering import Features, copyable, gather, on_readings, refuse_bad_cells, without_named
from mahal.columns.kinds import DATE_PART, EMPTY, Reason, reason_by_kind, reason_by_values, words_of
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError, listed
from mahal.notes import Note
from mahal.tables.layout import SKIP_ROWS
from mahal.tables.names import numbered, require_short_name
from mahal.tables.numbers import Reading, read_numbers
from mahal.tables.table import Table


def choose_features(
    table: Table, *, features: Sequence[str] = (), exclude: Sequence[str] = (), reserved: Sequence[str] = ()
) -> Features:
    """The columns to fit on: those in `features`, or else all that hold measurements."""
    if not table.n_rows:
        raise TooFewRowsError("The table has no rows. Send the rows to fit on.")
    left_out = {*table.require(table.matching(exclude)), *map(table.find, reserved)}
    if not features:
        return _measurements(table, [at for at in range(len(table.names)) if at not in left_out])
    # A pattern may well match a column that is left out.
    wanted = [
        at for each in features for at in table.require(table.matching([each])) if at not in left_out or "*" not in each
    ]
    if not (positions := list(dict.fromkeys(wanted))):
        raise InvalidOptionError(f"Every column of {listed(features)} is left out. Exclude fewer.")
    if both := [table.names[at] for at in positions if at in left_out]:
        raise InvalidOptionError(
            f"{listed(both)} cannot be in `features` and also in `exclude`, `id` or `group_by`. Choose one."
        )
    return gather(table, positions, tuple(table.names[at] for at in positions))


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
        return gather(_spelled_as(table, row), range(len(names)), names)
    if table.names == names and not reserved:
        return gather(table, range(len(names)), names)
    if table.named and not (positional and any(table.find(name) is None for name in names)):
        table = _with_absent_keys(table, names) if table.keyed else table
        return gather(table, _distinct(table, names), names)

    left_out = set(map(table.find, reserved))
    positions = [at for at in range(len(table.names)) if at not in left_out]
    if table.keyed:
        if in_order := _numbered_keys(table, positions):
            unnamed = Table.from_columns([table.columns[at] for at in in_order], None)
            return match_features(_spelled_as(table, unnamed), names, positional=True)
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
        raise _miscount(len(positions), names)
    # Labels take no feature's place. Nor do empty columns, unless the count says they are missing values.
    empty = []
    if len(positions) > len(names):
        usable = _measurements(table, positions)
        empty = list(usable.set_aside.get(EMPTY, ()))
        if len(usable.names) == len(names):
            return Features(names, usable.values, usable.notes)
        positions = sorted(table.require([*usable.names, *empty]))
    if len(positions) != len(names) or not empty:
        raise _miscount(len(set(positions) - set(table.index)), names)
    return gather(table, positions, names)


def _spelled_as(source: Table, table: Table) -> Table:
    table.decimal, table.likely_decimal, table.units = source.decimal, source.likely_decimal, source.units
    table.missing, table.notes = source.missing, source.notes
    return table


def _with_absent_keys(table: Table, names: Sequence[str]) -> Table:
    """Many writers of JSON leave a null out. A table that lacks half of the features is rather another model's."""
    absent = tuple(name for name in names if table.find(name) is None)
    if not 0 < len(absent) < len(names) / 2:
        return table
    note = Note("absent_columns", f"No row has {listed(absent)}, so the other features alone are scored.", absent)
    columns = [*table.columns, *np.full((len(absent), table.n_rows), np.nan)]
    return replace(table, names=table.names + absent, columns=columns, notes=(*table.notes, note))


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


def _measurements(table: Table, positions: Sequence[int]) -> Features:
    """Those of the columns that hold measurements, with a note on the others."""
    whole = table.columns if isinstance(table.columns, np.ndarray) else None
    values = np.empty((len(positions), table.n_rows if whole is None else 0))
    kept: dict[int, Reading] = {}
    set_aside: dict[Reason, list[str]] = {}
    parts = date_part_positions(table)
    for position in positions:
        name, reading = table.names[position], Reading()
        out = values[len(kept)] if whole is None else whole[position].astype(np.float64, copy=False)
        reason = DATE_PART if position in parts else reason_by_kind(table, position)
        if reason is None and whole is None:
            reading = read_numbers(table, position, out)
        if reason := reason or reason_by_values(table, position, without_named(out, table), len(reading.bad_rows)):
            set_aside.setdefault(reason, []).append(name)
        else:
            require_short_name(name)
            refuse_bad_cells(table, position, reading, f"leave the column out with exclude={copyable(name)}")
            kept[position] = reading

    if not kept:
        reasons = [reason.note(names) for reason, names in set_aside.items()]
        raise UnusableDataError(
            " ".join(["The table has no column of measurements.", *(note.message for note in reasons)])
            + " Send at least one column of numbers, or choose columns with features=."
            + (f" {SKIP_ROWS}" if table.line_of else "")
        )
    names = tuple(table.names[at] for at in kept)
    table.require(names)  # Refuses duplicates.
    chosen = without_named(values[: len(kept)].T, table) if whole is None else gather(table, list(kept), names).values
    readings = dict(zip(names, kept.values(), strict=True))
    return Features(names, chosen, (*table.notes, *on_readings(readings)), readings, set_aside)


def date_part_positions(table: Table) -> set[int]:
    """Columns that are left out still count as neighbours."""
    named = {at: words for at, name in enumerate(table.names) if table.named and may_be_part(words := words_of(name))}
    columns: dict[int, tuple[str, Floats | None]] = {}
    for at, words in named.items() if len(named) > 1 else ():
        columns[at] = words, None
        if reason_by_kind(table, at) is None:
            with suppress(UnusableDataError):  # It is refused later, if it is used.
                read_numbers(table, at, out := np.empty(table.n_rows))
                columns[at] = words, out
    return date_parts(columns)
