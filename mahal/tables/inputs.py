"""Whatever a Python caller has → Table."""

import errno
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pyarrow as pa

from mahal.errors import InvalidOptionError, UnsupportedFormatError, UnusableDataError, listed, quoted
from mahal.options import MetricOptions, ScoreOptions, TableOptions, split_list
from mahal.tables import (
    Column,
    Kept,
    Limits,
    ReadOptions,
    Table,
    arrow_array,
    is_read_unchanged,
    read_table,
    table_from_json,
)
from mahal.tables.columns import without_long_doubles
from mahal.tables.numbers import holds_numbers
from mahal.tables.options import DEFAULT_OPTIONS
from mahal.tables.packed import unpacked

# A pandas, polars or Arrow table; an array; rows, records or columns in lists and dicts; or a file's path or bytes.
Data: TypeAlias = Any

# A caller's own memory is the limit on rows and cells.
NO_LIMITS = Limits(max_bytes=sys.maxsize, max_cells=sys.maxsize, max_rows=sys.maxsize)
# pandas' years and quarters that do not end in December. Their labels, such as 1974Q1, would name the wrong dates.
_FISCAL = re.compile(r"\d*[YAQ]-(?!DEC)").match


class Expected(NamedTuple):
    """What the model that will score a table knows of it: a column of labels, its features and how they were read."""

    labels: str | None = None
    features: tuple[str, ...] = ()
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    time: str | None = None


ANY_TABLE = Expected()


def read_options(options: TableOptions, expected: Expected = ANY_TABLE) -> ReadOptions:
    verbatim = options.label_columns + tuple(filter(None, (expected.labels, expected.time)))
    for names in filter(None, (getattr(options, "group_by", None), expected.labels)):
        verbatim += tuple(cast(list[str], split_list(names))) if "," in names else ()
    given = {name: getattr(options, name) for name in TableOptions.model_fields}
    given["missing"] += expected.missing
    return ReadOptions(verbatim=verbatim, likely_encoding=expected.encoding, **given)


def as_table(
    data: Data,
    options: TableOptions,
    expected: Expected = ANY_TABLE,
    *,
    all_verbatim: bool = False,
) -> Table:
    """A pandas index gives the levels that are named as id, group or time.

    With `all_verbatim`, the group is not known, so every named level is given, and every column keeps its type.
    """
    table = data if isinstance(data, Table) else _read(data, options, expected, all_verbatim)
    return replace(table, missing=options.missing) if options.missing else table


def _read(data: Data, options: TableOptions, expected: Expected, all_verbatim: bool) -> Table:
    if options.skip_rows is not None and not isinstance(data, str | os.PathLike | bytes):
        raise InvalidOptionError("The option skip_rows applies only to CSV files and workbooks. Drop it.")
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        return _from_numbers(data, options.columns)
    how = read_options(options, expected)
    if all_verbatim:
        how = replace(how, verbatim=("group",), all_verbatim=True)
    if isinstance(data, str | os.PathLike | bytes):
        return read_table(file_bytes(data), None, how, NO_LIMITS)
    if is_pandas(data, "DataFrame") or is_pandas(data, "Series"):
        table = _from_pandas(_as_frame(data, expected) if data.ndim == 1 else data, how)
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        table = _from_arrow(data, how)
    elif isinstance(data, Mapping | list | tuple | np.ndarray | np.void):
        return _from_python(data, how)
    elif hasattr(data, "__array__"):
        return as_table(np.asarray(data), options, expected)
    else:
        remedy = "Pass a data frame, an array, a list of rows or a file's path"
        if hasattr(type(data), "collect"):
            remedy = "Run its query with .collect(), and pass the result"
        raise UnsupportedFormatError(f"A {type(data).__name__} is not a table. {remedy}.")
    table.decimal = how.decimal
    return table


def as_scored_table(
    data: Data,
    options: ScoreOptions,
    expected: Expected = ANY_TABLE,
) -> Table:
    """As `as_table`, with the columns that `keep` asks for."""
    if isinstance(data, Table) or not options.keep:
        return as_table(data, options, expected)
    if isinstance(data, str | os.PathLike):
        data = file_bytes(data)  # It may be a pipe, which can be read only once.
    table = as_table(data, options, expected)
    if is_pandas(data, "DataFrame"):
        frame = data if options.columns else _in_position(data)
        table.kept = Kept.of(as_table(data, options, all_verbatim=True), options.keep, frame)
        return table
    return with_kept(table, options.keep, lambda: as_table(data, options, expected, all_verbatim=True))


def with_kept(table: Table, keep: Sequence[str], read_verbatim: Callable[[], Table]) -> Table:
    """Kept columns have a reading of their own, so that asking for them changes no score."""
    if not table.flat:
        table.kept = Kept.of(table if is_read_unchanged(table) else read_verbatim(), keep)
    return table


def is_pandas(data: Data, kind: str) -> bool:
    """Without importing pandas, which is slow and may be absent."""
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def file_bytes(file: str | os.PathLike[str] | bytes) -> bytes:
    try:
        return file if isinstance(file, bytes) else Path(file).read_bytes()
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG and "\n" not in str(file):
            raise
        raise UnsupportedFormatError(
            f"Text is taken for a file's path, and {quoted(file)} is none. Pass a file's content as bytes."
        ) from None


def covariance_fields(covariance: Any, table: Table, options: MetricOptions) -> dict[str, Any]:
    """The options for a given covariance. One with labels names the features, and is put in their order."""
    labelled = _square_table(covariance)
    if not (labelled and labelled.named and table.named):
        return {"covariance": _rearranged(covariance, labelled, ())}
    left_out = table.require(options.exclude)
    positions = table.require(options.features) or [
        at for at in sorted(table.require(labelled.names)) if at not in left_out
    ]
    features = [table.names[at] for at in dict.fromkeys(positions)]
    return {"covariance": _rearranged(covariance, labelled, features), "features": features}


def plain_document(document: Mapping[str, Any]) -> dict[str, Any]:
    """A model document whose `mean` and `covariance` may have labels, which then name and order the features."""
    fields, mean, covariance = dict(document), cast(Any, document.get("mean")), document.get("covariance")
    row = _from_pandas(mean.to_frame().T) if is_pandas(mean, "Series") else None
    square = _square_table(covariance)
    given = fields.get("features")
    features = next((each.names for each in (row, square) if each and each.named), ()) if given is None else list(given)
    if features:
        fields["features"] = features
    if row:
        fields["mean"] = [_plain(row.columns[at])[0] for at in _positions(row, features, "mean")]
    if square:
        fields["covariance"] = _rearranged(covariance, square, features)
    return fields


def _square_table(matrix: Any) -> Table | None:
    """A matrix that is a frame, with its rows in the order of its columns."""
    if is_pandas(matrix, "DataFrame"):
        matrix = _in_position(matrix)
        if matrix.index.is_unique and set(matrix.index) == set(matrix.columns):
            matrix = matrix.loc[matrix.columns]
        elif list(matrix.index) != list(range(len(matrix))):
            raise InvalidOptionError("The covariance's rows and columns have different labels. Label them alike.")
    return as_table(matrix, TableOptions()) if hasattr(matrix, "columns") else None


def _rearranged(matrix: Any, table: Table | None, features: Sequence[str]) -> Any:
    if table is None or table.n_rows != len(table.names):  # Whoever uses it refuses a wrong shape.
        return np.asarray(matrix).tolist()
    order = _positions(table, features, "covariance")
    return np.array([np.asarray(table.columns[at])[order] for at in order]).T.tolist()


def _positions(table: Table, features: Sequence[str], what: str) -> list[int]:
    if not (features and table.named):
        return list(range(len(table.names)))
    if absent := [name for name in features if table.find(name) is None]:
        raise InvalidOptionError(f"The {what} has no label {listed(absent)}. Label it with the features' names.")
    return table.require(features)


def _from_numbers(array: np.ndarray[Any, Any], names: tuple[str, ...]) -> Table:
    if not 1 <= array.ndim <= 2:
        raise UnusableDataError(f"The array has shape {array.shape}. Pass one of shape (rows, columns).")
    array = without_long_doubles(array)
    if type(array) is not np.ndarray:  # It may be masked.
        array = np.asarray(np.ma.filled(array.astype(float), np.nan))
    return Table.from_array(array, names)


def _as_frame(series: Any, expected: Expected) -> Any:
    """A series is a column, unless it is a row of a frame that has the model's features. Its name may be its time."""
    features = expected.features
    if not (len(features) > 1 or (bool(features) and features[0] in series.index)):
        return series.to_frame()
    row = series.to_frame().T.infer_objects()
    is_timed = isinstance(series.name, datetime) or is_pandas(series.name, "Period")
    return row.rename_axis(expected.time) if is_timed else row


def _are_positions(labels: Sequence[Any]) -> bool:
    """pandas numbers the columns that have no names, and they keep those numbers when they are moved."""
    return set(labels) == set(range(len(labels)))


def _in_position(frame: Any) -> Any:
    labels = list(frame.columns)
    return frame.take(np.argsort(labels), axis=1) if _are_positions(labels) and labels != sorted(labels) else frame


def _name(label: Any) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _from_pandas(frame: Any, how: ReadOptions = DEFAULT_OPTIONS) -> Table:
    names = how.columns
    if not names:
        frame = _in_position(frame)
        names = () if _are_positions(labels := list(frame.columns)) else tuple(map(_name, labels))
    if not how.verbatim and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in frame.dtypes):
        table = Table.from_array(frame.to_numpy(np.float64), names)
    else:
        table = Table.from_columns([_column(cells) for _, cells in frame.items()], names)
    table.frame_index = frame.index
    levels = {_name(label): at for at, label in enumerate(frame.index.names) if label not in (None, "")}
    if frame.index.names == [None] and "index" in how.verbatim:  # As `reset_index` calls it.
        levels = {"index": 0}
    wanted = {name: at for name, at in levels.items() if how.is_verbatim(name)}
    return table.with_levels({name: _column(frame.index.get_level_values(at)) for name, at in wanted.items()})


def _column(series: Any) -> Column:
    """Categories, periods and intervals are labels. Those that look like numbers are marked, to be left out."""
    if series.dtype in (np.float64, np.longdouble):
        return without_long_doubles(np.asarray(series.to_numpy()))
    if not any(is_pandas(series.dtype, kind) for kind in ("CategoricalDtype", "PeriodDtype", "IntervalDtype")):
        return _cells(series)
    codes, distinct = series.factorize()
    labels = arrow_array(_cells(distinct.astype(getattr(series.dtype, "categories", distinct).dtype)))
    packed = pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels, mask=codes < 0)])
    column = unpacked(packed)
    return packed if holds_numbers(column) else column


def _cells(series: Any) -> Column:
    # Arrow would give a period's ordinal and an interval's two ends, and has no type for cells of mixed kinds.
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(series, from_pandas=True)
        if not getattr(array.type, "extension_name", "").startswith("pandas."):
            return Table.from_arrow(pa.table({"cells": array})).columns[0]
    return _values(series)


def _values(series: Any) -> list[Any]:
    return [None if is_missing else _plain(cell) for cell, is_missing in zip(series, series.isna(), strict=True)]


def _from_arrow(data: Any, how: ReadOptions) -> Table:
    is_table = hasattr(data, "columns") or hasattr(data, "schema")
    try:
        source = pa.table(data) if is_table else pa.table([pa.chunked_array(data)], [getattr(data, "name", "")])
    except pa.ArrowException as error:
        if hasattr(data, "get_columns"):  # polars has types that Arrow lacks, such as Int128.
            columns = [_from_arrow(each, DEFAULT_OPTIONS).columns[0] for each in data.get_columns()]
            return Table.from_columns(columns, how.columns or data.columns)
        if hasattr(data, "to_list"):
            return Table.from_columns([_plain(data.to_list())], how.columns or [getattr(data, "name", "")])
        raise UnsupportedFormatError(
            f"Arrow cannot read this {type(data).__name__}: {quoted(error, 160)}. Cast its columns to numbers or text."
        ) from error
    return Table.from_arrow(source, how.columns)


def _from_python(data: Any, how: ReadOptions) -> Table:
    """Rows that label their cells are read as records, but unlike a dict's keys, their labels have an order."""
    if _is_labelled(data):
        value = _record(data)
    elif isinstance(data, list | tuple) and any(map(_is_labelled, data)):
        value = [_record(row) if _is_labelled(row) else _plain(row) for row in data]
    else:
        return table_from_json(_plain(data), how, NO_LIMITS)
    table = table_from_json(value, how, NO_LIMITS)
    table.keyed = any(isinstance(row, Mapping) for row in data)
    return table


def _is_labelled(row: Any) -> bool:
    if isinstance(row, tuple):  # `itertuples` calls unnamed columns _0, _1 and so on.
        return not all(name.startswith("_") for name in getattr(row, "_fields", ()))
    return bool(row.dtype.names) if isinstance(row, np.void) else is_pandas(row, "Series")


def _record(row: Any) -> dict[str, Any] | list[Any]:
    if isinstance(row, tuple | np.void):
        labels, values = getattr(row, "_fields", None) or cast(Any, row).dtype.names, list(map(_plain, cast(Any, row)))
    else:
        labels, values = list(row.index), _values(row)
    if _are_positions(labels):
        return [values[at] for at in np.argsort(labels)]
    record = dict(zip(map(_name, labels), values, strict=True))
    if len(record) < len(labels):
        raise UnusableDataError(f"A row has the same label twice among {listed(labels)}. Give each cell its own.")
    return record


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
    if isinstance(value, np.inexact):  # A long double's `tolist` returns a long double.
        return float(value) if isinstance(value, np.floating) else str(complex(value))
    if is_pandas(value, "Period") and _FISCAL(value.freqstr):
        return str(value.asfreq("D", "start"))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return list(map(_plain, value)) if isinstance(value, list | tuple | range) else str(value)
