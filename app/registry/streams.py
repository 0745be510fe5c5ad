"""Store the states of streams, which are opaque bytes. They are never cached, as any process may advance one."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, insert, select, tuple_, update

from app.registry import pages, rows, schema
from app.registry.database import Database
from app.registry.pages import Page
from app.registry.schema import MAX_NAME_LENGTH, WITH_EPISODES, episodes, is_storable, streams, versions
from mahal.errors import InvalidOptionError, TooLargeError, quoted


@dataclass(frozen=True)
class StreamLimits:
    """Limits on the number of streams, on the `size` of a state in bytes, and on how long one may go unused."""

    in_all: float = math.inf
    per_model: float = math.inf
    size: float = math.inf
    expiry_seconds: float = math.inf


NO_LIMITS = StreamLimits()
# So many streams are read in one transaction, which keeps the batches of others waiting for a few milliseconds.
STATUSES_AT_ONCE = 500
# From a stream's state to its open episode as JSON, if it has one.
EpisodeReader = Callable[[bytes], str | None]


class StreamStatus(NamedTuple):
    """Tells of a model's stream when its last batch came, in Unix time, and whether it has an open episode."""

    model: str
    name: str
    used_at: float
    is_in_episode: bool


class Streams:
    """A store of each stream's state, by model and name. It is thread-safe, and every method may block."""

    def __init__(self, database: Database, limits: StreamLimits) -> None:
        self._database = database
        self._limits = limits

    def read(self, model: str, name: str) -> bytes | None:
        """Return a stream's state, or None if it has not begun or has expired."""
        with self._database.reading() as connection:
            state: bytes | None = connection.scalar(
                select(streams.c.state).where(_named(model, name), ~self._expired())
            )
        return state

    def swap(
        self, model: str, version: int, name: str, old: bytes | None, new: bytes, episode: str | None = None
    ) -> bool:
        """Replace the state `old` with `new` and its open `episode` durably, and return whether that was done.

        It is not done if the state is no longer `old`, or if the `version` that made the new one has been deleted.
        """
        if len(new) > self._limits.size:
            raise TooLargeError(
                f"Stream {quoted(name)} would hold {len(new):,} bytes, over the limit of {self._limits.size:,}. "
                "Spread the groups over several streams, try other versions under another stream's name, "
                "or raise MAHAL_MAX_STREAM_BYTES."
            )
        which = _named(model, name)
        values = {"state": new, "used_at": time.time()}
        with self._database.writing() as connection:
            schema.check_format(connection)
            # Numbers are never reused, so this also keeps a deleted model's rows from a new one of its name.
            if not connection.scalar(select(exists().where(versions.c.name == model, versions.c.version == version))):
                return False
            if old is None:
                _delete(connection, self._expired())
                if connection.scalar(select(exists().where(which))):
                    return False
                self._require_room(connection, model)
                connection.execute(insert(streams).values(model=model, name=name, **values))
            elif not connection.execute(update(streams).where(which, streams.c.state == old).values(values)).rowcount:
                return False
            _set_episode(connection, model, name, episode)
            return True

    def reset(self, model: str, name: str) -> None:
        """Delete a stream's state. Raise if there is no such model."""
        with self._database.writing() as connection:
            rows.newest(connection, model)
            _delete(connection, _named(model, name))

    def list(self, model: str, limit: int, cursor: str | None = None) -> Page:
        """List each stream's name, last use, size and open episode, in the byte order of the names."""
        with self._database.reading() as connection:
            rows.newest(connection, model)
            return pages.of_streams(connection, and_(streams.c.model == model, ~self._expired()), limit, cursor)

    def statuses(self, most: int) -> Iterator[StreamStatus]:
        """Yield the statuses of up to `most` streams of all models, in the order of their names."""
        key = streams.c.model, streams.c.name
        query = select(*key, streams.c.used_at, episodes.c.name.is_not(None)).select_from(WITH_EPISODES).order_by(*key)
        last = "", ""
        for n_read in range(0, most, STATUSES_AT_ONCE):
            later = query.where(tuple_(*key) > last).limit(min(STATUSES_AT_ONCE, most - n_read))
            with self._database.reading() as connection:
                found = list(starmap(StreamStatus, connection.execute(later)))
            if not found:
                return
            yield from found
            last = found[-1].model, found[-1].name

    def delete_expired(self) -> None:
        """Delete the expired streams. It looks for them first, so that an idle service takes no write lock."""
        with self._database.reading() as connection:
            has_expired = connection.scalar(select(exists().where(self._expired())))
        if has_expired:
            with self._database.writing() as connection:
                _delete(connection, self._expired())

    def _expired(self) -> ColumnElement[bool]:
        return streams.c.used_at < time.time() - self._limits.expiry_seconds

    def _require_room(self, connection: Connection, model: str) -> None:
        """Raise if one more stream would pass the model's limit or the service's."""
        counts = select(func.count().filter(streams.c.model == model), func.count()).select_from(streams)
        own, in_all = connection.execute(counts).one()
        for count, most, holder, setting in (
            (own, self._limits.per_model, f"Model {quoted(model)}", "MAHAL_MAX_STREAMS_PER_MODEL"),
            (in_all, self._limits.in_all, "The service", "MAHAL_MAX_STREAMS"),
        ):
            if count >= most:
                raise TooLargeError(
                    f"{holder} has reached its limit of {most:,} streams. "
                    f"Delete those that are no longer used, or raise {setting}."
                )


def find_episodes(connection: Connection, episode_in: EpisodeReader) -> None:
    """Fill the table of episodes from the states of a database that had none, one state at a time."""
    connection.execute(delete(episodes))  # An older backup may have been restored beside it.
    for model, name in connection.execute(select(streams.c.model, streams.c.name)).all():
        state = connection.execute(select(streams.c.state).where(_named(model, name))).scalar_one()
        _set_episode(connection, model, name, episode_in(state))


def _set_episode(connection: Connection, model: str, name: str, episode: str | None) -> None:
    connection.execute(delete(episodes).where(episodes.c.model == model, episodes.c.name == name))
    if episode is not None:
        connection.execute(insert(episodes).values(model=model, name=name, episode=episode))


def _delete(connection: Connection, which: ColumnElement[bool]) -> None:
    """Delete the streams that meet a condition, with their episodes."""
    keys = select(streams.c.model, streams.c.name).where(which)
    connection.execute(delete(episodes).where(tuple_(episodes.c.model, episodes.c.name).in_(keys)))
    connection.execute(delete(streams).where(which))


def _named(model: str, name: str) -> ColumnElement[bool]:
    """Return the SQL condition that selects one stream. Raise if its names cannot be stored."""
    if not (is_storable(model) and is_storable(name)):
        raise InvalidOptionError(
            f"The stream {quoted(name)} of {quoted(model)} cannot be stored. "
            f"Use names of 1 to {MAX_NAME_LENGTH} printable characters."
        )
    return and_(streams.c.model == model, streams.c.name == name)
