"""A throw-away PostgreSQL cluster, and a URL for each kind of database."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import pytest

from tests.servers import free_port


class Postgres:
    """A cluster in `folder`, on a free loopback port. `programs` holds initdb, pg_dump and the rest."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs = programs
        self._folder = folder
        self._data = folder / "data"
        self._numbers = count(1)
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.port: int = free_port()
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=mahal", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        with (self._data / "postgresql.conf").open("a") as settings:
            # Without fsync, commits still survive anything short of a crash of the whole machine.
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\nfsync = off\n"
            )

    @property
    def running(self) -> bool:
        return (self._data / "postmaster.pid").exists()

    @property
    def pid(self) -> int:
        return int((self._data / "postmaster.pid").read_text().split()[0])

    def start(self) -> None:
        """Start the server, unless it is running."""
        if not self.running:
            self._run("pg_ctl", "start", "--wait", f"--log={self._folder / 'log'}")

    def stop(self) -> None:
        """Stop the server as a crash would, so that the next start has to recover."""
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, *createdb_options: str) -> str:
        """The URL of a new, empty database."""
        self.start()
        name = f"test_{next(self._numbers)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", "-Umahal", *createdb_options, name)
        return f"postgresql://mahal@127.0.0.1:{self.port}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self.programs / program, *arguments],
            user=self._user,
            cwd=self._folder,
            env={"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(self._data)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"


def _find_programs() -> Path | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def _ram_disk() -> Path | None:
    """A cluster has thousands of files, which some disks take many seconds to delete."""
    folder = Path("/dev/shm")
    return folder if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 2 * 2**30 else None


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    programs = _find_programs()
    if programs is None:
        reason = "PostgreSQL's initdb was not found. Install the server, e.g. apt-get install postgresql."
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    # Not under tmp_path, which the postgres user may not enter.
    with tempfile.TemporaryDirectory(prefix="mahal-postgres-", dir=_ram_disk()) as folder:
        cluster = Postgres(programs, Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.external)]


def new_database(request: pytest.FixtureRequest, folder: Path) -> str:
    """The URL of an empty database of the kind that is the fixture's parameter."""
    if request.param == "sqlite":
        return f"sqlite:///{folder / 'mahal.db'}"
    cluster: Postgres = request.getfixturevalue("postgres")
    return cluster.new_database()


@pytest.fixture(params=DATABASES)
def database_url(request: pytest.FixtureRequest, tmp_path: Path) -> str:
    """The URL of an empty database of each kind."""
    return new_database(request, tmp_path)
