"""Keep the cache of models in step with the database, and answer from whichever of the two can."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from sqlalchemy import Connection

from app.registry import aliases, changes, pages, rows, schema, sqlite
from app.registry.budget import Budget
from app.registry.cache import M, ModelCache, Stored
from app.registry.changes import Changes, Position
from app.registry.conditions import Expected
from app.registry.database import Database
from app.registry.pages import Page
from app.registry.rows import Build
from app.registry.sqlite import FileState
from app.registry.streams import NO_LIMITS, EpisodeReader, StreamLimits, Streams, find_episodes
from app.registry.timing import DEFAULT_TIMING, Timing
from mahal.errors import StorageError

T = TypeVar("T")


_log = logging.getLogger(__name__)


class Registry(Generic[M]):
    """A store of the versions of named models. Documents are opaque bytes, which `load` turns into models.

    So are the states of streams. In those of an older database, `episode_in` finds the open episodes.

    It is thread-safe. `peek`, `newest` and `healthy` suit an event loop; the other methods may block.
    """

    def __init__(
        self,
        url: str,
        load: Callable[[bytes], M],
        cache_bytes: int = 256 * 2**20,
        timing: Timing = DEFAULT_TIMING,
        stream_limits: StreamLimits = NO_LIMITS,
        episode_in: EpisodeReader = lambda _: None,
    ) -> None:
        self._timing = timing
        self._episode_in = episode_in
        self._budget = Budget(cache_bytes)
        self._cache = ModelCache(load, self._budget)
        self._database = Database(url, timing)
        self.streams = Streams(self._database, stream_limits)
        # The states of an SQLite file for which the cache is up to date.
        self._current_states: tuple[FileState, ...] = ()
        self._replacing_cache = threading.Lock()
        self._closed = threading.Event()
        try:
            self._upgrade()
            self._catch_up()
        except BaseException:
            self._database.close()
            raise
        self._poller = threading.Thread(target=self._poll, name="registry-poll", daemon=True)
        self._poller.start()

    @property
    def location(self) -> str:
        """Return where the models are kept, without any password."""
        return self._database.location

    @property
    def healthy(self) -> bool:
        """Return whether the last contact with the database worked."""
        return self._database.healthy

    def close(self) -> None:
        """Stop polling the database, and close it."""
        self._closed.set()
        self._poller.join()
        self._database.close()

    def peek(self, name: str, version: int | str | None = None) -> Stored[M] | None:
        """Return the version if the cache has it and is up to date. On None, call `get` in a thread."""
        watch = self._database.watch
        # Once catching up has failed, the cache is all there is.
        if watch and watch.state() not in self._current_states and self._database.readable:
            return None
        return self._cache.find(name, version)

    def get(self, name: str, version: int | str | None = None, *, fresh: bool = False) -> Stored[M]:
        """Return a version, by default the newest.

        With `fresh`, ask the database first, however recent the cache is.
        """
        stored = None if fresh else self.peek(name, version)
        if stored:
            return stored
        try:
            self._catch_up()
        except StorageError:
            stored = self._cache.find(name, version)
            if stored:
                return stored
            raise
        return self._cache.find(name, version) or self._fetch(name, version)

    def add(self, name: str, build: Build, *, expected: Expected = None, updates_kept: int | None = None) -> Stored[M]:
        """Store the next version durably. `build(version)` gives its document and its summary.

        `build` runs while all other writers wait, so it should do as little work as it can. With `updates_kept`,
        the same transaction deletes all but that many of the versions that updates made.
        """

        def add_and_prune(connection: Connection) -> tuple[int, bytes]:
            added = rows.add(connection, name, build, expected)
            if updates_kept:
                rows.prune_updates(connection, name, updates_kept)
            return added

        (version, document), cache, position = self._write(add_and_prune)
        if updates_kept:
            self._compact()
        return cache.keep(name, version, document, position)

    def delete(
        self, name: str, version: int | str | range | None = None, *, expected: Expected = None, force: bool = False
    ) -> None:
        """Delete a version or a range of them, by default the whole model, which needs `force` if it has an alias."""
        self._write(lambda connection: rows.remove(connection, name, version, expected, force))
        self._compact()

    def move_alias(self, name: str, alias: str, version: int | str, *, expected: Expected = None) -> int:
        """Point an alias at a version, and return its number. `expected` applies to the alias's present version."""
        number, _, _ = self._write(lambda connection: aliases.move(connection, name, alias, version, expected))
        return number

    def delete_alias(self, name: str, alias: str, *, expected: Expected = None) -> None:
        """Delete an alias. `expected` applies to the version that it points at."""
        self._write(lambda connection: aliases.remove(connection, name, alias, expected))

    def aliases(self, name: str) -> dict[str, int]:
        """Return a model's aliases, each with the version that it points at."""
        with self._database.reading() as connection:
            return aliases.of_model(connection, name)

    def list_models(self, limit: int, cursor: str | None = None) -> Page:
        """List the summary of each model's newest version, in the byte order of the names."""
        with self._database.reading() as connection:
            return pages.of_models(connection, limit, cursor)

    def list_versions(self, name: str, limit: int, cursor: str | None = None) -> Page:
        """List the summaries of a model's versions, oldest first."""
        with self._database.reading() as connection:
            rows.newest(connection, name)  # Raises if there is no such model.
            return pages.of_versions(connection, name, limit, cursor)

    def versions(self, name: str) -> list[int]:
        """Return the numbers of a model's versions, oldest first."""
        with self._database.reading() as connection:
            return rows.numbers(connection, name)

    def newest(self, *, fresh: bool = False) -> dict[str, int]:
        """Return each model's newest version number from the cache. `fresh` tries the database first, and may block."""
        if fresh:
            with suppress(StorageError):
                self._catch_up()
        return self._cache.newest()

    def _compact(self) -> None:
        """Shrink an SQLite file, if deletes have left much of it free."""
        if self._database.watch:
            sqlite.compact(self._database.location)

    def _upgrade(self) -> None:
        with self._database.writing() as connection:
            if schema.upgrade(connection) < schema.FIRST_WITH_EPISODES:
                find_episodes(connection, self._episode_in)

    def _tidy(self) -> None:
        """Upgrade a database that was restored in an older format, and delete the expired streams."""
        with self._database.reading() as connection:
            is_old = schema.format_of(connection) < schema.FORMAT  # An earlier release's backup was restored.
        if is_old:
            self._upgrade()
        self.streams.delete_expired()

    def _write(self, change: Callable[[Connection], T]) -> tuple[T, ModelCache[M], Position]:
        """Make a change in one transaction, and then apply it to the cache.

        Return the change's result, the cache, and the write's position in the log. Readers go on using the cache
        meanwhile, as the write is not yet acknowledged.
        """
        try:
            with self._database.writing() as connection:
                # Stamp the file even if this process cannot read its state, as others may.
                stamp = sqlite.stamp(connection) if self._database.watch else 0
                before = self._file_state()
                if before:
                    if before not in self._current_states:
                        self._apply(*self._read_changes(connection))
                    # The cache counts as current both before and after the commit, so readers need not wait for it.
                    self._current_states = before, before._replace(stamp=stamp)
                result = change(connection)
                cache, latest = self._read_changes(connection)
                changes.forget_up_to(connection, latest.position.revision - self._timing.logged_writes)
        except BaseException:
            self._current_states = self._current_states[:1]  # If it was committed after all, the cache lacks it.
            raise
        return result, self._apply(cache, latest), latest.position

    def _file_state(self) -> FileState | None:
        """Return the state of the SQLite file, if there is one.

        It is exact within a transaction, when nobody else commits.
        """
        watch = self._database.watch
        if not watch:
            return None
        watch.follow()
        return watch.state()

    def _fetch(self, name: str, version: int | str | None) -> Stored[M]:
        """Read a version that the cache lacks from the database, and cache it."""
        with self._database.reading() as connection:
            cache, latest = self._read_changes(connection)
            number, document = rows.find(connection, name, version)
        return self._apply(cache, latest).keep(name, number, document, latest.position)

    def _poll(self) -> None:
        """Catch up with the database at intervals until the registry is closed, and log each outage once."""
        is_unreachable = False
        while not self._closed.wait(self._timing.poll_seconds):
            try:
                self._catch_up()
                self._tidy()
            except StorageError as error:
                if not is_unreachable:
                    _log.warning("Serving models from memory alone. %s", error)
                is_unreachable = True
            else:
                if is_unreachable:
                    _log.info("The database at %s is back.", self.location)
                is_unreachable = False

    def _catch_up(self) -> None:
        """Read the writes that the cache has missed, and apply them."""
        before = self._file_state()
        with self._database.reading() as connection:
            state = self._file_state()
            cache, latest = self._read_changes(connection)
        self._apply(cache, latest)
        # If another file was moved into place meanwhile, it is not known which of them was read.
        if state and before and state.inode == before.inode and state not in self._current_states:
            self._current_states = (state,)

    def _read_changes(self, connection: Connection) -> tuple[ModelCache[M], Changes]:
        """Return the cache and the changes that it lacks. Apply them only once the transaction has ended."""
        cache = self._cache
        return cache, changes.read(connection, cache.position, self._budget)

    def _apply(self, cache: ModelCache[M], latest: Changes) -> ModelCache[M]:
        """Apply the changes to the cache, or for a reload to a new one, and return the cache that has them."""
        if not latest.is_reload:
            cache.apply(latest)
            return cache
        fresh = ModelCache(cache.load, self._budget)
        fresh.apply(latest)
        with self._replacing_cache:
            # Several threads may reload at once; the one that read last wins.
            current = self._cache
            if current is cache or (current.position and current.position < latest.position):
                self._cache = fresh
        return fresh
