"""From formats 1 and 2, on both databases."""

import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import insert, inspect, update

from app.api.catalog import episode_in
from app.registry import Registry, schema
from tests.servers import wait_until
from tests.service.registry.samples import add, writing
from tests.service.registry.test_sharing import count_in_processes

KILLED_AFTER_THE_NEW_TABLE = """
import os, signal, sys
from sqlalchemy import event
from app.registry import Registry, schema
event.listen(schema.streams, "after_create", lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
Registry(sys.argv[1], bytes)
"""


def put_format_1(url):
    script = Path(__file__).with_name("format-1.sql").read_text()
    if url.startswith("postgresql"):
        script = re.sub(r"X'(\w+)'", r"decode('\1', 'hex')", script).replace("BLOB", "BYTEA")
    with writing(url) as connection:
        for table in inspect(connection).get_table_names():
            connection.exec_driver_sql(f"DROP TABLE {table}")
        for statement in script.split(";")[1:-2]:  # Less its own BEGIN and COMMIT.
            connection.exec_driver_sql(statement)


def format_and_streams(url):
    with writing(url) as connection:
        return schema.format_of(connection), inspect(connection).has_table("mahal_streams")


@pytest.fixture
def old_url(database_url):
    put_format_1(database_url)
    return database_url


def assert_upgraded(registry, url):
    assert format_and_streams(url) == (3, True)
    assert [registry.get("pump", version).model for version in (1, 2)] == ["a", "b"]
    assert registry.streams.swap("pump", 2, "line", None, b"rows")
    assert add(registry, "pump").version == 4


def test_a_kill_half_way_leaves_format_1_whole(open_registry, old_url):
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_THE_NEW_TABLE, old_url]).returncode == -signal.SIGKILL
    assert format_and_streams(old_url) == (1, False)
    assert_upgraded(open_registry(old_url), old_url)


def test_replicas_upgrade_together(open_registry, old_url):
    assert count_in_processes(old_url, processes=2, times=1) == [1, 2]
    assert_upgraded(open_registry(old_url), old_url)


def test_an_old_backup_is_upgraded_by_a_running_process(open_registry, database_url):
    registry = open_registry(database_url)
    put_format_1(database_url)
    wait_until(lambda: format_and_streams(database_url) == (3, True))
    assert_upgraded(registry, database_url)


def test_a_table_that_format_2_lacks_is_added(open_registry, database_url):
    with writing(database_url) as connection:
        schema.upgrade(connection)
        schema.streams.drop(connection)
    open_registry(database_url)
    assert format_and_streams(database_url) == (3, True)


def test_format_2_gains_the_episodes_that_are_open_in_its_streams(database_url):
    state = (Path(__file__).parents[2] / "fixtures/stream-format-1/state.json").read_bytes()
    put_format_1(database_url)
    with writing(database_url) as connection:
        for table in schema.streams, schema.aliases:
            table.create(connection)
        connection.execute(update(schema.formats).values(format=2))
        for name, own in ("line", state), ("damaged", b"rows"):
            connection.execute(insert(schema.streams).values(model="pump", name=name, used_at=time.time(), state=own))
    with closing(Registry(database_url, bytes, episode_in=episode_in)) as registry:
        damaged, line = registry.streams.list("pump", 10).items
        assert registry.streams.read("pump", "line") == state and format_and_streams(database_url) == (3, True)
    assert damaged["episode"] is None and line["episode"]["open"]
