"""The page's files, and the preview of a table."""

import subprocess
import sys

import pytest

from app.api.page.routes import FILES
from tests.servers import ROOT, ok, refused

PUMPS = (ROOT / "examples/pumps.csv").read_bytes()


def test_the_page_covers_no_other_path(server):
    assert "unsafe" not in server.http.get("/").headers["content-security-policy"]
    assert "swagger" in server.http.get("/docs").text
    for path in "/nowhere", "/static/nowhere.js", "/static/", "/static/%00":
        refused(server.http.get(path), 404)
    assert (FILES / "pumps.csv").read_bytes() == PUMPS


def test_scripts_keep_their_media_type_whatever_the_system_says():
    code = "import mimetypes as m; m.add_type('text/plain', '.js'); import app.api.page.routes"
    code += "; print(m.guess_type('a.js')[0])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == "text/javascript"


def test_the_preview_shows_cells_as_they_are_read(server):
    content = "site;order_id;flow;gap\na;7;1,5;\na;9;-77;\nb;4;oops;\nb;5;1.234,5;\n"
    preview = ok(server.post("preview", content, missing="-77"))
    assert [each["kind"] for each in preview["columns"]] == ["text", "index", "measurement", "empty"]
    assert preview["columns"][2]["cells"] == ["1.5", "", "oops", "1234.5"]
    assert (preview["n_rows"], preview["id"], preview["time"]) == (4, "order_id", None)


@pytest.mark.parametrize(
    ("content", "likely"),
    [
        ("when,tag,x\n2024-03-01,a,1\n2024-03-02,b,5\n2024-03-03,c,2\n", ("tag", "when")),
        ("Date,Time,x\n2024-03-01,10:00,1\n2024-03-01,11:00,5\n2024-03-02,10:00,2\n", (None, "Date,Time")),
        ("day,took,x\n2024-03-01,00:10,1\n2024-03-02,00:10,5\n2024-03-03,00:20,2\n", ("day", "day")),
        ("a,a,x\np,q,1\nr,s,2\n", (None, None)),
        ('[{"a": [1], "x": 1}, {"a": [2], "x": 2}]', (None, None)),
        ("[[1, 2], [3, 4]]", (None, None)),
        ("a,b\n", (None, None)),
    ],
)
def test_the_preview_finds_the_likely_id_and_time(server, content, likely):
    preview = ok(server.post("preview", content))
    assert (preview["id"], preview["time"]) == likely


def test_a_sorted_category_is_no_id_and_a_code_may_have_a_decimal_comma(server):
    rows = "".join(f"s{row // 5};r{row};{row % 11},5\n" for row in range(500))
    preview = ok(server.post("preview", f"site;receipt;sum\n{rows}", missing='"1,5"'))
    assert preview["id"] == "receipt"
    assert preview["columns"][2]["cells"][:3] == ["0.5", "", "2.5"]


@pytest.mark.parametrize("bad_rows", [[0], [25], [3, 17, 33]])
def test_some_bad_times_keep_the_offer_of_a_series_which_then_names_one(server, bad_rows):
    times = ["soon" if row in bad_rows else f"2024-03-01 10:{row:02}" for row in range(40)]
    content = "when,x\n" + "".join(f"{time},{row * row % 7}\n" for row, time in enumerate(times))
    assert ok(server.post("preview", content))["time"] == "when"
    assert "'soon'" in server.post("detect", content, time="when").json()["detail"]


def test_long_texts_are_no_labels(server):
    content = "remark,site,x\n" + "".join(f"{'ab'[row % 2] * 61},{'ab'[row % 2]},{row % 7}\n" for row in range(40))
    assert [each["kind"] for each in ok(server.post("preview", content))["columns"]] == ["text", "label", "measurement"]
