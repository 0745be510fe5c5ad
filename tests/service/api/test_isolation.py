"""One request never hurts another."""

import asyncio
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest

from app.api.jobs.workers import _while_active
from mahal.populations.reading import FEWEST_LAZY_GROUPS
from mahal.tables import write_table
from tests.servers import PATIENCE, Server, ok, refused, wait_until

IDENTITY = {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}
# Comparing every pair of these rows takes about a minute.
ENDLESS = "detect?method=classical&lof=5", np.random.default_rng(0).integers(100, size=(200_000, 40), dtype=np.int8)
# CPU seconds that show a new server's first job to have begun. A worker's start takes a third of this.
BEGUN = 0.3


def as_bytes(rows, form="parquet"):
    return write_table({f"x{at + 1}": column for at, column in enumerate(rows.T)}, form, {})


def workers(server):
    """The fork server's children."""
    return [each for child in psutil.Process(server.process.pid).children() for each in child.children()]


def busy_workers(server, cpu_seconds=1):
    """Those at work that have worked for this long: by default, for longer than any short request takes."""
    busy = []
    for each in workers(server):
        with suppress(psutil.NoSuchProcess):
            busy += [each] * (each.status() == psutil.STATUS_RUNNING and each.cpu_times().user > cpu_seconds)
    return busy


@contextmanager
def unanswered(server, path, body):
    """A request whose client hangs up at the end of the block."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as connection:
        head = f"POST /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        yield


@pytest.fixture(scope="module")
def shared_narrow():
    with Server(max_heavy_jobs=1, max_job_bytes=2**30) as running:
        yield running


@pytest.fixture
def narrow(shared_narrow):
    """A server with little room for jobs, once those of the test before have been stopped."""
    wait_until(lambda: not busy_workers(shared_narrow, BEGUN))
    return shared_narrow


def test_a_worker_that_dies_costs_its_own_request_alone(narrow, rng):
    with ThreadPoolExecutor(1) as pool:
        for how, status in (signal.SIGSEGV, 400), (signal.SIGKILL, 413):
            doomed = pool.submit(narrow.post, "detect", as_bytes(ENDLESS[1]), method="classical", lof=5)
            wait_until(lambda: busy_workers(narrow, BEGUN))[0].send_signal(how)
            refused(doomed.result(), status)
        assert narrow.detect(rng.normal(size=(30, 2)))["n_rows"] == 30


def test_a_job_that_outgrows_its_memory_is_refused(narrow, rng):
    body = as_bytes(np.zeros((9_000_000, 10), np.int8))
    assert "memory" in refused(narrow.post("detect", body), 413)
    assert narrow.detect(rng.normal(size=(30, 2)))["n_rows"] == 30


def test_workers_come_back_when_they_and_their_folder_are_gone(rng, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    rows = rng.normal(size=(30, 2))
    with Server(max_heavy_jobs=1) as server:
        before = server.detect(rows)["distance"]
        for folder in tmp_path.iterdir():
            shutil.rmtree(folder)
        for each in workers(server):
            each.kill()
        wait_until(lambda: server.post("detect", rows).is_success)
        assert server.detect(rows)["distance"] == before


def test_hanging_up_stops_a_job_and_drops_those_that_wait(narrow, rng):
    model = narrow.fit(rng.normal(size=(50, 2)), method="classical")
    batch, earlier = as_bytes(rng.normal(size=(300_000, 2)), "arrow"), len(narrow.log)
    with unanswered(narrow, ENDLESS[0], as_bytes(ENDLESS[1])):
        (worker,) = wait_until(lambda: busy_workers(narrow))
        with unanswered(narrow, f"models/{model['name']}/update", batch):
            pass
        wait_until(lambda: '"status":499' in narrow.log[earlier:])
    worker.wait(PATIENCE)
    assert ok(narrow.post(f"models/{model['name']}/update", batch), 201)["version"] == 2


def test_small_requests_are_answered_while_slow_small_bodies_hold_every_worker(narrow, rng):
    slow = as_bytes(np.tile(ENDLESS[1][:1000], (200, 1)))
    with ThreadPoolExecutor(1) as pool:
        labels = np.arange(300) % 10
        grouped = narrow.fit(np.column_stack([rng.normal(size=(300, 2)), labels]), list("abg"), group_by="g")
        with (
            unanswered(narrow, ENDLESS[0], slow),
            unanswered(narrow, ENDLESS[0], slow),
            unanswered(narrow, ENDLESS[0], slow),
        ):
            wait_until(lambda: busy_workers(narrow))
            assert narrow.score(grouped, {"a": 90, "b": 0, "g": 3}, explain=True)["outliers"] == [0]
            assert narrow.score(grouped, "a,b\n90,0\n", explain=True)["outliers"] == [0]
            assert pool.submit(narrow.detect, rng.normal(size=(30, 2))).result()["n_rows"] == 30
            assert '"rows":200000' not in narrow.log


def test_the_nearest_of_many_groups_comes_to_need_no_worker(server, rng):
    labels = np.arange(8 * FEWEST_LAZY_GROUPS) % FEWEST_LAZY_GROUPS
    table = np.column_stack([rng.normal(size=(len(labels), 2)), labels])
    model = server.fit(table, list("abg"), group_by="g", method="classical")
    path = f"/api/v1/models/{model['name']}/score"
    first = ok(server.http.post(path, json=[[90, 0]]))

    def is_answered():
        with suppress(httpx.ReadTimeout):
            return ok(server.http.post(path, json=[[90, 0]], timeout=1)) == first

    with ExitStack() as frozen:
        for child in psutil.Process(server.process.pid).children(recursive=True):
            child.suspend()
            frozen.callback(child.resume)
        wait_until(is_answered)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_reply_that_would_repeat_long_names_without_end_is_refused(server, rng):
    model = ok(server.put(IDENTITY | {"features": ["a" * 1000, "b" * 1000]}), 201)
    reply = server.post(f"models/{model['name']}/score", np.full((200_000, 2), 9), explain=True)
    assert "top" in refused(reply, 413)
    assert "1,000 characters" in refused(server.put(IDENTITY | {"features": ["a" * 100_000, "b"]}), 413)


def test_a_large_model_scores_alike_on_the_event_loop_and_in_a_worker(server, rng):
    rows = np.column_stack([rng.normal(size=(8000, 3)), np.arange(8000) % 400])
    model = server.fit(rows, list("abcg"), group_by="g", method="classical")
    new = rng.normal(size=(200, 3))
    new[::3, 1] = np.nan
    together = server.score(model, new, list("abc"))
    for at in range(0, 200, 20):
        alone = server.score(model, new[at : at + 1], list("abc"))
        assert alone["group"] == [together["group"][at]]
        assert alone["distance"] == pytest.approx([together["distance"][at]])


def test_a_job_that_a_broken_pool_has_forgotten_is_not_awaited_for_ever():
    async def wait():
        await _while_active(SimpleNamespace(active=False), asyncio.get_running_loop().create_future())

    with pytest.raises(BrokenProcessPool):
        asyncio.run(wait())
