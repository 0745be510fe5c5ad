import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.servers import PATIENCE, Server, ok, refused, wait_until
from tests.service.api.test_isolation import BEGUN, ENDLESS, as_bytes, busy_workers, is_alive, unanswered

IDENTITY = {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}


def upload(server, size):
    """A connection whose request the service has begun, and whose body it awaits."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)
    head = f"POST /api/v1/detect HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {size}\r\n\r\n"
    connection.sendall(head.encode())
    assert b"100 Continue" in connection.recv(100)
    return connection


def test_logs_are_json_with_a_request_id_and_no_data(server):
    earlier = len(server.log)
    reply = server.http.post("/api/v1/detect?id=private", content="private,b\n1,2\n", headers={"x-request-id": "r-1"})
    assert reply.headers["x-request-id"] == "r-1"
    upload(server, 10**6).close()
    wait_until(lambda: '"status":499' in server.log[earlier:])
    log = server.log[earlier:]
    lines = [json.loads(line) for line in log.splitlines()]
    assert [each["status"] for each in lines if each.get("request_id") == "r-1"] == [422]
    assert "private" not in log and all(each["level"] == "info" for each in lines)


@pytest.fixture(scope="module")
def tight():
    with Server(max_body_bytes=10**6, max_buffered_bytes=10**6) as running:
        yield running


def test_bodies_have_a_limit(tight):
    body = b"1\n" * 500_001
    for content in body, iter([body]), gzip.compress(body):
        assert "1,000,000 bytes" in refused(tight.http.post("/api/v1/detect", content=content), 413)


def test_past_the_budget_large_bodies_wait_and_small_scores_go_on(tight, rng):
    model, rows = ok(tight.put(IDENTITY), 201), rng.normal(size=(5000, 2))
    with upload(tight, 900_000):
        reply = tight.post("detect", rows)
        assert "Try again" in refused(reply, 503) and int(reply.headers["retry-after"]) > 0
        assert tight.score(model, [9, 9])["is_outlier"] == [True]
    wait_until(lambda: tight.post("detect", rows).is_success)


def test_heavy_work_queues_within_bounds_while_probes_are_answered(rng):
    rows = "\n".join(map(str, rng.normal(size=250_000))) + "\n"  # Over the size of a light body.
    with Server(max_heavy_jobs=1, max_waiting_jobs=1) as server, ThreadPoolExecutor(3) as pool:
        with unanswered(server, ENDLESS[0], as_bytes(ENDLESS[1])):
            wait_until(lambda: busy_workers(server, BEGUN))
            replies = [pool.submit(server.post, "detect", rows, method="classical") for _ in range(3)]
            wait_until(lambda: sum(each.done() for each in replies) >= 2)
            assert server.http.get("/healthz").is_success and not all(each.done() for each in replies)
        assert sorted(each.result().status_code for each in replies) == [200, 503, 503]


def test_sigterm_finishes_requests_in_flight_and_leaves_no_process_file_or_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    body = json.dumps(np.arange(20).tolist()).encode()
    with Server() as server, upload(server, len(body)) as connection:
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.terminate()
        wait_until(lambda: "Shutting down" in server.log)
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        server.process.wait(PATIENCE)
        wait_until(lambda: not any(map(is_alive, children)))
        assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}
    assert not list(tmp_path.iterdir())
