"""A folder of Parquet files as one table, though their columns differ in order and type."""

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
    """`kinds` has the types that each column is stored in. `index` and `keys` name the columns that label rows."""

    partitions: list[Partition]
    kinds: dict[str, set[pa.DataType]]
    index: set[str]
    keys: set[str]

    @classmethod
    def open(cls, files: Sequence[File], workers: Workers) -> Self:
        split = workers.map("Opening", lambda file: partitions_of(*file), files)
        filled = [each for file in split for each in file if each.rows] or split[0][:1]
        partitions = [replace(each, number=number) for number, each in enumerate(filled)]
        dataset = cls(partitions, {}, set(), {name for each in partitions for name in each.keys})
        for partition in dataset._varieties():
            known, header = dataset.header(), partition.header()
            for at, (own, column) in enumerate(zip(header.names, header.columns, strict=True)):
                with partition.blamed():
                    found = known.find(own)
                name = own if found is None else known.names[found]
                dataset.kinds.setdefault(name, set()).add(column.type)  # type: ignore[union-attr]
                if at in header.index:
                    dataset.index.add(name)
        return dataset

    @property
    def n_rows(self) -> int:
        return sum(len(each.rows) for each in self.partitions)

    def header(self) -> Table:
        """The columns, with no rows."""
        return Table.from_columns([()] * len(self.kinds), list(self.kinds))

    def named(self, names: Sequence[str]) -> list[str]:
        """The columns that a user means by these names."""
        header = self.header()
        return [header.names[at] for at in header.require(header.matching(names))]

    def require(self, names: Sequence[str]) -> None:
        """Refuse a file that lacks one of these columns."""
        for partition in self._varieties():
            with partition.blamed():
                partition.header().require(names)

    def schema(self, names: Sequence[str], *, labels: Collection[str] = ()) -> pa.Schema:
        """One type for each of these columns, which holds the cells of every file. `labels` lose no digit."""
        fields = {name: _common_type(self.kinds[name], is_label=name in labels) for name in names}
        return pa.schema(fields, {"pandas": write_json({"index_columns": sorted(self.index)})})

    def _varieties(self) -> list[Partition]:
        """The first partition with each set of columns."""
        first: dict[object, Partition] = {}
        for each in self.partitions:
            first.setdefault((tuple(each.stored), tuple(each.keys)), each)
        return list(first.values())


def _common_type(kinds: set[pa.DataType], *, is_label: bool) -> pa.DataType:
    kinds = kinds - {pa.null()} or kinds
    if len(kinds) == 1:
        return next(iter(kinds))
    if all(map(pa.types.is_integer, kinds)) and pa.uint64() not in kinds:
        return pa.int64()
    if all(map(is_numeric, kinds)):
        return pa.large_string() if is_label else pa.float64()
    try:
        schemas = [pa.schema({"": kind}) for kind in sorted(kinds, key=str)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.large_string()
