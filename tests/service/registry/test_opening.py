import os
import sqlite3
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import update

import app.registry
from app.registry.schema import formats
from mahal.errors import InvalidOptionError, MahalError, StorageError
from tests.postgres import Postgres
from tests.servers import free_port
from tests.service.registry.samples import Open, add, writing


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mahal.db",
        "sqlite://",
        "sqlite://mahal.db",
        "sqlite:///:memory:",
        "sqlite:///a\0.db",
        "mysql://me:secret@127.0.0.1/db",
        "postgresql://me:secret@127.0.0.1:port/db",
        "postgresql://me:top@secret@127.0.0.1/db",
    ],
)
def test_a_bad_url_is_explained_and_not_repeated(open_registry: Open, url: str) -> None:
    with pytest.raises(InvalidOptionError, match="Use memory, sqlite:///") as refusal:
        open_registry(url)
    assert "secret" not in str(refusal.value)


def test_the_location_of_a_file_is_absolute(
    open_registry: Open, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    assert open_registry("sqlite:///mahal.db").location == str(tmp_path.resolve() / "mahal.db")


def test_passwords_are_never_shown(open_registry: Open, postgres: Postgres) -> None:
    plain = postgres.new_database()
    url = plain.replace("postgresql://mahal", "postgres://mahal:secret")
    assert open_registry(f"{url}?password=secret").location == plain
    with pytest.raises(MahalError, match="does not exist") as refusal:
        open_registry(f"{url}_absent")
    assert "secret" not in "".join(traceback.format_exception(refusal.value))


def test_a_missing_driver_names_the_extra(open_registry: Open, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "app.registry.postgres", raising=False)
    monkeypatch.delattr(app.registry, "postgres", raising=False)
    with pytest.raises(StorageError, match=r"\.\[postgres\]"):
        open_registry(f"postgresql://127.0.0.1:{free_port()}/mahal")


def test_a_missing_folder_is_named(open_registry: Open, tmp_path: Path) -> None:
    with pytest.raises(StorageError, match="absent is missing or not writable"):
        open_registry(f"sqlite:///{tmp_path}/absent/mahal.db")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_an_unwritable_folder_is_named(open_registry: Open, tmp_path: Path) -> None:
    (tmp_path / "locked").mkdir(mode=0o500)
    with pytest.raises(StorageError, match="locked is missing or not writable"):
        open_registry(f"sqlite:///{tmp_path}/locked/mahal.db")


def test_a_file_that_is_no_database_is_left_alone(open_registry: Open, tmp_path: Path) -> None:
    path, text = tmp_path / "rows.csv", "flow,pressure\n" * 100
    path.write_text(text)
    with pytest.raises(StorageError, match=r"rows\.csv cannot be used: file is not a database"):
        open_registry(f"sqlite:///{path}")
    assert path.read_text() == text


def test_a_newer_format_is_refused(open_registry: Open, database_url: str) -> None:
    running = open_registry(database_url)
    with writing(database_url) as connection:
        connection.execute(update(formats).values(format=4))
    with pytest.raises(StorageError, match=r"has format 4.*Upgrade"):
        open_registry(database_url)
    with pytest.raises(StorageError, match="has format 4"):
        add(running, "pump")


def test_a_format_1_database_stays_readable(open_registry: Open, tmp_path: Path) -> None:
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text())
    registry = open_registry(f"sqlite:///{tmp_path / 'old.db'}")
    assert registry.get("pump").model == "b"
    assert registry.list_models(10, None).items == [{"name": "pump", "version": 2}]
    assert add(registry, "pump").version == 4
