import codecs
import csv
import datetime
import io
import json
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mahal.notes import Note
from mahal.tables import read_table, write_csv_like, write_json, write_table

COLUMNS = {
    "id": pa.array([2**63 + 1, 7, None], pa.uint64()),
    "distance": np.array([[0.1, 0], [np.nan, 0], [1e-300, 0]])[:, 0],
    "is_outlier": np.ma.array([True, False, False], mask=[False, True, False]),
}
EXPECTED = {"id": [2**63 + 1, 7, None], "distance": [0.1, None, 1e-300], "is_outlier": [True, None, False]}


def test_arrow_and_parquet_keep_values_and_metadata() -> None:
    stream = pa.ipc.open_stream(write_table(COLUMNS, "arrow", {"alpha": "0.1"})).read_all()
    file = pq.read_table(io.BytesIO(write_table(COLUMNS, "parquet", {"alpha": "0.1"})))
    for table in stream, file:
        assert table.to_pydict() == EXPECTED and table.schema.metadata == {b"alpha": b"0.1"}


def test_csv_runs_no_formula() -> None:
    texts = ["=1+1", "+cmd", "-1+1", "@sum", "\tx", " =1", "-5", "007", "a=b", 'a,"=b']
    lines = list(csv.reader(io.StringIO(write_table({"=name": np.array(texts)}, "csv", {}).decode())))
    assert [line[0] for line in lines] == ["'=name", *(f"'{text}" for text in texts[:6]), *texts[6:]]


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pa.array([datetime.date(2024, 1, 31)]), "2024-01-31"),
        (pa.array([1], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        (pa.array([Decimal("1.50")]), "1.50"),
        (pa.array([b"\xff"]), "ff"),
        (pa.array(["a"]).dictionary_encode(), "a"),
    ],
)
def test_ids_of_any_type(ids: pa.Array, text: str) -> None:
    assert json.loads(write_json({"id": ids})) == {"id": [text]}
    assert text in write_table({"id": ids}, "csv", {}).decode()


def test_json() -> None:
    assert json.loads(write_json(COLUMNS)) == EXPECTED | {"id": ["9223372036854775809", "7", None]}
    assert json.loads(write_json([Note("a", "b")])) == [{"code": "a", "message": "b", "columns": []}]


@pytest.mark.parametrize("count", [2, 30_000])
@pytest.mark.parametrize("last", [2**53 - 1, 1 - 2**53, 2**53, -(2**53), -(2**63)])
def test_json_ids_are_all_text_if_javascript_would_round_one(count: int, last: int) -> None:
    ids = [*range(count), last]
    assert json.loads(write_json({"id": pa.array(ids)}))["id"] == (ids if abs(last) < 2**53 else list(map(str, ids)))


def test_an_infinite_label_is_text() -> None:
    assert json.loads(write_json(pa.array([1.5, np.inf, -np.inf, np.nan, None]))) == [1.5, "inf", "-inf", None, None]


def test_json_of_nested_arrays_in_any_memory_order() -> None:
    matrix = np.asfortranarray(np.random.default_rng(0).normal(size=(30_000, 3)))
    flags = np.ma.array(matrix.ravel() > 0, mask=matrix.ravel() > 1)
    many: list[Any] = [{"row": row, "features": [{"name": "a"}]} for row in range(20_000)]
    value = {"a": {"data": matrix, "flags": flags}, "id": pa.array(range(30_000)), "many": many, "none": []}
    plain = {**value, "a": {"data": matrix.tolist(), "flags": flags.tolist()}, "id": list(range(30_000))}
    assert json.loads(write_json(value)) == plain


@pytest.mark.parametrize(("encoding", "has_mark"), [("cp1252", True), ("utf-8", False)])
def test_a_guessed_code_page_gives_a_byte_order_mark_whatever_the_notes_say(encoding, has_mark):
    source = read_table("name,x\nMüller,1\nJosé,2\n".encode(encoding))
    source.notes = ()
    assert write_csv_like(source, {"name": ["Müller"]}).startswith(codecs.BOM_UTF8) == has_mark
