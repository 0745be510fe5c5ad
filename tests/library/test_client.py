import json
import logging
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal import errors
from tests.library.test_labels import trips, with_rows
from tests.servers import ROOT, Server, free_port, new_name

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


@pytest.fixture
def client(server):
    with mahal.Client(server.url) as client:
        yield client


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a, b", "c"], index=np.arange(150) + 9)
    frame.iloc[3], frame.iloc[4, 0], frame.iloc[5] = 20, np.nan, np.nan
    return frame.assign(site=["north", "south"] * 75, key=np.arange(150) + 1000)


@pytest.mark.parametrize("options", [{}, {"explain": True, "top": 2}, {"id": "key", "alpha": 0.2}])
@pytest.mark.parametrize("group_by", [None, "site"])
def test_results_are_the_librarys(client, frame, options, group_by):
    name, choices = new_name(), {"features": ["a, b", "c"], "group_by": group_by}
    stored, local = client.fit(name, frame, **choices), mahal.fit(frame, **choices)
    assert (stored.name, stored.version) == (name, 1)
    for remote, own in (
        (client.score(name, frame, **options), local.score(frame, **options)),
        (client.detect(frame, **choices, **options), mahal.detect(frame, **choices, **options)),
    ):
        pd.testing.assert_frame_equal(remote.to_pandas(), own.to_pandas())
        assert (remote.notes, remote.outliers.tolist()) == (own.notes, own.outliers.tolist())
        assert remote.threshold == approx(own.threshold)
    pd.testing.assert_frame_equal(client.whiten(name, frame).to_pandas(), local.whiten(frame).to_pandas())
    assert client.drift(name, frame).p_value == approx(local.drift(frame).p_value)
    assert client.update(name, frame).n_rows == local.update(frame).n_rows


def test_arrays_lists_and_files_keep_their_meaning(client, rng):
    name, rows = new_name(), rng.normal(size=(60, 2))
    assert client.fit(name, rows).positional and client.fit(name, rows, columns=["a", "b"]).features == ("a", "b")
    for row in rows[:1], rows[0], rows[0].tolist(), {"b": rows[0, 1], "a": rows[0, 0]}:
        assert client.score(name, row).distance == approx(client.get(name).score(rows[:1]).distance)
    path = ROOT / "examples/pumps.xlsx"
    assert client.detect(path).p_value == approx(mahal.detect(path).p_value)
    assert client.report(rows, model=name).startswith(b"<!doctype html>")


def test_distances(client, rng):
    rows = rng.random((20, 3))
    for options in {"to": rows[:2]}, {"to_rows": [1, 3], "covariance": np.eye(3)}, {"metric": "kl", "to": [[1, 0, 0]]}:
        assert client.distances(rows, **options).distances == approx(mahal.distances(rows, **options).distances)
    model = client.fit(new_name(), rows)
    assert client.distances(rows, model=model.name).distances == approx(mahal.distances(rows, model=model).distances)


def test_versions_and_errors(client, rng):
    name, model = "v1.2-" + new_name(), mahal.fit(rng.normal(size=(50, 2)))
    assert [client.put(name, model).version, client.put(name, model, if_match=1).version] == [1, 2]
    with pytest.raises(errors.StaleVersionError):
        client.put(name, model, if_match=1)
    with pytest.raises(errors.UnusableDataError) as caught:
        client.detect([[1, 2], [3, "four"], [2, 2], [4, 1]], method="classical")
    assert caught.value.places == (errors.Place(1, "x2"),)
    client.delete(name, version=1)
    assert [each["version"] for each in client.versions(name)] == [2] and name in {m["name"] for m in client.models()}
    client.set_alias(name, "live", 2)
    with pytest.raises(errors.InUseError):
        client.delete(name)
    client.delete(name, force=True)
    with pytest.raises(errors.NotFoundError):
        client.get(name)
    assert client.health()["database"] == "up" and "mahal_requests_total" in client.metrics()


def test_a_key_is_needed_read_as_the_service_reads_it_and_never_logged(caplog):
    caplog.set_level(logging.DEBUG)
    with Server(api_key="hunter2 é키\n") as server:
        for key in "hunter2 é키", "hunter2 é키\n", " hunter2 é키\r\n":
            with mahal.Client(server.url, key) as client:
                assert client.detect(np.arange(20.0)).n_rows == 20
                assert "hunter2" not in repr([client, vars(client), client._transport._http.headers])
        with mahal.Client(server.url) as keyless, pytest.raises(errors.UnauthenticatedError):
            keyless.models()
        assert "hunter2" not in server.log
    assert "HTTP Request" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.parametrize("character", ["\n", "\r", "\0", "\v", "\f", "\x7f", "\udcff"], ids=ascii)
def test_a_key_that_cannot_be_sent_is_refused_without_being_shown(server, character):
    key = f"hunter2{character}hunter2"
    with pytest.raises(errors.InvalidOptionError, match="The key holds") as caught:
        mahal.Client(server.url, key).models()
    assert "hunter2" not in repr(caught.value) + "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_key_that_a_gateway_quotes_is_not_passed_on():
    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.end_headers()
            self.wfile.write(f"Unknown token: {self.headers['authorization']}".encode())

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.handle_request, daemon=True).start()
        url = f"127.0.0.1:{gateway.server_port}"
        with mahal.Client(url, "hunter2" * 30) as client, pytest.raises(errors.ServiceError) as caught:
            client.models()
    assert "Unknown token: Bearer [key]" in str(caught.value) and "hunter2" not in str(caught.value)


@contextmanager
def failing(code):
    """A service that answers every request with a 503, or with None hangs up. Gives a client, and the requests."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.rfile.read(int(self.headers["content-length"])))
            if code:
                self.send_response(503)
                self.send_header("retry-after", "0")
                self.end_headers()
                self.wfile.write(json.dumps({"type": f"urn:mahal:problem:{code}", "detail": "No."}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with mahal.Client(f"127.0.0.1:{server.server_port}", retries=2) as client:
                yield client, seen
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "action, code, error, tries",
    [
        ("score", "busy", errors.BusyError, 3),
        ("score", "storage-unavailable", errors.StorageError, 3),
        ("update", "busy", errors.BusyError, 3),
        ("update", "storage-unavailable", errors.StorageError, 1),
        ("fit", "a-gateways-own", errors.ServiceError, 1),
        ("fit", None, errors.ServiceError, 1),
    ],
)
def test_a_write_that_may_have_been_stored_is_never_repeated(action, code, error, tries):
    with failing(code) as (client, seen), pytest.raises(error):
        getattr(client, action)("m", np.eye(3))
    assert len(seen) == tries and seen[0].startswith(b"\xff\xff\xff\xff")


def test_no_service():
    with mahal.Client(f"http://127.0.0.1:{free_port()}") as client, pytest.raises(errors.ServiceError, match="running"):
        client.models()


def test_labels_words_and_cells_travel(client, rng):
    frame = with_rows(trips(rng), {"town": "Lyons"}, {"toll": "tbd"}, {"mass": 20_100}).astype(str)
    options = {"cells": True, "explain": True}
    remote, local = client.detect(frame, **options), mahal.detect(frame, **options)
    assert remote.cells == local.cells and remote.reasons == local.reasons
    pd.testing.assert_frame_equal(remote.to_pandas(), local.to_pandas())
