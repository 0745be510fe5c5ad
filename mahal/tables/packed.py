"""Measure and unpack Arrow columns that store a value once for many rows: dictionaries, runs and views."""

import pyarrow as pa
import pyarrow.compute as pc

from mahal.tables.columns import is_binary, is_text

_UNVIEWED = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_packed(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return is_packed(kind.storage_type)
    return bool(_is_dictionary_or_runs(kind) or pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def cell_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of the values themselves, below any packing or extension."""
    if isinstance(kind, pa.BaseExtensionType):
        return cell_type(kind.storage_type)
    return cell_type(kind.value_type) if _is_dictionary_or_runs(kind) else kind


def unpacked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the column with a value of its own in each row. Lists and objects are never used, so they stay."""
    if not is_packed(column.type) or pa.types.is_nested(cell_type(column.type)):
        return column
    return pa.chunked_array([_unpacked(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]])


def unpacked_bytes(column: pa.ChunkedArray) -> int:
    """Return the size that a column's text or binary values take once each row has its own copy."""
    kind = cell_type(column.type)
    if not (is_text(kind) or is_binary(kind)):
        return 0
    return sum(pc.sum(_lengths(chunk), min_count=0).as_py() for chunk in column.chunks if len(chunk))


def _is_dictionary_or_runs(kind: pa.DataType) -> bool:
    return isinstance(kind, (pa.DictionaryType, pa.RunEndEncodedType))


def _unpacked(values: pa.Array) -> pa.Array:
    if not is_packed(values.type):
        return values
    if isinstance(values.type, pa.BaseExtensionType):
        return _unpacked(values.storage)
    if values.type in _UNVIEWED:
        return values.cast(_UNVIEWED[values.type])
    distinct, places = _distinct_and_places(values)
    return _unpacked(distinct).take(places)


def _lengths(values: pa.Array) -> pa.Array:
    """Return each row's length in bytes, without unpacking the values."""
    if isinstance(values.type, pa.BaseExtensionType):
        return _lengths(values.storage)
    if values.type in _UNVIEWED:  # Each view is four integers, of which the first is the length.
        words = pa.Array.from_buffers(pa.uint32(), 4 * (values.offset + len(values)), [None, values.buffers()[1]])
        return words[4 * values.offset :: 4]
    if _is_dictionary_or_runs(values.type):
        distinct, places = _distinct_and_places(values)
        return _lengths(distinct).take(places)
    return pc.binary_length(values)


def _distinct_and_places(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the stored values, and each row's position among them."""
    if pa.types.is_dictionary(values.type):
        return values.dictionary, values.indices
    numbered_runs = pa.RunEndEncodedArray.from_arrays(values.run_ends, pa.arange(0, len(values.run_ends)))
    return values.values, pc.run_end_decode(numbered_runs.slice(values.offset, len(values)))
