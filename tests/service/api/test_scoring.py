import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from app.api.openapi.schemas import ScoresReply
from tests.servers import ROOT, ok, refused

PUMPS = (ROOT / "examples/pumps.csv").read_bytes()


@pytest.fixture(scope="module")
def model(server):
    return ok(server.put({"features": ["a", "b"], "mean": [3, 3], "covariance": [[5, 2.5], [2.5, 5]]}), 201)


def test_textbook_distances_with_columns_matched_by_name(server, model):
    scores = server.score(model, [[0, "x", 0], [0, "y", 2], [1, "z", 2]], [" B", "note", "a"])
    assert scores["distance"] == approx([1.5492, 1.3663, 0.8944], abs=5e-5)
    assert "'b'" in refused(server.post(f"models/{model['name']}/score", [{"a": 1}]), 422)


def test_top_lists_the_farthest_first_and_still_counts_all(server, model):
    scores = server.score(model, [[20, 3], [3, 3], [3, 90], [-40, 3]], top=2, explain=True)
    assert (scores["n_outliers"], scores["outliers"]) == (3, [2, 3])
    assert [each["features"][0]["name"] for each in scores["explanations"]] == ["b", "a"]


def test_replies_match_their_schema(server):
    reply = server.post("detect", PUMPS, id="reading", group_by="site", explain=True, lof=5)
    assert ScoresReply.model_validate_json(reply.content).n_rows == 200


def test_every_way_of_sending_gives_the_same_scores(server):
    want = server.detect(PUMPS, alpha=0.01)["p_value"]
    for request in (
        {"files": {"file": ("pumps.csv", PUMPS)}, "data": {"alpha": "0.01"}},
        {"content": gzip.compress(PUMPS), "headers": {"content-encoding": "gzip"}, "params": {"alpha": 0.01}},
        {"content": iter([PUMPS[:99], PUMPS[99:]]), "params": {"alpha": 0.01}},
        {"files": {"file": (ROOT / "examples/pumps.xlsx").read_bytes()}, "params": {"alpha": 0.01}},
        {"json": {"data": pd.read_csv(io.BytesIO(PUMPS)).to_dict("records"), "alpha": 0.01}},
    ):
        scores = ok(server.http.post("/api/v1/detect", **request))
        assert scores["alpha"] == 0.01 and scores["p_value"] == approx(want)


def test_table_formats_hold_the_same_scores(server):
    want = server.detect(PUMPS, id="reading")
    readers = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "arrow": lambda file: pa.ipc.open_stream(file).read_pandas(),
    }
    for form, read in readers.items():
        reply = server.post("detect", PUMPS, id="reading", format=form)
        frame = read(io.BytesIO(reply.content))
        assert frame["id"].tolist() == want["id"] and frame["distance"].tolist() == approx(want["distance"])
        assert int(reply.headers["x-mahal-n-outliers"]) == frame["is_outlier"].sum() == want["n_outliers"]
        assert json.loads(reply.headers["x-mahal-notes"]) == want["notes"]


def test_names_stay_text_in_headers(server, rng):
    reply = server.post("detect", rng.normal(size=(20, 2)), ["a\r\nx-evil: 1", "키"], format="csv")
    assert "x-evil" not in reply.headers and json.loads(reply.headers["x-mahal-features"])[1] == "키"


@pytest.mark.parametrize(
    "accept, want",
    [
        ("*/*", "application/json"),
        ("text/csv;q=0.9, application/json;q=0.5", "text/csv"),
        ("text/csv, */*", "text/csv"),
        ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", "application/json"),
        ("application/xml", "application/problem+json"),
    ],
)
def test_accept_picks_the_format(server, accept, want):
    assert (
        server.http.post("/api/v1/detect", content=PUMPS, headers={"accept": accept})
        .headers["content-type"]
        .startswith(want)
    )


@pytest.mark.parametrize(
    "query, words",
    [
        ("alhpa=0.1", "Did you mean alpha"),
        ("alpha=2", "less than 1"),
        ("alpha=nan", "alpha"),
        ("alpha=0.1&alpha=0.2", "twice"),
        ("method=classical&support_fraction=0.8", "belong to method=mcd"),
        ("chart=qq&format=csv", "format=svg"),
        ("features=flow&exclude=flow", "Choose one"),
    ],
)
def test_wrong_options_name_the_remedy(server, query, words):
    assert words in refused(server.http.post(f"/api/v1/detect?{query}", content=PUMPS), 422)


def test_lists_may_be_repeated_and_options_must_agree(server):
    assert server.detect(PUMPS, features=["flow", "pressure"])["fit"]["features"] == ["flow", "pressure"]
    assert "twice" in refused(server.http.post("/api/v1/detect?alpha=0.1", json={"data": [1, 2, 4], "alpha": 0.2}), 422)


def test_a_bad_cell_is_placed(server):
    problem = ok(server.post("detect", PUMPS + b"R201,north,about 12,4,50\n", method="mcd"), 422)
    assert problem["errors"] == [{"row": 200, "column": "flow"}] and "exclude=flow" in problem["detail"]


def test_an_empty_batch_has_empty_scores(server, model):
    assert server.score(model, [], explain=True)["distance"] == []


def test_a_large_batch_equals_its_rows_one_by_one(server, model, rng):
    rows = np.where(rng.random((60_000, 2)) < 0.01, np.nan, rng.normal(3, 4, (60_000, 2)))
    whole, some = server.score(model, rows), server.score(model, rows[:300])
    assert whole["is_outlier"][:300] == some["is_outlier"] and whole["p_value"][:300] == approx(
        some["p_value"], rel=1e-8
    )


def test_unknown_routes_and_forms_are_problems(server):
    refused(server.http.get("/api/v1/nothing"), 404)
    refused(server.http.get("/api/v1/detect"), 405)
    refused(server.http.post("/api/v1/detect", files={"table": PUMPS}), 400)
    refused(server.http.post("/api/v1/detect", content=PUMPS, headers={"content-type": "multipart/form-data"}), 400)
    refused(server.http.post("/api/v1/detect", content=PUMPS, headers={"content-encoding": "br"}), 415)


def test_lost_line_ends_suggest_data_binary(server):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert "--data-binary" in refused(server.http.post("/api/v1/detect", content="a,b1,23,45,7", headers=headers), 422)
