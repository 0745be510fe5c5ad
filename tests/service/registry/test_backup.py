"""Runs the commands of docs/storage.md."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from app.registry import Timing
from tests.servers import wait_until
from tests.service.registry.samples import Open, add, peeked

MANUAL = Path(__file__).parents[3] / "docs" / "storage.md"


@pytest.fixture
def run_documented(request: pytest.FixtureRequest, database_url: str, tmp_path: Path) -> Callable[[str], None]:
    environment = {**os.environ, "MAHAL_DATABASE": database_url}
    if database_url.startswith("sqlite"):
        kind = "SQLite"
        if not shutil.which("sqlite3"):
            pytest.skip("The sqlite3 command is not installed.")
    else:
        kind = "PostgreSQL"
        environment["PATH"] = f"{request.getfixturevalue('postgres').programs}:{environment['PATH']}"

    def run(action: str) -> None:
        [command] = re.findall(rf"^# {action} {kind}\n(.+)$", MANUAL.read_text(), re.MULTILINE)
        subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=environment)

    return run


def test_a_restore_is_noticed_by_running_processes(
    open_registry: Open, database_url: str, run_documented: Callable[[str], None]
) -> None:
    registry = open_registry(database_url)
    add(registry, "pump", "a")
    run_documented("Back up")
    add(registry, "pump", "b")
    add(registry, "fan")

    run_documented("Restore")
    wait_until(lambda: peeked(registry, "pump") == "a")
    assert registry.newest() == {"pump": 1}
    assert registry.peek("pump", 2) is None
    assert add(registry, "pump", "c").version == 2


def test_a_restore_is_noticed_when_new_writes_have_repeated_the_numbers(
    open_registry: Open, database_url: str, run_documented: Callable[[str], None]
) -> None:
    registry = open_registry(database_url, timing=Timing(poll_seconds=600))
    run_documented("Back up")
    add(registry, "pump", "lost")
    run_documented("Restore")
    add(open_registry(database_url), "pump", "new")

    add(registry, "fan")
    assert registry.get("pump", 1).model == "new"


def test_a_file_moved_into_place_is_noticed(open_registry: Open, sqlite_url: str, tmp_path: Path) -> None:
    registry = open_registry(sqlite_url)
    add(registry, "pump", "a")
    backup = Path(shutil.copy(registry.location, tmp_path / "backup.db"))
    add(registry, "pump", "b")

    backup.replace(registry.location)
    wait_until(lambda: peeked(registry, "pump") == "a")
    add(open_registry(sqlite_url), "pump", "c")
    assert registry.get("pump").model == "c"
