"""Choose the reader for whatever a caller passes as data."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from mahal.errors import InvalidOptionError, UnsupportedFormatError, UnusableDataError, quoted
from mahal.options import ScoreOptions, TableOptions, split_list
from mahal.tables.columns import without_long_doubles
from mahal.tables.formats import read_table
from mahal.tables.inputs.frames import from_arrow_object, from_pandas, in_numbered_order, series_as_frame
from mahal.tables.inputs.python_values import (
    from_python,
    is_pandas,
)
from mahal.tables.kept import Kept, is_read_unchanged
from mahal.tables.options import NO_LIMITS, ReadOptions
from mahal.tables.table import Table

# A pandas, polars or Arrow table; an array; rows, records or columns in lists and dicts; or a file's path or bytes.
Data: TypeAlias = Any


class Expected(NamedTuple):
    """Holds what a model knows of the tables that it will score.

    `labels` and `time` name its columns of groups and of times. `encoding` and `missing` are those of its baseline.
    """

    labels: str | None = None
    features: tuple[str, ...] = ()
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    time: str | None = None


ANY_TABLE = Expected()


def read_options(options: TableOptions, expected: Expected = ANY_TABLE) -> ReadOptions:
    """Combine a caller's options with what the model expects into the options for a reader."""
    verbatim = options.label_columns + tuple(filter(None, (expected.labels, expected.time)))
    for names in getattr(options, "group_by", None), expected.labels:
        if names and "," in names:  # Several columns together may name the group.
            verbatim += tuple(cast(list[str], split_list(names)))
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
    """Read any supported data as a table.

    Levels of a pandas index become columns if they are named as id, group or time. With `all_verbatim` the group is not
    known, so every named level becomes a column, and every column keeps its type.
    """
    table = data if isinstance(data, Table) else _read(data, options, expected, all_verbatim)
    return replace(table, missing=options.missing) if options.missing else table


def as_scored_table(
    data: Data,
    options: ScoreOptions,
    expected: Expected = ANY_TABLE,
) -> Table:
    """Read data as `as_table` does, and set aside the columns that `keep` asks for."""
    if isinstance(data, Table) or not options.keep:
        return as_table(data, options, expected)
    if isinstance(data, str | os.PathLike):
        data = file_bytes(data)  # It may be a pipe, which can be read only once.
    table = as_table(data, options, expected)
    if is_pandas(data, "DataFrame"):
        frame = data if options.columns else in_numbered_order(data)
        table.kept = Kept.of(as_table(data, options, all_verbatim=True), options.keep, frame)
        return table
    return with_kept(table, options.keep, lambda: as_table(data, options, expected, all_verbatim=True))


def with_kept(table: Table, keep: Sequence[str], read_verbatim: Callable[[], Table]) -> Table:
    """Set the `keep` columns aside in `table.kept`, and return the table.

    Those columns come from a second, verbatim reading, so that asking for them changes no score.
    """
    if not table.flat:
        table.kept = Kept.of(table if is_read_unchanged(table) else read_verbatim(), keep)
    return table


def file_bytes(file: str | os.PathLike[str] | bytes) -> bytes:
    """Return the content of a file that is given as a path or as bytes."""
    try:
        return file if isinstance(file, bytes) else Path(file).read_bytes()
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG and "\n" not in str(file):
            raise
        raise UnsupportedFormatError(
            f"Text is taken for a file's path, and {quoted(file)} is none. Pass a file's content as bytes."
        ) from None


def _read(data: Data, options: TableOptions, expected: Expected, all_verbatim: bool) -> Table:
    """Pass the data to the reader for its type."""
    if options.skip_rows is not None and not isinstance(data, str | os.PathLike | bytes):
        raise InvalidOptionError("The option skip_rows applies only to CSV files and workbooks. Drop it.")
    if options.transpose and not isinstance(data, str | os.PathLike | bytes):
        raise InvalidOptionError("The option transpose applies only to files. Pass data.T instead.")
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        return _from_numbers(data, options.columns)
    reader_options = read_options(options, expected)
    if all_verbatim:
        reader_options = replace(reader_options, verbatim=("group",), all_verbatim=True)
    if isinstance(data, str | os.PathLike | bytes):
        return read_table(file_bytes(data), None, reader_options, NO_LIMITS)
    if is_pandas(data, "DataFrame") or is_pandas(data, "Series"):
        table = from_pandas(
            series_as_frame(data, expected.features, expected.time) if data.ndim == 1 else data, reader_options
        )
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        table = from_arrow_object(data, reader_options)
    elif isinstance(data, Mapping | list | tuple | np.ndarray | np.void):
        return from_python(data, reader_options)
    elif hasattr(data, "__array__"):
        return as_table(np.asarray(data), options, expected)
    else:
        remedy = "Pass a data frame, an array, a list of rows or a file's path"
        if hasattr(type(data), "collect"):
            remedy = "Run its query with .collect(), and pass the result"
        raise UnsupportedFormatError(f"A {type(data).__name__} is not a table. {remedy}.")
    table.decimal = reader_options.decimal
    return table


def _from_numbers(array: np.ndarray[Any, Any], names: tuple[str, ...]) -> Table:
    """Read a numeric array of shape (rows, columns) or (values,). Masked cells become NaN."""
    if not 1 <= array.ndim <= 2:
        raise UnusableDataError(f"The array has shape {array.shape}. Pass one of shape (rows, columns).")
    array = without_long_doubles(array)
    if type(array) is not np.ndarray:  # It may be masked.
        array = np.asarray(np.ma.filled(array.astype(float), np.nan))
    return Table.from_array(array, names)
