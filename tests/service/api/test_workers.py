"""Jobs run whole or are refused, leave nothing behind, and the readiness probe knows whether they can run."""

import resource
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from tests.servers import PATIENCE, Server, ok, refused, wait_until
from tests.service.api.test_isolation import as_bytes, is_alive, unanswered, workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These use Linux's limits and process flags.")
WITHOUT_MEMFD = "import os; vars(os).pop('memfd_create', None)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


def server_after(statements):
    script = f"{statements}\nimport sys, uvicorn\nuvicorn.run('app.main:app', port=int(sys.argv[-1]))"
    return Server(command=[sys.executable, "-c", script])


def limit_files(processes, size):
    for each in processes:
        each.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def as_csv(n_rows):
    rows = np.random.default_rng(0).integers(10, 99, size=(n_rows, 2))
    return "id,a,b\n" + "".join(f"patient-{at},{a},{b}\n" for at, (a, b) in enumerate(rows))


def scratch_files(folder):
    return list(folder.glob("mahal-scratch-*"))


def is_writing_cells(folder):
    try:
        return any(b"<c r=" in file.read_bytes() for file in folder.glob("mahal-scratch-*/tmp*"))
    except FileNotFoundError:
        return False


def test_what_does_not_fit_in_the_temporary_folder_is_refused_whole(folder):
    body = as_csv(20_000)
    with server_after(WITHOUT_MEMFD) as server:
        process = psutil.Process(server.process.pid)
        limit_files([process], len(body) - 1000)
        assert "TMPDIR" in refused(server.post("models/m/fit", body, method="classical"), 503)
        assert server.http.get("/api/v1/models/m").status_code == 404

        limit_files([process], 30_000)
        assert "TMPDIR" in refused(server.http.get("/readyz"), 503)
        limit_files([process], resource.RLIM_INFINITY)
        ok(server.http.get("/readyz"))

        limit_files(workers(server), 100_000)
        assert "reply" in refused(server.post("detect", body, method="classical"), 503)
        assert "format=csv" in refused(server.post("detect", as_csv(2000), method="classical", format="xlsx"), 503)
        assert not scratch_files(folder)

        limit_files(workers(server), resource.RLIM_INFINITY)
        assert server.fit(body, method="classical")["n_rows"] == 20_000
        assert "Exception" not in server.log


def test_a_child_can_open_a_spool_after_the_server_has_dropped_privileges():
    # A whole server will not do here, as the new user may be unable to read this Python's files.
    script = """
import ctypes, os
from app.api.jobs.spools import Spool
if os.geteuid() == 0:
    os.setuid(65534)
else:
    ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE, which setuid turns off.
spool = Spool()
spool.write("job", b"body")
if os.fork() == 0:
    os.write(1, spool.address.open().read()[-4:])
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert done.stdout == b"body", done.stderr


def test_workers_are_forked_under_a_long_temporary_folder_and_after_an_idle_death(rng, tmp_path, monkeypatch):
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    rows = rng.normal(size=(30, 2))
    with Server() as server:
        assert server.detect(rows)["n_rows"] == 30
        before = workers(server)
        fork_server = before[0].parent()
        before[0].kill()
        wait_until(lambda: server.http.get("/readyz").is_success and "workers_restarted" in server.log)
        assert server.detect(rows)["n_rows"] == 30
        assert len(fork_server.children()) == len(before)


def test_a_server_whose_workers_do_not_answer_is_alive_but_not_ready(server):
    with ExitStack() as frozen:
        for each in workers(server):
            each.suspend()
            frozen.callback(each.resume)
        assert "worker processes" in refused(server.http.get("/readyz"), 503)
        ok(server.http.get("/healthz"))
    wait_until(lambda: server.http.get("/readyz").is_success)


def test_an_interrupted_workbook_leaves_no_cells_and_no_process(folder):
    request = "detect?method=classical&format=xlsx", as_bytes(np.random.default_rng(0).normal(size=(100_000, 2)))

    def kill(processes):
        for each in processes:
            each.suspend()  # So that none sees another end.
        for each in processes:
            each.kill()
        wait_until(lambda: not any(map(is_alive, processes)))

    with Server() as server, unanswered(server, *request):
        wait_until(lambda: is_writing_cells(folder))
        process = psutil.Process(server.process.pid)
        kill([process, *process.children(recursive=True)])
    assert scratch_files(folder)

    with Server() as server:
        assert not scratch_files(folder), "after a start"
        with unanswered(server, *request):
            wait_until(lambda: is_writing_cells(folder))
        wait_until(lambda: not scratch_files(folder))

        with unanswered(server, *request):
            wait_until(lambda: is_writing_cells(folder))
            server.process.terminate()
        server.process.wait(PATIENCE)
        assert not scratch_files(folder), "after a shutdown"

    with server_after(WITHOUT_MEMFD) as server, unanswered(server, *request):
        wait_until(lambda: is_writing_cells(folder))
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, children)))
        assert not scratch_files(folder), "after the server's death"
