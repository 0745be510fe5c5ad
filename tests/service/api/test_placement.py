"""Where a score runs is settled from the request and the model's size alone."""

import json

import numpy as np
import pytest

import mahal
from app.api.dispatch.placement import place_score, suits_server
from app.api.jobs.job import Job
from app.reading import read
from mahal.options import ScoreOptions
from mahal.tables import Limits, NotPlainError
from tests.shortcuts import fit


def place(model, table, accept="*/*", **query):
    job = Job({b"accept": accept.encode()}, tuple(query.items()), Limits())
    body = json.dumps(table, default=np.ndarray.tolist).encode()
    return place_score(job, body, model) if suits_server(job, body) else "worker"


def identity(p):
    return mahal.load({"mean": np.zeros(p), "covariance": np.eye(p)})


@pytest.mark.parametrize(
    "shape, request_, expected",
    [
        ((1, 10), {}, "loop"),
        ((1000, 10), {}, "loop"),
        ((1000, 10), {"explain": "false"}, "loop"),
        ((100_000, 10), {}, "thread"),
        ((1, 10), {"explain": "true"}, "loop"),
        ((1000, 10), {"explain": "true"}, "worker"),
        ((1000, 10), {"rows": "flagged"}, "worker"),
        ((1, 10), {"format": "html"}, "worker"),
        ((1, 10), {"accept": "image/png"}, "worker"),
        ((1, 10), {"accept": "image/png", "format": "csv"}, "loop"),
        ((1, 10), {"chart": "distances"}, "worker"),
        ((1, 1000), {}, "thread"),
        ((100, 1000), {}, "worker"),
    ],
)
def test_the_place_follows_the_size_and_the_options(rng, shape, request_, expected):
    assert place(identity(shape[1]), {"data": rng.normal(size=shape)}, **request_) == expected


def test_rows_that_omit_their_cells_still_count():
    records = [{f"x{at + 1}": 9} for at in range(100)]
    assert place(identity(100), records[:1], explain="true") == "loop"
    assert place(identity(100), records, explain="true") == "worker"


@pytest.mark.parametrize("n_groups, n_rows, expected", [(10, 1, "loop"), (10, 1000, "thread"), (500, 1, "thread")])
def test_a_search_among_groups_leaves_the_loop(rng, n_groups, n_rows, expected):
    labels = np.arange(8 * n_groups) % n_groups
    model = fit(np.column_stack([rng.normal(size=(len(labels), 2)), labels]), group_by="x3", method="classical")
    assert place(model, rng.normal(size=(n_rows, 2))) == expected


def test_a_streamed_row_stays_on_the_loop(rng):
    model = fit(rng.normal(size=(500, 10)), series=True)
    assert place(model, rng.normal(size=(1, 10)), stream="a") == "loop"


def test_the_server_leaves_a_body_with_costly_options_to_a_worker():
    plain = Limits(plain_only=True)
    assert read(b'{"data": [[1, 2]], "alpha": 0.2}', None, ScoreOptions, (), plain)[1].alpha == 0.2
    with pytest.raises(NotPlainError):
        read(b'{"data": [[1, 2]], "explain": true}', None, ScoreOptions, (), plain)
