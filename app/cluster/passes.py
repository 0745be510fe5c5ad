"""Read the features of every partition on the workers, to sum their moments or to draw a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa

from app.cluster.partitions import Partition
from app.cluster.sampling import draw
from app.cluster.survey import complete_moments, feature_batches
from app.cluster.workers import Workers
from mahal.fitting.sources import Bounds, Floats, Moments, ReadSettings, Summary, complete_rows


@dataclass(frozen=True)
class Passes:
    """The passes that a fit can make over a dataset. Each sees the rows as (n, p) batches of features.

    Tasks must not refer to `self`, which holds the connection and cannot be sent to a worker.
    """

    workers: Workers
    partitions: list[Partition]
    schema: pa.Schema
    read_settings: ReadSettings

    def complete(self, known: Sequence[Moments | None]) -> list[Moments]:
        """Return the moments of each partition's complete rows. Read a partition only if they are not `known`."""
        summaries = self._summaries("Reading again", lambda rows: [complete_moments(rows)], known)
        return [moments for (moments,) in summaries]

    def usable(self, complete: Sequence[Moments], bounds: Bounds) -> Moments:
        """Return the moments of all rows within the bounds. Read only the partitions that may hold a fill value."""
        known = [each if bounds.contains_all(each) else None for each in complete]
        summaries = self._summaries("Screening", lambda rows: [Moments.of(rows, bounds.contains(rows))], known)
        return _sum_summaries(summaries)[0]

    def total(self, bounds: Bounds, name: str, summary: Summary) -> list[Moments]:
        """Apply `summary` to the rows within the bounds, batch by batch, and return the sum of its results."""

        def screened(rows: Floats) -> Sequence[Moments]:
            usable = bounds.contains(rows)
            return summary(rows if usable.all() else rows[usable])

        return _sum_summaries(self._summaries(name, screened, [None] * len(self.partitions)))

    def sample(self, share: float) -> Floats:
        """Draw this share of the complete rows, as an (n, p) array."""
        values = partial(feature_batches, schema=self.schema, read_settings=self.read_settings)

        def task(partition: Partition) -> Floats:
            batches = ((first, rows[complete_rows(rows)]) for first, rows in values(partition))
            return np.vstack([rows[draw(len(rows), share, partition, first)] for first, rows in batches])

        return np.vstack(self.workers.map("Sampling", task, self.partitions))

    def _summaries(self, name: str, summary: Summary, known: Sequence[Moments | None]) -> list[list[Moments]]:
        """Return each partition's summary, which is its `known` moments or else the sum over its batches."""
        values = partial(feature_batches, schema=self.schema, read_settings=self.read_settings)
        unknown = [partition for partition, moments in zip(self.partitions, known, strict=True) if moments is None]

        def task(partition: Partition) -> list[Moments]:
            return _sum_summaries(summary(rows) for _, rows in values(partition))

        read = iter(self.workers.map(name, task, unknown))
        return [next(read) if moments is None else [moments] for moments in known]


def _sum_summaries(summaries: Iterable[Sequence[Moments]]) -> list[Moments]:
    """Add up lists of moments, position by position."""
    return list(reduce(lambda sums, summary: list(map(add, sums, summary)), summaries))
