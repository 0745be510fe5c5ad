"""A column of lists of one length is that many features, in every format that has lists."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

from mahal import distances
from mahal.errors import UnusableDataError
from mahal.options import TableOptions
from mahal.tables import write_arrow
from mahal.tables.inputs import as_table
from tests.shortcuts import detect, fit, reopened, score

ITEMS = tuple(f"v[{at}]" for at in range(4))


def records(rows):
    return [{"key": f"k{at}", "v": row} for at, row in enumerate(rows.tolist())]


def parquet(data):
    file = io.BytesIO()
    pd.DataFrame(data).to_parquet(file, row_group_size=70)
    return file.getvalue()


FORMS = {
    "records": lambda data: data,
    "JSON": lambda data: json.dumps(data).encode(),
    "JSON Lines": lambda data: "\n".join(map(json.dumps, data)).encode(),
    "pandas": pd.DataFrame,
    "pandas of arrays": lambda data: pd.DataFrame(data).assign(v=lambda frame: frame.v.map(np.array, "ignore")),
    "polars": pl.DataFrame,
    "Parquet": parquet,
    "the client's Arrow": lambda data: write_arrow(as_table(data, TableOptions(), all_verbatim=True)),
}


@pytest.fixture
def rows(rng):
    return rng.normal(size=(200, 4))


@pytest.mark.parametrize("form", FORMS)
def test_lists_score_as_their_columns_do(rows, form):
    rows[5, 2] = np.nan
    data = json.loads(json.dumps(records(rows)).replace("NaN", "null"))
    data[9]["v"], rows[9] = None, np.nan
    model = reopened(fit(FORMS[form](data), method="classical"))
    assert model.features == ITEMS
    expected = score(fit(rows, method="classical"), rows).distance
    assert score(model, FORMS[form](data), id="key").distance == approx(expected, nan_ok=True)


def test_one_row_may_be_a_record_a_lone_list_or_a_plain_row(rows):
    model = fit(records(rows))
    row = rows[0].tolist()
    distances = [
        score(model, each).distance.tolist() for each in ({"key": "k", "v": row}, {"v": row}, [{"v": row}], [row])
    ]
    assert distances == [approx(distances[0])] * 4 and len(distances[0]) == 1


def test_lists_stand_beside_other_columns_and_are_chosen_by_their_name(rows):
    table = pa.table(
        {"v": pa.FixedSizeListArray.from_arrays(rows.ravel(), 4), "a": rows.sum(axis=1) ** 2, "w": rows[:, :2].tolist()}
    )
    assert fit(table, exclude="w").features == ("a", *ITEMS) and fit(table, features="v").features == ITEMS
    assert fit(table, exclude="v,w").features == ("a",) and fit(table, features="a,v[1]").features == ("a", "v[1]")
    assert score(fit(table, exclude="w"), table[:3]).is_scored.all()


@pytest.mark.parametrize(
    "cell, message", [([1, 2, 3], "a list of 3 in row 7"), ([1] * 5, "a list of 5"), ("text", "must hold a list of 4")]
)
def test_a_list_of_another_length_is_refused(rows, cell, message):
    data = records(rows)
    model = fit(data)
    data[7]["v"] = cell
    with pytest.raises(UnusableDataError, match=message):
        score(model, data)


def test_one_short_list_in_a_baseline_is_refused_but_lists_of_tags_are_left_out(rows):
    data = [each | {"a": each["v"][0], "tags": list(range(at % 3))} for at, each in enumerate(records(rows))]
    assert fit(data, exclude="v").features == ("a",)
    data[7]["v"].pop()
    with pytest.raises(UnusableDataError, match="a list of 3 in row 7"):
        fit(data)


def test_a_kept_list_comes_back_as_one_cell(rows):
    kept = detect(json.dumps(records(rows)).encode(), keep="all").to_pandas()
    assert json.loads(kept.v[0]) == approx(rows[0])


@pytest.mark.parametrize("cell", [["a"] * 4, [[1.0]] * 4])
def test_parquets_lists_of_other_things_are_refused(rows, cell):
    with pytest.raises(UnusableDataError, match="must hold a list of 4 numbers"):
        score(fit(records(rows)), parquet({"key": ["k"], "v": [cell], "n": [1.5]}))


def test_nan_in_place_of_a_list_is_a_row_of_gaps(rows):
    given = [{"key": "first", "v": float("nan")}, *records(rows)]
    model = fit(given)
    assert model.features == ITEMS
    assert score(model, given).is_scored.tolist() == [False] + [True] * len(rows)


@pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
def test_distances_take_lists_on_both_sides(rows):
    given, others = records(rows), records(rows[:3])
    assert distances(given, to=others, metric="euclidean").distances == approx(cdist(rows, rows[:3]))
    model = fit(given, method="classical")
    expected = cdist(rows, rows[:3], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))
    assert distances(given, to=others, model=model).distances == approx(expected, abs=1e-6)
