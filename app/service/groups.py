"""Which rows belong to which population."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.errors import Place, TooLargeError, UnusableDataError, listed, quoted
from app.notes import Note
from app.service import remarks
from app.service.model import Label, Model, key_of
from app.stats.arrays import Floats, Indices
from app.tables import Table, arrow_array, label_values
from app.tables.columns import cells
from app.tables.names import folded

MOST_GROUPS = 10_000
# Of text that a result repeats for its rows: the names of groups and features.
MOST_REPEATED_BYTES = 256 * 2**20
# JavaScript rounds larger whole numbers.
LARGEST_EXACT = 2**53 - 1
SAMPLED_LABELS = 50


class Group(NamedTuple):
    label: Label
    rows: Indices


class Membership(NamedTuple):
    """The `rows` of each population that has any, by its position. Rows in none are reported in `notes`."""

    rows: dict[int, Indices]
    labels: pa.Array
    notes: tuple[Note, ...]


def exact_label(value: object) -> Label:
    """A number that every JSON client reads exactly, or else text."""
    return value if isinstance(value, int | float) and abs(value) <= LARGEST_EXACT else key_of(value)


def split(labels: pa.Array) -> dict[str, Group]:
    """The groups by their keys. Rows with no label are in none."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    if len(encoded.dictionary) > MOST_GROUPS:
        raise TooLargeError(
            f"The group column has {len(encoded.dictionary):,} different values, over the limit of {MOST_GROUPS:,}. "
            "Group by a column with fewer, such as the machine or the site."
        )
    found: dict[str, tuple[int, Label]] = {}
    numbers = []
    for value in label_values(encoded.dictionary):
        key = "" if value is None or value != value else key_of(value)
        numbers.append(found.setdefault(key, (len(found), exact_label(value)))[0])
    rows = _rows_by_number(np.array(numbers, np.int16)[np.from_dlpack(encoded.indices).astype(np.intp)])
    return {key: Group(label, rows[number]) for key, (number, label) in sorted(found.items()) if key}


def own_groups(model: Model, table: Table) -> Membership:
    """Each row in the group that it names."""
    column = model.group_by or ""
    if not model.has_groups(table):
        raise UnusableDataError(f"This model has groups, and the table has no column {quoted(column)}. Add it.")
    labels = table.labels(column)
    groups = split(labels)
    rows = {model.numbers[key]: groups.pop(key).rows for key in list(groups) if key in model.numbers}
    notes: tuple[Note, ...] = ()
    if strays := table.n_rows - sum(map(len, rows.values())):
        whose = f"a group that has no fit ({listed(groups)})" if groups else "no group"
        message = (
            f"{strays:,} of the rows have {whose} and are left out. "
            "Correct the column, or fit again with enough rows of every group."
        )
        notes = (Note("unknown_group", message, (column,)),)
    return Membership(rows, labels, notes)


def own_or_nearest_groups(model: Model, table: Table, values: Floats, reserved: tuple[str, ...] = ()) -> Membership:
    """Each row in the group that it names, or when the table has no such column, in the nearest."""
    if model.has_groups(table):
        return own_groups(model, table)
    _refuse_misnamed_column(model, table, reserved)
    count, nearest = len(model.populations), model.gaussians.nearest(values)
    nearest[nearest < 0] = count
    rows = _rows_by_number(nearest.astype(np.int16))
    notes = tuple(remarks.on_gaps(0, len(rows.pop(count, ()))))
    require_modest_text(sum(len(own) * len(str(model.populations[at].label)) for at, own in rows.items()))
    return Membership(rows, model.labels.take(arrow_array(nearest)), notes)


def require_modest_text(size: int) -> None:
    if size > MOST_REPEATED_BYTES:
        raise TooLargeError(
            f"The result would repeat names for {size:,} characters, over the limit of {MOST_REPEATED_BYTES:,}. "
            "Send fewer rows at a time, explain fewer with top, or use shorter names."
        )


def _refuse_misnamed_column(model: Model, table: Table, reserved: tuple[str, ...]) -> None:
    """Scored in the nearest group, a row that is wrong for its own group would pass as one of another."""
    if len(table.names) <= len(model.features):
        return
    known = set(map(folded, (*model.features, *reserved)))
    for position, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if position in table.index or folded(name) in known:
            continue
        try:
            keys = [key_of(cell) for cell in cells(column[:SAMPLED_LABELS]) if cell is not None and cell == cell]
        except (ValueError, OverflowError, LookupError, pa.ArrowException):
            continue  # Such cells name no group, and a column that is not used causes no refusal.
        keys = list(filter(None, keys))
        if keys and 2 * sum(key in model.numbers for key in keys) >= len(keys):
            raise UnusableDataError(
                f"The table has no column {quoted(model.group_by)}, but {quoted(name)} holds this model's groups. "
                f"Rename it to {quoted(model.group_by)}, or leave it out to score each row in the nearest group.",
                [Place(column=name)],
            )


def _rows_by_number(numbers: NDArray[np.int16]) -> dict[int, Indices]:
    counts = np.bincount(numbers)
    present = np.flatnonzero(counts)
    rows = np.split(np.argsort(numbers, kind="stable"), counts[present].cumsum())
    return dict(zip(present.tolist(), rows, strict=False))
