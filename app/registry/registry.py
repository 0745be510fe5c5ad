"""The registry: keeps memory in step with the database, and answers from whichever can."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from sqlalchemy import Connection

from app.registry import aliases, changes, pages, rows, schema, sqlite
from app.registry.budget import Budget
from app.registry.changes import Changes, Position
from app.registry.conditions import Expected
from app.registry.database import Database
from app.registry.memory import M, Memory, Stored
from app.registry.pages import Page
from app.registry.rows import Build
from app.registry.sqlite import Mark
from app.registry.streams import NO_LIMITS, StreamLimits, Streams
from app.registry.timing import DEFAULT_TIMING, Timing
from mahal.errors import StorageError

T = TypeVar("T")


_log = logging.getLogger(__name__)


class Registry(Generic[M]):
    """Versions of named models. Documents are opaque bytes, which `load` turns into models.

    Thread-safe. `peek`, `newest` and `healthy` suit an event loop; the other methods may block.
    """

    def __init__(
        self,
        url: str,
        load: Callable[[bytes], M],
        cache_bytes: int = 256 * 2**20,
        timing: Timing = DEFAULT_TIMING,
        stream_limits: StreamLimits = NO_LIMITS,
    ) -> None:
        self._timing = timing
        self._budget = Budget(cache_bytes)
        self._memory = Memory(load, self._budget)
        self._database = Database(url, timing)
        self.streams = Streams(self._database, stream_limits)
        # The states of an SQLite file for which memory is up to date.
        self._seen: tuple[Mark, ...] = ()
        self._replacing_memory = threading.Lock()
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
        """Where the models are kept, fit to print."""
        return self._database.location

    @property
    def healthy(self) -> bool:
        """Whether the last contact with the database worked."""
        return self._database.healthy

    def close(self) -> None:
        self._closed.set()
        self._poller.join()
        self._database.close()

    def peek(self, name: str, version: int | str | None = None) -> Stored[M] | None:
        """The version if memory has it and is up to date. None means: call `get`, in a thread."""
        watch = self._database.watch
        # Once catching up has failed, memory is all there is.
        if watch and watch.mark() not in self._seen and self._database.readable:
            return None
        return self._memory.find(name, version)

    def get(self, name: str, version: int | str | None = None, *, fresh: bool = False) -> Stored[M]:
        """A version, by default the newest. `fresh` asks the database first, however recent memory is."""
        if not fresh and (stored := self.peek(name, version)):
            return stored
        try:
            self._catch_up()
        except StorageError:
            if stored := self._memory.find(name, version):
                return stored
            raise
        return self._memory.find(name, version) or self._fetch(name, version)

    def add(self, name: str, build: Build, *, expected: Expected = None, updates_kept: int | None = None) -> Stored[M]:
        """Store the next version durably. `build(version)` gives its document and its summary.

        `build` runs while all other writers wait, so it should only put the finishing touches. With `updates_kept`,
        older versions go in the same transaction, if their summaries say that an update made them.
        """

        def add_and_prune(connection: Connection) -> tuple[int, bytes]:
            added = rows.add(connection, name, build, expected)
            if updates_kept:
                rows.prune_updates(connection, name, updates_kept)
            return added

        (version, document), memory, position = self._write(add_and_prune)
        if updates_kept:
            self._give_space_back()
        return memory.keep(name, version, document, position)

    def delete(
        self, name: str, version: int | str | range | None = None, *, expected: Expected = None, force: bool = False
    ) -> None:
        """Delete a version or a range of them, by default the whole model, which needs `force` if it has an alias."""
        self._write(lambda to: rows.remove(to, name, version, expected, force))
        self._give_space_back()

    def move_alias(self, name: str, alias: str, version: int | str, *, expected: Expected = None) -> int:
        """`expected` is of the version that the alias has now."""
        return self._write(lambda to: aliases.move(to, name, alias, version, expected))[0]

    def delete_alias(self, name: str, alias: str, *, expected: Expected = None) -> None:
        self._write(lambda to: aliases.remove(to, name, alias, expected))

    def aliases(self, name: str) -> dict[str, int]:
        with self._database.reading() as connection:
            return aliases.of_model(connection, name)

    def list_models(self, limit: int, cursor: str | None = None) -> Page:
        """The summary of each model's newest version, in the byte order of the names."""
        with self._database.reading() as connection:
            return pages.of_models(connection, limit, cursor)

    def list_versions(self, name: str, limit: int, cursor: str | None = None) -> Page:
        """The summaries of a model's versions, oldest first."""
        with self._database.reading() as connection:
            rows.newest(connection, name)
            return pages.of_versions(connection, name, limit, cursor)

    def versions(self, name: str) -> list[int]:
        with self._database.reading() as connection:
            return rows.numbers(connection, name)

    def newest(self, *, fresh: bool = False) -> dict[str, int]:
        """Every model's newest version, as of the last catch-up. `fresh` tries one first, and may block."""
        if fresh:
            with suppress(StorageError):
                self._catch_up()
        return self._memory.newest()

    def _give_space_back(self) -> None:
        if self._database.watch:
            sqlite.compact(self._database.location)

    def _upgrade(self) -> None:
        with self._database.writing() as connection:
            schema.upgrade(connection)

    def _tidy(self) -> None:
        with self._database.reading() as connection:
            is_old = schema.format_of(connection) < schema.FORMAT  # An earlier release's backup was restored.
        if is_old:
            self._upgrade()
        self.streams.delete_expired()

    def _write(self, change: Callable[[Connection], T]) -> tuple[T, Memory[M], Position]:
        """Make a change and take it into memory. Readers go on meanwhile, as it is not yet acknowledged."""
        try:
            with self._database.writing() as connection:
                # Also where this process cannot watch the file, as others may.
                stamp = sqlite.stamp(connection) if self._database.watch else 0
                if before := self._mark():
                    if before not in self._seen:
                        self._apply(*self._read_changes(connection))
                    self._seen = before, before._replace(stamp=stamp)
                result = change(connection)
                memory, latest = self._read_changes(connection)
                changes.forget_up_to(connection, latest.position.revision - self._timing.logged_writes)
        except BaseException:
            self._seen = self._seen[:1]  # If it was committed after all, memory lacks it.
            raise
        return result, self._apply(memory, latest), latest.position

    def _mark(self) -> Mark | None:
        """Exact within a transaction, when nobody else can commit."""
        if not (watch := self._database.watch):
            return None
        watch.follow()
        return watch.mark()

    def _fetch(self, name: str, version: int | str | None) -> Stored[M]:
        with self._database.reading() as connection:
            memory, latest = self._read_changes(connection)
            number, document = rows.find(connection, name, version)
        return self._apply(memory, latest).keep(name, number, document, latest.position)

    def _poll(self) -> None:
        cut_off = False
        while not self._closed.wait(self._timing.poll_seconds):
            try:
                self._catch_up()
                self._tidy()
            except StorageError as error:
                if not cut_off:
                    _log.warning("Serving models from memory alone. %s", error)
                cut_off = True
            else:
                if cut_off:
                    _log.info("The database at %s is back.", self.location)
                cut_off = False

    def _catch_up(self) -> None:
        before = self._mark()
        with self._database.reading() as connection:
            mark = self._mark()
            memory, latest = self._read_changes(connection)
        self._apply(memory, latest)
        # If another file was moved into place meanwhile, it is not known which of them was read.
        if mark and before and mark.inode == before.inode and mark not in self._seen:
            self._seen = (mark,)

    def _read_changes(self, connection: Connection) -> tuple[Memory[M], Changes]:
        """The changes, and the memory that they continue. Absorb them only once the transaction has ended."""
        memory = self._memory
        return memory, changes.read(connection, memory.position, self._budget)

    def _apply(self, memory: Memory[M], latest: Changes) -> Memory[M]:
        if not latest.is_reload:
            memory.apply(latest)
            return memory
        fresh = Memory(memory.load, self._budget)
        fresh.apply(latest)
        with self._replacing_memory:
            # Several threads may reload at once; the one that read last wins.
            current = self._memory
            if current is memory or (current.position and current.position < latest.position):
                self._memory = fresh
        return fresh
