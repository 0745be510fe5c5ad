import io

import openpyxl
import pandas as pd
import pytest

import mahal
from app.api.openapi.schemas import ScoresReply
from tests import servers
from tests.servers import ROOT, ok

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
PUMPS = ROOT / "examples/pumps.csv"


@pytest.fixture(scope="module")
def path(server):
    model = ok(server.put({"features": ["a", "b"], "mean": [0, 0], "covariance": [[1, 0], [0, 1]]}), 201)
    return f"/api/v1/models/{model['name']}"


def test_keep_beside_the_data_of_a_json_body(server, path):
    body = {"data": [[0, 0, 1], [9, 0, 2**53 + 1]], "columns": ["a", "b", "key"], "keep": ["key"], "rows": "flagged"}
    scores = ScoresReply.model_validate(ok(server.http.post(f"{path}/score", json=body)))
    assert (scores.row, scores.kept, scores.reason) == ([1], {"key": [str(2**53 + 1)]}, ["a is 9, expected 0"])


@pytest.mark.parametrize("n_rows", [2, 40_000])
def test_flagged_rows_in_each_place_that_a_score_runs(server, path, n_rows):
    for n_flagged in 1, n_rows:
        rows = [[9.125, 0]] * n_flagged + [[0.125, 0]] * (n_rows - n_flagged)
        scores = ok(server.http.post(f"{path}/score?rows=flagged", json=rows))
        assert scores["row"] == list(range(n_flagged)) and scores["reason"] == ["a is 9.12, expected 0"] * n_flagged


@pytest.mark.parametrize(
    ("action", "disposition"),
    [
        ("score", None),
        ("score?format=csv", 'attachment; filename="scores.csv"'),
        ("score?format=xlsx", 'attachment; filename="scores.xlsx"'),
        ("whiten?format=parquet", 'attachment; filename="whitened.parquet"'),
        ("score?format=html", 'inline; filename="report.html"'),
        ("score?format=png", 'inline; filename="chart.png"'),
    ],
)
def test_files_have_names(server, path, action, disposition):
    reply = server.http.post(f"{path}/{action}", json=[[1, 2]])
    assert (reply.status_code, reply.headers.get("content-disposition")) == (200, disposition)


@pytest.mark.parametrize("options", [{"rows": "flagged", "top": 3}, {"rows": "normal", "explain": True}, {}])
@pytest.mark.parametrize("data", [PUMPS, pd.read_csv(PUMPS, index_col="reading")], ids=["file", "frame"])
def test_the_client_gives_the_librarys_tables(server, data, options):
    with mahal.Client(server.url) as client:
        remote = client.detect(data, keep="all", **options)
        book = client.report(data, format="xlsx", keep="all", **options)
    local = mahal.detect(data, keep="all", **options).to_pandas()
    pd.testing.assert_frame_equal(remote.to_pandas(), local)
    for content in book, remote.encode("xlsx"):
        assert pd.read_excel(io.BytesIO(content), engine="openpyxl")["flow"].tolist() == local["flow"].tolist()


def test_an_analysts_whole_job(tmp_path):
    def saved(rows):
        options = "--alpha", "0.0001", "--keep", "all", "--rows", rows, "-o", tmp_path / "check.xlsx"
        assert servers.mahal("detect", PUMPS.with_suffix(".xlsx"), *options).returncode == 0
        return pd.read_excel(tmp_path / "check.xlsx", engine="openpyxl")

    flagged, normal = saved("flagged"), saved("normal")
    assert "flow is 18.5" in flagged.set_index("reading")["reason"]["R088"] and len(flagged) + len(normal) == 200
    assert openpyxl.load_workbook(tmp_path / "check.xlsx").sheetnames == ["Results", "Summary"]


@pytest.mark.parametrize("option", [("--keep", "all"), ("--rows", "flagged"), ("--format", "xlsx")])
def test_a_cluster_refuses_them(tmp_path, option):
    mahal.load({"mean": [0], "covariance": [[1]]}).save(tmp_path / "model.json")
    result = servers.mahal("score", tmp_path / "model.json", tmp_path, "--cluster", "local", *option)
    assert result.returncode == 1 and b"is not supported with --cluster" in result.stderr
