"""What ordinary clients send."""

import json
import socket
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest

from tests.servers import PATIENCE, Server, new_name, ok, refused

IDENTITY = {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}
OFFER = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABkAAQCAAAAAAIAAAAA"}


@pytest.mark.parametrize("command", [None, [sys.executable, "-m", "uvicorn", "app.main:app"]])
def test_a_client_that_offers_http2_is_served_over_http1(server, command):
    with Server(command=command) if command else nullcontext(server) as server:
        url = f"/api/v1/models/{ok(server.put(IDENTITY), 201)['name']}/score"
        for body in b"[[3, 4]]", iter([b"[[3,", b" 4]]"]), json.dumps([[3, 4]] * 100_000).encode():
            assert set(ok(server.http.post(url, content=body, headers=OFFER))["distance"]) == {5}
        curl = ["curl", "-sS", "--noproxy", "*", "--http2", "-d", "[[3, 4]]", server.url + url]
        assert json.loads(subprocess.check_output(curl))["distance"] == [5]


def test_a_tunnel_is_refused(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as connection:
        connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_the_version_may_stand_wherever_options_do(server):
    name = new_name()
    for variance in 1, 4:
        ok(server.put({"mean": [0], "covariance": [[variance]]}, name), 201)
    url = f"/api/v1/models/{name}/score"
    assert ok(server.http.post(url, json={"data": [[2]], "version": 1}))["distance"] == [2]
    assert ok(server.http.post(url, files={"file": "x1\n2\n"}, data={"version": 1}))["distance"] == [2]
    assert "twice" in refused(server.http.post(f"{url}?version=2", json={"data": [[2]], "version": 1}), 422)
    refused(server.http.post(url, json={"data": [[2]], "version": 3}), 404)


def test_if_match_is_about_the_newest_version_and_may_take_several_lines(server):
    name = new_name()
    for _ in range(2):
        ok(server.put(IDENTITY, name), 201)
    url = f"/api/v1/models/{name}?version=1"
    refused(server.http.delete(url, headers={"if-match": '"1"'}), 412)
    assert server.http.delete(url, headers=[("if-match", '"2"'), ("if-match", '"7"')]).status_code == 204


@pytest.mark.parametrize("labels", [[2**53 + 1, 2**53 + 2], [2**63 + 1, 2**63 + 2], [2**70 + 1, 2**70 + 2]])
def test_labels_that_javascript_would_round_are_text(server, rng, labels):
    rows = [{"g": labels[at % 2], "a": a, "b": b} for at, (a, b) in enumerate(rng.normal(size=(80, 2)).tolist())]
    model = server.fit(rows, group_by="g")
    assert [each["group"] for each in model["groups"]] == list(map(str, labels))
    scores = server.score(model, rows)
    assert scores["group"][:2] == list(map(str, labels)) and None not in scores["distance"]


def test_an_infinite_label_makes_a_model_that_loads(server, rng):
    rows = np.column_stack([rng.normal(size=(80, 2)), [1, np.inf] * 40])
    body = json.dumps({"data": rows.tolist(), "columns": list("abg")})
    assert None not in server.score(server.fit(body, group_by="g"), body)["distance"]


def test_a_misnamed_group_column_is_refused(server, rng):
    rows = [{"machine": name, "degrees": rng.normal(mean)} for name, mean in [("fridge", 4), ("oven", 80)] * 30]
    model = server.fit(rows, group_by="machine")
    reply = server.post(f"models/{model['name']}/score", {"machine_id": "fridge", "degrees": 80})
    assert "machine_id" in refused(reply, 422)
    assert server.score(model, {"remark": "warm", "degrees": 80})["group"] == ["oven"]
