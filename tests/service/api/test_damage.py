import shutil

import numpy as np
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import fuzzing
from tests.library.tables.saving import parquet
from tests.servers import MAHAL, Server, mahal, ok, refused

IDENTITY = {"mean": [0, 0], "covariance": [[1, 0], [0, 1]]}


@pytest.fixture(scope="module")
def target(server):
    fuzzing.store_models(server)
    return server


@pytest.mark.parametrize("form", fuzzing.FORMATS)
def test_damaged_bodies_are_answered_or_refused(target, form):
    statuses, faults = fuzzing.fuzz(target, form, 100)
    assert faults == [] and statuses[200] and statuses[400] + statuses[422]


def test_a_damaged_footer_ends_neither_the_server_nor_the_command(target):
    """The column is marked required, and was written as optional."""
    body = parquet(pa.table({"a": [1.0, 2.0, 3.0]})).replace(b"\x25\x02\x18\x01a", b"\x25\x00\x18\x01a")
    assert "damaged" in refused(target.post("detect", body), 400)
    result = mahal("detect", "-", stdin=body)
    assert result.returncode == 1 and b"damaged" in result.stderr


@pytest.mark.parametrize("method", ["mcd", "classical"])
@pytest.mark.parametrize("scale", [1e-320, 1e-300])
def test_a_column_that_all_but_vanishes_has_drifted(target, rng, method, scale):
    rows = rng.normal(size=(200, 3))
    model = target.fit(rows, method=method)
    result = ok(target.post(f"models/{model['name']}/drift", rows * [scale, 1, 1]))
    assert result["drifted"] and result["features"][0]["name"] == "x1" and result["features"][0]["spread_ratio"] == 0


@pytest.mark.parametrize("chart", ["ellipse", "distance", "qq", "contributions"])
def test_charts_of_extreme_values(target, chart):
    rows = np.array([[1.79e308, -1.79e308], [-1.79e308, 5e-324], [5e-324, 1e-310], [1, 1]])
    reply = target.post(f"models/{ok(target.put(IDENTITY), 201)['name']}/score", rows, chart=chart)
    assert reply.text.startswith("<svg") and "nan" not in reply.text.replace("dominant", "")


def test_metrics_go_on_after_their_folder_is_cleaned(tmp_path):
    folder = tmp_path / "metrics"
    folder.mkdir()
    with Server(command=["env", f"PROMETHEUS_MULTIPROC_DIR={folder}", MAHAL, "serve"]) as server:
        model = ok(server.put(IDENTITY), 201)
        for n_rows, whole_folder in enumerate([True, True, False, False], 2):
            shutil.rmtree(folder)
            if not whole_folder:
                folder.mkdir()
            server.score(model, [[0, 0]] * n_rows)
            families = text_string_to_metric_families(server.http.get("/metrics").text)
            samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
            assert samples["mahal_rows_scored_total",] == n_rows
            assert samples["mahal_request_duration_seconds_count", "POST", "/api/v1/models/{name}/score"] == 1
        shutil.rmtree(folder)
        assert "mahal_rows_scored_total 0" in server.http.get("/metrics").text


def test_a_database_with_no_encoding(postgres, rng):
    url = postgres.new_database("--encoding=SQL_ASCII", "--template=template0")
    with Server(url) as server:
        name = server.fit(rng.normal(size=(30, 2)), ["débit", "流量"])["name"]
    with Server(url) as server:
        assert ok(server.http.get(f"/api/v1/models/{name}"))["features"] == ["débit", "流量"]
