import resource
import sqlite3
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from app.registry import Timing
from mahal.errors import StorageError
from tests.postgres import Postgres
from tests.servers import wait_until
from tests.service.registry.samples import Open, add, peeked, writing


def test_memory_is_served_while_the_server_is_down(open_registry: Open, postgres: Postgres) -> None:
    url = postgres.new_database()
    add(open_registry(url), "pump", "a")
    registry = open_registry(url)
    add(registry, "pump", "b")
    add(open_registry(url), "fan", "c")
    late = open_registry(url)

    postgres.stop()
    try:
        wait_until(lambda: not registry.healthy)
        assert peeked(registry, "pump") == late.get("pump").model == "b"
        requests: list[Callable[[], object]] = [
            lambda: add(registry, "pump"),
            lambda: registry.delete("pump"),
            lambda: registry.list_models(1, None),
            lambda: registry.get("unknown"),
            lambda: late.get("pump", 1),
        ]
        for refused in requests:
            with pytest.raises(StorageError, match="cannot be used"):
                refused()
    finally:
        postgres.start()

    assert add(registry, "pump", "d").version == 3
    wait_until(lambda: late.healthy and peeked(late, "pump") == "d")


def test_a_frozen_server_is_given_up_on(open_registry: Open, postgres: Postgres) -> None:
    registry = open_registry(postgres.new_database(), timing=Timing(silence_seconds=2))
    add(registry, "pump", "a")
    server = psutil.Process(postgres.pid)
    with ExitStack() as thaw:
        for process in [server, *server.children()]:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                thaw.callback(process.resume)
        with pytest.raises(StorageError):
            add(registry, "pump")
        assert not registry.healthy
        assert registry.get("pump").model == "a"
    assert add(registry, "pump").version == 2


def test_memory_is_served_while_the_file_is_locked(open_registry: Open, sqlite_url: str) -> None:
    registry = open_registry(sqlite_url, timing=Timing(read_seconds=0.1, write_seconds=0.1))
    add(registry, "pump", "a")
    with closing(sqlite3.connect(registry.location)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert registry.peek("pump").version == 1
        assert registry.get("pump").model == "a"
        wait_until(lambda: not registry.healthy)
        assert peeked(registry, "pump") == "a"
        with pytest.raises(StorageError, match="database is locked"):
            add(registry, "pump")
        with pytest.raises(StorageError, match="database is locked"):
            registry.get("unknown")
    wait_until(lambda: registry.healthy)
    assert add(registry, "pump").version == 2


def test_a_stuck_replica_blocks_writes_alone(open_registry: Open, postgres: Postgres) -> None:
    url = postgres.new_database()
    registry = open_registry(url, timing=Timing(write_seconds=0.1))
    add(registry, "pump")
    with writing(url):
        assert registry.versions("pump") == [1]
        with pytest.raises(StorageError, match="lock timeout"):
            add(registry, "pump")
    assert add(registry, "pump").version == 2


def test_a_full_disk_refuses_the_write_and_keeps_the_old_version(open_registry: Open, sqlite_url: str) -> None:
    registry = open_registry(sqlite_url)
    add(registry, "pump", "a")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(StorageError, match="free space"):
            add(registry, "pump", "x" * 1_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert registry.get("pump").model == open_registry(sqlite_url).get("pump").model == "a"
    assert add(registry, "pump").version == 2


def test_a_refused_statement_shows_neither_sql_nor_document(open_registry: Open, database_url: str) -> None:
    registry = open_registry(database_url)
    with writing(database_url) as connection:
        connection.exec_driver_sql("CREATE UNIQUE INDEX no_repeats ON mahal_versions (document)")
    document = "confidential"
    add(registry, "pump", document)
    with pytest.raises(StorageError) as refusal:
        add(registry, "pump", document)
    report = "".join(traceback.format_exception(refusal.value))
    assert not any(text in report for text in ("INSERT", document, document.encode().hex()))
    assert registry.versions("pump") == [1]
