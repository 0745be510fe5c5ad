"""Read and write Arrow IPC streams and files."""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from mahal.tables.columns import arrow_array, is_categorical, number_lists
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.packed import unpacked, unpacked_bytes
from mahal.tables.table import Table
from mahal.tables.writing import arrow_stream, write_json

FILE_MAGIC, STREAM_MAGIC = b"ARROW1\0\0", b"\xff\xff\xff\xff"
# Each batch and each column costs some microseconds. This much metadata describes about 250 columns.
MOST_PLAIN_MESSAGES, MOST_PLAIN_METADATA = 32, 16 * 1024
# Keys of a field's metadata, for what a table knows of a column and Arrow does not.
_KEYED, _LEVEL, _CATEGORICAL = b"mahal.keyed", b"mahal.level", b"mahal.categorical"
_PANDAS_TYPE = re.compile(rb"(\0pandas)\.(?=(?:period|interval)\0)")


def read_arrow(body: bytes | memoryview, options: ReadOptions, limits: Limits) -> Table:
    """Read a stream or a file, after checking the sizes that it declares against the limits."""
    body = _without_pandas_types(body)
    reader = _open(body)
    kinds = reader.schema.types
    n_rows, n_bytes = _declared_size(_messages(body))
    limits.check_shape(n_rows, len(kinds))
    # Compressed numbers are held to the limit on cells, and anything else to that on bytes.
    n_numeric = sum(map(pa.types.is_primitive, kinds))
    limits.check_bytes(n_bytes - 9 * n_rows * n_numeric, "The decompressed input")
    source = reader.read_all()
    source.validate(full=True)  # Arrow trusts its buffers, so damaged ones must be found before anything reads them.
    if n_numeric < len(kinds):
        limits.check_bytes(sum(map(unpacked_bytes, source.columns)), "The table's text")
    return _as_written(source, options)


def write_arrow(table: Table) -> bytes:
    """Write a stream that is read back as the same table. Columns that have no names get blank ones."""
    fields = []
    arrays = [arrow_array(each if (lists := number_lists(each)) is None else lists) for each in table.columns]
    for at, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        is_level = at >= len(table.names) - table.n_levels
        marks = {_KEYED: table.keyed, _LEVEL: is_level, _CATEGORICAL: is_categorical(column)}
        metadata = {mark: b"true" for mark, applies in marks.items() if applies}
        fields.append(pa.field(name if table.named or is_level else "", arrays[at].type, metadata=metadata or None))
    index = {"pandas": write_json({"index_columns": [table.names[at] for at in table.index]})} if table.index else None
    return arrow_stream(pa.Table.from_arrays(arrays, schema=pa.schema(fields, index)))


def _as_written(source: pa.Table, options: ReadOptions) -> Table:
    """Make a table that has what `write_arrow` marked, and the levels of the index that `options` wants."""
    marks = [field.metadata or {} for field in source.schema]
    if not any(marks):
        return Table.from_arrow(source, options.columns)
    own = [at for at, each in enumerate(marks) if _LEVEL not in each]
    table = Table.from_arrow(source.select(own), options.columns)
    table.keyed = any(_KEYED in each for each in marks)
    table.columns = [
        source[at] if _CATEGORICAL in marks[at] and is_categorical(source[at]) else column
        for at, column in zip(own, table.columns, strict=True)
    ]
    levels = {name: source[at] for at, name in enumerate(source.column_names) if _LEVEL in marks[at]}
    return table.with_levels({name: unpacked(level) for name, level in levels.items() if options.is_verbatim(name)})


def is_plain_arrow(body: bytes) -> bool:
    """Tell whether a body has uncompressed numbers in few pieces, which are read with no decoding or copy."""
    try:
        messages = list(islice(_messages(body), MOST_PLAIN_MESSAGES + 1))
        if len(messages) > MOST_PLAIN_MESSAGES or max(each.metadata.size for each in messages) > MOST_PLAIN_METADATA:
            return False
        kinds = _open(body).schema.types
        n_rows, n_compressed = _declared_size(messages)
    except (pa.ArrowException, EOFError, OSError, ValueError, struct.error):
        return False
    is_numbers = all(pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in kinds)
    return is_numbers and not n_compressed and n_rows * len(kinds) <= len(body)


def _without_pandas_types(body: bytes | memoryview) -> bytes | memoryview:
    """Rename pandas' period and interval types in the schema, so that Arrow reads their plain storage.

    Once pandas has registered those types, Arrow fails on categories of them, such as `pd.cut` makes.
    """
    if _is_file(body):
        # A file's schema is in its footer, which is followed by its length in 4 bytes and by 6 magic bytes.
        start = max(0, len(body) - 10 - int.from_bytes(body[-10:-6], "little"))
        end = len(body)
    else:
        # A stream's schema comes first, after 4 magic bytes and its length in 4 bytes.
        start = 0
        end = 8 + int.from_bytes(body[4:8], "little")
    schema, count = _PANDAS_TYPE.subn(rb"\1_", body[start:end])
    return b"".join([memoryview(body)[:start], schema, memoryview(body)[end:]]) if count else body


def _is_file(body: bytes | memoryview) -> bool:
    return body[: len(FILE_MAGIC)] == FILE_MAGIC


def _open(body: bytes | memoryview) -> pa.ipc.RecordBatchStreamReader | pa.ipc.RecordBatchFileReader:
    return pa.ipc.open_file(body) if _is_file(body) else pa.ipc.open_stream(body)


@dataclass(frozen=True)
class _Flatbuffer:
    """Reads a FlatBuffers table of Arrow's metadata, which pyarrow shows only by decoding the data as well."""

    data: bytes
    at: int

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.data, at)[0])

    def field(self, number: int) -> int | None:
        """Return the offset of the field with this number, or None if it is absent."""
        vtable = self.at - self._read("<i", self.at)
        slot = 4 + 2 * number
        offset = self._read("<H", vtable + slot) if slot < self._read("<H", vtable) else 0
        return self.at + offset if offset else None

    def integer(self, number: int) -> int:
        at = self.field(number)
        return self._read("<q", at) if at else 0

    def child(self, number: int) -> "_Flatbuffer":
        at = self.field(number) or self.at
        return _Flatbuffer(self.data, at + self._read("<I", at))

    def offsets(self, number: int, size: int) -> list[int]:
        """Return the first field of each struct in a vector whose structs have `size` bytes."""
        if not self.field(number):
            return []
        start = self.child(number).at
        return [self._read("<q", start + 4 + size * item) for item in range(self._read("<I", start))]


def _root(data: bytes) -> _Flatbuffer:
    return _Flatbuffer(data, int.from_bytes(data[:4], "little"))


def _messages(body: bytes | memoryview) -> Iterator[pa.ipc.Message]:
    if not _is_file(body):
        yield from pa.ipc.MessageReader.open_stream(body)
        return
    footer = _root(bytes(body[-10 - int.from_bytes(body[-10:-6], "little") : -10]))
    for offset in footer.offsets(2, 24) + footer.offsets(3, 24):  # Footer.dictionaries, .recordBatches
        yield pa.ipc.read_message(pa.py_buffer(body)[offset:])


def _declared_size(messages: Iterable[pa.ipc.Message]) -> tuple[int, int]:
    """Return the count of rows, and the bytes that the compressed buffers expand to. See Arrow's Message.fbs."""
    n_rows = n_bytes = 0
    for message in messages:
        if message.type == "schema":
            continue
        batch = _root(message.metadata.to_pybytes()).child(2)  # Message.header
        if message.type == "dictionary":
            batch = batch.child(1)  # DictionaryBatch.data
        else:
            n_rows += max(0, batch.integer(0))  # RecordBatch.length
        if batch.field(3):  # RecordBatch.compression: each buffer then begins with its full size.
            sizes = {offset: message.body[offset : offset + 8].to_pybytes() for offset in batch.offsets(2, 16)}
            n_bytes += sum(max(0, int.from_bytes(size, "little", signed=True)) for size in sizes.values())
    return n_rows, n_bytes
