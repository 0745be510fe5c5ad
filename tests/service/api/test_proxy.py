"""The compose file's nginx.conf in a real nginx, before two replicas."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest
from pytest import approx

from tests.servers import PATIENCE, ROOT, Server, free_port, new_name, ok, refused, wait_until
from tests.service.api.test_isolation import ENDLESS, IDENTITY, as_bytes, busy_workers

KEY, SCORE_KEY = "a-key-for-everything", "a-key-for-scoring"
LIMIT = 2**28  # the service's default
# What the image's own nginx.conf supplies, with every file in the test's folder.
MAIN = """daemon off; pid pid; events {}
http { access_log off; client_body_temp_path body; proxy_temp_path proxy;
       fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other; include site.conf; }"""


@contextmanager
def proxy_before(*ports):
    """A client of the proxy. Fixed addresses replace the names that Docker would resolve."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not on PATH")
    port = free_port()
    site = (ROOT / "nginx.conf").read_text()
    for old, new in zip(["replica-1:8000 resolve", "replica-2:8000 resolve", "8080"], [*ports, port], strict=True):
        site, count = re.subn(rf"(?<= ){old};", f"127.0.0.1:{new};", site)
        assert count == 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # Under root, nginx's workers run as nobody.
        (folder / "site.conf").write_text(site)
        (folder / "main.conf").write_text(MAIN)
        with (
            subprocess.Popen([nginx, "-p", folder, "-c", "main.conf", "-e", "stderr"]) as process,
            httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"authorization": f"Bearer {KEY}"},
                timeout=PATIENCE,
                trust_env=False,
            ) as client,
        ):
            try:
                wait_until(lambda: process.poll() is not None or (folder / "pid").exists())
                assert process.poll() is None
                yield client
            finally:
                process.terminate()


@pytest.fixture(scope="module")
def replicas(postgres):
    settings = {"database": postgres.new_database(), "auth": "host", "api_key": KEY, "score_key": SCORE_KEY}
    with Server(**settings) as first, Server(**settings) as second:
        yield first, second


@pytest.fixture
def proxy(replicas):
    with proxy_before(*(each.port for each in replicas)) as client:
        yield client


@pytest.fixture
def model():
    return f"/api/v1/models/{new_name()}"


def test_keys_and_locations(proxy, model):
    scorer = {"authorization": f"Bearer {SCORE_KEY}"}
    refused(proxy.put(model, json=IDENTITY, headers={"authorization": ""}), 401)
    refused(proxy.put(model, json=IDENTITY, headers=scorer), 403)
    location = proxy.put(model, json=IDENTITY).headers["location"]
    for _ in range(2):
        assert ok(proxy.get(location))["version"] == 1
        assert ok(proxy.post(f"{model}/score", json={"data": [[3, 4]]}, headers=scorer))["distance"] == [5]
    assert proxy.delete(model).is_success


def test_with_no_key_only_localhost_is_served(server):
    with proxy_before(server.port, server.port) as proxy:
        ok(proxy.get("/api/v1/models", headers={"origin": str(proxy.base_url).rstrip("/")}))
        refused(proxy.get("/api/v1/models", headers={"host": "example.com"}), 403)
        refused(proxy.get("/api/v1/models", headers={"origin": "http://example.com"}), 403)


def test_swagger_ui_finds_its_files(proxy):
    files = re.findall(r'(?:src=|href=|url: )"([^"]+)"', proxy.get("/docs").text)
    assert "openapi.json" in files and len(files) > 2
    assert {proxy.get(path, headers={"authorization": ""}).status_code for path in files} == {200}


def test_the_service_alone_limits_a_request(proxy, model):
    ok(proxy.put(model, json=IDENTITY), 201)
    body = b'{"data": [[3, 4]]}'.ljust(LIMIT)
    as_json = {"content-type": "application/json"}

    def send(size, **headers):
        chunks = (body[at : at + 2**20] for at in range(0, size, 2**20))
        return proxy.post(f"{model}/score", content=chunks, headers=as_json | headers)

    assert ok(send(LIMIT, **{"content-length": str(LIMIT)}))["distance"] == [5]
    assert ok(send(2**22))["distance"] == [5]
    refused(send(2**24, authorization=""), 401)
    body += b" "
    refused(send(LIMIT + 1, **{"content-length": str(LIMIT + 1)}), 413)


def test_a_long_query_and_a_large_reply(proxy, model, rng):
    names = [f"{at:0500}" for at in range(100)]
    body = {"columns": ["a", "b", *names], "data": rng.normal(size=(30, 102)).tolist()}
    assert ok(proxy.post("/api/v1/detect", json=body, params={"exclude": ",".join(names)}))["n_rows"] == 30
    ok(proxy.put(model, json=IDENTITY), 201)
    rows = rng.normal(size=(100_000, 2))
    scores = ok(proxy.post(f"{model}/score", json={"data": rows.tolist()}))
    np.testing.assert_allclose(scores["distance"], np.hypot(*rows.T), rtol=1e-6)


def test_a_stream_goes_on_across_replicas(proxy, model, rng):
    ok(proxy.post(f"{model}/fit?series=true", json={"data": rng.normal(size=(300, 2)).tolist()}), 201)
    rows = rng.normal(size=(4, 2)).tolist()
    answers = [ok(proxy.post(f"{model}/score?stream=a", json={"data": [row]})) for row in rows]
    assert [each["stream_row"] for each in answers] == [0, 1, 2, 3]
    together = ok(proxy.post(f"{model}/score", json={"data": rows}))
    assert answers[-1]["distance"] == approx(together["distance"][-1:])


def test_a_hang_up_stops_the_job(proxy, replicas):
    body = as_bytes(ENDLESS[1])
    head = f"POST /api/v1/{ENDLESS[0]} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
    idle = {worker for each in replicas for worker in busy_workers(each)}
    with socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=PATIENCE) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        wait_until(lambda: {worker for each in replicas for worker in busy_workers(each)} - idle)
    wait_until(lambda: any('"status":499' in each.log for each in replicas))


def test_reads_and_posts_pass_a_replica_that_is_down(replicas, model, rng):
    rows = {"data": rng.normal(size=(30_000, 2)).tolist()}
    with proxy_before(free_port(), replicas[0].port) as proxy:
        assert ok(proxy.post(f"{model}/fit?method=classical", json=rows), 201)["version"] == 1
        assert ok(proxy.put(model, json=IDENTITY), 201)["version"] == 2
    with proxy_before(free_port(), replicas[0].port) as proxy:
        assert ok(proxy.get(model))["version"] == 2


@pytest.mark.parametrize("method, route", [("PUT", ""), ("DELETE", ""), ("POST", "/update")])
def test_a_write_whose_replica_dies_before_answering_is_not_repeated(replicas, model, rng, method, route):
    rows = {"data": rng.normal(size=(30, 2)).tolist()}
    body = {"PUT": IDENTITY, "POST": rows}.get(method)
    replicas[0].http.headers["authorization"] = f"Bearer {KEY}"
    ok(replicas[0].http.post(f"{model}/fit?method=classical", json=rows), 201)

    class Dying(BaseHTTPRequestHandler):
        def handle(self):
            self.request.recv(2**16)

    with (
        HTTPServer(("127.0.0.1", 0), Dying) as dying,
        proxy_before(dying.server_port, replicas[0].port) as proxy,
        ThreadPoolExecutor(1) as pool,
    ):
        dying.timeout = PATIENCE
        pool.submit(dying.handle_request)
        assert "whether a write was stored" in refused(proxy.request(method, model + route, json=body), 502)
        assert ok(proxy.get(model))["version"] == 1
