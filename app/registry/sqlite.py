"""Handle what is particular to SQLite: its locks, and a cheap way to see other processes' writes of models."""

import io
import os
import random
import secrets
import sqlite3
import struct
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine

from mahal.errors import StorageError

# A plain BEGIN takes no lock until something is read.
_BEGIN_READ = "BEGIN; PRAGMA schema_version"
# EXTRA also syncs the removal of the rollback journal, which is the moment of commit.
# The commit waits for readers, and keeps new ones out meanwhile.
# secure_delete overwrites what is deleted, or a stream's rows would stay in the file's free pages.
_BEGIN_WRITE = (
    "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; "
    "BEGIN IMMEDIATE; PRAGMA busy_timeout = 5000"
)
# The file's header has its write version at byte 18, and its user_version at byte 60. Under a write-ahead log the
# header is not kept up (sqlite.org/fileformat.html).
_HEADER = struct.Struct(">18xB41xI")
_ROLLBACK_JOURNAL = 1
# A rewrite copies what is in use, so it waits until it frees as much. Until then, later writes fill the free pages.
_FREE_SHARE = 0.5
_FREE_BYTES = 2**18
_SIZE_PRAGMAS = "freelist_count", "page_count", "page_size"


class FileState(NamedTuple):
    """A state of the models in a file: which file it is, and the stamp that the last write of a model left."""

    inode: int
    stamp: int


def memory_engine() -> Engine:
    """Create an engine for a database in memory, which lives in its one connection."""
    return create_engine("sqlite://", creator=partial(_connect, ":memory:"), poolclass=StaticPool)


def file_engine(path: Path) -> Engine:
    """Create an engine that opens the file anew for each transaction."""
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


def stamp(connection: Connection) -> int:
    """Write a new stamp to the file's header, so that other processes notice this commit, and return it.

    Writes of streams leave no stamp, so they disturb no other score. The stamp is random, as a restored file would
    count the same numbers again.
    """
    number = secrets.randbits(31)
    connection.exec_driver_sql(f"PRAGMA user_version = {number}")
    return number


def compact(path: str) -> None:
    """Rewrite the file once much of it is free. If it is busy or the disk is full, a later delete tries again."""
    with suppress(sqlite3.Error), closing(_connect(path)) as driver:
        driver.execute("PRAGMA busy_timeout = 2000")
        n_free, n_pages, page_size = (driver.execute(f"PRAGMA {each}").fetchone()[0] for each in _SIZE_PRAGMAS)
        if n_free > max(_FREE_SHARE * n_pages, _FREE_BYTES / page_size):
            driver.execute("VACUUM")


def _header_of(file: io.FileIO) -> bytes:
    if sys.platform != "win32":  # One system call, where every score makes it.
        return os.pread(file.fileno(), _HEADER.size, 0)
    file.seek(0)
    return file.read(_HEADER.size)


class CommitWatch:
    """A reader of the file's header, which sees a new `stamp` in a microsecond and takes none of SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._file: io.FileIO | None = None
        self._inode = 0

    def state(self) -> FileState | None:
        """Return the file's state, or None if it is not open, is still empty, or uses a write-ahead log."""
        with self._lock:
            if self._file is None:
                return None
            header = _header_of(self._file)
            inode = self._inode
        if len(header) < _HEADER.size:
            return None
        write_version, number = _HEADER.unpack(header)
        return FileState(inode, number) if write_version == _ROLLBACK_JOURNAL else None

    def follow(self) -> None:
        """Watch the file that is at the path now, as a restore may have moved another there.

        Closing a file drops all of this process's locks on it, so one that is still in place stays open.
        """
        with suppress(OSError), self._lock:
            inode = self._path.stat().st_ino
            if inode != self._inode:
                old = self._file
                self._file = io.FileIO(self._path)
                self._inode = inode
                if old:
                    old.close()

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None
