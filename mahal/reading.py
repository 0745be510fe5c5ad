"""Whatever a Python caller has → Table."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from mahal.errors import UnsupportedFormatError, UnusableDataError
from mahal.options import TableOptions
from mahal.tables import Column, Limits, ReadOptions, Table, read_table, table_from_json

# A pandas, polars or Arrow table; an array; rows, records or columns in lists and dicts; or a file's path or bytes.
Data: TypeAlias = Any

# A caller's own memory is the limit on rows and cells.
NO_LIMITS = Limits(max_bytes=sys.maxsize, max_cells=sys.maxsize, max_rows=sys.maxsize)


def read_options(options: TableOptions, group_by: str | None = None) -> ReadOptions:
    """`group_by` is that of the model that will score the table."""
    verbatim = options.label_columns + ((group_by,) if group_by else ())
    return ReadOptions(verbatim=verbatim, **{name: getattr(options, name) for name in TableOptions.model_fields})


def as_table(data: Data, options: TableOptions, group_by: str | None = None, features: Sequence[str] = ()) -> Table:
    """`group_by` and `features` are those of the model that will score it."""
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        return _from_numbers(data, options.columns)
    how = read_options(options, group_by)
    if isinstance(data, str | os.PathLike | bytes):
        return read_table(data if isinstance(data, bytes) else Path(data).read_bytes(), None, how, NO_LIMITS)
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame | pandas.Series):
        table = _from_pandas(_as_frame(data, features) if isinstance(data, pandas.Series) else data, how)
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        is_table = hasattr(data, "columns") or hasattr(data, "schema")
        source = pa.table(data) if is_table else pa.table([pa.chunked_array(data)], [getattr(data, "name", "")])
        table = Table.from_arrow(source, how.columns)
    elif isinstance(data, Mapping | list | tuple | np.ndarray):
        return table_from_json(_plain(data), how, NO_LIMITS)
    elif hasattr(data, "__array__"):
        return as_table(np.asarray(data), options, group_by)
    else:
        raise UnsupportedFormatError(
            f"A {type(data).__name__} is not a table. Pass a data frame, an array, a list of rows or a file's path."
        )
    table.decimal = how.decimal
    return table


def _from_numbers(array: np.ndarray[Any, Any], names: tuple[str, ...]) -> Table:
    if not 1 <= array.ndim <= 2:
        raise UnusableDataError(f"The array has shape {array.shape}. Pass one of shape (rows, columns).")
    if type(array) is not np.ndarray:  # It may be masked.
        array = np.asarray(np.ma.filled(array.astype(float), np.nan))
    return Table.from_array(array, names)


def _as_frame(series: Any, features: Sequence[str]) -> Any:
    """A series is a column, unless it is a row of a frame that has the model's features."""
    is_row = len(features) > 1 or (bool(features) and features[0] in series.index)
    return series.to_frame().T.infer_objects() if is_row else series.to_frame()


def _from_pandas(frame: Any, how: ReadOptions) -> Table:
    labels = list(frame.columns)
    names = [" ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in labels]
    if labels == list(range(len(labels))):  # What pandas calls columns that have no names.
        names = []
    if not how.verbatim and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in frame.dtypes):
        table = Table.from_array(frame.to_numpy(np.float64), how.columns or names)
    else:
        table = Table.from_columns([_column(cells) for _, cells in frame.items()], how.columns or names)
    table.frame_index = frame.index
    return table


def _column(series: Any) -> Column:
    try:
        return Table.from_arrow(pa.table({"cells": pa.array(series, from_pandas=True)})).columns[0]
    except (pa.ArrowException, OverflowError):  # Cells of mixed kinds.
        return [None if is_missing else _plain(cell) for cell, is_missing in zip(series, series.isna(), strict=True)]


def _plain(value: Any) -> Any:
    """As JSON would have it."""
    if value is None or type(value) in (float, int, str, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: _plain(value[name]) for name in value.dtype.names}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return value.astype(str).tolist()
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return list(map(_plain, value)) if isinstance(value, list | tuple | range) else str(value)
