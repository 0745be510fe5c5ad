"""Give ids and group labels types that can be compared, and written in every format."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mahal.errors import Place, TooLargeError, UnusableDataError, quoted
from mahal.tables.columns import arrow_array, is_binary, is_text
from mahal.tables.packed import cell_type

LONGEST_LABEL = 1000


def writable(values: pa.Array, name: str) -> pa.Array:
    """Return the same values in a type that every format has, which may be a wider one or text."""
    if pa.types.is_nested(cell_type(values.type)):
        raise UnusableDataError(
            f"Column {quoted(name)} holds lists or objects. Label the rows with text or numbers.", [Place(column=name)]
        )
    try:
        return _in_common_type(values)
    except (pa.ArrowException, ArithmeticError, ValueError, LookupError) as error:
        raise UnusableDataError(
            f"Column {quoted(name)} has {quoted(values.type)} values that cannot be written out: "
            f"{quoted(error, 120)}. Correct them, or send the column as text.",
            [Place(column=name)],
        ) from error


def require_short(labels: pa.Array, name: str, where: Callable[[int], str]) -> None:
    """Raise if a label is too long. `where` describes a row for the message."""
    if not (is_text(labels.type) or is_binary(labels.type)):
        return
    lengths = pc.utf8_length(labels) if is_text(labels.type) else pc.binary_length(labels)
    longest = pc.max(lengths)
    length = longest.as_py() or 0
    if length > LONGEST_LABEL:
        row = pc.index(lengths, longest).as_py()
        raise TooLargeError(
            f"Column {quoted(name)} has a label of {length:,} characters in {where(row)}, over the limit of "
            f"{LONGEST_LABEL:,}. Shorten it, or label the rows with another column.",
            [Place(row, name)],
        )


def label_values(labels: pa.Array) -> list[Any]:
    """Return labels as Python values. A time finer than microseconds becomes text unless pandas is installed."""

    def value(label: pa.Scalar) -> Any:
        try:
            return label.as_py()
        except ValueError:
            return label.cast(pa.string()).as_py()

    return list(map(value, labels)) if _has_nanoseconds(labels.type) else list(labels.to_pylist())


def _in_common_type(values: pa.Array) -> pa.Array:
    kind = values.type
    if isinstance(kind, pa.UuidType) or pa.types.is_interval(kind):
        return _as_text(values)
    if isinstance(kind, pa.BaseExtensionType):
        return values.cast(pa.bool_()) if isinstance(kind, pa.Bool8Type) else _in_common_type(values.storage)
    if pa.types.is_decimal(kind):
        if not 0 <= kind.scale <= kind.precision:  # Parquet has no such decimals.
            return _as_text(values)
        return values.cast(pa.decimal128(kind.precision, kind.scale)) if kind.bit_width < 128 else values
    if kind == pa.binary(0):
        return values.cast(pa.binary())
    if pa.types.is_temporal(kind):
        _try_extremes(values)
    return values


def _as_text(values: pa.Array) -> pa.Array:
    """Return the values in Python's spelling, which is also what a model knows a group by."""
    return arrow_array([None if value is None else str(value) for value in values.to_pylist()])


def _try_extremes(times: pa.Array) -> None:
    """Raise now what an unknown time zone or a date out of range would raise halfway through a result."""
    counts = times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())
    ends = pc.min_max(counts)
    extremes = pa.concat_arrays([pa.repeat(ends[end], 1) for end in ("min", "max")]).view(times.type)
    extremes.cast(pa.string())
    if not _has_nanoseconds(times.type):  # Those span too few years to be out of range.
        extremes.to_pylist()


def _has_nanoseconds(kind: pa.DataType) -> bool:
    return getattr(kind, "unit", None) == "ns"
