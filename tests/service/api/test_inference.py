"""The Open Inference Protocol, through Triton's own client."""

import numpy as np
import pytest
import tritonclient.http as triton
from pytest import approx
from tritonclient.utils import InferenceServerException

from tests.servers import ok


@pytest.fixture(scope="module")
def model(server):
    return server.fit(np.random.default_rng(1).normal(size=(80, 3)))


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def tensor(rows, datatype="FP64", binary=True):
    return [triton.InferInput("anything", list(rows.shape), datatype).set_data_from_numpy(rows, binary)]


def test_health_and_metadata(client, model):
    name = model["name"]
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(name, "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready(name, "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata(name)
    assert metadata["versions"] == ["1"] and metadata["inputs"][0]["shape"] == [-1, 3]
    assert {"name": name, "version": "1", "state": "READY", "reason": ""} in client.get_model_repository_index()


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("datatype, dtype", [("FP64", float), ("FP32", np.float32)])
def test_inference_equals_scoring(server, client, model, rng, datatype, dtype, binary, compression):
    rows = rng.normal(0, 2, size=(3000, 3)).astype(dtype)
    rows[0, 0] = np.nan
    want = server.score(model, rows.astype(float))
    outputs = None if binary else [triton.InferRequestedOutput(name, False) for name in ("distance", "is_outlier")]
    result = client.infer(
        model["name"],
        tensor(rows, datatype, binary),
        outputs=outputs,
        request_id="7",
        request_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "7" and (result.as_numpy("p_value") is not None) == binary
    assert np.allclose(result.as_numpy("distance"), want["distance"], rtol=1e-12)
    assert result.as_numpy("is_outlier").tolist() == want["is_outlier"]


def test_nested_data_nulls_and_parameters(server, model):
    rows = [[1, None, 2], [0, 1, 0]]
    body = {
        "parameters": {"alpha": 0.5},
        "inputs": [{"name": '"data":[', "shape": [2, 3], "datatype": "FP64", "data": rows}],
    }
    outputs = ok(server.http.post(f"/v2/models/{model['name']}/versions/1/infer", json=body))["outputs"]
    want = server.score(model, rows, alpha=0.5)
    assert [each["data"] for each in outputs] == [approx(want[name]) for name in ("distance", "p_value", "is_outlier")]


@pytest.mark.parametrize(
    "data", [[1, 2, 3, 4, 5], [[1, 2, 3, 4], [5, 6]], [[1, 2], [3, 4], [5, 6]], ["a"] * 6, [], None]
)
def test_data_that_does_not_fit_its_shape_is_refused(server, model, data):
    body = {"inputs": [{"name": "x", "shape": [2, 3], "datatype": "FP64", "data": data}]}
    assert set(ok(server.http.post(f"/v2/models/{model['name']}/infer", json=body), 422)) == {"error"}


@pytest.mark.parametrize(
    "parameters, status", [({"alhpa": 0.5}, 422), ({"top": 1}, 422), ({"content_type": "np"}, 200)]
)
def test_a_parameter_is_never_ignored_unless_clients_add_it(server, model, parameters, status):
    body = {"parameters": parameters, "inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP64", "data": [0, 0, 0]}]}
    ok(server.http.post(f"/v2/models/{model['name']}/infer", json=body), status)


def test_the_limit_on_rows_holds(server):
    model = ok(server.put({"mean": [0], "covariance": [[1]]}), 201)
    body = {"inputs": [{"name": "x", "shape": [10_000_001, 1], "datatype": "FP64", "data": [0]}]}
    assert "10,000,000" in ok(server.http.post(f"/v2/models/{model['name']}/infer", json=body), 413)["error"]


def test_errors_reach_the_client(client, model):
    with pytest.raises(InferenceServerException, match=r"takes \[-1, 3\]"):
        client.infer(model["name"], tensor(np.zeros((3, 2))))
