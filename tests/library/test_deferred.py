import json
import pickle

import numpy as np
import pytest

import mahal
from mahal.errors import InvalidModelError
from mahal.limits import TooMuchWorkError
from mahal.options import ScoreOptions
from mahal.populations.lazy import FEWEST_GROUPS
from tests.shortcuts import fit, score, update

LABELS = [*(f"unit {at}" for at in range(FEWEST_GROUPS)), 'x},{"group":1,"method":"pca"', '],"reading":{', "é\n\\"]


@pytest.fixture(scope="module")
def table():
    rows = np.random.default_rng(0).normal(size=(2, 8 * len(LABELS)))
    return {"a": rows[0], "b": rows[1], "group": LABELS * 8}


@pytest.fixture(scope="module")
def model(table):
    return fit(table, group_by="group", method="classical")


def test_many_stored_groups_score_and_update_as_they_were_fitted(model, table):
    stored = pickle.loads(pickle.dumps(mahal.Model.from_json(model.to_json())))
    for rows in table, {"a": [0.5], "b": [3.0]}:
        assert score(stored, rows).encode("json") == score(model, rows).encode("json")
    assert json.loads(stored.to_json()) == json.loads(model.to_json())
    assert json.loads(update(stored, table).to_json()) == json.loads(update(model, table).to_json())


def test_a_score_reads_only_its_own_groups_and_a_load_reads_all(model):
    before, _, after = model.to_json().rpartition(b'"mean":[')
    damaged, row = before + b'"mean":["text",' + after, {"a": [0.5], "b": [3.0], "group": ["unit 7"]}
    (stored := mahal.Model.from_json(damaged)).prepare()
    assert score(stored, row).encode("json") == score(model, row).encode("json")
    with pytest.raises(InvalidModelError, match=rf"groups\.{len(LABELS) - 1}\.mean"):
        mahal.load(damaged)


def test_reading_groups_counts_as_work(model):
    row, stored = {"a": [0.5], "b": [3.0]}, mahal.Model.from_json(model.to_json())
    assert model.score(row, ScoreOptions(), 1e7).n_rows == 1
    assert stored.score(row | {"group": ["unit 7"]}, ScoreOptions(), 1e7).n_rows == 1
    with pytest.raises(TooMuchWorkError):
        stored.score(row, ScoreOptions(), 1e7)
    stored.prepare_groups()
    assert stored.score(row, ScoreOptions(), 1e7).encode("json") == score(model, row).encode("json")
