"""NumPy's .npy files."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mahal.errors import UnusableDataError
from mahal.tables.columns import Column, cells
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.table import Table


def read_npy(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    file, npy = io.BytesIO(body), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    parts = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    if not 1 <= len(shape) <= (1 if dtype.names else 2) or any(p.kind not in "biufUSM" for p in parts):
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
        return Table.from_columns([_column(array[name]) for name in dtype.names], options.columns or dtype.names)
    if dtype.kind in "biuf":
        return Table.from_array(_column(array), options.columns)  # type: ignore[arg-type]
    return Table.from_columns([_column(column) for column in np.atleast_2d(array.T)], options.columns)


def _column(values: NDArray[Any]) -> Column:
    if values.dtype.kind == "U":  # NumPy would make strings of any bytes, valid or not.
        text = values.astype(values.dtype.newbyteorder("<"))
        text.tobytes().decode("utf-32-le")
    if values.dtype.kind not in "biuf":
        return list(cells(values.astype(str)))
    return values.astype(np.float64) if values.itemsize > 8 else values
