"""Two replicas on one database act as one service."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx
from scipy.signal import lfilter

from app.api.openapi.schemas import ScoresReply
from tests import shortcuts
from tests.library.real import log, process
from tests.postgres import DATABASES, new_database
from tests.servers import Server, ok, refused, wait_until
from tests.service.api.test_lifecycle import COLUMNS, path, point, versions, write
from tests.service.api.test_streams import put
from tests.service.api.test_watching import csv, gauges


@pytest.fixture(scope="module", params=DATABASES)
def replicas(request, tmp_path_factory):
    url = new_database(request, tmp_path_factory.mktemp("replicas"))
    keys = {"api_key": "write", "score_key": "score", "metrics_key": "scrape"}
    with Server(url, **keys) as one, Server(url, **keys) as other:
        for each in one, other:
            each.http.headers["authorization"] = "Bearer write"
        yield one, other


def test_a_models_life(replicas, rng):
    def live(server):
        return server.score(model, rows[:1], COLUMNS, version="live")["version"]

    one, other = replicas
    rows = rng.normal(size=(100, 3))
    model = one.fit(rows, COLUMNS, method="classical", exclude="c", alpha=0.001)
    ok(point(other, model, 1))
    second = write(other, model, "refit", rows * 1000)
    assert [second[key] for key in ("method", "features", "alpha")] == ["classical", ["a", "b"], 0.001]
    assert live(one) == live(other) == 1
    for version in 2, 1:
        ok(point(one, model, version))
        assert live(one) == version
        wait_until(lambda version=version: live(other) == version)
    for at in range(9):
        write(replicas[at % 2], model, "update", rows[:5], keep_versions=2)
        if at == 2:
            ok(point(one, model, 5, "tried"))
    assert versions(other, model) == [1, 2, 5, 10, 11]
    assert "alias" in refused(other.http.delete(path(model), params={"version": 1}), 409)


def test_updates_lose_nothing(replicas, rng):
    model = replicas[0].fit(rng.normal(size=(10, 2)), method="classical")

    def update(server):
        for _ in range(10):
            write(server, model, "update", [1, 2], None)

    with ThreadPoolExecutor() as pool:
        list(pool.map(update, replicas * 2))
    assert ok(replicas[0].http.get(path(model, "?version=41")))["n_rows"] == 50


def test_a_stream_holds_across_them(replicas, rng):
    baseline, rows = (lfilter([1], [1, -0.8], rng.normal(size=(n, 3)), axis=0) for n in (500, 30))
    rows[20:, 1] += 30
    model = shortcuts.fit(baseline, series=True, alpha=0.001)
    stored = put(replicas[0], model)
    answers = [replicas[at % 2].score(stored, row[None], stream="a") for at, row in enumerate(rows)]
    assert [each["p_value"][0] for each in answers] == approx(shortcuts.score(model, rows).p_value)
    assert [each["stream_row"] for each in answers] == list(range(30))
    assert ScoresReply.model_validate(answers[-1]).episodes
    episode = answers[-1]["episodes"][-1]
    assert (episode["first_row"], episode["last_row"], episode["open"]) == (20, 29, True)

    def send_alone(at):
        return replicas[at % 2].score(stored, [[at, 0, 0]], stream="busy")["stream_row"]

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(send_alone, range(30))) == list(range(30))
    replicas[0].http.delete(path(stored)).raise_for_status()


def test_gauges_agree_and_name_streams_only_to_who_may_list_them(replicas, rng):
    one, other = replicas
    table = log(process(rng, 700, 0.3))
    table.loc[680:, "a"] += 30
    one.fit(csv(table[:500]), name="pump", time="t")
    ok(one.post("models/pump/score", csv(table[500:]), stream="line"))
    assert gauges(other, "write") == gauges(other, "scrape") == {("pump", "line"): 1}
    assert gauges(other, "score") == gauges(other) == {}
    last = gauges(other, "scrape", "mahal_stream_last_batch_timestamp_seconds")
    assert last["pump", "line"] == approx(time.time(), abs=600)
    assert gauges(one, "scrape", "mahal_model_flags_expected_total")["pump",] == approx(0.2)
    refused(other.http.get("/api/v1/models", headers={"authorization": "Bearer scrape"}), 401)
    one.http.delete("/api/v1/models/pump/streams/line")
    assert gauges(other, "scrape") == {}
