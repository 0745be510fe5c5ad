"""Open the database that a URL names, run transactions on it, and turn the drivers' failures into `StorageError`."""

import sqlite3
import threading
from _thread import LockType
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from app.registry import sqlite
from app.registry.timing import DEFAULT_TIMING, Timing
from mahal.errors import InvalidOptionError, StorageError

_Queue = LockType | threading.Semaphore

_QUEUE_SECONDS = 5.0

# The URL is not repeated, since a password could be anywhere in a malformed one.
_BAD_URL = (
    "The database URL is not understood. Use memory, sqlite:///relative.db, sqlite:////absolute.db or "
    "postgresql://user:password@host:5432/name, with any @, / or % in the password written as %40, %2F or %25."
)


class Database:
    """An SQLite file, an SQLite database in memory, or a PostgreSQL database.

    `location` names it without its password. `watch` notices other processes' commits, and is None except for an SQLite
    file.
    """

    def __init__(self, url: str, timing: Timing = DEFAULT_TIMING) -> None:
        self._timing = timing
        self.healthy = True  # the last transaction worked
        self.readable = True  # the last reading one did
        self.watch: sqlite.CommitWatch | None = None
        # Writers queue apart, so that they never hold up readers. SQLite's readers also go one at a time:
        # a process has one lock on the file, and overlapping readers would never give it up to a writer.
        self._writers: _Queue = threading.Lock()
        self._readers: _Queue = threading.Lock()
        self._begin = sqlite.begin
        if url == "memory":
            self.location = url
            self._engine = sqlite.memory_engine()
            self._readers = self._writers  # there is only one connection
            return
        scheme = url.partition("://")[0]
        if "\0" in url or scheme not in {"sqlite", "postgres", "postgresql", "postgresql+psycopg"}:
            raise InvalidOptionError(_BAD_URL)
        try:
            if scheme == "sqlite":
                self._use_sqlite(make_url(url))
            else:
                self._use_postgres(url)
        except (ArgumentError, ValueError):
            raise InvalidOptionError(_BAD_URL) from None

    def _use_sqlite(self, url: URL) -> None:
        if url.host or url.query or not url.database or url.database == ":memory:":
            raise InvalidOptionError(_BAD_URL)
        path = Path(url.database).expanduser().resolve()
        self.location = str(path)
        self._engine = sqlite.file_engine(path)
        self.watch = sqlite.CommitWatch(path)

    def _use_postgres(self, text: str) -> None:
        try:
            from app.registry import postgres
        except ImportError:
            raise StorageError(
                "PostgreSQL needs the psycopg driver, which is not installed. "
                "Install the postgres extra, in a clone: pip install '.[postgres]'."
            ) from None
        url = postgres.parse(text)
        hosts = {name: url.query[name] for name in ("host", "port") if name in url.query}
        self.location = unquote(
            str(URL.create("postgresql", url.username, None, url.host, url.port, url.database, hosts))
        )
        self._begin = postgres.begin
        self._readers = threading.Semaphore(postgres.CONNECTIONS - 1)
        self._engine = postgres.engine(url, self._timing.silence_seconds)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Run a transaction that sees one state of the database."""
        with self._turn(self._readers):
            # Once a wait has failed, those queueing behind it need not repeat it.
            wait = self._timing.read_seconds if self.readable else 0.01
            try:
                with self._transaction(write=False, wait=wait) as connection:
                    yield connection
            except StorageError:
                self.readable = False
                raise
            self.readable = True

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Run a transaction with no other writer in any process. It is durable once the block is left."""
        with self._turn(self._writers), self._transaction(write=True, wait=self._timing.write_seconds) as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()
        if self.watch:
            self.watch.close()

    @contextmanager
    def _turn(self, queue: _Queue) -> Iterator[None]:
        """Wait for a turn among this process's readers or writers, and raise if that takes too long."""
        if not queue.acquire(timeout=_QUEUE_SECONDS):
            raise self._unusable("too many requests are waiting for it")
        try:
            yield
        finally:
            queue.release()

    @contextmanager
    def _transaction(self, *, write: bool, wait: float) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                self._begin(connection, write=write, wait=wait)
                yield connection
        except (SQLAlchemyError, sqlite3.Error) as error:
            self.healthy = False
            raise self._unusable(_cause(error)) from None  # the original holds SQL and documents
        self.healthy = True

    def _unusable(self, cause: str) -> StorageError:
        return StorageError(
            f"The database at {self.location} cannot be used: {cause}. "
            "Check that it is the right one, can be reached and written, and has free space; then try again."
        )


def _cause(error: SQLAlchemyError | sqlite3.Error) -> str:
    """Return the reason for a driver's error, without the SQL."""
    # A driver's first line is the reason; later lines quote the statement and its values.
    original = error.orig if isinstance(error, DBAPIError) else error
    return str(original).partition("\n")[0].rstrip(".")
