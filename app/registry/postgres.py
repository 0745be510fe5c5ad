"""Handle what is particular to PostgreSQL: its URLs, its locks, and a server that stops answering."""

import re
import time
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url

T = TypeVar("T")

CONNECTIONS = 8
_LONGEST_LOCK_WAIT = 3.0  # or the wait would be taken for silence
# Without a client encoding, psycopg gives bytes for the text of a SQL_ASCII database.
_DEFAULTS = {"connect_timeout": "2", "tcp_user_timeout": "4000", "application_name": "mahal", "client_encoding": "utf8"}
_WRITE_LOCK = int.from_bytes(b"mahal")
_BEGIN_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_BEGIN_WRITE = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})"


def parse(text: str) -> URL:
    """Parse a PostgreSQL URL. Raise ValueError if it is malformed."""
    url = _with_one_host(text) or _with_many_hosts(text)
    # An unescaped @ leaves the rest of the password in parts of the URL that get printed.
    if url.password and "@" in f"{url.host}{url.database}{url.query}":
        raise ValueError("a stray @")
    return url


def _with_one_host(text: str) -> URL | None:
    """Parse a URL with SQLAlchemy, or return None if that fails or the URL lists several hosts.

    Unlike libpq, SQLAlchemy takes a password with a bare / or %.
    """
    with suppress(ValueError):
        url = make_url(text)
        if "," not in (url.host or ""):
            return url
    return None


def _with_many_hosts(text: str) -> URL:
    """Parse a URL with libpq, which reads a list of hosts."""
    try:
        parts = conninfo_to_dict(f"postgresql://{text.partition('://')[2]}")
    except psycopg.ProgrammingError:
        raise ValueError("refused by libpq") from None  # whose message quotes the URL
    options = {name: str(value) for name, value in parts.items()}
    user, password, database = (options.pop(name, None) for name in ("user", "password", "dbname"))
    if "@" in f"{database}{options}":  # libpq takes a password with a bare / for a port and a path
        raise ValueError("a stray @")
    return URL.create("postgresql", user, password, database=database, query=options)


def engine(url: URL, silence_seconds: float) -> Engine:
    """Create a pool of connections that give up on a server after `silence_seconds` with no answer."""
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
    """Open one connection for the pool. The arguments after the first are those of SQLAlchemy's `do_connect`."""
    try:
        # Prepared statements would not survive a connection pooler.
        connection = _TimeoutConnection.connect(*args, **options, prepare_threshold=None)
    except psycopg.OperationalError as error:
        # Only the first line is shown, and psycopg's has the last host's reason alone.
        reasons = re.findall(r"^- (host: .*)", str(error), re.MULTILINE)
        raise psycopg.OperationalError("; ".join(reasons) or str(error)) from None
    connection.silence_seconds = silence_seconds
    return connection


class _TimeoutConnection(psycopg.Connection[Any]):
    """A connection that closes when the server is silent.

    TCP timeouts miss a frozen server, as its kernel still answers.
    """

    silence_seconds: float

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._until_silence(gen), *args, **kwargs)

    def _until_silence(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """Pass on each step of psycopg's exchange with the server, and raise once it is silent for too long."""
        last_heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted  # psycopg also wakes us ten times a second with nothing ready
                if ready:
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > self.silence_seconds:
                    self.close()
                    raise psycopg.OperationalError(f"no answer for {self.silence_seconds:.0f} seconds")
                wanted = exchange.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result
