"""Test finding where the table is in a file. Most layouts are tried as CSV and as a workbook."""

import csv
import io
import pickle

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from mahal.errors import InvalidOptionError, Place, UnusableDataError
from mahal.tables import ReadOptions, read_table
from tests.library.tables.saving import codes, features, npy, saved, xlsx


def as_csv(rows):
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    return file.getvalue().encode()


@pytest.fixture(params=[as_csv, lambda rows: xlsx(data=rows)], ids=["csv", "xlsx"])
def save(request):
    return request.param


@pytest.fixture(params=[12, 150], ids=["short", "long"])
def values(request):
    return np.random.default_rng(0).normal(50, 9, (request.param, 4)).round(2)


def labelled(values):
    return [[f"R{at}", *row] for at, row in enumerate(values.tolist())]


NAMES = ["key", "a", "b", "c", "d"]
_ = None
HEADERS = {
    "groups": ([["key", "pre", _, "post", _], [_, "x", "y", "x", "y"]], "pre x,pre y,post x,post y"),
    "repeated groups": ([[_, "A", "A", "B", "B"], ["key", "x", "y", "x", "y"]], "A x,A y,B x,B y"),
    "a column outside the groups": ([["key", "A", _, "age", "B"], [_, "x", "y", _, "x"]], "A x,A y,age,B x"),
    "years below": ([["key", "A", _, "B", _], [_, 2019, 2020, 2019, 2020]], "A 2019,A 2020,B 2019,B 2020"),
    "years above": ([[_, 2019, _, 2020, _], ["key", "x", "y", "x", "y"]], "2019 x,2019 y,2020 x,2020 y"),
    "repeated years": ([[_, 2019, 2019, 2020, 2020], ["key", "x", "y", "x", "y"]], "2019 x,2019 y,2020 x,2020 y"),
    "years under a title": (
        [["key", "Output", _, _, _], [_, 2019, 2020, 2021, 2022]],
        "Output 2019,Output 2020,Output 2021,Output 2022",
    ),
    "replicates": ([["key", "A", _, "B", _], [_, 1, 2, 1, 2]], "A 1,A 2,B 1,B 2"),
    "three rows": (
        [["key", "P", _, _, "Q"], [_, "u", _, "v", "u"], [_, "x", "y", "x", "x"]],
        "P u x,P u y,P v x,Q u x",
    ),
    "pandas": ([[_, "A", "A", "B", "B"], [_, "x", "y", "x", "y"], ["key", _, _, _, _]], "A x,A y,B x,B y"),
    "falling years": ([["Source", "Bank"], [], ["key", 2023, 2022, 2021, 2020]], "2023,2022,2021,2020"),
    "questions": ([NAMES, ["Key", "Is a?", "Is b?", "Is c?", "Is d?"], [f'{{"id":"{n}"}}' for n in NAMES]], "a,b,c,d"),
    "logger": (
        [["TOA5", "Field", "CR1", "OS", "CPU", 12, 43, "Ten"], NAMES, ["TS", *"VVKK"], [_, *["Avg"] * 4]],
        "a,b,c,d",
    ),
    "settings": ([["Version", 2], [], ["Samples", 9, 9, 9, 9], ["Unit", *"VVVV"], [], NAMES], "a,b,c,d"),
    "details": ([["Model", "X"], ["Range", 0, 9, 5, _], NAMES], "a,b,c,d"),
    "quantities": ([["key", "5 mg", "1 mg", "8 mg", "9 mg"]], "5 mg,1 mg,8 mg,9 mg"),
    "long preamble": ([*([f"Setting {at}", at] for at in range(700)), NAMES], "a,b,c,d"),
    "long prose": ([*[["Read me first"]] * 300, NAMES], "a,b,c,d"),
}


@pytest.mark.parametrize("form", HEADERS)
def test_headers(save, values, form):
    header, names = HEADERS[form]
    found = features(save([*header, *labelled(values)]))
    assert found.names == tuple(names.split(","))
    assert_array_equal(found.values, values)


def test_labview(values):
    top = "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t9\t9\t\n"
    top += "Y_Unit_Label\tVolts\tVolts\t\nX0\t0.0\t0.0\t\n***End_of_Header***\t\t\t\nX_Value\ta\tb\tComment\n"
    found = features(top + "".join(f"\t{a}\t{b}\n" for a, b, *_ in values))
    assert found.names == ("a", "b")
    assert_array_equal(found.values, values[:, :2])


def test_a_header_whose_rows_are_all_marked(values):
    text = "#YY  WSPD PRES\n#yr  m/s  hPa\n" + "".join(f"2024 {a} {b}\n" for a, b, *_ in values)
    table = read_table(text.encode())
    assert (table.names, table.n_rows) == (("YY", "WSPD", "PRES"), len(values))


def test_arff_names_its_columns_and_classes(values):
    top = "% One, two\n@RELATION toy\n@attribute 'a b' real\n@attribute c real\n@attribute class {1,2}\n@data\n"
    found = features(top + "".join(f"{a},{b},{1 + (a > b)}\n" for a, b, *_ in values) + "%\n%\n")
    assert found.names == ("a b", "c")
    assert_array_equal(found.values, values[:, :2])


@pytest.mark.parametrize("scale", [[850.0, 856.9, 863.79, 870.69, 877.59], [4000.5, 3000, 2800, 1700, 900]])
def test_wavelengths_are_names(save, rng, scale):
    assert read_table(save([scale, *rng.normal(3, 0.1, (20, 5)).tolist()])).n_rows == 20


def test_a_scale_among_values_of_its_own_size(save, rng):
    rows = rng.integers(100, 900, (20, 6)).tolist()
    assert read_table(save([[400.1, 410.2, 420.3, 430.1, 440.0, 450.1], *rows])).n_rows == 20
    assert read_table(save([[400, 412, 420, 431, 440, 453], *rows])).n_rows == 21


def test_a_scale_above_rows_that_rise_too(save, rng):
    rows = np.sort(rng.normal(3, 0.1, (20, 5))).round(4).tolist()
    assert read_table(save([[400, 412, 420, 431, 440], *rows])).n_rows == 20
    assert read_table(save([[400, 412, 415, 431, 440], *rows])).n_rows == 21


def test_a_first_row_that_is_only_ordered_or_only_odd_is_data(save, rng):
    rows = rng.normal(3, 0.1, (20, 5)).round(3)
    for first in np.sort(rows[0]), rows[0, [0, 2, 1, 4, 3]] * 100, [50.1, 60.2, 70.3, 80.4, 9]:
        assert read_table(save([list(map(float, first)), *rows.tolist()])).n_rows == 21
    assert read_table(save([[50.1, 60.2, 70.3, 80.4], *rows[:, :4].tolist()])).n_rows == 21


def test_a_first_row_of_statuses_is_data(save, values):
    body = save([NAMES, ["R99", *["Bad"] * 4], *labelled(values)])
    with pytest.raises(UnusableDataError, match="Bad"):
        features(body)
    body = save([NAMES, ["first", *["Bad"] * 4], *labelled(values)])
    assert read_table(body, options=ReadOptions(missing=("Bad",))).n_rows == len(values) + 1


@pytest.mark.parametrize(
    "below",
    [
        [["Source: the plant"]],
        [["Source: the plant", _, _, _, _]],
        [["Values are rounded", " and provisional"]],
        [["Rows:", 12]],
        [["END", _, _, _, _]],
        [[], ["Mean", 1, 2, 3, 4], ["SD", 1, 2, 3, 4]],
        [[], ["Exported", 2024], ["By", "Ada"]],
        [["One of many remarks"]] * 30,
    ],
)
def test_remarks_below(save, values, below):
    assert_array_equal(features(save([NAMES, *labelled(values), *below])).values, values)


@pytest.mark.parametrize(
    "last", [["Sum", 51.5, 40.25, 62, 300], ["Mean", 70, 30, 62, 44], ["# 3", 1, 2, 3, 4], ["R99", _, _, _, _]]
)
def test_a_real_last_row_is_kept(save, values, last):
    found = features(save([NAMES, *labelled(values), last]))
    assert_array_equal(found.values, np.array([*values, last[1:]], float))
    assert "skipped_rows" not in codes(found)


@pytest.mark.parametrize(("label", "summary"), [("Sum", np.sum), ("Average", np.mean), ("Total", np.mean)])
def test_a_row_that_adds_up_is_skipped(save, values, label, summary):
    found = features(save([NAMES, *labelled(values), [label, *summary(values, axis=0).round(1).tolist()]]))
    assert_array_equal(found.values, values)


def test_merged_labels_fill_their_rows_and_a_title_stays_one_cell(values):
    book = openpyxl.Workbook()
    for row in [["Report"], NAMES, *labelled(values[:12])]:
        book.active.append(row)
    for cells in "A1:E1", "A3:A8", "A9:A14":
        book.active.merge_cells(cells)
    assert read_table(saved(book.save)).labels("key").to_pylist() == ["R0"] * 6 + ["R6"] * 6


def test_skip_rows_settles_a_layout(save, values):
    body = save([["[1]"], [], ["no", "w", "x", "y", "z"], ["old", 1, 2, 3, 4], NAMES, *labelled(values)])
    table = read_table(body, options=ReadOptions(skip_rows=4))
    assert (list(table.names), table.n_rows, table.line_of(0)) == (NAMES, len(values), 6)
    with pytest.raises(InvalidOptionError, match="Nothing is left"):
        features(body, skip_rows=10**30)


@pytest.mark.parametrize("body", [b"[[1, 2]]", npy(np.ones((2, 2)))], ids=["json", "npy"])
def test_skip_rows_is_refused_where_it_cannot_apply(body):
    with pytest.raises(InvalidOptionError, match="skip_rows cannot apply"):
        features(body, skip_rows=1)


@pytest.mark.parametrize("empty", [[], [_] * 5])
def test_rows_know_their_lines(save, values, empty):
    rows = labelled(values)
    table = read_table(save([[], ["Report"], NAMES, *rows[:3], empty, empty, *rows[3:], empty]))
    table = pickle.loads(pickle.dumps(table))
    assert table.source_rows.tolist() == [0, 1, 2, *range(5, len(rows) + 2)]
    assert [table.line_of(row) for row in (0, 2, 3)] == [4, 6, 9]
    assert table.where(0) == ("line 4" if table.delimiter else "sheet row 4")
    assert read_table(save([NAMES, empty, *rows, empty])).source_rows is None


def test_lines_count_comments_and_line_breaks_in_cells():
    text = 'sep=;\r\na;b;"long\r\nname"\r\n1;2;"x\r\ny\nz"\r\n# note\r\n3;4;x\r\n\r\n5;6\r\n'
    table = read_table(text.encode())
    assert (table.delimiter, [table.line_of(row) for row in range(3)]) == (";", [4, 8, 10])
    with pytest.raises(UnusableDataError, match="Line 11 has 4 cells") as error:
        read_table(f"{text}7;8;x;9\r\n1;2;x\r\n".encode())
    assert error.value.places == (Place(3),)


def test_only_a_named_encoding_is_recorded():
    body = "m³,b\n1,2\n".encode("cp1252")
    assert read_table(body).encoding is None
    assert read_table(body, "text/csv; charset=utf-8").encoding is None
    assert read_table(body, "text/csv; charset=latin-1").encoding == "latin-1"
    assert read_table(body, options=ReadOptions(encoding="cp1252")).encoding == "cp1252"
