import sys

import pytest

from app.api.http.access import Access
from app.settings import Settings
from mahal.errors import ForbiddenError
from tests.servers import Server, mahal, ok, refused

UVICORN = [sys.executable, "-m", "uvicorn", "app.main:app"]
ROWS = [[1, 2], [2, 3.1], [1.5, 2.4], [2.1, 2], [1.1, 3], [100, 100]]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_keys_hold_under_bare_uvicorn_and_are_never_logged():
    with Server(command=UVICORN, api_key="write-secret", score_key="score-secret") as server:
        http, url = server.http, "/api/v1/models/score"
        ok(http.post(f"{url}/fit", json=ROWS, headers=bearer("write-secret") | {"host": "api.example"}), 201)
        ok(http.post(f"{url}/score", json=ROWS, headers=bearer("score-secret")))
        ok(http.get(url, headers=bearer("score-secret")))
        for method, path in ("POST", "/fit"), ("POST", "/update"), ("PUT", ""), ("DELETE", ""):
            refused(http.request(method, url + path, json=ROWS, headers=bearer("score-secret")), 403)
        public = {"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"}
        for path, operations in ok(http.get("/openapi.json"))["paths"].items():
            for method in operations:
                for headers in {}, bearer("write-secre"):
                    reply = http.request(
                        method, path.format(name="score", version=1, stream="a", alias="b"), headers=headers
                    )
                    assert reply.status_code == (200 if path in public else 401), path
        assert "secre" not in server.log


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "localhost.evil.example"},
        {"origin": "https://evil.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"x-forwarded-for": "203.0.113.9"},
        {"x-forwarded-for": "127.0.0.1"},
        {"forwarded": "for=203.0.113.9"},
        {"x-real-ip": "203.0.113.9"},
        {"x-forwarded-host": "api.example"},
        {"via": "1.1 proxy"},
    ],
)
def test_with_no_key_only_local_callers_are_served(server, headers):
    assert "MAHAL_API_KEY" in refused(server.http.post("/api/v1/detect", json=ROWS, headers=headers), 403)
    assert server.http.get("/healthz", headers=headers).status_code == 200


def test_the_start_says_who_is_served(server):
    assert '"served":"This machine alone' in server.log


def test_the_services_own_page_is_served(server):
    ok(server.http.post("/api/v1/detect", json=ROWS, headers={"origin": server.url}))


@pytest.mark.parametrize(
    "auth, client, host, allowed",
    [
        ("on", "::1", "[::1]:8000", True),
        ("on", "::ffff:127.0.0.1", "LOCALHOST", True),
        ("on", "172.17.0.1", "localhost:8000", False),
        ("host", "172.17.0.1", "localhost:8000", True),
        ("host", "172.17.0.1", "evil.example", False),
        ("off", "203.0.113.9", "api.example", True),
    ],
)
def test_modes(auth, client, host, allowed):
    try:
        Access(Settings(auth=auth)).check("GET", "/api/v1/models", {b"host": host.encode()}, client)
    except ForbiddenError:
        assert not allowed
    else:
        assert allowed


def test_settings_that_would_leave_it_open_are_refused():
    for settings in {"score_key": "secret"}, {"api_key": "secret", "auth": "off"}:
        result = mahal("serve", "--port", 0, "--database", "memory", **settings)
        assert result.returncode == 1 and b"MAHAL_API_KEY" in result.stderr and b"secret" not in result.stderr
