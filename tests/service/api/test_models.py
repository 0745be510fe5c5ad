import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.servers import new_name, ok, refused

IDENTITY = {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}


def test_versions_rollback_and_delete(server, rng):
    rows, name = rng.normal(size=(60, 2)), new_name()
    url = f"/api/v1/models/{name}"
    created = server.post(f"models/{name}/fit", rows)
    first, before = ok(created, 201), server.score({"name": name}, rows)
    assert ok(server.http.get(created.headers["location"])) == first
    assert server.fit(rows + 5, name=name)["version"] == 2
    assert server.score(first, rows, version=1) == before
    assert ok(server.put(first, name), 201)["version"] == 3
    assert server.score(first, rows) == before | {"version": 3}
    assert server.http.delete(url, params={"version": 3}).status_code == 204
    assert [each["version"] for each in ok(server.http.get(f"{url}/versions"))["items"]] == [1, 2]
    assert server.http.delete(url).status_code == 204
    assert name in refused(server.http.get(url), 404)
    assert server.fit(rows, name=name)["version"] == 4


def test_a_mistyped_version_option_deletes_nothing(server):
    url = f"/api/v1/models/{ok(server.put(IDENTITY), 201)['name']}"
    for query in "verison=1", "version=", "version=0":
        refused(server.http.delete(f"{url}?{query}"), 422)
    assert server.http.get(url).status_code == 200


def test_writes_honour_if_match(server, rng):
    rows = rng.normal(size=(30, 2)).tolist()
    url = f"/api/v1/models/{server.fit(rows)['name']}"
    stale = {"if-match": server.http.get(url).headers["etag"]}
    ok(server.http.post(f"{url}/update", json=rows, headers=stale), 201)
    for method, path, body in (
        ("POST", "/fit", rows),
        ("POST", "/update", rows),
        ("PUT", "", IDENTITY),
        ("DELETE", "", None),
    ):
        refused(server.http.request(method, url + path, json=body, headers=stale), 412)
    assert ok(server.http.get(url))["version"] == 2


def test_lists_come_in_pages(server):
    names, seen, query = {ok(server.put(IDENTITY), 201)["name"] for _ in range(5)}, [], {"limit": 2}
    while True:
        page = ok(server.http.get("/api/v1/models", params=query))
        seen += [each["name"] for each in page["items"]]
        if page["next"] is None:
            break
        query["cursor"] = page["next"]
    assert seen == sorted(set(seen)) and names <= set(seen)


def test_known_parameters_use_chi_square_and_a_row_count_corrects_it(server):
    assert ok(server.put(IDENTITY), 201)["threshold_squared"] == approx(stats.chi2.isf(0.025, 2))
    want = 2 * 21 * 19 / (20 * 18) * stats.f.isf(0.025, 2, 18)
    assert ok(server.put(IDENTITY | {"n_rows": 20}), 201)["threshold_squared"] == approx(want)


@pytest.mark.parametrize(
    "change, words",
    [
        ({"format": 4, "novelty": 1}, "Upgrade"),
        ({"covariance": [[1, 2], [2, 1]]}, "impossible"),
        ({"mean": [0] * 3, "covariance": [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]}, "negative variance"),
        ({"covariance": [[1, 0.9], [0.1, 1]]}, "symmetric"),
        ({"covariance": [[1]]}, "2 rows of 2"),
        ({"covariance": [[0, 0], [0, 0]]}, "Nothing varies"),
        ({"features": ["a", "a"]}, "same name"),
        ({"cutoff": "empirical"}, "Refit"),
        ({"mean": [0, np.nan]}, "mean.1"),
        ({"alhpa": 0.1}, "alhpa"),
    ],
)
def test_a_wrong_document_is_refused_and_nothing_is_stored(server, change, words):
    url = f"/api/v1/models/{new_name()}"
    assert words in refused(server.http.put(url, content=json.dumps(IDENTITY | change)), 422)
    assert server.http.get(url).status_code == 404


def test_names_have_a_pattern(server):
    assert "letters, digits" in refused(server.put(IDENTITY, "a b"), 422)


def test_concurrent_updates_lose_nothing(server, rng):
    rows = rng.normal(size=(500, 3))
    name = server.fit(rows[:100], method="classical")["name"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda batch: ok(server.post(f"models/{name}/update", batch), 201), np.split(rows[100:], 20)))
    assert np.array(ok(server.http.get(f"/api/v1/models/{name}"))["covariance"]) == approx(np.cov(rows.T))
