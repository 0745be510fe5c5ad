"""Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.arrow import checked_table
from app.tables.options import Limits, ReadOptions
from app.tables.table import Table


def read_parquet(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    metadata = pq.read_metadata(pa.BufferReader(body))
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    fields = [metadata.schema.column(at) for at in range(metadata.num_columns)]
    n_values = n_bytes = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for at, field in enumerate(fields):
            chunk = group.column(at)
            n_values += max(chunk.num_values, group.num_rows)  # A list has many values in a row.
            if field.physical_type == "BYTE_ARRAY":
                n_bytes += chunk.total_uncompressed_size
            elif field.physical_type == "FIXED_LEN_BYTE_ARRAY":
                n_bytes += chunk.num_values * max(0, field.length - 16)  # Decimals count as cells.
    limits.check_shape(n_values // max(1, len(fields)), len(fields))
    limits.check_bytes(n_bytes, "The table's text")

    # Text stays in its dictionary until it is known how large its repeats are.
    texts = [at for at, field in enumerate(fields) if field.physical_type == "BYTE_ARRAY"]
    file = pq.ParquetFile(
        pa.BufferReader(body), metadata=metadata, read_dictionary=texts, page_checksum_verification=True
    )
    return checked_table(file.read(use_threads=len(body) > 2**16), options, limits)
