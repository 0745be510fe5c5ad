"""Treat a folder of Parquet files as one table, though their columns differ in order and type."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from app.cluster.listing import File
from app.cluster.partitions import Partition, partitions_of
from app.cluster.workers import Workers
from mahal.tables import Table, is_numeric, write_json


@dataclass(frozen=True)
class Dataset:
    """The partitions of all files, and what is known of their columns.

    `types` maps each column to the Arrow types that the files store it in. `index` names the columns that pandas saved
    as a row index, and `keys` those that come from the names of folders.
    """

    partitions: list[Partition]
    types: dict[str, set[pa.DataType]]
    index: set[str]
    keys: set[str]

    @classmethod
    def open(cls, files: Sequence[File], workers: Workers) -> Self:
        """Read the files' footers on the workers, split the files into partitions, and match their columns."""
        by_file = workers.map("Opening", lambda file: partitions_of(*file), files)
        partitions = [each for of_file in by_file for each in of_file if each.rows]
        if not partitions:
            partitions = by_file[0][:1]  # An empty partition still has the columns.
        partitions = [replace(each, number=number) for number, each in enumerate(partitions)]
        keys = {name for each in partitions for name in each.keys}
        dataset = cls(partitions, types={}, index=set(), keys=keys)
        for partition in dataset._one_per_schema():
            known = dataset.header()
            header = partition.header()
            for at, (name_in_file, column) in enumerate(zip(header.names, header.columns, strict=True)):
                with partition.locate_errors():
                    found = known.find(name_in_file)
                name = name_in_file if found is None else known.names[found]
                dataset.types.setdefault(name, set()).add(column.type)  # type: ignore[union-attr]
                if at in header.index:
                    dataset.index.add(name)
        return dataset

    @property
    def n_rows(self) -> int:
        return sum(len(each.rows) for each in self.partitions)

    def header(self) -> Table:
        """Return a table with all the columns and no rows."""
        return Table.from_columns([()] * len(self.types), list(self.types))

    def named(self, names: Sequence[str]) -> list[str]:
        """Return the names of the columns that a user's names or patterns match."""
        header = self.header()
        return [header.names[at] for at in header.require(header.matching(names))]

    def require(self, names: Sequence[str]) -> None:
        """Refuse a file that lacks one of these columns."""
        for partition in self._one_per_schema():
            with partition.locate_errors():
                partition.header().require(names)

    def schema(self, names: Sequence[str], *, labels: Collection[str] = ()) -> pa.Schema:
        """Choose for each column one type that holds the cells of every file. The `labels` lose no digit."""
        fields = {name: _common_type(self.types[name], is_label=name in labels) for name in names}
        return pa.schema(fields, {"pandas": write_json({"index_columns": sorted(self.index)})})

    def _one_per_schema(self) -> list[Partition]:
        """Return the first partition with each distinct set of columns."""
        first: dict[object, Partition] = {}
        for each in self.partitions:
            first.setdefault((tuple(each.stored), tuple(each.keys)), each)
        return list(first.values())


def _common_type(types: set[pa.DataType], *, is_label: bool) -> pa.DataType:
    """Return a type that all these can be cast to. Labels of mixed numeric types become text, not floats."""
    types = (types - {pa.null()}) or types
    if len(types) == 1:
        return next(iter(types))
    if all(map(pa.types.is_integer, types)) and pa.uint64() not in types:
        return pa.int64()
    if all(map(is_numeric, types)):
        return pa.large_string() if is_label else pa.float64()
    try:
        schemas = [pa.schema({"": each}) for each in sorted(types, key=str)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.large_string()
