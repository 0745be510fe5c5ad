import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from tests.servers import ROOT, ok, refused
from tests.shortcuts import correlated

ROWS = [[1, 2], [3, 5], [4, 4]]
NUMBER = re.compile(r"(?m)^\d[\d.]*$")


@pytest.fixture
def ask(server):
    return lambda data, **fields: server.http.post("/api/v1/distances", json={"data": data, **fields})


def distances(response):
    return ok(response)["distances"]


def test_the_manual_shows_what_its_commands_print(server, tmp_path):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/distances.md").read_text(), re.DOTALL)
    lines = "".join(blocks).replace("localhost:8000", server.url).splitlines()
    script = "\n".join(line[2:] for line in lines if line[0] in "$>")
    shown = "".join(f"{line}\n" for line in lines if line[0] not in "$>")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=environment, text=True)
    assert NUMBER.sub("", printed) == NUMBER.sub("", shown)
    assert_allclose(*(np.array(NUMBER.findall(each), float) for each in (printed, shown)), atol=1e-6)


@pytest.mark.parametrize("metric", ["mahalanobis", "standardized"])
def test_each_source_of_the_covariance(server, ask, metric, rng):
    def want(covariance):
        used = covariance if metric == "mahalanobis" else np.diag(np.diag(covariance))
        return cdist(rows, rows[[4, 0]], "mahalanobis", VI=np.linalg.inv(used))

    rows, model = correlated(rng, 20, 3), server.fit(correlated(rng, 60, 3), list("abc"))
    named, given = dict(zip("cba", rows.T[::-1].tolist(), strict=True)), {"metric": metric, "to_rows": [4, 0]}
    assert_allclose(distances(ask(rows.tolist(), **given)), want(np.cov(rows.T)))
    assert_allclose(distances(ask(rows.tolist(), covariance=model["covariance"], **given)), want(model["covariance"]))
    assert_allclose(distances(ask(named, model=model["name"], **given)), want(model["covariance"]))
    refused(ask(named, model=model["name"], version=10**19), 404)


@pytest.mark.parametrize("to", [{"B ": 6, "a": 4, "more": 1}, [4, 6], [[4, 6]], [["q", 4, 6]], "b,a\n6,4", "4,6"])
def test_to_matches_by_name_or_position(ask, to):
    assert distances(ask([{"tag": "p", "a": 1, "b": 2}], to=to, metric="euclidean")) == [[5]]


def test_a_flat_list_is_a_column_unless_rows_are_wider(ask):
    assert distances(ask([1, 4], metric="manhattan")) == [[0, 3], [3, 0]]
    assert distances(ask([1, 4], to=[[0, 0]], metric="manhattan")) == [[5]]
    assert distances(ask([3, 4], to=[0, 0], covariance=[[1, 0], [0, 1]])) == [[5]]


def test_files_in_and_tables_out(server):
    files = {"file": "a;b\n1,5;2\n0;0\n", "to": "b,a\n2,1\n"}
    reply = server.http.post("/api/v1/distances?metric=manhattan&format=arrow", files=files)
    assert pa.ipc.open_stream(io.BytesIO(reply.content)).read_all().to_pydict() == {"to_0": [0.5, 3]}


@pytest.mark.parametrize(
    "data, to, want",
    [
        (["007", "700"], ["107"], [[1], [2]]),
        (["007", "700"], "107", [[1], [2]]),
        (["toned"], "roses", [[3]]),
        (["né😀 "], ["ne😀_"], [[2]]),
        ([[1, 0, 1]], [[1, 1, 0]], [[2]]),
        ([[True, False]], [[True, True]], [[1]]),
        ([["red", "007", 1]], [["red", "7", 1.0]], [[1]]),
        ({"a": ["x"], "b": ["y"]}, {"b": ["y"], "a": ["z"]}, [[1]]),
    ],
)
def test_hamming(ask, data, to, want):
    assert distances(ask(data, to=to, metric="hamming")) == want


def test_hamming_keeps_the_digits_of_a_file(server):
    assert distances(server.post("distances", "code\n007\n117\n", metric="hamming")) == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    "data, fields, row, column",
    [
        ([[1, 2], [3, None], [5, 7]], {}, 1, "x2"),
        ([[1, None]], {"metric": "euclidean"}, 0, "x2"),
        (ROWS, {"to": [[1, 2], [None, 3]]}, 1, "x1"),
        (ROWS, {"to": [[1, "two"]]}, 0, "x2"),
        ([[1, 2], [0, 0]], {"metric": "cosine"}, 1, None),
        ([[1, 2], [0, 0]], {"metric": "kl"}, 1, None),
        ([[1, 2], [3, -1]], {"metric": "kl"}, 1, "x2"),
        (["abc", "ab"], {"metric": "hamming"}, 1, "x1"),
        (["abc", None], {"metric": "hamming"}, 1, "x1"),
    ],
)
def test_undefined_cases_give_their_place(ask, data, fields, row, column):
    assert ok(ask(data, **fields), 422)["errors"] == [{"row": row, "column": column}]


@pytest.mark.parametrize(
    "data, fields, cause",
    [
        ([], {}, "no rows"),
        (ROWS[:2], {}, "at least 3 rows"),
        ([[1, 2]] * 5, {"metric": "standardized"}, "rows that differ"),
        ([[1e308], [-1e308]], {"metric": "euclidean"}, "too large"),
        ([[1e308], [-1e308]], {}, "too large"),
        (ROWS, {"to": []}, "no rows"),
        (ROWS, {"to": 5}, "single value"),
        (ROWS, {"to": [[1, 2, 3]]}, "3 values"),
        ({"a": [1, 2]}, {"to": {"b": [1]}}, "no column 'a'"),
        (ROWS, {"to_rows": [3]}, "0 to 2"),
        (ROWS, {"to_rows": [0], "to": ROWS}, "both"),
        (ROWS, {"covariance": [[1]]}, "2 rows of 2"),
        (ROWS, {"covariance": [[1, 2], [2, 1]]}, "impossible"),
        (ROWS, {"covariance": "wide"}, "covariance"),
        (ROWS, {"covariance": [[1]], "metric": "cosine"}, "takes no covariance"),
    ],
)
def test_refusals_name_the_cause(ask, data, fields, cause):
    assert cause in refused(ask(data, **fields), 422)


def test_limits(ask):
    assert "10,000,000" in refused(ask(list(range(3163))), 413)
    assert len(distances(ask(list(range(20_000)), to_rows=[0]))) == 20_000
    assert "for rows of 500 values" in refused(ask(["a" * 500] * 3000, metric="hamming"), 413)


def test_a_fill_value_that_would_flatten_the_covariance_is_refused(ask, rng):
    assert "Row 20 " in refused(ask([*rng.normal(size=(20, 2)).tolist(), [1e30, 1e30]]), 422)
