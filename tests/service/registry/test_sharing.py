"""Several threads, processes and replicas on one database."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from subprocess import PIPE, Popen
from threading import Event
from typing import Any

import pytest

from app.registry import Registry, Timing
from mahal.errors import NotFoundError
from tests.servers import wait_until
from tests.service.registry import counter
from tests.service.registry.samples import Open, add, peeked


def count_in_processes(url: str, processes: int, times: int) -> list[int]:
    """The versions acknowledged to processes that open the database at the same moment."""
    command = [sys.executable, counter.__file__, url, str(times)]
    with ExitStack() as stack:
        children = [stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE)) for _ in range(processes)]
        pipes = [(child.stdin, child.stdout) for child in children if child.stdin and child.stdout]
        for _, output in pipes:
            output.readline()
        for signal, _ in pipes:
            signal.close()
        return sorted(int(version) for _, output in pipes for version in output.read().split())


def test_processes_create_the_schema_together_and_lose_no_update(open_registry: Open, database_url: str) -> None:
    assert count_in_processes(database_url, processes=3, times=10) == list(range(1, 31))
    assert open_registry(database_url).get("counter").model == 30


def test_busy_readers_do_not_starve_a_writer_in_another_process(open_registry: Open, sqlite_url: str) -> None:
    registry, done = open_registry(sqlite_url), Event()

    def read() -> None:
        while not done.is_set():
            registry.list_models(10, None)

    with ThreadPoolExecutor(12) as threads:
        readers = [threads.submit(read) for _ in range(12)]
        try:
            assert count_in_processes(sqlite_url, processes=1, times=5) == [1, 2, 3, 4, 5]
        finally:
            done.set()
    assert [reader.exception() for reader in readers] == [None] * 12


def count_in_threads(registry: Registry[Any]) -> int:
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: list(counter.count_up(registry, 5)), range(4)))
    return int(registry.get("counter").model)


def test_threads_lose_no_update(registry: Registry[Any]) -> None:
    assert count_in_threads(registry) == 20


def test_threads_share_a_memory_database(open_registry: Open) -> None:
    assert count_in_threads(open_registry("memory")) == 20


def test_a_write_to_a_file_is_served_by_others_at_once(open_registry: Open, sqlite_url: str) -> None:
    writer, reader = open_registry(sqlite_url), open_registry(sqlite_url)
    for value in range(1, 20):
        add(writer, "pump", value)
        assert peeked(reader, "pump") in (None, value)
        assert reader.get("pump").model == value
    wait_until(lambda: peeked(reader, "pump") == 19)
    writer.delete("pump")
    assert reader.peek("pump") is None
    with pytest.raises(NotFoundError):
        reader.get("pump", 19)


def test_replicas_follow_unasked(open_registry: Open, database_url: str) -> None:
    assert Timing().poll_seconds <= 0.5  # The manual promises a second.
    writer, replica = open_registry(database_url), open_registry(database_url)
    add(writer, "pump", "a")
    assert replica.get("pump").model == "a"  # a miss catches up at once

    add(writer, "pump", "b")
    wait_until(lambda: peeked(replica, "pump") == "b")
    assert replica.get("pump", 1).model == "a"

    writer.delete("pump", 2)
    wait_until(lambda: peeked(replica, "pump") == "a")
    assert replica.peek("pump", 2) is None

    writer.delete("pump")
    add(writer, "pump", "c")
    wait_until(lambda: peeked(replica, "pump") == "c")
    assert replica.peek("pump", 1) is None


def test_a_replica_that_the_log_has_left_behind_reloads(open_registry: Open, database_url: str) -> None:
    writer = open_registry(database_url, timing=Timing(logged_writes=2))
    add(writer, "gone")
    replica = open_registry(database_url, timing=Timing(poll_seconds=600))
    writer.delete("gone")
    for value in "abc":
        add(writer, "pump", value)
    assert replica.get("pump").model == "c"
    assert replica.newest() == {"pump": 3}
    assert replica.peek("gone", 1) is None


def test_threads_that_peek_at_once_all_find_the_model(open_registry: Open, sqlite_url: str) -> None:
    registry = open_registry(sqlite_url)
    stored = add(registry, "pump", "a")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: registry.peek("pump"), range(5000))) == {stored}
