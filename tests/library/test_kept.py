"""Results that need no join: keep, rows and workbooks."""

import codecs
import csv
import io
import json
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import mahal
from mahal import errors
from mahal.options import DetectOptions, ScoreOptions
from mahal.tables.inputs import as_scored_table
from mahal.tables.workbook import writing as workbook_writing
from mahal.text import number

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
MODEL = mahal.load({"features": ["a", "b"], "mean": [0, 0], "covariance": [[1, 0], [0, 1]]})
ROWS = {"a": [0.5, 9, None, -20, 1], "b": [1, 0, None, 0, 0.25], "key": ["007", "008", "009", "010", "100"]}
EUROPEAN = (
    "key;a;b;day;cost;lab\n007;-0,50;1;2024-01-31;1.234,5;<0,05\n100;9,25;0;2024-02-01;NA;<0,05\n101;0,1;0;;-2;0,5\n"
)


def lines(scores, delimiter=","):
    return list(csv.DictReader(io.StringIO(scores.encode("csv").decode()), delimiter=delimiter))


def sheets(scores):
    return openpyxl.load_workbook(io.BytesIO(scores.encode("xlsx"))).worksheets


def columns(scores):
    return {name: list(values) for name, *values in sheets(scores)[0].iter_cols(values_only=True)}


@pytest.mark.parametrize("form", ["csv", "records", "rows", "frame", "arrow"])
def test_keep_changes_no_score(rng, form):
    frame = pd.DataFrame(rng.normal(size=(700, 3)).round(3), columns=["a", "b", "c"]).assign(
        d=rng.integers(9, size=700)
    )
    data = {
        "csv": frame.to_csv(index=False).encode(),
        "records": frame.to_json(orient="records").encode(),
        "rows": frame.to_json(orient="values").encode(),
        "frame": frame.set_axis(pd.Index(rng.normal(size=700), name="depth")),
        "arrow": pa.table(frame),
    }[form]
    plain, kept = mahal.detect(data), mahal.detect(data, keep="all")
    assert np.array_equal(plain.distance, kept.distance) and plain.notes == kept.notes
    assert kept.to_pandas().iloc[:, :4].to_numpy().tolist() == frame.to_numpy().tolist()


def test_flagged_and_normal_rows_make_up_the_table():
    flagged, normal = (
        json.loads(MODEL.score(ROWS, rows=each, keep="k*").encode("json")) for each in ("flagged", "normal")
    )
    assert (flagged["row"], flagged["kept"]) == ([1, 3], {"key": ["008", "010"]})
    assert flagged["reason"] == ["a is 9, expected 0", "a is −20, expected 0"]
    assert (normal["row"], normal["is_outlier"]) == ([0, 2, 4], [False, None, False]) and "reason" not in normal
    assert (normal["n_rows"], normal["n_outliers"], normal["outliers"]) == (5, 2, [1, 3])


def test_top_chooses_the_flagged_rows_and_their_causes():
    (line,) = lines(MODEL.score(ROWS, rows="flagged", top=1, explain=True, id="key"))
    assert (line["row"], line["id"], line["cause_value"], line["reason"]) == ("3", "010", "-20", "a is −20, expected 0")


@pytest.mark.parametrize("form", ["json", "csv", "arrow", "parquet", "xlsx"])
@pytest.mark.parametrize("data", [b"a,b,key\n0,0,x\n", b"a,b,key\n", b"[]"])
def test_a_result_with_no_rows(form, data):
    scores = MODEL.score(data, rows="flagged", keep="all")
    assert scores.encode(form) and scores.to_arrow().schema.field("reason").type == pa.string()


def test_reasons_come_in_blocks_and_are_the_causes_in_words(rng, monkeypatch):
    monkeypatch.setattr("mahal.scores.CELLS_PER_REASON_BATCH", 14)
    scores = MODEL.score(rng.normal(size=(60, 2)) * 10.0 ** rng.integers(-3, 12, (60, 1)), rows="flagged")
    explained = scores.explain(scores.outliers)
    assert scores.reasons == ["; ".join(map(str, explained.causes(at))) for at in range(scores.n_outliers)]
    assert list(map(number, [np.nan, -np.inf, -0.0, 1234.5, 1.5e-7])) == ["n/a", "−∞", "0", "1234", "1.5e−7"]


def test_no_name_costs_a_column():
    body = b"a,b,distance,input_distance,note,note,row\n9,0,far,farther,x,y,r\n"
    (line,) = lines(MODEL.score(body, keep="all", rows="flagged"))
    wanted = {"row": "0", "distance": "9", "input_distance": "farther", "input_distance_2": "far", "input_row": "r"}
    assert line.items() >= (wanted | {"note": "x", "note_2": "y"}).items()
    assert json.loads(MODEL.score(body, keep="note,distance").encode("json"))["kept"] == {
        "note": ["x"],
        "note_2": ["y"],
        "distance": ["far"],
    }


def test_refusals():
    with pytest.raises(errors.UnusableDataError, match="no column 'z\\*'"):
        MODEL.score(ROWS, keep="z*")
    with pytest.raises(errors.InvalidOptionError, match="format=xlsx"):
        MODEL.score(ROWS, keep="all", chart="qq")


def test_lists_are_json_text_or_are_noted():
    records = [{"a": 1, "b": 2, "tags": ["x", None], "mixed": 1}, {"a": 1, "b": 2, "mixed": "one"}]
    kept = json.loads(MODEL.score(records, keep="tags,mixed").encode("json"))["kept"]
    assert kept == {"tags": ['["x",null]', None], "mixed": [1, "one"]}
    scores = MODEL.score(pa.table({"a": [1], "b": [2], "tags": [["x"]]}), keep="all")
    assert scores.kept.names == ["a", "b"] and [(n.code, n.columns) for n in scores.notes] == [("not_kept", ("tags",))]


def test_a_flat_list_is_kept_as_the_row_that_it_is():
    assert MODEL.score([3, 4], keep="b").to_arrow().to_pylist()[0].items() >= {"b": 4, "distance": 5}.items()


def test_json_loses_nothing_of_a_mixed_column():
    scores = MODEL.score({"a": [0] * 4, "b": [0] * 4, "c": ["x", 1, 2**60 + 1, np.inf]}, keep="c")
    assert json.loads(scores.encode("json"))["kept"] == {"c": ["x", 1, str(2**60 + 1), "inf"]}


def test_a_frame_keeps_its_index_and_types():
    frame = pd.DataFrame(ROWS, pd.Index(list("vwxyz"), name="who")).assign(
        grade=pd.Categorical([1, 2, 1, 2, 3]),
        big=pd.array([2**60 + 1, None, 3, 4, 5], "Int64"),
        month=pd.period_range("2024-01", periods=5, freq="M"),
    )
    scores = MODEL.score(frame, keep="all", rows="normal")
    pd.testing.assert_frame_equal(scores.to_pandas()[frame.columns], frame.iloc[[0, 2, 4]])
    assert columns(scores)["who"] == ["v", "x", "z"] and "who" not in scores.to_pandas()


def test_csv_has_the_files_dialect_only_with_keep():
    text = MODEL.score(EUROPEAN.encode(), keep="all").encode("csv").decode().splitlines()
    assert all(line.startswith(f"{given};") for line, given in zip(text, EUROPEAN.splitlines(), strict=True))
    assert text[2].split(";")[6] == "9,25" and lines(MODEL.score(EUROPEAN.encode()))[1]["distance"] == "9.25"


def test_csv_quotes_what_needs_it_and_marks_its_encoding():
    table = as_scored_table('a;b;name\n1;2;"Jörg; =x"\n1;2;=1+1\n'.encode(), ScoreOptions(keep=("name",)))
    assert [line["name"] for line in lines(MODEL.score(table, keep="name"), ";")] == ["Jörg; =x", "'=1+1"]
    table.encoding = "cp1252"
    assert MODEL.score(table, keep="name").encode("csv").startswith(codecs.BOM_UTF8)


def test_a_file_that_shows_no_decimal_mark_has_the_models(rng):
    baseline = pd.DataFrame(rng.normal(1100, 50, (60, 2)).round(2), columns=["a", "b"])
    model = mahal.fit(baseline.to_csv(sep=";", decimal=",", index=False).encode())
    scores = model.score(b"a;b\n1.150;1.100\n", keep="a")
    assert columns(scores)["a"] == [1150] and "," in lines(scores, ";")[0]["distance"]


def test_a_csv_files_cells_get_their_types():
    scores = MODEL.score(EUROPEAN.encode(), keep="all")
    days = [date(2024, 1, 31), date(2024, 2, 1), None]
    typed = {"key": ["007", "100", "101"], "a": [-0.5, 9.25, 0.1], "b": [1, 0, 0], "day": days}
    table = scores.to_arrow()
    assert table.to_pydict().items() >= (typed | {"cost": [1234.5, None, -2], "lab": ["<0,05", "<0,05", "0,5"]}).items()
    assert table["b"].type == pa.int64()
    in_cells = {"day": [datetime(2024, 1, 31), datetime(2024, 2, 1), None], "cost": [1234.5, "NA", -2]}
    assert columns(scores).items() >= (typed | in_cells | {"lab": ["<0,05", "<0,05", 0.5]}).items()


def test_a_workbooks_cells_come_back_as_they_were():
    given = {"a": [1, 2.5], "b": [0, 0], "key": ["12", 13], "ok": [True, False], "at": [time(9, 30), "never"]}
    given |= {"day": [datetime(2024, 1, 31), None], "when": [datetime(2024, 1, 31, 8, 15), "n/a"]}
    book = openpyxl.Workbook()
    for row in [list(given), *zip(*given.values(), strict=True)]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    scores = MODEL.score(file.getvalue(), keep="all")
    assert columns(scores).items() >= given.items() and lines(scores)[0]["day"] == "2024-01-31"


def test_text_stays_text_in_a_workbook():
    texts = ["=1+1", "{=1+1}", "https://example.com", "#N/A", "12", "2024-01-31", "<r>x</r>", " a\nb "]
    results, summary = sheets(MODEL.score({"a": [0] * 9, "b": [0] * 9, "=x": [*texts, "\x07"]}, keep="=x"))
    cells = results["A"]
    assert [cell.value for cell in cells] == ["=x", *texts, "_x0007_"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert ("Rows in the table", 9) in summary.values


def test_what_excel_cannot_hold_is_text():
    given = {
        "big": pa.array([2**63 + 1], pa.uint64()),
        "far": [np.inf],
        "zoned": pa.array([0], pa.timestamp("s", "UTC")),
        "old": [date(1850, 1, 2)],
        "fine": pa.array([1], pa.timestamp("ns")),
        "price": [Decimal("1.50")],
        "single": pa.array([0.1], pa.float32()),
    }
    got = columns(MODEL.score(pa.table({"a": [0], "b": [0]} | given), keep="all"))
    wanted = [str(2**63 + 1), "inf", "1970-01-01 00:00:00Z", "1850-01-02", datetime(1970, 1, 1), 1.5, 0.1]
    assert [got[name][0] for name in given] == wanted


def test_excels_limits(monkeypatch):
    with pytest.raises(errors.TooLargeError, match=r"'long'.*32,767"):
        MODEL.score({"a": [0], "b": [0], "long": ["x" * 32_768]}, keep="all").encode("xlsx")
    monkeypatch.setattr(workbook_writing, "MOST_SHEET_ROWS", 4)
    with pytest.raises(errors.TooLargeError, match="rows=flagged"):
        MODEL.score(ROWS).encode("xlsx")


def test_people_get_lines_and_programs_source_rows():
    table = as_scored_table(ROWS, DetectOptions())
    table.source_rows = np.array([0, 2, 3, 4, 70])
    table.line_of, table.line_word = lambda row: int(table.source_rows[row]) + 500, "sheet row"
    whole, flagged = MODEL.score(table), MODEL.score(table, rows="flagged")
    assert json.loads(whole.encode("json"))["source_row"] == [0, 2, 3, 4, 70]
    assert list(lines(whole)[4].items())[-1] == ("source_row", "70")
    got = columns(flagged)
    assert (next(iter(got)), got["sheet_row"], got["source_row"], got["row"]) == (
        "sheet_row",
        [502, 504],
        [2, 4],
        [1, 3],
    )
    report = whole.encode("html").decode()
    assert '"Sheet row">504</td>' in report and "sheet row 504" in report and "count from 0" not in report
