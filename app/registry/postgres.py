"""What is particular to PostgreSQL: its locks, and never waiting long for the server."""

import time
from collections.abc import Generator
from functools import partial
from typing import Any, TypeVar

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event

T = TypeVar("T")

CONNECTIONS = 8
_LONGEST_LOCK_WAIT = 3.0  # or the wait would be taken for silence
# Without a client encoding, psycopg gives bytes for the text of a SQL_ASCII database.
_DEFAULTS = {"connect_timeout": "2", "tcp_user_timeout": "4000", "application_name": "mahal", "client_encoding": "utf8"}
_WRITE_LOCK = int.from_bytes(b"mahal")
_BEGIN_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_BEGIN_WRITE = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})"


def engine(url: URL, silence_seconds: float) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_DEFAULTS, **url.query})
    pooled = create_engine(url, pool_pre_ping=True, pool_size=CONNECTIONS)
    event.listen(pooled, "do_connect", partial(_connect, silence_seconds))
    return pooled


def begin(connection: Connection, *, write: bool, wait: float) -> None:
    """Start a transaction: readers see one snapshot, and writers take turns."""
    # Settings are local to the transaction, so that they also hold behind a connection pooler.
    # The idle timeout takes the write lock away from a replica that froze while holding it.
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{min(wait, _LONGEST_LOCK_WAIT)}s'; "
        "SET LOCAL idle_in_transaction_session_timeout = '10s'; "
        f"{_BEGIN_WRITE if write else _BEGIN_READ}"
    )


def _connect(
    silence_seconds: float, _dialect: object, _record: object, args: list[Any], options: dict[str, Any]
) -> object:
    # Prepared statements would not survive a connection pooler.
    connection = _ImpatientConnection.connect(*args, **options, prepare_threshold=None)
    connection.silence_seconds = silence_seconds
    return connection


class _ImpatientConnection(psycopg.Connection[Any]):
    """Hangs up on a silent server. TCP timeouts miss one that is frozen, since its kernel still answers."""

    silence_seconds: float

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._until_silence(gen), *args, **kwargs)

    def _until_silence(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted  # psycopg also wakes us ten times a second with nothing ready
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.silence_seconds:
                    self.close()
                    raise psycopg.OperationalError(f"no answer for {self.silence_seconds:.0f} seconds")
                wanted = exchange.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result
