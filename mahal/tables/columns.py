"""Handle one column as its reader gave it: a NumPy array, an Arrow array or plain Python values.

Conversions to and from Arrow go through buffers. `pa.array` and `to_numpy` import pandas where it is installed, which
would add 0.2 s to every command and to a server's first Arrow request.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, filterfalse
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Column: TypeAlias = "NDArray[Any] | pa.ChunkedArray | Sequence[Any]"

NULL = type(None)
# Stands in for cells that can never be used, such as lists and objects.
UNREAD = pa.struct([])
_NUMBER_TYPES = frozenset({float, int, bool, NULL})
# Python values are converted this many at a time, which bounds the memory that they take.
BATCH = 20_000
# Enough cells to tell what most of a column holds.
_SAMPLE = 32
# Comparing the ids of Arrow's types is many times as fast as comparing the types.
_TEXT_IDS = frozenset(kind.id for kind in (pa.string(), pa.large_string(), pa.string_view()))
_BINARY_IDS = frozenset(kind.id for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)))
_FLOAT_ID = pa.float64().id


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_IDS


def is_binary(kind: pa.DataType) -> bool:
    return kind.id in _BINARY_IDS


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    return kind.id == _FLOAT_ID or any(test(kind) for test in tests)


def is_categorical(column: Column) -> bool:
    """Tell whether a column holds labels that would pass for numbers. Readers unpack all other dictionaries."""
    return isinstance(column, pa.ChunkedArray) and pa.types.is_dictionary(column.type)


def is_number_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)))


def is_absent(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)


def number_lists(column: Column) -> pa.ChunkedArray | None:
    """Return a column as Arrow's lists if its cells are lists of numbers, or missing. Else return None."""
    if isinstance(column, pa.ChunkedArray):
        return column if is_number_list(column.type) else None
    if isinstance(column, np.ndarray) or type(next(filterfalse(is_absent, column), None)) is not list:
        return None
    lists: list[Any] = [[] if is_absent(cell) else cell for cell in column]
    if not all(type(each) is list for each in lists):
        return None
    items = _as_floats(list(chain.from_iterable(lists)))
    if items is None:
        return None
    offsets = np.cumsum([0, *map(len, lists)])
    return pa.chunked_array([pa.LargeListArray.from_arrays(arrow_array(offsets), arrow_array(items))])


def all_numbers(values: Iterable[Any]) -> bool:
    """Tell whether every value is a Python number, a boolean or None."""
    return _NUMBER_TYPES.issuperset(map(type, values))


def _batches(column: Column) -> Iterator[Sequence[Any]]:
    """Yield the cells as lists of Python values."""
    for start in range(0, len(column), BATCH):
        part: Any = column[start : start + BATCH]
        if isinstance(part, np.ndarray):
            yield part.tolist()
        elif isinstance(part, pa.ChunkedArray | pa.Array):
            values = (part.cast(pa.string()) if pa.types.is_temporal(part.type) else part).to_pylist()
            yield [None if value is None else value.hex() for value in values] if is_binary(part.type) else values
        else:
            yield part


def cells(column: Column) -> Iterator[Any]:
    """Iterate over a column's cells as Python values. Arrow's times become text, and its bytes hexadecimal text."""
    return chain.from_iterable(_batches(column))


def sample_of(column: Column) -> list[Any]:
    """Return a few evenly spaced cells from all along the column."""
    step = len(column) // _SAMPLE + 1
    if isinstance(column, pa.ChunkedArray):
        return [column[row].as_py() for row in range(0, len(column), step)]
    return list(column[::step])


def may_be_spelled(column: Column) -> bool:
    """Tell whether a column may hold text, which must be parsed to give numbers."""
    return is_text(column.type) if isinstance(column, pa.ChunkedArray) else not isinstance(column, np.ndarray)


@np.errstate(over="ignore")  # What is too large becomes infinite, as it does in a CSV file.
def without_long_doubles(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return the array with any long doubles rounded to 64 bits, as neither Python nor Arrow has a type for them."""
    return numbers.astype(np.float64) if numbers.dtype.type is np.longdouble else numbers


def copy_numbers(column: pa.ChunkedArray, out: Floats) -> None:
    """Write a numeric Arrow column to `out`, of shape (rows,), with NaN for null."""
    if column.type.id != _FLOAT_ID:
        column = column.cast(pa.float64(), safe=False)
    start = 0
    for chunk in filter(len, column.chunks):
        valid, values = chunk.buffers()
        part = out[start : start + len(chunk)]
        part[:] = np.frombuffer(values, np.float64, len(chunk), 8 * chunk.offset)
        if chunk.null_count:
            skipped, first = divmod(chunk.offset, 8)
            bits = np.frombuffer(valid, np.uint8, offset=skipped)
            is_valid = np.unpackbits(bits, count=first + len(chunk), bitorder="little")[first:]
            part[is_valid == 0] = np.nan
        start += len(chunk)


def as_matrix(columns: Sequence[Any]) -> Floats | None:
    """Join p columns into an (n, p) array in one call, if they are all of one kind that holds only numbers."""
    kinds = set(map(type, columns))
    if kinds == {np.ndarray} or (kinds == {list} and all_numbers(chain.from_iterable(columns))):
        return np.array(columns, np.float64).T
    if kinds == {pa.ChunkedArray} and all(column.type.id == _FLOAT_ID for column in columns):
        table = pa.Table.from_arrays(columns, [""] * len(columns))
        return np.asarray(table.to_tensor(null_to_nan=True, row_major=False).to_numpy())
    return None


def arrow_array(column: Column) -> pa.Array:
    """Return the cells as one Arrow array. Masked cells and NaN become null, and mixed kinds become text."""
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks() if column.num_chunks else pa.nulls(0, column.type)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        if type(column) is np.ndarray:
            return _from_numbers(column)
        return _from_numbers(np.ma.getdata(column), np.ma.getmaskarray(column))
    values = list(cells(column))
    dtype = _exact_dtype(values)
    return _from_text(values) if dtype is None else _from_values(values, dtype)


def compacted(values: Sequence[Any], verbatim: bool) -> Column:
    """Return Python values as the smallest column that holds them.

    Numbers become floats unless `verbatim`. Mixed kinds stay as they are, so a number stays a number.
    """
    numbers = None if verbatim else _as_floats(values)
    if numbers is not None:
        return numbers
    kinds = set(map(type, values))
    if kinds <= {str, NULL} or kinds <= {int, NULL}:
        return pa.chunked_array([arrow_array(values)])
    lists = None if verbatim else number_lists(values)
    return values if lists is None else lists


def _as_floats(values: Sequence[Any]) -> Floats | None:
    """Return Python values as floats with NaN for None, or None if they are not all numbers."""
    with suppress(struct.error):  # It checks and converts numbers in one pass, several times as fast as NumPy.
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    return np.array(values, np.float64) if all_numbers(values) else None


def concatenated(parts: Sequence[Column]) -> Column:
    """Join the parts of a column. They become Python values if they have no type in common."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    if not any(isinstance(part, list | tuple) for part in parts):
        arrays = [arrow_array(part) for part in parts]
        kinds = {array.type for array in arrays if array.null_count < len(array)} or {pa.null()}
        if len(kinds) == 1:
            kind = kinds.pop()
            return pa.chunked_array([a if a.type == kind else pa.nulls(len(a), kind) for a in arrays], kind)
    return [cell for part in parts for cell in cells(part)]


def _exact_dtype(values: Sequence[Any]) -> type | None:
    """Return the NumPy type that holds every cell unchanged, or None if there is none."""
    kinds = set(map(type, values)) - {NULL}
    if kinds == {bool}:
        return np.bool_
    if not kinds or not kinds <= {int, float}:
        return None
    integers = [value for value in values if type(value) is int]
    low, high = min(integers, default=0), max(integers, default=0)
    if float in kinds:
        return np.float64 if max(-low, high) <= 2**53 else None
    return next((t for t in (np.int64, np.uint64) if np.iinfo(t).min <= low and high <= np.iinfo(t).max), None)


def _bitmap(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _from_numbers(values: NDArray[Any], missing: NDArray[np.bool_] | None = None) -> pa.Array:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype.kind == "f":
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    data = _bitmap(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    valid = _bitmap(~missing) if missing is not None and np.count_nonzero(missing) else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def _from_values(values: Sequence[Any], dtype: type) -> pa.Array:
    missing = np.array([value is None for value in values])
    return _from_numbers(np.array([0 if value is None else value for value in values], dtype), missing)


def _from_text(values: Sequence[Any]) -> pa.Array:
    values = [None if value != value else value for value in values]  # Only NaN differs from itself.
    texts = [b"" if value is None else str(value).encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    valid = _bitmap(np.array([value is not None for value in values], np.bool_))
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)
