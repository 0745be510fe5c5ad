"""Each model's rows in /metrics, and the sums of several workers."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.api.monitoring import model_counts
from app.api.monitoring.model_counts import MOST_MODELS, ModelCounts
from tests.servers import Server, ok, wait_until

IDENTITY = {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}


def counts(reply):
    """From a model to its rows scored and flagged."""
    found = {}
    for family in text_string_to_metric_families(reply.text):
        for sample in family.samples if family.name.startswith("mahal_model_rows") else ():
            found.setdefault(sample.labels["model"], []).append(sample.value)
    return found


def totals(reply):
    families = text_string_to_metric_families(reply.text)
    return Counter({(each.name, *each.labels.values()): each.value for family in families for each in family.samples})


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    file = tmp_path_factory.mktemp("workers") / "mahal.db"
    with Server(f"sqlite:///{file}", workers=2, api_key="a" * 32, score_key="s" * 32) as server:
        wait_until(lambda: server.log.count("startup complete") == 2)
        assert str(file) in server.log
        # Each request has a connection of its own, so that either worker may take it.
        server.http.headers.update({"authorization": f"Bearer {'a' * 32}", "connection": "close"})
        yield server


def scrape(server, key):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False, verify=False)


def test_workers_sum_each_models_rows_for_those_who_may_read_models(two_workers):
    server = two_workers
    before = totals(scrape(server, None))
    tensor = {"name": "rows", "shape": [1, 2], "datatype": "FP64", "data": [9, 9]}
    pump, _ = (ok(server.put(IDENTITY, name), 201) for name in ("pump", "valve"))
    for _ in range(20):
        server.score(pump, [[0, 0], [0, 1], [9, 9]])
        ok(server.http.post("/v2/models/valve/infer", json={"inputs": [tensor]}))
    ok(server.post("models/absent/score", [[0, 0]]), 404)

    wait_until(lambda: counts(scrape(server, "s" * 32)) == {"pump": [60, 20], "valve": [20, 20]})
    for reply in scrape(server, None), scrape(server, "wrong"):
        assert (totals(reply) - before)["mahal_rows_scored_total",] == 80 and "pump" not in reply.text
    server.http.delete("/api/v1/models/pump").raise_for_status()
    wait_until(lambda: counts(scrape(server, "a" * 32)) == {"valve": [20, 20]})


def test_workers_share_writes_at_once_and_sum_their_metrics(two_workers):
    server = two_workers
    before = totals(scrape(server, None))
    with ThreadPoolExecutor(6) as pool:
        for version in range(1, 11):
            model = ok(server.put(IDENTITY, "m"), 201)
            replies = pool.map(server.score, [model] * 6, [[[0, 0], [9, 9]]] * 6)
            assert {each["version"] for each in replies} == {version}
    for name in "abc":
        server.http.get(f"/{name}")
    added = totals(scrape(server, None)) - before
    assert added["mahal_rows_scored_total",] == 120 and added["mahal_rows_flagged_total",] == 60
    assert added["mahal_requests_total", "POST", "/api/v1/models/{name}/score", "200"] == 60
    assert added["mahal_requests_total", "GET", "other", "404"] == 3
    server.http.delete("/api/v1/models/m").raise_for_status()


def test_a_streams_repeated_batch_counts_once(server, rng):
    model = server.fit({"at": list(range(300)), "a": rng.normal(size=300).tolist()}, time="at")
    server.score(model, {"at": [300], "a": [0]}, stream="s")
    inputs = [{"name": name, "shape": [1], "datatype": "INT64", "data": [301]} for name in ("at", "a")]
    for _ in range(2):
        ok(server.http.post(f"/v2/models/{model['name']}/infer?stream=s", json={"inputs": inputs}))
    assert counts(server.http.get("/metrics"))[model["name"]] == [2, 1]


@pytest.mark.parametrize("is_shared", [False, True])
def test_deleted_models_make_room_and_others_keep_theirs(tmp_path, monkeypatch, is_shared):
    monkeypatch.setattr(model_counts, "monotonic", lambda: now)
    own, now = ModelCounts(tmp_path if is_shared else None), 0
    names = {f"m{number}" for number in range(MOST_MODELS)}
    for name in [*names, "late"]:
        own.add(name, 2, 1, 0.5, lambda: names)
    names = names - {"m0"} | {"late"}
    own.add("late", 5, 0, 0.5, lambda: pytest.fail("It looked again at once."))
    assert "late" not in dict(own.among(names).counts)
    now = model_counts.SWEEP_SECONDS
    own.add("late", 3, 0, 0.5, lambda: names)
    assert dict(own.among(names).counts) == {key: [2, 1, 0.5] for key in names} | {"late": [3, 0, 0.5]}


def test_the_bound_holds_across_workers_and_outlasts_them(tmp_path, monkeypatch):
    names = [f"m{number:04}" for number in range(2 * MOST_MODELS)]
    for pid, own in (1, names[::2]), (2, names[1::2]), (1, names[:1]):
        monkeypatch.setattr(os, "getpid", lambda pid=pid: pid)
        worker = ModelCounts(tmp_path)
        for name in own:
            worker.add(name, 1, 0, 0.5, lambda: names)
    assert dict(worker.among(set(names)).counts) == {key: [1, 0, 0.5] for key in names[:MOST_MODELS]} | {
        "m0000": [2, 0, 1]
    }
