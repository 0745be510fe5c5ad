import json
import tracemalloc
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mahal.errors import InvalidOptionError, MahalError, TooLargeError, UnreadableError, UnusableDataError
from mahal.fitting.sources import match_features
from mahal.tables import Limits, NotPlainError, numbered, read_table, table_from_json
from tests.library.tables.saving import encoded, features

NAMES = ["flow", "head"]


def frame(rows: Any) -> Any:
    return pd.DataFrame(rows, columns=NAMES)


def records(rows: Any, **more: Any) -> list[dict[str, Any]]:
    return [{"flow": a, **more, "head": b} for a, b in rows.tolist()]


FORMS: dict[str, Callable[[Any], str | bytes]] = {
    "rows": lambda r: json.dumps({"data": r.tolist(), "columns": NAMES}),
    "indented rows": lambda r: json.dumps({"columns": NAMES, "data": r.tolist()}, indent=2),
    "rows below names": lambda r: json.dumps([NAMES, *r.tolist()]),
    "rows of strings": lambda r: json.dumps({"data": r.astype(str).tolist(), "columns": NAMES}),
    "records": lambda r: json.dumps(records(r)),
    "indented records": lambda r: json.dumps({"data": records(r, site="east")}, indent="\t"),
    "awkward text": lambda r: json.dumps(records(r, note='],[ },{ "head": \\')),
    "brackets in text": lambda r: json.dumps(records(r, note="],[ },{ null: 1")),
    "nested field": lambda r: json.dumps(records(r, tags=[{"a": 1}, {"a": 2}])),
    "changing order": lambda r: json.dumps(
        [dict(reversed(x.items())) if x["head"] > r[0, 1] else x for x in records(r)]
    ),
    "columns": lambda r: json.dumps({"data": frame(r).to_dict("list")}),
    "lines": lambda r: "\r\n\r\n".join(map(json.dumps, records(r))),
    "utf-16": lambda r: json.dumps(records(r)).encode("utf-16"),
    **{
        f"pandas' {orient}": lambda r, orient=orient: frame(r).to_json(orient=orient)  # type: ignore[misc]
        for orient in ("records", "split", "columns", "index", "table")
    },
}


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_shape_gives_the_same_table(rows: Any, form: str, gaps: bool) -> None:
    if gaps:
        rows[2::3, 0] = np.nan
    found = features(FORMS[form](rows))
    assert found.names == tuple(NAMES)
    assert_array_equal(found.values, rows)


@pytest.fixture(scope="module")
def many():
    """Give rows that fill several pieces in every form."""
    rows = np.random.default_rng(0).normal(size=(20_000, 2)).round(9)
    rows[5::7000, 0] = np.nan
    return rows


@pytest.mark.parametrize("form", FORMS)
def test_every_shape_gives_the_same_table_when_it_is_long(many, form):
    assert_array_equal(features(FORMS[form](many)).values, many)


@pytest.mark.parametrize("form", FORMS)
def test_plain_only_takes_a_long_body_only_if_it_is_arrays_of_numbers(many, form):
    def read(rows):
        return read_table(encoded(FORMS[form](rows)), limits=Limits(plain_only=True))

    assert read(many[:20]).n_rows == 20
    if find_spec("simdjson") and form in ("rows", "indented rows", "columns", "pandas' split"):
        assert read(many).n_rows == len(many)
    else:
        with pytest.raises(NotPlainError):
            read(many)


NOT_PLAIN = {
    "ragged": b"[" + b"[1,2]," * 50_000 + b"[1]]",
    "broken": b"[" + b"1," * 200_000,
    "one long row": b"[[" + b"1," * 2**20 + b"1]]",
    "labels": b'{"id": "x1", "data": [' + b"[1,2]," * 50_000 + b"[1,2]]}",
    "long option": b'{"data": [[1]], "to": [' + b"[1,2]," * 50_000 + b"[1,2]]}",
    "lines": b"[1,2]\n" * 50_000,
    "code page": b"[" + b"1," * 200_000 + b"\xff]",
    "csv": b"[mm],[kg]\n" + b"1,2\n" * 100_000,
}


@pytest.mark.parametrize("form", NOT_PLAIN)
def test_what_only_looks_plain(form):
    with pytest.raises(NotPlainError):
        read_table(NOT_PLAIN[form], limits=Limits(plain_only=True))


def test_what_only_looks_like_a_long_array(many):
    numbers = many[10:5000].tolist()
    assert read_table(json.dumps({"a": f": {numbers}", "b": 1}).encode()).verbatim("a").to_pylist() == [f": {numbers}"]
    table = read_table(json.dumps({"data": records(many), "to": records(many[:2]), "deep": {"a": numbers}}).encode())
    assert table.n_rows == len(many) and table.body_options == {"to": records(many[:2]), "deep": {"a": numbers}}
    assert_array_equal(features(json.dumps(records(many, parts=[{"flow": 1}, {"flow": 2}]))).values, many)


def test_a_late_fault_is_placed(many):
    lines = [json.dumps(record) for record in records(many)]
    lines[15_000] = '{"flow": oops}'
    for body in "\n".join(lines), "[" + ",\n".join(lines) + "]":
        with pytest.raises(UnreadableError, match=r"line 15,001, near .*oops"):
            features(body)
    with pytest.raises(UnusableDataError, match="Row 20000 has 1 values"):
        features(json.dumps([*many.tolist(), [1]]))


def test_a_missing_comma_does_not_make_json_lines():
    with pytest.raises(UnreadableError, match="line 2"):
        features('{"data": [{"a": 1}\n{"a": 2}]}')


def test_long_records_are_never_all_in_memory_as_objects():
    body = json.dumps([{"a": 1.5, "b": 2.5}] * 200_000).encode()
    tracemalloc.start()
    try:
        assert read_table(body).n_rows == 200_000
        assert tracemalloc.get_traced_memory()[1] < 4 * len(body)
    finally:
        tracemalloc.stop()


def test_null_true_and_infinity(rows: Any) -> None:
    found = features(json.dumps([*rows.tolist(), [None, True], [-np.inf, False], [None, -1.2345678e-301]]))
    assert_array_equal(found.values, [*rows, [np.nan, 1], [-np.inf, 0], [np.nan, -1.2345678e-301]])


@pytest.mark.parametrize(
    "odd",
    [[[1], [2, 3, 4]], [[1, [2]]], [[[1], [2]]], [[1, 2, []]], [5], [None], [{"a": 1}], [[1, "abc"]], [[]]],
)
def test_an_odd_row_is_named(rows: Any, odd: list[Any]) -> None:
    with pytest.raises(UnusableDataError, match=f"[Rr]ow {len(rows)}"):
        features(json.dumps([*rows.tolist(), *odd, [1, 2]]))


def test_fields_that_come_and_go(rows: Any) -> None:
    found = features(json.dumps([*records(rows), {"head": 1, "late": 2}]))
    assert found.names == ("flow", "head", "late")
    assert_array_equal(found.values[-2:], [[*rows[-1], np.nan], [np.nan, 1, 2]])


def test_pandas_columns_are_aligned_by_label() -> None:
    found = features('{"a": {"0": 1, "1": 2}, "b": {"1": 20, "0": 10, "2": 30}}')
    assert_array_equal(found.values, [[1, 10], [2, 20], [np.nan, 30]])


@pytest.mark.parametrize("first", [2**60, 2**63 + 5, 2**64, -(2**63) - 1000, 10**30, "007"])
@pytest.mark.parametrize("form", ["rows", "records", "columns"])
def test_ids_survive(rows: Any, first: Any, form: str) -> None:
    ids = [first + (str(i) if isinstance(first, str) else i) for i in range(len(rows))]
    data = {
        "rows": [[key, 1.5] for key in ids],
        "records": [{"key": key, "a": 1.5} for key in ids],
        "columns": {"key": ids, "a": [1.5] * len(ids)},
    }[form]
    table = read_table(json.dumps({"data": data, "columns": ["key", "a"], "id": "key"}).encode())
    fits_64_bits = isinstance(first, int) and -(2**63) <= first < 2**64
    assert table.labels("key").to_pylist() == (ids if fits_64_bits else list(map(str, ids)))


@pytest.mark.parametrize("header", [True, "true"])
@pytest.mark.parametrize("names", [[2020, 2021], ["2020", "2021"], ["2020", 2.5]])
def test_a_header_counts_beside_the_data_as_in_the_query(rows: Any, names: list[Any], header: Any) -> None:
    data = [names, *rows.tolist()]
    for found in features(json.dumps({"data": data, "header": header})), features(json.dumps(data), header=True):
        assert found.names == tuple(map(str, names))
        assert_array_equal(found.values, rows)


@pytest.mark.parametrize("header", [False, "false"])
def test_no_header_beside_the_data(rows: Any, header: Any) -> None:
    table = read_table(json.dumps({"data": [NAMES, *rows.tolist()], "header": header}).encode())
    assert (table.named, table.n_rows) == (False, len(rows) + 1)


def test_names_above_a_column_of_text(rows: Any) -> None:
    assert features(json.dumps([["site", *NAMES], *(["east", *row] for row in rows.tolist())])).names == tuple(NAMES)


def test_columns_as_text_may_be_quoted() -> None:
    assert table_from_json({"data": [[1, 2]], "columns": '"a,b", c'}).names == ("a,b", "c")


@pytest.mark.parametrize("option", ["delimiter", "sheet", "encoding", "skip_rows"])
def test_options_for_files_are_refused_beside_the_data(option: str) -> None:
    with pytest.raises(InvalidOptionError, match=f"{option} cannot apply"):
        table_from_json({"data": [[1, 2]], option: "x"})


def by_position(body: str, count: int = 2) -> Any:
    return match_features(read_table(body.encode()), numbered(count), positional=True).values


KEYED: dict[str, Callable[[Any], str]] = {
    "one record": lambda f: f.iloc[0].to_json(),
    "lists": lambda f: json.dumps(f.to_dict("list")),
    "lines": lambda f: f.to_json(orient="records", lines=True),
    **{
        orient: lambda f, orient=orient: f.to_json(orient=orient)  # type: ignore[misc]
        for orient in ("records", "columns", "table")
    },
}


@pytest.mark.parametrize("form", KEYED)
def test_keys_match_a_model_without_names_only_if_they_state_their_order(rows: Any, form: str) -> None:
    def swapped(*names: str) -> str:
        return KEYED[form](pd.DataFrame(rows[:, ::-1], columns=names))

    for names in ("x2", "x1"), ("1", "0"):
        assert_array_equal(by_position(swapped(*names)), rows[:1] if form == "one record" else rows)
    for names in ("head", "flow"), ("2021", "2020"), ("x2", "flow"):
        with pytest.raises(UnusableDataError, match="no order"):
            by_position(swapped(*names))


def test_what_still_matches_by_position() -> None:
    assert by_position('{"flow": 3}', 1).tolist() == [[3]]
    assert by_position('{"data": [[1, 2]], "columns": ["b", "a"]}').tolist() == [[1, 2]]
    assert by_position('{"data": [{"a": 2, "b": 1}], "columns": ["b", "a"]}').tolist() == [[1, 2]]
    assert by_position("b,a\n1,2\n").tolist() == [[1, 2]]
    assert by_position(json.dumps({str(at): at for at in range(12)}, sort_keys=True), 12).tolist() == [[*range(12)]]
    with pytest.raises(UnusableDataError, match="no order"):
        by_position('{"0": {"a": 1, "b": 2}}')


def test_fields_beside_the_data(rows: Any) -> None:
    body_options = {"alpha": 0.1, "to": rows.tolist(), "decimal": "comma", "deep": {"a": [None]}}
    table = read_table(json.dumps({"data": [["1,234"]], "index": [0], **body_options}).encode())
    assert table.body_options == body_options
    assert match_features(table, ["a"]).values.tolist() == [[1.234]]


def test_columns_never_swap_the_fields_of_records() -> None:
    found = features('{"data": [{"a": 1, "b": 2}], "columns": ["b", "a"]}')
    assert dict(zip(found.names, found.values[0], strict=True)) == {"a": 1, "b": 2}


def test_a_list_of_strings_is_one_column() -> None:
    assert table_from_json(["123456", "012"]).labels("x1").to_pylist() == ["123456", "012"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("]]}", "]"),
        ("]]}", "],]}"),
        ("]]}", "]]}}"),
        ("]]}", "]}}"),
        ("], [", "] ["),
        ("], [", "],, ["),
        (":", ""),
    ],
)
def test_broken_syntax(rows: Any, old: str, new: str) -> None:
    with pytest.raises(UnreadableError, match="line 1"):
        features(json.dumps({"data": rows.tolist()}).replace(old, new))


def test_limits_of_nesting_and_of_numbers() -> None:
    with pytest.raises(TooLargeError, match="nested"):
        features("[" * 100_000)
    for field in "data", "option":
        with pytest.raises(TooLargeError, match="nested"):
            features(json.dumps({"data": [1], field: [{"a": json.loads("[" * 70 + "]" * 70)}]}))
    with pytest.raises(UnreadableError):
        features(f"[[NaN, {'9' * 400}]]")


def test_a_changed_byte_never_parses_differently_from_the_standard_library() -> None:
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 99, (150, 2))
    bodies = [json.dumps(value).encode() for value in (rows.tolist() * 2, records(rows, site="a"))]

    def outcome(read: Callable[[], Any]) -> Any:
        try:
            table = read()
            return table.names, match_features(table, NAMES).values.tobytes()
        except (MahalError, ValueError):
            return None

    for body in bodies * 300:
        at, size = rng.integers(30, len(body) - 1), rng.integers(2)
        text = body[:at] + rng.choice([b"", *(bytes([c]) for c in b'[]{}",:1 -\\')]) + body[at + size :]
        assert outcome(lambda: read_table(text)) == outcome(lambda: table_from_json(json.loads(text)))  # noqa: B023


@pytest.mark.parametrize("body", ["{}", "[[]]", "[{}]", "5", '{"a": [1], "b": [1, 2]}'])
def test_json_that_is_no_table(body: str) -> None:
    with pytest.raises(UnusableDataError):
        read_table(body.encode(), "application/json")


def test_ids_survive_below_a_row_of_names() -> None:
    ids = [2**60 + i for i in range(2000)]
    body = json.dumps({"data": [["key", "a"], *([key, 1.5] for key in ids)], "id": "key"})
    assert read_table(body.encode()).labels("key").to_pylist() == ids
