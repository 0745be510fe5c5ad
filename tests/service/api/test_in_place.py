"""Which scores the server does itself, and that they equal a worker's."""

import json

import numpy as np
import pyarrow as pa
import pytest

import mahal
from mahal.tables import Limits, NotPlainError, read_table, write_json
from tests.servers import ok, wait_until
from tests.service.api.test_isolation import workers

PLAIN = Limits(plain_only=True)


def identity(p):
    return {"features": [f"sensor_{at}" for at in range(p)], "mean": [0] * p, "covariance": np.eye(p).tolist()}


def test_a_wide_record_needs_no_worker(server):
    model = ok(server.put(identity(150)), 201)
    record = dict.fromkeys(model["features"], 2) | {"tag": "r1"}
    server.score(model, [[0] * 150])
    stopped = wait_until(lambda: workers(server))
    try:
        for each in stopped:
            each.suspend()
        reply = server.http.post(f"/api/v1/models/{model['name']}/score?id=tag", json=record)
    finally:
        for each in stopped:
            each.resume()
    assert ok(reply)["distance_squared"] == [600]


@pytest.mark.parametrize(
    "value",
    [
        {f"k{at}": 1 for at in range(9000)},
        [{f"k{at}": 1} for at in range(1000)],
        [["1 kg", "2 kg"]] * 1000,
        [[1] * 9000],
    ],
    ids=["wide record", "sparse records", "spelled numbers", "wide row"],
)
def test_short_json_that_is_slow_to_read_is_not_plain(value):
    body = json.dumps(value).encode()
    assert read_table(body).n_rows
    with pytest.raises(NotPlainError):
        read_table(body, limits=PLAIN)


def test_csv_that_begins_like_json_goes_to_a_worker(server):
    body = "[t],sensor_0,sensor_1\n1,3,4\n"
    with pytest.raises(NotPlainError):
        read_table(body.encode(), "text/csv", limits=PLAIN)
    assert server.score(ok(server.put(identity(2)), 201), body)["distance"] == [5]


def test_a_tensor_that_is_not_plain_goes_to_a_worker(server):
    name = ok(server.put(identity(2)), 201)["name"]
    tensor = {"name": "rows", "shape": [1, 2], "datatype": "FP64", "data": [3, 4]}
    reply = server.http.post(f"/v2/models/{name}/infer", json={"id": "x" * 300_000, "inputs": [tensor]})
    assert ok(reply)["outputs"][0]["data"] == [5]


@pytest.mark.parametrize("kind, text", [("text/csv", "ток,ж\n3,4\n"), ("application/json", '{"ж": 4, "ток": 3}')])
def test_the_charset_reaches_the_reader(server, kind, text):
    name = ok(server.put(identity(2) | {"features": ["ток", "ж"]}), 201)["name"]
    headers = {"content-type": f"{kind}; charset=cp1251"}
    reply = ok(server.http.post(f"/api/v1/models/{name}/score", content=text.encode("cp1251"), headers=headers))
    assert (reply["distance"], reply["notes"][1:]) == ([5], [])


def test_json_in_pieces_is_the_same_bytes(rng):
    numbers = rng.normal(size=(1001, 2))
    value = {
        "id": pa.array([*range(100), 2**60]),
        "arrays": [{"data": numbers}, numbers[:, 0], numbers[:3], np.ma.masked_less(numbers[:, 1], 0)],
        "records": [{"a": 1}] * 70,
        "empty": [[], {}, None],
    }
    assert write_json(value, in_pieces=True) == write_json(value)


def test_a_score_in_the_thread_is_the_librarys(server, rng):
    rows, model = rng.normal(size=(20_000, 2)), ok(server.put(identity(2)), 201)
    assert server.score(model, rows)["distance"] == pytest.approx(mahal.load(identity(2)).score(rows).distance)
