"""Passes over the features of every partition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa

from app.cluster.partitions import Partition
from app.cluster.sampling import draw
from app.cluster.survey import unscreened, values_of
from app.cluster.workers import Workers
from mahal.fitting.sources import Bounds, Floats, Moments, ReadSettings, Summary, complete_rows


@dataclass(frozen=True)
class Passes:
    """Tasks are closures over locals alone, as `self` holds the connection and cannot travel."""

    workers: Workers
    partitions: list[Partition]
    schema: pa.Schema
    read_settings: ReadSettings

    def complete(self, known: Sequence[Moments | None]) -> list[Moments]:
        """For each partition, the moments of its complete rows. Only those that are not `known` are read."""
        return [each for (each,) in self._summaries("Reading again", lambda rows: [unscreened(rows)], known)]

    def usable(self, complete: Sequence[Moments], bounds: Bounds) -> Moments:
        """The moments of all usable rows. Only partitions that may hold a fill value are read."""
        known = [each if bounds.contains_all(each) else None for each in complete]
        return _added(self._summaries("Screening", lambda rows: [Moments.of(rows, bounds.contains(rows))], known))[0]

    def total(self, bounds: Bounds, name: str, summary: Summary) -> list[Moments]:
        """The sum of a summary of the usable rows."""

        def screened(rows: Floats) -> Sequence[Moments]:
            usable = bounds.contains(rows)
            return summary(rows if usable.all() else rows[usable])

        return _added(self._summaries(name, screened, [None] * len(self.partitions)))

    def sample(self, share: float) -> Floats:
        """This share of the complete rows."""
        values = partial(values_of, schema=self.schema, read_settings=self.read_settings)

        def task(partition: Partition) -> Floats:
            batches = ((first, rows[complete_rows(rows)]) for first, rows in values(partition))
            return np.vstack([rows[draw(len(rows), share, partition, first)] for first, rows in batches])

        return np.vstack(self.workers.map("Sampling", task, self.partitions))

    def _summaries(self, name: str, summary: Summary, known: Sequence[Moments | None]) -> list[list[Moments]]:
        values = partial(values_of, schema=self.schema, read_settings=self.read_settings)
        unknown = [partition for partition, moments in zip(self.partitions, known, strict=True) if moments is None]
        read = iter(self.workers.map(name, lambda each: _added(summary(rows) for _, rows in values(each)), unknown))
        return [next(read) if moments is None else [moments] for moments in known]


def _added(summaries: Iterable[Sequence[Moments]]) -> list[Moments]:
    return list(reduce(lambda sums, summary: list(map(add, sums, summary)), summaries))
