"""Nothing that was acknowledged is lost."""

import itertools
import json
import shutil
import threading
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import httpx
import pytest
from pytest import approx

import mahal
from tests.servers import ROOT, Server, ok, refused, wait_until
from tests.service.api.test_lifecycle import point
from tests.service.api.test_streams import put, rows_scored

FIXTURES = Path(__file__).parents[2] / "fixtures/format-1"


def document(mark):
    return {"mean": [mark], "covariance": [[1]]}


@contextmanager
def writing(*servers):
    """Writes to one model from several threads. Gives the (version, mark) of each acknowledged write."""
    acknowledged, marks, done = [], itertools.count(), threading.Event()

    def write(server):
        while not done.wait(0.002):
            with suppress(httpx.TransportError):
                if (reply := server.put(document(mark := next(marks)), "m")).status_code == 201:
                    acknowledged.append((reply.json()["version"], mark))

    threads = [threading.Thread(target=write, args=[server]) for server in servers * 2]
    for thread in threads:
        thread.start()
    try:
        yield acknowledged
    finally:
        done.set()
        for thread in threads:
            thread.join()


def await_more(acknowledged):
    wanted = len(acknowledged) + 15
    wait_until(lambda: len(acknowledged) >= wanted)


def assert_all_kept(server, acknowledged):
    for version, mark in acknowledged:
        assert ok(server.http.get("/api/v1/models/m", params={"version": version}))["mean"] == [mark]


def test_versions_aliases_and_streams_outlive_a_sigkill_during_writes(database_url, rng):
    rows = rng.normal(size=(330, 3)).cumsum(axis=0)
    model = mahal.fit(rows[:300], series=True)
    with Server(database_url) as server:
        stored = put(server, model)
        ok(point(server, stored, 1))
        last = server.score(stored, rows[300:310], stream="a")
        with writing(server, server) as acknowledged:
            await_more(acknowledged)
            server.process.kill()
    with Server(database_url) as server:
        assert_all_kept(server, acknowledged)
        again = server.score(stored, rows[300:310], stream="a")
        assert again | {"notes": []} == last | {"notes": []}
        rest = server.score(stored, rows[310:], stream="a", version="live")
        assert rest["p_value"] == approx(model.score(rows[300:]).p_value[10:])
        assert rows_scored(server) == 20


def test_replicas_outlive_each_other_and_the_database(postgres):
    database = postgres.new_database()
    with Server(database) as first, Server(database) as second:
        with writing(first, second) as acknowledged:
            await_more(acknowledged)
            first.process.kill()
            await_more(acknowledged)
            postgres.stop()
            try:
                assert "retry-after" in (reply := second.put(document(0), "m")).headers and refused(reply, 503)
                assert second.score({"name": "m"}, [1e9])["is_outlier"] == [True]
                assert second.http.get("/readyz").is_success and second.http.get("/v2/models/m").is_success
            finally:
                postgres.start()
            await_more(acknowledged)
        with Server(database) as third:
            assert_all_kept(third, acknowledged)
            newest = ok(third.put(document(0), "m"), 201)["version"]
            wait_until(lambda: second.score({"name": "m"}, [0])["version"] == newest)


@pytest.mark.parametrize("source", ["database", "document"])
def test_format_1_keeps_opening_with_the_same_scores(server, tmp_path, source):
    shutil.copy(FIXTURES / "models.sqlite", tmp_path)
    rows = (ROOT / "examples/pumps.csv").read_bytes()
    with Server(f"sqlite:///{tmp_path}/models.sqlite") if source == "database" else nullcontext(server) as server:
        for name, p_values in json.loads((FIXTURES / "p_values.json").read_text()).items():
            if source == "document":
                name = ok(server.put(json.loads((FIXTURES / f"{name}.json").read_text())), 201)["name"]
            scores = server.score({"name": name}, rows)
            assert scores["p_value"][: len(p_values)] == approx(p_values, rel=1e-7, abs=0)


DOCUMENTS = {
    "format-2": ["skewed", "gaps", "rare", "found_groups", "few_rows", "spelled", "series", "pca", "pooled"],
    "format-3": ["modes", "labels", "circular", "pca", "routine"],
}


@pytest.mark.parametrize("version, name", [(version, name) for version in DOCUMENTS for name in DOCUMENTS[version]])
def test_later_formats_keep_opening_with_the_same_scores(server, version, name):
    folder = FIXTURES.with_name(version)
    case = json.loads((folder / "scores.json").read_text())[name]
    model = ok(server.put(json.loads((folder / f"{name}.json").read_text())), 201)
    assert server.score(model, json.dumps(case["rows"]).encode())["p_value"] == approx(case["p_value"], rel=1e-7, abs=0)
