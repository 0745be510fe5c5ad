"""Read NumPy's .npy files."""

import io
import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mahal.errors import TooLargeError, UnusableDataError
from mahal.tables.columns import UNREAD, Column, cells, without_long_doubles
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table

# NumPy's codes for booleans, integers, floats, strings and dates.
_READABLE_KINDS = "biufUSM"
# NumPy's own limit of 10,000 bytes is about 500 fields. This is the most columns allowed, at 100 bytes each.
_LONGEST_HEADER = 2**20


def read_npy(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read an array of shape (rows, columns) or (values,), or one of records."""
    file = io.BytesIO(body)
    shape, fortran_order, dtype = _header(file, limits)
    parts = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    is_table = 1 <= len(shape) <= (1 if dtype.names else 2)
    is_readable = any(part.kind in _READABLE_KINDS for part in parts) and not dtype.hasobject
    if not (is_table and is_readable):
        raise UnusableDataError(
            f"The array has shape {str(shape)[:60]} and type {dtype.name}. "
            "Save real numbers, with shape (rows, columns)."
        )
    if min(shape) < 0:
        raise ValueError("its shape is negative")
    limits.check_shape(shape[0], math.prod(shape[1:]) * len(parts))
    array = np.frombuffer(body, dtype, math.prod(shape), file.tell())
    array = array.reshape(shape, order="F" if fortran_order else "C")
    if dtype.names:
        "".join(dtype.names).encode()  # Refuses lone surrogates.
        return Table.from_columns(
            [_column(array[name], is_field=True) for name in dtype.names], options.columns or dtype.names
        )
    if dtype.kind in "biuf":
        return Table.from_array(_column(array), options.columns)  # type: ignore[arg-type]
    return Table.from_columns([_column(column) for column in np.atleast_2d(array.T)], options.columns)


def _header(file: io.BytesIO, limits: Limits) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read the header, and return the array's shape, whether it is in Fortran order, and its type."""
    npy = np.lib.format
    version = npy.read_magic(file)
    size = int.from_bytes(file.read(2 if version == (1, 0) else 4), "little")
    limits.check_plain(size, 10_000)
    text = file.read(size)
    if len(text) > _LONGEST_HEADER:
        raise TooLargeError(f"The npy header is over the limit of {_LONGEST_HEADER:,} bytes. Save fewer fields.")
    if version == (3, 0):  # It is version 2 in UTF-8, and NumPy has no public reader for it.
        text = text.decode().encode("ascii", "backslashreplace")
    return npy.read_array_header_2_0(io.BytesIO(len(text).to_bytes(4, "little") + text), len(text))


def _column(values: NDArray[Any], is_field: bool = False) -> Column:
    """Return an array as a column, which is a placeholder if its cells can never be used."""
    if values.dtype.kind not in _READABLE_KINDS or (is_field and values.ndim > 1):
        return pa.chunked_array([pa.nulls(len(values), UNREAD)])
    if values.dtype.kind == "U":  # NumPy would make strings of any bytes, valid or not.
        text = values.astype(values.dtype.newbyteorder("<"))
        text.tobytes().decode("utf-32-le")
    if values.dtype.kind not in "biuf":
        return list(cells(values.astype(str)))
    return without_long_doubles(values)
