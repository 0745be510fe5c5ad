import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from app.api.jobs.model_cache import ModelCache, bytes_held
from mahal import Model
from tests.shortcuts import fit, score

KINDS = {
    "plain": {"method": "classical"},
    "pca": {"method": "pca"},
    "groups": {"method": "classical", "group_by": "g"},
    "pooled": {"method": "classical", "group_by": "g", "pooled": True},
    "series": {"series": True},
    "fleet": {"series": True, "group_by": "g"},
}


def used(document, table):
    model = Model.from_json(document)
    score(model, table, explain=True)
    return model


@pytest.fixture
def table(rng):
    rows = rng.normal(size=(1000, 80)) @ rng.normal(size=(80, 80))
    return pd.DataFrame(rows).add_prefix("s").assign(g=np.tile(["a", "b"], 500))


@pytest.mark.parametrize("kind", KINDS)
def test_the_size_is_the_memory_that_the_model_holds(table, kind):
    document = fit(table, **KINDS[kind]).to_json()
    used(document, table[:10])  # Imports and caches of the library are not the model's.
    tracemalloc.start()
    try:
        model = used(document, table[:10])
        gc.collect()
        allocated, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert bytes_held(model) == approx(allocated, rel=0.15)


def test_models_count_at_their_size_after_use_and_the_least_recent_goes(table):
    document = fit(table, series=True).to_json()
    cache = ModelCache(int(2.9 * bytes_held(used(document, table[:10]))))
    for token in range(3):
        cache.add(token, Model.from_json(document))
        score(cache.get(token), table[:10], explain=True)
    cache.get(0)
    cache.add(3, Model.from_json(document))
    assert [token for token in range(4) if cache.get(token)] == [0, 2, 3]


def test_a_model_over_the_budget_is_kept_alone(table):
    cache, model = ModelCache(1000), fit(table, method="classical")
    for token in 1, 2:
        cache.add(token, model)
    assert cache.get(1) is None and cache.get(2) is model
