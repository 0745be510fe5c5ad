"""Which rows belong to which population."""

import re
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.errors import TooLargeError, UnusableDataError, listed, quoted
from app.notes import Note
from app.service import remarks
from app.service.model import Label, Model
from app.stats.arrays import Floats, Indices
from app.stats.scoring import measure
from app.tables import Table, arrow_array

MOST_GROUPS = 10_000
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Group(NamedTuple):
    label: Label
    rows: Indices


class Membership(NamedTuple):
    """`rows` has an entry for each of a model's populations. Rows in none of them are reported in `notes`."""

    rows: list[Indices]
    labels: pa.Array
    notes: tuple[Note, ...]


def key_of(label: object) -> str:
    """A group is the same whether a file wrote it as 7, 7.0 or " 7"."""
    text = normalize("NFC", str(label).strip())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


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
    for value in encoded.dictionary.to_pylist():
        key = "" if value is None or value != value else key_of(value)
        label = value if isinstance(value, int | float) else key
        numbers.append(found.setdefault(key, (len(found), label))[0])
    rows = _rows_by_number(np.array(numbers, np.int16)[np.from_dlpack(encoded.indices).astype(np.intp)], len(found))
    return {key: Group(label, rows[number]) for key, (number, label) in sorted(found.items()) if key}


def own_groups(model: Model, table: Table) -> Membership:
    """Each row in the group that it names."""
    column = model.group_by or ""
    if not model.has_groups(table):
        raise UnusableDataError(f"This model has groups, and the table has no column {quoted(column)}. Add it.")
    labels = table.labels(column)
    groups, nobody = split(labels), Group("", np.empty(0, np.intp))
    rows = [groups.pop(key_of(each.label), nobody).rows for each in model.populations]
    notes: tuple[Note, ...] = ()
    if strays := table.n_rows - sum(map(len, rows)):
        whose = f"a group that has no fit ({listed(groups)})" if groups else "no group"
        message = (
            f"{strays:,} of the rows have {whose} and are left out. "
            "Correct the column, or fit again with enough rows of every group."
        )
        notes = (Note("unknown_group", message, (column,)),)
    return Membership(rows, labels, notes)


def own_or_nearest_groups(model: Model, table: Table, values: Floats) -> Membership:
    """Each row in the group that it names, or when the table has no such column, in the nearest."""
    if model.has_groups(table):
        return own_groups(model, table)
    count = len(model.populations)
    nearest, least = np.full(len(values), count, np.int16), np.full(len(values), np.inf)
    for number, population in enumerate(model.populations):
        squares = measure(population.fit.gaussian, values).squares
        nearest[squares < least] = number
        np.fmin(least, squares, out=least)
    names = [each.label for each in model.populations]
    if len(set(map(type, names))) > 1:
        names = list(map(key_of, names))
    notes = tuple(remarks.on_gaps(0, int(np.count_nonzero(nearest == count))))
    return Membership(_rows_by_number(nearest, count), arrow_array([*names, None]).take(arrow_array(nearest)), notes)


def _rows_by_number(numbers: NDArray[np.int16], count: int) -> list[Indices]:
    ends = np.bincount(numbers, minlength=count)[:count].cumsum()
    return np.split(np.argsort(numbers, kind="stable"), ends)[:count]
