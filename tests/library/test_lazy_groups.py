import json
import pickle

import numpy as np
import pytest

import mahal
from mahal.errors import InvalidModelError
from mahal.populations.reading import FEWEST_LAZY_GROUPS
from tests.shortcuts import fit, score, update

LABELS = [*(f"unit {at}" for at in range(FEWEST_LAZY_GROUPS)), 'x},{"group":1,"method":"pca"', '],"reading":{', "é\n\\"]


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
    document, row = json.loads(model.to_json()), {"a": [0.5], "b": [3.0], "group": ["unit 7"]}
    document["groups"][300]["mean"][0] = "text"
    damaged = json.dumps(document, indent=1).encode()
    (stored := mahal.Model.from_json(damaged)).prepare()
    assert score(stored, row).encode("json") == score(model, row).encode("json")
    with pytest.raises(InvalidModelError, match=r"groups\.300\.mean"):
        mahal.load(damaged)
