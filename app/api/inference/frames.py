"""Reads a data frame in the Open Inference Protocol, which has one named input for each column."""

import re
import struct
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from app.api.inference.messages import DTYPES, Tensor
from mahal import Model
from mahal.errors import UnreadableError, UnusableDataError, listed, quoted
from mahal.options import TableOptions
from mahal.tables import Column, Limits, ReadOptions, Table, arrow_array, cells, read_table
from mahal.tables.columns import compacted
from mahal.tables.inputs import read_options
from mahal.tables.json_syntax import parse

_LENGTH = struct.Struct("<I")
_MEASUREMENTS = ReadOptions(header=False)
_LABELS = ReadOptions(header=False, verbatim=("x1",), all_verbatim=True)
_NO_OPTIONS = TableOptions()
# The server's own process reads at most this many. An input or a cell of text takes up to 50 µs, so about 10 ms.
_PLAIN_INPUTS = 200
_PLAIN_TEXT_CELLS = 200
# A flat list of numbers in this many bytes is parsed in less time than it takes to make a table of it.
_SHORT_ARRAY = 1024
_NUMBERS = re.compile(rb"\[[-+.,\deE ]+\]")


def read_frame(
    inputs: Sequence[Tensor], arrays: Sequence[bytes], raw: memoryview, model: Model, limits: Limits
) -> Table:
    """Return the inputs as a table. `arrays` are the JSON inputs' data, and `raw` the binary ones', end to end."""
    n_rows = _count_rows(inputs)
    limits.check_shape(n_rows, len(inputs))
    limits.check_plain(len(inputs), _PLAIN_INPUTS)
    limits.check_plain(n_rows * sum(each.datatype == "BYTES" for each in inputs), _PLAIN_TEXT_CELLS)
    how = read_options(_NO_OPTIONS, model.expected)
    columns = []
    for tensor in inputs:
        reading = _LABELS if how.is_verbatim(tensor.name) else _MEASUREMENTS
        array = tensor.array_among(arrays)
        if array is not None:
            column = _from_json(array, reading, limits)
        else:
            size = (tensor.parameters or {}).get("binary_data_size")
            if not (isinstance(size, int) and 0 <= size <= len(raw)):
                raise UnusableDataError(
                    f"The input {quoted(tensor.name)} has no data. Send `data`, or as many bytes as binary_data_size."
                )
            column = _from_binary(raw[:size], tensor, n_rows)
            raw = raw[size:]
        if column is not None and (tensor.parameters or {}).get("content_type") == "pd_json":
            # MLServer writes each cell of a column of Python objects as JSON text.
            column = _from_json(f"[{','.join(map(str, cells(column)))}]".encode(), reading, limits)
        if column is None or len(column) != n_rows:
            raise UnusableDataError(
                f"The data of {quoted(tensor.name)} does not fill the shape {tensor.shape}. Send {n_rows:,} values."
            )
        columns.append(column)
    if raw:
        raise UnusableDataError(f"{len(raw):,} bytes belong to no input. Correct each input's binary_data_size.")
    table = Table.from_columns(columns, [each.name for each in inputs])
    # Inputs have no order, so they are never matched by position.
    absent = [name for name in model.features if not table.named or table.find(name) is None]
    if absent:
        raise UnusableDataError(
            f"No input is named {listed(absent)}. Send an input for each of the model's features, "
            f"or one tensor of shape [-1, {len(model.features)}]."
        )
    return table


def _count_rows(inputs: Sequence[Tensor]) -> int:
    """Return the number of rows. Raise unless the inputs are columns of one length, with distinct names."""
    n_rows = inputs[0].shape[0]
    for tensor in inputs:
        if tensor.shape not in ([n_rows], [n_rows, 1]):
            raise UnusableDataError(
                f"The input {quoted(tensor.name)} has shape {tensor.shape}. "
                f"Send every column with the shape [{n_rows}] or [{n_rows}, 1], or all the features as one tensor."
            )
        if tensor.datatype != "BYTES" and tensor.datatype not in DTYPES:
            raise UnusableDataError(f"The datatype {quoted(tensor.datatype)} is not read. Send FP64, INT64 or BYTES.")
    repeated = [name for name, count in Counter(each.name for each in inputs).items() if count > 1]
    if repeated:
        raise UnusableDataError(f"Several inputs are named {listed(repeated)}. Give each its column's name.")
    return n_rows


def _from_json(array: bytes, reading: ReadOptions, limits: Limits) -> "Column | None":
    """Return a JSON array as a column, or None if it holds several."""
    if reading is _MEASUREMENTS and len(array) <= _SHORT_ARRAY and _NUMBERS.fullmatch(array):
        return compacted(parse(array, limits), verbatim=False)
    table = read_table(array, "application/json", reading, limits)
    if not table.n_rows:
        return ()
    return table.columns[0] if len(table.names) == 1 else None


def _from_binary(raw: memoryview, tensor: Tensor, n_rows: int) -> "Column | None":
    """Return an input's bytes as a column, or None if they do not divide into cells."""
    if tensor.datatype != "BYTES":
        dtype = np.dtype(DTYPES[tensor.datatype])
        if len(raw) % dtype.itemsize:
            return None
        return np.require(np.frombuffer(raw, dtype), np.float64 if dtype.kind == "f" else dtype, "A")
    texts: list[str] = []
    end = 0
    try:
        while end + _LENGTH.size <= len(raw) and len(texts) < n_rows:
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(raw, end)[0]
            texts.append(str(raw[start:end], "utf-8"))
    except UnicodeDecodeError:
        raise UnreadableError(f"Row {len(texts)} of {quoted(tensor.name)} is not UTF-8. Send it as that.") from None
    return pa.chunked_array([arrow_array(texts)]) if end == len(raw) else None
