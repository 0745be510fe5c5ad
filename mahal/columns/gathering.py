"""Read chosen columns into one matrix of numbers, and report units, detection limits and bad cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Indices
from mahal.columns.kinds import Reason
from mahal.errors import Place, UnusableDataError, counted, listed, quoted
from mahal.notes import Note
from mahal.tables.columns import BATCH, Floats, as_matrix
from mahal.tables.layout import SKIP_ROWS
from mahal.tables.names import LONGEST_NAME, require_short_name
from mahal.tables.numbers import Reading, named_codes, read_numbers
from mahal.tables.table import Table

# Text among so few rows from the top may be the rest of a header.
FIRST_ROWS = 10


class Words(NamedTuple):
    """Holds the m cells of a feature that have a word: their `rows`, in rising order, and their `texts`."""

    rows: Indices
    texts: list[str]


@dataclass(frozen=True)
class Features:
    """The columns that a model measures, as a matrix.

    `values` has shape (rows, features), in either memory order, with NaN for missing cells. `set_aside` has the names
    of the other columns, under the reason why each is no feature.
    """

    names: tuple[str, ...]
    values: Floats
    reading_notes: tuple[Note, ...] = ()
    readings: Mapping[str, Reading] = field(default_factory=dict)
    set_aside: Mapping[Reason, Sequence[str]] = field(default_factory=dict)

    @property
    def words(self) -> dict[str, Words]:
        """Return the words in each feature that has any. The `values` have NaN there."""
        with_words = {name: each.bad_cells for name, each in self.readings.items() if each.bad_cells}
        return {
            name: Words(np.array(list(own)), list(map(str, own.values())))
            for name, own in with_words.items()
            if name in self.names
        }

    @property
    def notes(self) -> tuple[Note, ...]:
        """Return the notes on how the cells were read, and on the columns that were set aside."""
        if not self.set_aside:
            return self.reading_notes
        return *self.reading_notes, *(reason.note(names) for reason, names in self.set_aside.items() if names)


def gather(table: Table, positions: Sequence[int], names: tuple[str, ...]) -> Features:
    """Read the columns at these positions as the features `names`. Raise for the first cell that is not a number."""
    if max(map(len, table.names), default=0) > LONGEST_NAME:
        for position in positions:
            require_short_name(table.names[position])
    if isinstance(table.columns, np.ndarray):
        is_every_column = isinstance(positions, range) or positions == list(range(len(table.names)))
        chosen = table.columns if is_every_column else table.columns[positions]
        return Features(names, blank_named_codes(chosen.T.astype(np.float64, copy=False), table), table.notes)
    if 0 < table.n_rows <= BATCH:  # On few rows, a call for each column would take longest.
        matrix = as_matrix([table.columns[at] for at in positions])
        if matrix is not None:
            return Features(names, blank_named_codes(matrix, table), table.notes)
    values = np.empty((len(positions), table.n_rows))
    if table.units:  # They come under the features' names, which the columns may lack.
        pairs = zip(positions, names, strict=True)
        units = {table.names[at]: table.units[name] for at, name in pairs if table.units.get(name)}
        table = replace(table, units=units)
    readings = [read_numbers(table, position, out) for position, out in zip(positions, values, strict=True)]
    for position, reading in zip(positions, readings, strict=True):
        refuse_bad_cells(table, position, reading, "leave it empty")
    by_name = dict(zip(names, readings, strict=True))
    return Features(names, blank_named_codes(values.T, table), (*table.notes, *on_readings(by_name)), by_name)


def blank_named_codes(values: Floats, table: Table) -> Floats:
    """Return the values, of any shape, with NaN in place of the numbers that the option `missing` names."""
    codes = named_codes(table) if table.missing else None
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def copyable(text: str) -> str:
    """Return users' text for a remedy. It is there to be copied, so it is quoted only if it has control characters."""
    return text[:60] if text.isprintable() else quoted(text)


def refuse_bad_cells(table: Table, position: int, reading: Reading, remedy: str) -> None:
    """Raise if a column has cells that are not numbers, unless the table takes them as words.

    `remedy` ends the sentence "Correct the cell, or …".
    """
    rows = list(reading.bad_cells)
    if not rows or (table.takes_words and all(isinstance(cell, str) for cell in reading.bad_cells.values())):
        return
    name = table.names[position]
    cell = reading.bad_cells[rows[0]]
    if len(rows) == table.n_rows > FIRST_ROWS:
        raise UnusableDataError(
            f"Column {quoted(name)} holds no numbers, only cells such as {quoted(cell)}, and a feature must. "
            "Leave it out, or name it with categories, id or group_by.",
            [Place(0, name)],
        )
    what = f"the text {quoted(cell)}" if isinstance(cell, str) else "a list or an object"
    others = f", and {len(rows) - 1:,} more cells that are not numbers" if len(rows) > 1 else ""
    hints = f" If it means no value, say missing={copyable(cell.strip())}." if isinstance(cell, str) else ""
    if rows[0] == 0 and not table.named:
        hints += " If that row holds the names, say header=true."
    elif rows[0] < FIRST_ROWS and table.line_of:
        hints += f" {SKIP_ROWS}"
    raise UnusableDataError(
        f"Column {quoted(name)} has {what} in {table.where(rows[0])}{others}. Correct the cell, or {remedy}.{hints}",
        [Place(row, name) for row in rows[:5]],
    )


def on_unit(name: str, unit: str) -> Note:
    """Say that a column's cells were written with a unit."""
    finding = f"Column {quoted(name)} is read as numbers in the unit {quoted(unit)}."
    return Note("unit_in_cells", finding, (name,))


def on_readings(readings: Mapping[str, Reading]) -> Iterator[Note]:
    """Say which columns had units or detection limits in their cells."""
    for name, reading in readings.items():
        if reading.unit:
            yield on_unit(name, reading.unit)
    worded = {name: reading.bad_cells for name, reading in readings.items() if reading.bad_cells}
    if worded:
        yield Note(
            "words_among_numbers",
            f"{counted(sum(map(len, worded.values())), 'cell')} of {listed(worded)} had a word for a number. "
            "It counts as missing, and flags its row unless it is common.",
            tuple(worded),
            remedy="If it means no value, name it with {missing=}.",
        )
    limited = tuple(name for name, reading in readings.items() if reading.n_limits)
    if limited:
        n_cells = sum(reading.n_limits for reading in readings.values())
        yield Note(
            "detection_limits",
            f"{counted(n_cells, 'cell')} of {listed(limited)} gave a limit. "
            "One such as <0.05 is read as half the limit, and one such as >100 as the limit.",
            limited,
        )
