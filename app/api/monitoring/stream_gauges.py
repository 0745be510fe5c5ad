"""Gives Prometheus the status of each stream. It comes from the database, so all workers and replicas agree."""

from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily

from app.registry import Registry, StreamStatus
from mahal import Model
from mahal.errors import StorageError

# As many as the service holds by default. At two series a stream, a scrape stays under 4 MB.
MOST_STREAMS = 10_000
_LABELS = "model", "stream"


class StreamGauges(NamedTuple):
    """A Prometheus collector of the streams' open episodes and latest batches."""

    statuses: list[StreamStatus]

    @classmethod
    def of(cls, registry: Registry[Model]) -> "StreamGauges":
        """Read the statuses. While the database is down there are none, and the other metrics must not wait for it."""
        try:
            return cls(list(registry.streams.statuses(MOST_STREAMS)) if registry.healthy else [])
        except StorageError:
            return cls([])

    def collect(self) -> Iterator[GaugeMetricFamily]:
        in_episode = GaugeMetricFamily("mahal_stream_in_episode", "1 while an episode is open.", labels=_LABELS)
        last_batch = GaugeMetricFamily(
            "mahal_stream_last_batch_timestamp_seconds", "When the stream's last batch came.", labels=_LABELS
        )
        for each in self.statuses:
            in_episode.add_metric([each.model, each.name], each.is_in_episode)
            last_batch.add_metric([each.model, each.name], each.used_at)
        yield from (in_episode, last_batch)
