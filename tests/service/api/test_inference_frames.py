"""Data frames over the Open Inference Protocol. The reference is the score route."""

import json

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from pytest import approx
from tritonclient.utils import np_to_triton_dtype

from tests.servers import ok

SITES = ["007", '7 "data":[é]}\\']
LINES = [2**60, 2**60 + 1]


def plant(n_rows, seed):
    """Every site and line has its own mean, and the labels do not survive a float."""
    rng = np.random.default_rng(seed)
    site, line = rng.integers(2, size=(2, n_rows))
    columns = {"site": np.array(SITES, object)[site], "line": np.array(LINES)[line]}
    return pd.DataFrame(columns | {"a": rng.normal(10 * site), "b": rng.normal(10 * line).astype(np.float32)})


@pytest.fixture(scope="module")
def grouped(server):
    return server.fit(plant(400, 0).to_dict("list"), group_by="site,line")


@pytest.fixture(scope="module")
def plain(server):
    return ok(server.put({"features": ["a", "b"], "mean": [0, 10], "covariance": [[1, 0], [0, 1]]}), 201)


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def inputs_of(frame, binary):
    arrays = {name: column.to_numpy() for name, column in frame.items()}
    return [
        triton.InferInput(name, [len(array)], np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary(name))
        for name, array in arrays.items()
    ]


def column(name, data, datatype="FP64", **fields):
    return {"name": name, "shape": [len(data), 1], "datatype": datatype, "data": data} | fields


def infer(server, model, inputs, status=200, **parameters):
    body = {"inputs": inputs, "parameters": parameters}
    return ok(server.http.post(f"/v2/models/{model['name']}/infer", json=body), status)


@pytest.mark.parametrize("n_rows", [1, 30_000])
@pytest.mark.parametrize("binary", [(), ("site", "a"), ("site", "line", "a", "b")])
def test_columns_and_groups_are_matched_by_name(server, client, grouped, binary, n_rows):
    frame = plant(n_rows, 1).iloc[:, ::-1]
    frame.loc[0, "line"] = sum(LINES) - int(frame.line[0])  # It is usual only for the nearest group.
    result = client.infer(grouped["name"], inputs_of(frame, binary.__contains__))
    assert np.allclose(result.as_numpy("distance"), server.score(grouped, frame.to_dict("list"))["distance"])
    assert result.as_numpy("is_outlier")[0] and result.as_numpy("is_outlier")[1:].sum() <= n_rows / 10


def test_nested_labels(server, grouped):
    frame = plant(4, 2).to_dict("list")
    kinds = {"site": "BYTES", "line": "INT64"}
    inputs = [column(name, [[cell] for cell in cells], kinds.get(name, "FP64")) for name, cells in frame.items()]
    assert infer(server, grouped, inputs)["outputs"][0]["data"] == approx(server.score(grouped, frame)["distance"])


def test_a_frame_as_mlserver_sends_it(server, plain):
    inputs = [
        column("remark", ["]", None], "BYTES", parameters={"content_type": "str"}),
        column("b", ["14", "null"], "BYTES", parameters={"content_type": "pd_json"}),
        column("a", [3, 2], "INT64"),
    ]
    reply = infer(server, plain, inputs, content_type="pd")
    assert reply["outputs"][0]["data"] == approx([5, 2]) and reply["parameters"]["content_type"] == "pd"
    assert infer(server, plain, [column("a", []), column("b", [])])["outputs"][0]["data"] == []


def test_a_wide_frame(server, rng):
    rows = rng.normal(size=(2, 300))
    model = ok(server.put({"mean": [0] * 300, "covariance": np.eye(300).tolist()}), 201)
    inputs = [column(f"x{at + 1}", cells) for at, cells in enumerate(rows.T.tolist())]
    assert infer(server, model, inputs)["outputs"][0]["data"] == approx(np.linalg.norm(rows, axis=1))


@pytest.mark.parametrize(
    "second, message",
    [
        (column("c", [1, 2]), "No input is named 'b'"),
        (column("a", [1, 2]), "Several inputs"),
        (column("b", [1, 2, 3]), "has shape [3, 1]"),
        (column("b", [1], shape=[2]), "does not fill"),
        (column("b", [[1, 2], [3, 4]]), "does not fill"),
        (column("b", [1, 2], "FP8"), "FP8"),
        (column("b", ["x", "y"], "BYTES"), "'b'"),
        (column("b", [1, 2]) | {"data": None}, "has no data"),
    ],
)
def test_a_wrong_column_is_refused(server, plain, second, message):
    assert message in infer(server, plain, [column("a", [1, 2]), second], 422)["error"]


@pytest.mark.parametrize(
    "datatype, size, raw",
    [("FP64", 7, bytes(7)), ("FP64", 8, bytes(9)), ("FP64", -8, bytes(16)), ("FP64", "8", bytes(8))]
    + [("BYTES", 5, raw) for raw in (b"\x09\0\0\0a", b"\x01\0\0\0\xff", bytes(5))],
)
def test_wrong_bytes_are_refused(server, plain, datatype, size, raw):
    second = {"name": "b", "shape": [1], "datatype": datatype, "parameters": {"binary_data_size": size}}
    head = json.dumps({"inputs": [column("a", [1]), second]}).encode()
    headers = {"inference-header-content-length": str(len(head))}
    reply = server.http.post(f"/v2/models/{plain['name']}/infer", content=head + raw, headers=headers)
    assert reply.status_code in (400, 422) and set(reply.json()) == {"error"}


def test_times_streams_and_episodes(server, client, plain, rng):
    frame = pd.DataFrame(rng.normal(size=(530, 2)), columns=["a", "b"])
    frame["at"] = pd.date_range("2024-01-01", periods=530, freq="min").astype(str)
    frame.loc[520:, "b"] += 30
    model = server.fit(frame[:500].to_dict("list"), time="at", alpha=0.001)
    for batch in frame[500:515], frame[515:][::-1]:
        want = server.score(model, batch.to_dict("list"), stream="reference")
        inputs = inputs_of(batch, lambda _: True)
        result = client.infer(model["name"], inputs, parameters={"stream": "s", "episodes": True})
        facts = result.get_response()["parameters"]
        assert result.as_numpy("distance") == approx(want["distance"])
        assert (json.loads(facts["episodes"]), facts["stream_row"]) == (want["episodes"], want["stream_row"])
    assert want["episodes"] and want["stream_row"] == 15
    for parameters in {"stream": "s"}, {"episodes": True}:
        assert "series" in infer(server, plain, [column("a", [1]), column("b", [1])], 422, **parameters)["error"]


@pytest.mark.parametrize("version", ["", "1"])
def test_tritons_config(client, grouped, version):
    config = client.get_model_config(grouped["name"], version)
    assert config["input"] == [{"name": "rows", "data_type": "TYPE_FP64", "dims": [-1, 2]}]
    facts = {name: json.loads(value["string_value"]) for name, value in config["parameters"].items()}
    assert facts == {"version": 1, "features": ["a", "b"], "group_by": ["site", "line"], "time": None}


def test_an_alias_stands_for_a_version_on_every_route(server, client):
    name = ok(server.put({"mean": [0], "covariance": [[1]]}), 201)["name"]
    ok(server.put({"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}, name), 201)
    ok(server.http.put(f"/api/v1/models/{name}/aliases/live", json={"version": 1}))
    assert client.is_model_ready(name, "live") and not client.is_model_ready(name, "absent")
    assert client.get_model_metadata(name, "live")["inputs"][0]["shape"] == [-1, 1]
    assert client.get_model_config(name, "live")["parameters"]["version"] == {"string_value": "1"}
    result = client.infer(name, inputs_of(pd.DataFrame({"x1": [3.0]}), lambda _: True), "live")
    assert (result.get_response()["model_version"], result.as_numpy("distance").tolist()) == ("1", [3])
    assert infer(server, {"name": name}, [column("x1", [3])], version="live")["model_version"] == "1"
