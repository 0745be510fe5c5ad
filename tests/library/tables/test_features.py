from typing import Any

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError
from mahal.fitting.sources import choose_features, match_features
from mahal.tables import Table, read_table
from mahal.tables.columns import BATCH

TABLE = read_table(
    b"id,site,day,flow,ok,spare\n1,east,2024-01-01,1.5,true,\n2,west,2024-01-02,2.5,FALSE,\n3,east,"
    b"2024-01-03,2,,\n4,east,2024-01-04,3,true,\n"
)


def test_what_is_set_aside_has_a_note() -> None:
    found = choose_features(TABLE)
    assert found.names == ("flow", "ok")
    assert_array_equal(found.values, [[1.5, 1], [2.5, 0], [2, np.nan], [3, 1]])
    assert {note.code: note.columns for note in found.notes} == {
        "index_column": ("id",),
        "text_column": ("site", "day"),
        "empty_column": ("spare",),
    }


def test_options_override_the_choice() -> None:
    assert choose_features(TABLE, features=["Flow ", "id"]).names == ("flow", "id")
    found = choose_features(TABLE, exclude=["ok", "spare", "day"], reserved=["id", "site"])
    assert found.names == ("flow",) and not found.notes


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"features": ["mass"]}, UnusableDataError, "no column 'mass'"),
        ({"exclude": ["mass"]}, UnusableDataError, "no column 'mass'"),
        ({"features": ["site"]}, UnusableDataError, "'east' in line 2"),
        ({"features": ["flow"], "exclude": ["flow"]}, InvalidOptionError, "'flow'"),
        ({"exclude": ["flow", "ok"]}, UnusableDataError, "no column of measurements"),
    ],
)
def test_options_that_cannot_be_met(options: dict[str, Any], error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        choose_features(TABLE, **options)


@pytest.mark.parametrize(
    ("name", "values", "used"),
    [
        ("customerId", [7, 3, 7, 9], False),
        ("Unnamed: 0", [0, 5, 2, 9], False),
        ("Row", [1, 2, 3, 5], False),
        ("timestamp", [1.7e9, 1.6e9, 1.8e9, 1.7e9], False),
        ("Time (s)", [0, 0.5, 1, 1.5], False),
        ("time", [16.1, 48.3, 33.6, 45.6], True),
        ("index", [0.2, 0.5, 0.7, 0.9], True),
        ("count", [3, 10, 25, 70], True),
        ("acid", [1, 2, 3, 4], True),
        ("x", [1, 2, 3, 4], True),
        ("ts", [51.2, 48.3, 50.1, 49.9], True),
    ],
)
def test_counters_and_clocks_are_told_by_name_and_values(name: str, values: list[float], used: bool) -> None:
    table = Table.from_array(np.column_stack([values, [4, 1, 3, 2]]), [name, "y"])
    assert (name in choose_features(table).names) == used


@pytest.mark.parametrize(
    "body",
    [
        b"[1.5, 2]",
        b'["1.5", 2]',
        b"[[1.5, 2]]",
        b'{"B ": 2, "note": "x", "a": 1.5}',
        b'{"data": [2, 1.5], "columns": ["b", "a"]}',
        b"1.5,2",
        b"1,5;2",
        b"R7,1.5,2\n",
        b"1.5,2,\n",
        b"b,extra,A\n2,about 3,1.5",
    ],
)
def test_one_row_to_score(body: bytes) -> None:
    assert match_features(read_table(body), ["a", "b"]).values.tolist() == [[1.5, 2]]


@pytest.mark.parametrize("body", [b"a,b\n1,", b"R7,1,NA", b"a,b\n1,NA", b"1,NA", b'{"a": 1, "b": null}', b"[1, null]"])
def test_an_all_missing_column_is_scored(body: bytes) -> None:
    assert_array_equal(match_features(read_table(body), ["a", "b"]).values, [[1, np.nan]])


@pytest.mark.parametrize("body", [b"[]", b'{"data": []}', b"a,b\n", b'{"a": [], "b": []}'])
def test_no_rows(body: bytes) -> None:
    assert match_features(read_table(body), ["a", "b"]).values.shape == (0, 2)
    assert match_features(read_table(body), ["x1"], positional=True).values.shape == (0, 1)
    with pytest.raises(TooFewRowsError):
        choose_features(read_table(body))


def test_a_flat_list_is_a_column_for_one_feature() -> None:
    assert match_features(read_table(b"[1, 2, 3]"), ["a"]).values.shape == (3, 1)
    assert choose_features(read_table(b"[1, 2, 3]")).values.shape == (3, 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"[[1, 2, 3]]", "3 values"),
        (b"[[1, 2, null]]", "3 values"),
        (b"a\n1", "no column"),
        (b"[1, 2, 3]", "3 values"),
        (b"a,mass\n1,2", "no column 'b'"),
        (b"a,b\n1,abc", "'abc' in line 2"),
        (b"a,b\nabc,abc", "'abc' in line 2"),
        (b'{"a": 1, "b": [2]}', "list or an object"),
        (b"a,b,b\n1,2,3", "2 columns are named 'b'"),
    ],
)
def test_rows_that_do_not_fit_the_model(body: bytes, words: str) -> None:
    with pytest.raises(UnusableDataError, match=words):
        match_features(read_table(body), ["a", "b"])


def test_names_that_differ_in_case_alone() -> None:
    assert match_features(read_table(b"T,t\n1,2"), ["t", "T"]).values.tolist() == [[2, 1]]
    with pytest.raises(UnusableDataError, match="same column"):
        match_features(read_table(b"t,u\n1,2"), ["t", "T"])


def test_a_model_fitted_without_names() -> None:
    found = match_features(TABLE, ["x1", "x2"], positional=True)
    assert_array_equal(found.values, choose_features(TABLE).values)
    assert match_features(read_table(b"[[1, 2, 3]]"), ["x1", "x3"], positional=True).values.tolist() == [[1, 3]]


@pytest.mark.parametrize("kind", [list, lambda cells: np.array(cells, float), lambda cells: pa.chunked_array([cells])])
@pytest.mark.parametrize("repeats", [1, BATCH])
def test_short_and_long_columns_of_every_kind_are_read_alike(kind: Any, repeats: int) -> None:
    columns = [kind([1.5, None] * repeats), ["x", "y"] * repeats, kind([-9.0, 4.0] * repeats)]
    table = Table.from_columns(columns, ["a", "label", "b"])
    table.missing = ("-9",)
    assert_array_equal(match_features(table, ["b", "a"]).values, [[np.nan, 1.5], [4, np.nan]] * repeats)
