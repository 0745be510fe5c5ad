"""Read lists, dicts, named tuples and other Python values as a table."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from mahal.errors import UnusableDataError, listed
from mahal.tables.json_tables import table_from_json
from mahal.tables.options import NO_LIMITS, ReadOptions
from mahal.tables.table import Table

# pandas' years and quarters that do not end in December. Their labels, such as 1974Q1, would name the wrong dates.
_IS_FISCAL = re.compile(r"\d*[YAQ]-(?!DEC)").match


def from_python(data: Any, options: ReadOptions) -> Table:
    """Read rows, records or columns that are held in Python containers.

    Rows that label their cells, such as named tuples, are read as records. Unlike a dict's keys, their labels have an
    order.
    """
    if _is_labelled(data):
        value = _as_record(data)
    elif isinstance(data, list | tuple) and any(map(_is_labelled, data)):
        value = [_as_record(row) if _is_labelled(row) else as_json_value(row) for row in data]
    else:
        return table_from_json(as_json_value(data), options, NO_LIMITS)
    table = table_from_json(value, options, NO_LIMITS)
    table.keyed = any(isinstance(row, Mapping) for row in data)
    return table


def is_pandas(data: Any, kind: str) -> bool:
    """Tell whether `data` is of the pandas class `kind`, without importing pandas, which is slow and may be absent."""
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def are_positions(labels: Sequence[Any]) -> bool:
    """Tell whether labels are the numbers that pandas gives to unnamed columns, in any order."""
    return set(labels) == set(range(len(labels)))


def label_as_name(label: Any) -> str:
    """Return a pandas label as a column's name. The levels of a MultiIndex are joined by spaces."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def series_values(series: Any) -> list[Any]:
    """Return the cells of a pandas series as JSON values, with None for missing ones."""
    return [None if is_missing else as_json_value(cell) for cell, is_missing in zip(series, series.isna(), strict=True)]


def as_json_value(value: Any) -> Any:
    """Convert a value to the types that parsed JSON has. Times and unknown types become text."""
    if value is None or type(value) in (float, int, str, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): as_json_value(member) for key, member in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: as_json_value(value[name]) for name in value.dtype.names}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return value.astype(str).tolist()
    if isinstance(value, np.inexact):  # A long double's `tolist` returns a long double.
        return float(value) if isinstance(value, np.floating) else str(complex(value))
    if is_pandas(value, "Period") and _IS_FISCAL(value.freqstr):
        return str(value.asfreq("D", "start"))
    if hasattr(value, "tolist"):
        return as_json_value(value.tolist())
    return list(map(as_json_value, value)) if isinstance(value, list | tuple | range) else str(value)


def _is_labelled(row: Any) -> bool:
    """Tell whether a row names its cells, as a named tuple, a NumPy record or a pandas series does."""
    if isinstance(row, tuple):  # `itertuples` calls unnamed columns _0, _1 and so on.
        return not all(name.startswith("_") for name in getattr(row, "_fields", ()))
    return bool(row.dtype.names) if isinstance(row, np.void) else is_pandas(row, "Series")


def _as_record(row: Any) -> dict[str, Any] | list[Any]:
    """Return a labelled row as a dict, or as a list if its labels are only positions."""
    if isinstance(row, tuple | np.void):
        labels = getattr(row, "_fields", None) or cast(Any, row).dtype.names
        values = list(map(as_json_value, cast(Any, row)))
    else:
        labels = list(row.index)
        values = series_values(row)
    if are_positions(labels):
        return [values[at] for at in np.argsort(labels)]
    record = dict(zip(map(label_as_name, labels), values, strict=True))
    if len(record) < len(labels):
        raise UnusableDataError(f"A row has the same label twice among {listed(labels)}. Give each cell its own.")
    return record
