"""Streams over HTTP. The reference is the library's score of all the rows in one batch."""

import json
import re
import select
import socket

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.signal import lfilter

import mahal
from app.api.dispatch.placement import LOOP_BYTES
from mahal.errors import InvalidOptionError
from tests import shortcuts
from tests.servers import PATIENCE, Server, new_name, ok, refused, wait_until
from tests.service.api.test_isolation import workers
from tests.service.registry.samples import writing

FAULT = 20


@pytest.fixture(scope="module")
def process():
    """A baseline, and rows that follow it, with a fault from row `FAULT` to their end."""
    rows = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(530, 3)), axis=0)
    rows[500 + FAULT :, 1] += 30
    return rows[:500], rows[500:]


@pytest.fixture(scope="module")
def model(process):
    return shortcuts.fit(process[0], series=True, alpha=0.001)


@pytest.fixture
def rows(process):
    return process[1]


def put(server, model):
    return ok(server.put(json.loads(model.to_json())), 201)


def path(stored, rest=""):
    return f"/api/v1/models/{stored['name']}{rest}"


def rows_scored(server):
    return float(re.search(r"^mahal_rows_scored_total (.+)$", server.http.get("/metrics").text, re.MULTILINE)[1])


def test_the_name_may_stand_in_the_query_the_body_or_a_form(server, model, rows):
    stored = put(server, model)
    put_again = server.put(json.loads(model.to_json()), stored["name"])
    score, csv = path(stored, "/score"), "\n".join(",".join(map(str, row)) for row in rows[20:])
    answers = [
        server.score(stored, rows[:10], stream="a"),
        ok(server.http.post(score, json={"data": rows[10:20].tolist(), "stream": "a", "version": 1})),
        ok(server.http.post(score, files={"file": csv}, data={"stream": "a"})),
    ]
    assert put_again.status_code == 201 and [each["version"] for each in answers] == [2, 1, 2]
    assert np.concatenate([each["p_value"] for each in answers]) == approx(shortcuts.score(model, rows).p_value)
    assert "twice" in refused(server.http.post(score + "?stream=b", json={"data": [[1, 2, 3]], "stream": "a"}), 422)


def test_streams_are_listed_reset_and_deleted_with_their_model(server, model, rows):
    stored = put(server, model)
    first = server.score(stored, rows[:5], stream="a")
    server.score(stored, rows[:5], stream="b")
    server.score(stored, rows[5:9], stream="a")
    items = ok(server.http.get(path(stored, "/streams")))["items"]
    assert [(item["name"], set(item)) for item in items] == [
        (name, {"name", "used_at", "bytes", "episode"}) for name in "ab"
    ]
    assert [server.http.delete(path(stored, "/streams/a")).status_code for _ in range(2)] == [204, 204]
    assert server.score(stored, rows[:5], stream="a") == first

    server.http.delete(path(stored))
    assert refused(server.http.get(path(stored, "/streams")), 404)
    ok(server.put(json.loads(model.to_json()), stored["name"]), 201)
    assert server.score(stored, rows[5:], stream="b")["stream_row"] == 0


def test_a_trial_of_other_features_leaves_the_stream_whole(server, process, model, rows):
    stored = put(server, model)
    candidate = shortcuts.fit(process[0][:, :2], series=True)
    ok(server.put(json.loads(candidate.to_json()), stored["name"]), 201)
    score = f"models/{stored['name']}/score"
    ok(server.post(score, rows[:25], stream="a", version=1))
    ok(server.post(score, rows[:25, :2], stream="a", version=2))
    after = ok(server.post(score, rows[25:], stream="a", version=1))
    assert after["p_value"] == approx(shortcuts.score(model, rows).p_value[25:])
    assert (after["stream_row"], after["episodes"][-1]["first_row"]) == (25, FAULT)


def test_a_refused_batch_changes_nothing(server, model, rows):
    stored = put(server, model)
    score = f"models/{stored['name']}/score"
    server.score(stored, rows[:5], stream="a")
    assert refused(server.post(score, [[1, 2]], stream="a"), 422)
    assert refused(server.http.post(path(stored, "/score?stream=a"), json=[[1, 2, 3]], headers={"accept": "a/b"}), 406)
    assert server.score(stored, rows[5:], stream="a")["stream_row"] == 5
    for name in "", "a/b", "a" * 65, "\0":
        assert "cannot name a stream" in refused(server.post(score, rows, stream=name), 422)
    plain = ok(server.put({"mean": [0], "covariance": [[1]]}), 201)
    assert "series" in refused(server.post(f"models/{plain['name']}/score", [[1]], stream="a"), 422)
    assert ok(server.http.get(path(plain, "/streams")))["items"] == []


def test_a_fleets_large_state_goes_through_a_worker(server, rng):
    times, machines = np.divmod(np.arange(12 * 320), 12)
    frame = pd.DataFrame(rng.normal(size=(len(times), 12))).add_prefix("s").assign(at=times * 60, machine=machines)
    fleet = shortcuts.fit(frame[:2400], time="at", group_by="machine")
    stored = put(server, fleet)
    parts = [server.score(stored, frame[at : at + 240].to_dict("records"), stream="a") for at in range(2400, 3840, 240)]
    assert ok(server.http.get(path(stored, "/streams")))["items"][0]["bytes"] > LOOP_BYTES
    assert np.concatenate([each["p_value"] for each in parts]) == approx(shortcuts.score(fleet, frame[2400:]).p_value)


def test_episodes_in_a_header_are_json(server, model, rows):
    stored = put(server, model)
    reply = server.post(f"models/{stored['name']}/score", rows, stream="a", format="csv")
    assert json.loads(reply.headers["x-mahal-episodes"])[-1]["first_row"] == FAULT
    assert reply.headers["x-mahal-stream-row"] == "0"


def test_the_score_key_streams_within_the_limits_and_with_no_worker(model, rows):
    with Server(api_key="full", score_key="score", max_streams_per_model=1) as server:
        server.http.headers["authorization"] = "Bearer full"
        stored = put(server, model)
        assert ok(server.http.get(path(stored, "/streams")))["items"] == []
        server.http.headers["authorization"] = "Bearer score"
        server.score(stored, rows[:1], stream="a")
        stopped = wait_until(lambda: workers(server))
        try:
            for each in stopped:
                each.suspend()
            reply = server.http.post(path(stored, "/score"), json={"data": rows[1:].tolist(), "stream": "a"})
        finally:
            for each in stopped:
                each.resume()
        assert ok(reply)["stream_row"] == 1
        assert "PER_MODEL" in refused(server.post(f"models/{stored['name']}/score", rows, stream="b"), 413)
        assert refused(server.http.get(path(stored, "/streams")), 403)
        assert refused(server.http.delete(path(stored)), 403)
        assert refused(server.http.delete("/api/v1/models/streams"), 403)
        assert server.http.delete(path(stored, "/streams/a")).status_code == 204
        assert server.score(stored, rows, stream="b")["stream_row"] == 0


def test_a_batch_whose_client_hung_up_is_counted_once(tmp_path, model, rows):
    with Server(database := f"sqlite:///{tmp_path}/mahal.db") as server:
        stored, body = put(server, model), json.dumps(rows[5:].tolist())
        server.score(stored, rows[:5], stream="a")
        head = f"POST {path(stored, '/score?stream=a')} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        # The batch waits for this writer, and its client leaves first.
        with writing(database), socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as connection:
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            assert not select.select([connection], [], [], 0.3)[0]
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""
        wait_until(lambda: '"status":499' in server.log)
        again = server.score(stored, rows[5:], stream="a")
        assert again["stream_row"] == 5 and again["p_value"] == approx(shortcuts.score(model, rows).p_value[5:])
        wait_until(lambda: rows_scored(server) == 30)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_client_streams_a_frame_whose_index_is_the_time(server, process):
    times = pd.date_range("2026-03-01", periods=530, freq="min", name="at")
    frame, name = pd.DataFrame(np.vstack(process), times, list("xyz")), new_name()
    with mahal.Client(server.url) as client:
        fitted = client.fit(name, frame[:500], time="at", alpha=0.001)
        whole = fitted.score(frame[500:])
        assert fitted.time == "at" and client.score(name, frame[500:]).episodes == whole.episodes
        parts = [client.score(name, part, stream="line.1") for part in (frame[500:525], frame[525:])]
        assert np.concatenate([each.p_value for each in parts]) == approx(whole.p_value)
        assert parts[1].stream_row == 25 and pd.Timestamp(parts[1].episodes[-1]["start"]) == times[500 + FAULT]
        assert [each["name"] for each in client.streams(name)] == ["line.1"]
        client.reset_stream(name, "line.1")
        assert client.streams(name) == []
        with pytest.raises(InvalidOptionError, match="cannot name a stream"):
            client.reset_stream(name, "..")
