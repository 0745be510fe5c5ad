"""Read Parquet files.

`RowGroupMetaData.column()` aborts the process on some damaged footers, so it is never called. The footer's sizes
serve to refuse early, but they may be false, and repeated text is not in them. What is decoded is counted as well.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mahal.errors import TooLargeError, quoted
from mahal.tables.columns import UNREAD, is_number_list
from mahal.tables.options import Limits, ReadOptions
from mahal.tables.packed import cell_type, unpacked, unpacked_bytes
from mahal.tables.table import Table

# A fixed-width value up to this size, such as a decimal, is held to the limit on cells rather than that on bytes.
_CELL_BYTES = 16
_BATCH_BYTES = 2**24
_FIRST_ROWS, _GROWTH = 16, 16
# Text outside a dictionary is measured only once it has taken its memory, so its batches stay short.
_MOST_ROWS, _MOST_PLAIN_ROWS = 2**20, 2**8
_MOST_LIST_ROWS = 2**11


def read_parquet(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Read a file's flat columns and lists of numbers, within the limits. Other lists and objects are left unread."""
    metadata = pq.read_metadata(pa.BufferReader(body))
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    leaves = [metadata.schema.column(at) for at in range(metadata.num_columns)]
    _check_footer(metadata, leaves, limits)
    texts = [at for at, leaf in enumerate(leaves) if leaf.physical_type == "BYTE_ARRAY"]
    try:
        # Text stays in its dictionary until it is known how large its repeats are.
        source = _decode(body, metadata, texts, limits)
    except OSError as error:
        if "DictAccumulator" not in str(error):
            raise
        source = _decode(body, metadata, [], limits)  # Arrow makes no dictionary of delta-encoded text.
    return Table.from_arrow(source, options.columns)


def _check_footer(metadata: pq.FileMetaData, leaves: list[pq.ColumnSchema], limits: Limits) -> None:
    """Refuse a file whose footer contradicts itself, or states sizes beyond the limits."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    n_rows = metadata.num_rows
    if any(group.num_rows < 0 for group in groups) or sum(group.num_rows for group in groups) != n_rows:
        raise ValueError("its counts of rows disagree")
    widths = [leaf.length for leaf in leaves if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY"]
    limits.check_bytes(n_rows * sum(max(0, width - _CELL_BYTES) for width in widths), "The table's text")
    stated_bytes = sum(group.total_byte_size for group in groups)
    limits.check_bytes(stated_bytes - _CELL_BYTES * n_rows * len(leaves), "The decompressed input")


def _decode(body: bytes, metadata: pq.FileMetaData, as_dictionary: list[int], limits: Limits) -> pa.Table:
    """Decode the flat columns, and put placeholders for the others. `as_dictionary` are positions of text columns."""
    file = pq.ParquetFile(
        pa.BufferReader(body), metadata=metadata, read_dictionary=as_dictionary, page_checksum_verification=True
    )
    schema = file.schema_arrow
    # A single list or object may expand without bound, so those are not read with the rest.
    flat = [at for at, kind in enumerate(schema.types) if not pa.types.is_nested(cell_type(kind))]
    parts = list(_counted_batches(file, limits, use_threads=len(body) > 2**16)) if flat else []
    if flat and sum(map(len, parts)) != metadata.num_rows:
        raise ValueError("it has fewer rows than it states")
    columns = [pa.nulls(metadata.num_rows, UNREAD)] * len(schema)
    decoded = pa.concat_tables(map(_unpacked, parts or [pa.Table.from_batches([], schema).select(flat)])).columns
    for at, column in zip(flat, decoded, strict=True):
        columns[at] = column
    n_cells = metadata.num_rows * len(flat)
    for at, kind in enumerate(schema.types):
        if is_number_list(kind) and schema.names.count(schema.names[at]) == 1:
            lists = _lists(file, schema.names[at], limits.max_cells - n_cells, limits)
            columns[at] = columns[at] if lists is None else lists
            n_cells += 0 if lists is None else len(pc.list_flatten(lists))
    fields = [field.with_type(column.type) for field, column in zip(schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, schema.metadata))


def _lists(file: pq.ParquetFile, name: str, most_cells: int, limits: Limits) -> pa.ChunkedArray | None:
    """Decode a column of lists in batches that grow as their rows prove short. Give up on one too long for features."""
    leaves = [at for at, path in enumerate(file.reader.column_paths) if path[0] == name]
    chunks = []
    n_rows = n_cells = 0
    for batch in file.reader.iter_batches(1, range(file.num_row_groups), leaves, False):
        batch.validate(full=True)
        longest = pc.max(pc.list_value_length(batch[0])).as_py() or 0
        if longest > limits.max_columns:
            return None
        chunks.append(batch[0])
        n_rows += len(batch)
        n_cells += len(batch[0].values)
        if n_cells > most_cells:
            raise TooLargeError(
                f"With the lists in {quoted(name)}, the table is over the limit of {limits.max_cells:,} cells. "
                "Send fewer rows at a time."
            )
        file.reader.set_batch_size(min(_GROWTH * n_rows, _MOST_LIST_ROWS))
    return pa.chunked_array(chunks) if n_rows == file.metadata.num_rows > 0 else None


def _unpacked(part: pa.Table) -> pa.Table:
    return pa.Table.from_arrays(list(map(unpacked, part.columns)), part.column_names)


def _counted_batches(file: pq.ParquetFile, limits: Limits, use_threads: bool) -> Iterator[pa.Table]:
    """Yield batches of the flat columns, and count their text against the limit on bytes.

    Batches grow only while their rows prove to be short.
    """
    reader, schema = file.reader, file.schema
    flat = [
        at
        for at, path in enumerate(reader.column_paths)
        if len(path) == 1 and not schema.column(at).max_repetition_level
    ]
    n_texts = sum(schema.column(at).physical_type == "BYTE_ARRAY" for at in flat)
    has_plain_text = n_texts > sum(map(pa.types.is_dictionary, file.schema_arrow.types))
    most_rows = _MOST_PLAIN_ROWS if has_plain_text else _MOST_ROWS
    n_rows = n_bytes = 0
    first_rows = _FIRST_ROWS if n_texts else most_rows
    for batch in reader.iter_batches(first_rows, range(file.num_row_groups), flat, use_threads):
        batch.validate(full=True)
        part = pa.Table.from_batches([batch])
        size = sum(map(unpacked_bytes, part.columns))
        n_rows += len(batch)
        n_bytes += size
        limits.check_bytes(n_bytes, "The table's text")
        # Each batch has a copy of the dictionary so far, which may well be larger than its own text.
        yield _unpacked(part) if part.get_total_buffer_size() > size else part
        affordable = _BATCH_BYTES * len(batch) // max(size, 1)
        reader.set_batch_size(max(1, min(_GROWTH * n_rows, affordable, most_rows)))
