"""Split Parquet files into partitions, the units of work, and read each a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mahal.errors import MahalError, UnreadableError, quoted
from mahal.tables import Table, arrow_array

PARTITION_CELLS = 10_000_000
BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Partition:
    """Consecutive row groups of one Parquet file.

    `stored` is the file's schema, and `keys` are the columns that its folders add. `groups` are the numbers of the row
    groups, and `rows` those of their rows, both counted within the file.
    """

    path: Path
    stored: pa.Schema
    keys: dict[str, str | None]
    groups: range
    rows: range
    # Its place among all the partitions.
    number: int = 0

    def header(self) -> Table:
        """Return a table with the partition's columns and no rows."""
        return Table.from_arrow(self._with_keys(pa.Table.from_batches([], self.stored)))

    def batches(self, schema: pa.Schema, cells: int = BATCH_CELLS) -> Iterator[tuple[int, pa.Table]]:
        """Yield the number of each batch's first row, and the batch as a table with just this schema.

        A field that the file lacks, or that has the null type, is not read and comes back as nulls.
        """
        sources = self._source_columns(schema)
        row = self.rows.start
        if not self.rows:
            yield row, pa.Table.from_batches([], schema)
            return
        with _explain_read_errors(self.path, lambda: f" from row {row} on"), _open(self.path) as file:
            batch_rows = max(cells // len(schema), 1)
            wanted = [name for name in sources.values() if name not in self.keys]
            for batch in file.iter_batches(batch_rows, self.groups, wanted, use_threads=False):
                batch.validate(full=True)
                table = self._with_keys(pa.Table.from_batches([batch]))
                columns = [
                    table[sources[field.name]].cast(field.type, safe=False)
                    if field.name in sources
                    else pa.nulls(len(table), field.type)
                    for field in schema
                ]
                yield row, pa.Table.from_arrays(columns, schema=schema)
                row += len(table)

    @contextmanager
    def locate_errors(self, first_row: int = 0) -> Iterator[None]:
        """Make errors in the block name this file, and count their rows from `first_row` rather than from 0."""
        try:
            yield
        except MahalError as error:
            message = str(error)
            row = row_of(error)
            if row is not None:
                message = message.replace(f" in row {row}", f" in row {first_row + row}", 1)
            raise type(error)(f"In {quoted(self.path, 200)}: {message}") from error

    def _source_columns(self, schema: pa.Schema) -> dict[str, str]:
        """Map each field that is to be read to the name that its column has in this file."""
        header = self.header()
        names_in_file = [*self.stored.names, *self.keys]
        with self.locate_errors():
            positions = {field.name: header.find(field.name) for field in schema if field.type != pa.null()}
        return {name: names_in_file[at] for name, at in positions.items() if at is not None}

    def _with_keys(self, table: pa.Table) -> pa.Table:
        """Append a constant column for each of the folders' keys."""
        for name, value in self.keys.items():
            table = table.append_column(name, pa.repeat(arrow_array([value])[0], len(table)))
        return table


def row_of(error: MahalError) -> int | None:
    """Return the row that an error is about, if it names one."""
    return error.places[0].row if error.places else None


def partitions_of(path: Path, keys: dict[str, str | None], cells: int = PARTITION_CELLS) -> list[Partition]:
    """Split a file into partitions of about `cells` cells. A file with no rows gives one empty partition."""
    with _explain_read_errors(path), _open(path) as file:
        stored = file.schema_arrow
        metadata = file.metadata
        keys = {name: value for name, value in keys.items() if name not in stored.names}
    partitions = []
    first_group = first_row = row = 0
    for group in range(1, metadata.num_row_groups + 1):
        row += metadata.row_group(group - 1).num_rows
        if group == metadata.num_row_groups or (row - first_row) * len(stored) >= cells:
            partitions.append(Partition(path, stored, keys, range(first_group, group), range(first_row, row)))
            first_group, first_row = group, row
    return partitions or [Partition(path, stored, keys, range(0), range(0))]


def _open(path: Path) -> pq.ParquetFile:
    # With a buffer and no read-ahead, even one huge row group is read a page at a time.
    return pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)


@contextmanager
def _explain_read_errors(path: Path, where: Callable[[], str] = str) -> Iterator[None]:
    """Turn a failure to read the file into an error with a remedy. `where` words how far the reading got."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise UnreadableError(
            f"A worker cannot open {quoted(path, 200)}. Every worker needs to read the files at this same path."
        ) from error
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(
            f"{quoted(path, 200)} cannot be read as Parquet{where()}: {quoted(error, 160)}. "
            "Save it again, or move it out of the folder."
        ) from error
