"""Read Parquet files.

`RowGroupMetaData.column()` aborts the process on some damaged footers, so it is called only after a scan. The
footer's sizes serve to refuse early, but they may be false, and repeated text is not in them. The text that is decoded
is counted as well.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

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
_SCANNED_AT_ONCE = 2**13


def read_parquet(body: bytes | memoryview, options: ReadOptions, limits: Limits) -> Table:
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


def _decode(body: bytes | memoryview, metadata: pq.FileMetaData, as_dictionary: list[int], limits: Limits) -> pa.Table:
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
    for at, lists in _number_lists(file, limits).items():
        columns[at] = lists
    fields = [field.with_type(column.type) for field, column in zip(schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, schema.metadata))


def _number_lists(file: pq.ParquetFile, limits: Limits) -> dict[int, pa.ChunkedArray]:
    """Decode, by their positions, the columns of lists of numbers that are on average short enough for features."""
    schema, metadata = file.schema_arrow, file.metadata
    leaves = {path[0]: leaf for leaf, path in enumerate(file.reader.column_paths)}
    found = {}
    n_columns = len(schema)
    for at, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        if not (is_number_list(kind) and metadata.num_rows and schema.names.count(name) == 1):
            continue
        # A scan takes no memory, and raises on the damage on which `column()` would abort.
        file.reader.scan_contents([leaves[name]], _SCANNED_AT_ONCE)
        chunks = (metadata.row_group(group).column(leaves[name]) for group in range(metadata.num_row_groups))
        length = sum(each.num_values for each in chunks) // metadata.num_rows
        if n_columns + length <= limits.max_columns:
            n_columns += length
            limits.check_shape(metadata.num_rows, n_columns)
            found[at] = file.reader.read_all([leaves[name]], False)[0]
            found[at].validate(full=True)
    return found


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
