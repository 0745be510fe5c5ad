"""What is particular to SQLite: its locks, and a cheap way to see other processes' commits."""

import os
import random
import sqlite3
import threading
import time
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine

from app.errors import StorageError

# A plain BEGIN takes no lock until something is read.
_BEGIN_READ = "BEGIN; PRAGMA schema_version"
# EXTRA also syncs the removal of the rollback journal, which is the moment of commit.
# The commit waits for readers, and keeps new ones out meanwhile.
_BEGIN_WRITE = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; BEGIN IMMEDIATE; PRAGMA busy_timeout = 5000"


def memory_engine() -> Engine:
    return create_engine("sqlite://", creator=partial(_connect, ":memory:"), poolclass=StaticPool)


def file_engine(path: Path) -> Engine:
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise StorageError(
            f"The database's folder {path.parent} is missing or not writable. "
            "Create it and let this user write to it, or choose another database."
        )
    # Opening is cheap, and a pooled connection would cling to a file that a restore has replaced.
    return create_engine("sqlite://", creator=partial(_connect, path), poolclass=NullPool)


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)


def begin(connection: Connection, *, write: bool, wait: float) -> None:
    """Start a transaction and take its lock, within `wait` seconds.

    SQLite's own waiting backs off to ten tries a second, which starves beside a busy writer.
    """
    driver = connection.connection.driver_connection
    assert driver is not None
    deadline = time.monotonic() + wait
    while True:
        try:
            driver.executescript(_BEGIN_WRITE if write else _BEGIN_READ)
            return
        except sqlite3.OperationalError as error:
            driver.rollback()
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
        time.sleep(random.uniform(0.001, 0.005))


class CommitWatch:
    """Tells in microseconds, and without waiting, whether anyone has committed to the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._openings = 0

    def mark(self) -> tuple[int, int] | None:
        """A value that changes with every commit, or None when it cannot be had right now."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if self._connection is None:
                return None
            return self._openings, self._connection.execute("PRAGMA data_version").fetchall()[0][0]
        except sqlite3.Error:
            return None
        finally:
            self._lock.release()

    def follow(self) -> None:
        """Watch the file that is at the path now, as a restore may have moved another there."""
        try:
            inode = self._path.stat().st_ino
            if inode != self._inode:
                self._switch_to(_connect(self._path), inode)
        except (OSError, sqlite3.Error):
            self.close()

    def close(self) -> None:
        self._switch_to(None, None)

    def _switch_to(self, connection: sqlite3.Connection | None, inode: int | None) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection, self._inode = connection, inode
            self._openings += 1
