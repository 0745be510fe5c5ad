"""Read data frames as tables: those of pandas, and any that offer Arrow's interface."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from mahal.errors import UnsupportedFormatError, quoted
from mahal.tables.columns import Column, arrow_array, without_long_doubles
from mahal.tables.inputs.python_values import are_positions, as_json_value, is_pandas, label_as_name, series_values
from mahal.tables.numbers import holds_numbers
from mahal.tables.options import DEFAULT_OPTIONS, ReadOptions
from mahal.tables.packed import unpacked
from mahal.tables.table import Table

# Copying this many cells takes less time than making a pandas series of each column.
_FEW_CELLS = 2**16


def from_pandas(frame: Any, options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    """Read a pandas frame. Levels of its index that are wanted verbatim become its last columns."""
    names = options.columns
    if not names:
        frame = in_numbered_order(frame)
        labels = frame.columns.tolist()
        names = () if are_positions(labels) else tuple(map(label_as_name, labels))
    if not options.verbatim and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in frame.dtypes):
        table = Table.from_array(frame.to_numpy(np.float64), names)
    elif prod(frame.shape) <= _FEW_CELLS and set(frame.dtypes) == {np.dtype(np.float64)}:
        table = Table.from_columns(list(frame.to_numpy().T), names)
    else:
        table = Table.from_columns([_series_as_column(cells) for _, cells in frame.items()], names)
    table.frame_index = frame.index
    levels = {label_as_name(label): at for at, label in enumerate(frame.index.names) if label not in (None, "")}
    if frame.index.names == [None] and "index" in options.verbatim:  # As `reset_index` calls it.
        levels = {"index": 0}
    wanted = {name: at for name, at in levels.items() if options.is_verbatim(name)}
    return table.with_levels({name: _series_as_column(frame.index.get_level_values(at)) for name, at in wanted.items()})


def from_arrow_object(data: Any, options: ReadOptions) -> Table:
    """Read a table or an array that offers Arrow's PyCapsule interface, such as one of polars."""
    is_table = hasattr(data, "columns") or hasattr(data, "schema")
    try:
        source = pa.table(data) if is_table else pa.table([pa.chunked_array(data)], [getattr(data, "name", "")])
    except pa.ArrowException as error:
        if hasattr(data, "get_columns"):  # polars has types that Arrow lacks, such as Int128.
            columns = [from_arrow_object(each, DEFAULT_OPTIONS).columns[0] for each in data.get_columns()]
            return Table.from_columns(columns, options.columns or data.columns)
        if hasattr(data, "to_list"):
            return Table.from_columns([as_json_value(data.to_list())], options.columns or [getattr(data, "name", "")])
        raise UnsupportedFormatError(
            f"Arrow cannot read this {type(data).__name__}: {quoted(error, 160)}. Cast its columns to numbers or text."
        ) from error
    return Table.from_arrow(source, options.columns)


def series_as_frame(series: Any, features: Sequence[str], time: str | None) -> Any:
    """Return a pandas series as a frame of one column, or of one row if the model's `features` call for that.

    If a row's name is a time, it becomes an index named `time`.
    """
    is_row = len(features) > 1 or (len(features) == 1 and features[0] in series.index)
    if not is_row:
        return series.to_frame()
    row = series.to_frame().T.infer_objects()
    is_timed = isinstance(series.name, datetime) or is_pandas(series.name, "Period")
    return row.rename_axis(time) if is_timed else row


def in_numbered_order(frame: Any) -> Any:
    """Return a pandas frame with its columns sorted, if their labels are only the numbers 0, 1, 2 and so on."""
    labels = frame.columns.tolist()
    if are_positions(labels) and labels != sorted(labels):
        return frame.take(np.argsort(labels), axis=1)
    return frame


def _series_as_column(series: Any) -> Column:
    """Convert a pandas series to a column.

    Categories, periods and intervals are labels. Those that look like numbers stay dictionary-encoded, which keeps them
    from being chosen as features.
    """
    if series.dtype in (np.float64, np.longdouble):
        return without_long_doubles(np.asarray(series.to_numpy()))
    if not any(is_pandas(series.dtype, kind) for kind in ("CategoricalDtype", "PeriodDtype", "IntervalDtype")):
        return _typed_cells(series)
    codes, distinct = series.factorize()
    labels = arrow_array(_typed_cells(distinct.astype(getattr(series.dtype, "categories", distinct).dtype)))
    packed = pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels, mask=codes < 0)])
    column = unpacked(packed)
    return packed if holds_numbers(column) else column


def _typed_cells(series: Any) -> Column:
    """Return the cells of a series as an Arrow column, or as Python values if no Arrow type fits."""
    # Arrow would give a period's ordinal and an interval's two ends, and has no type for cells of mixed kinds.
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(series, from_pandas=True)
        if not getattr(array.type, "extension_name", "").startswith("pandas."):
            return Table.from_arrow(pa.table({"cells": array})).columns[0]
    return series_values(series)
