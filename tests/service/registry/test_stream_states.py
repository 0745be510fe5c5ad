import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sqlalchemy import select, update

from app.registry import StreamLimits, Timing, schema
from app.registry.schema import streams
from mahal.errors import InvalidOptionError, NotFoundError, TooLargeError
from tests.servers import wait_until
from tests.service.registry.samples import add, peeked, writing

NO_POLLING = Timing(poll_seconds=600)


def names(registry, model="pump"):
    return [item["name"] for item in registry.streams.list(model, 100).items]


def in_table(url):
    with writing(url) as connection:
        return set(connection.scalars(select(streams.c.name)))


def append(registry, letter):
    while True:
        old = registry.streams.read("pump", "a")
        if registry.streams.swap("pump", 1, "a", old, (old or b"") + letter):
            return


def test_a_swap_needs_the_state_that_was_read(registry):
    add(registry, "pump")
    assert registry.streams.read("pump", "a") is None
    assert registry.streams.swap("pump", 1, "a", None, b"\0one")
    assert not registry.streams.swap("pump", 1, "a", None, b"late")
    assert not registry.streams.swap("pump", 1, "a", b"\0other", b"late")
    assert registry.streams.swap("pump", 1, "a", b"\0one", b"two")
    assert registry.streams.read("pump", "a") == b"two"
    registry.streams.reset("pump", "a")
    assert not registry.streams.swap("pump", 1, "a", b"two", b"late")
    assert registry.streams.read("pump", "a") is None


def assert_no_batch_is_lost(first, second):
    add(first, "pump")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(append, [first, second] * 10, [b"x", b"y"] * 10))
    assert bytes(sorted(second.streams.read("pump", "a"))) == b"x" * 10 + b"y" * 10


def test_replicas_lose_no_batch(open_registry, database_url):
    assert_no_batch_is_lost(open_registry(database_url), open_registry(database_url))


def test_threads_lose_no_batch_in_memory(open_registry):
    assert_no_batch_is_lost(registry := open_registry("memory"), registry)


def test_streams_go_with_the_last_version(registry, database_url):
    for model in "pump", "pump", "fan":
        add(registry, model)
    for model in "pump", "fan":
        registry.streams.swap(model, 1, f"of-{model}", None, b"rows")
    registry.delete("pump", 1)
    assert in_table(database_url) == {"of-pump", "of-fan"}
    registry.delete("pump", 2)
    assert in_table(database_url) == {"of-fan"}
    registry.delete("fan")
    assert in_table(database_url) == set()
    for refused in (lambda: names(registry), lambda: registry.streams.reset("pump", "a")):
        with pytest.raises(NotFoundError):
            refused()


def test_a_write_that_a_delete_overtook_stores_nothing(registry, database_url):
    add(registry, "pump")
    registry.delete("pump")
    assert not registry.streams.swap("pump", 1, "a", None, b"rows")
    add(registry, "pump")
    assert not registry.streams.swap("pump", 1, "a", None, b"rows")
    assert in_table(database_url) == set()


def test_limits(open_registry, database_url):
    registry = open_registry(database_url, stream_limits=StreamLimits(in_all=3, per_model=2, size=4))
    for model, name in ("pump", "a"), ("pump", "b"), ("fan", "a"):
        assert registry.streams.swap(model, add(registry, model).version, name, None, b"rows")
    with pytest.raises(TooLargeError, match=r"'pump' has reached its limit of 2 .*MAHAL_MAX_STREAMS_PER_MODEL"):
        registry.streams.swap("pump", 1, "c", None, b"rows")
    with pytest.raises(TooLargeError, match=r"limit of 3 .*MAHAL_MAX_STREAMS\."):
        registry.streams.swap("fan", 1, "b", None, b"rows")
    with pytest.raises(TooLargeError, match="MAHAL_MAX_STREAM_BYTES"):
        registry.streams.swap("pump", 1, "a", b"rows", b"rows!")
    with pytest.raises(InvalidOptionError, match="printable"):
        registry.streams.read("pump", "a\0")
    assert registry.streams.swap("pump", 1, "a", b"rows", b"more")


def age(url, name, seconds):
    with writing(url) as connection:
        connection.execute(update(streams).where(streams.c.name == name).values(used_at=time.time() - seconds))


def test_an_expired_stream_is_absent_at_once_and_deleted_unasked(open_registry, database_url):
    limits = StreamLimits(per_model=2, expiry_seconds=100)
    registry = open_registry(database_url, timing=NO_POLLING, stream_limits=limits)
    add(registry, "pump")
    for name in "old", "young":
        registry.streams.swap("pump", 1, name, None, b"rows")
    age(database_url, "old", 101)
    age(database_url, "young", 90)
    assert registry.streams.read("pump", "old") is None and names(registry) == ["young"]
    assert registry.streams.swap("pump", 1, "old", None, b"anew")

    age(database_url, "old", 101)
    open_registry(database_url, stream_limits=limits)
    wait_until(lambda: in_table(database_url) == {"young"})


def test_deleted_rows_leave_the_file(open_registry, sqlite_url):
    registry = open_registry(sqlite_url)
    add(registry, "pump")
    registry.streams.swap("pump", 1, "a", None, b"a reading" * 5000)
    assert b"a reading" in Path(registry.location).read_bytes()
    registry.streams.reset("pump", "a")
    assert b"a reading" not in Path(registry.location).read_bytes()


def test_the_list_has_pages_and_no_rows(registry):
    add(registry, "pump")
    for name in "baB":
        registry.streams.swap("pump", 1, name, None, b"rows")
    first = registry.streams.list("pump", 2)
    last = registry.streams.list("pump", 2, first.next)
    assert [item["name"] for item in first.items] == ["B", "a"] and last.next is None
    (item,) = last.items
    assert abs(datetime.now(UTC) - datetime.fromisoformat(item.pop("used_at"))).total_seconds() < 60
    assert item == {"name": "b", "bytes": 4, "episode": None}


def test_a_streams_write_makes_no_peek_miss(open_registry, sqlite_url):
    writer = open_registry(sqlite_url, timing=NO_POLLING)
    add(writer, "pump", "a")
    other = open_registry(sqlite_url, timing=NO_POLLING)
    append(writer, b"x")
    assert peeked(writer, "pump") == peeked(other, "pump") == "a"
    add(writer, "pump", "b")
    append(writer, b"x")
    assert peeked(other, "pump") is None


def test_statuses_are_read_in_parts_and_bounded(open_registry, database_url, monkeypatch):
    monkeypatch.setattr("app.registry.streams.STATUSES_AT_ONCE", 2)
    registry = open_registry(database_url)
    for model in "ab":
        add(registry, model)
        for name in "xyz":
            registry.streams.swap(model, 1, name, None, b"rows", "{}" if name == "y" else None)
    statuses = [(each.model + each.name, each.is_in_episode) for each in registry.streams.statuses(5)]
    assert statuses == [("ax", False), ("ay", True), ("az", False), ("bx", False), ("by", True)]
    registry.streams.reset("a", "y")
    registry.delete("b")
    with writing(database_url) as connection:
        assert not connection.execute(schema.episodes.select()).all()
