import asyncio
import os
import resource
import tempfile
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from app.api.jobs import workers
from app.api.jobs.job import Job
from app.api.jobs.spools import Spool
from app.api.jobs.worker_process import run_job
from mahal.errors import BusyError
from mahal.tables import Limits


@pytest.fixture
def on_disk(monkeypatch, tmp_path):
    monkeypatch.delattr("os.memfd_create", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@contextmanager
def files_up_to(size):
    """Like a full disk, the limit cuts one write short in silence, and refuses the next."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_python_without_files_in_memory_uses_a_temporary_file_and_removes_it(on_disk, tmp_path):
    spool = Spool()
    spool.write("job", b"body")
    assert Path(spool.address.path).read_bytes().endswith(b"body")
    assert spool.read() == "job"
    spool.close()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [100_000, 100_001, 120_000])
def test_a_body_whose_end_does_not_fit_is_an_error(on_disk, size):
    spool = Spool()
    with pytest.raises(OSError, match="too large"), files_up_to(100_000):
        spool.write("job", bytes(size))


def test_a_worker_refuses_a_body_that_has_lost_its_end(on_disk):
    spool = Spool()
    spool.write((repr, Job({}, (), Limits()), 8), b"1,2\n3,4\n")
    os.truncate(spool.address.path, Path(spool.address.path).stat().st_size - 4)
    run_job(spool.address)
    assert isinstance(spool.read(), BusyError)


def test_the_preloaded_modules_exist():
    """The fork server skips one that is missing in silence, and each worker then imports it anew."""
    assert all(map(import_module, workers.PRELOADED))


def test_a_pool_that_failed_to_start_is_a_refusal_and_is_tried_again(monkeypatch):
    def cannot_fork(*_):
        raise BlockingIOError

    async def run():
        with monkeypatch.context() as patch:
            patch.setattr(workers, "_start_pool", cannot_fork)
            pool = workers.Workers(0, 2**33)
            with pytest.raises(BusyError, match="cannot be started"):
                await pool.start(bool, Job({}, (), Limits()), b"").task
        try:
            return await pool.start(bool, Job({}, (), Limits()), b"").task
        finally:
            await pool.close()

    assert asyncio.run(run()) is True
