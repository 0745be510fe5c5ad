"""A drift test sees the shares of gaps, labels and modes move, within the same alpha."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import fisher_exact

import mahal
from mahal.densities.census import Tally
from mahal.errors import InvalidModelError
from tests.library.real import bell, log, process, with_gaps
from tests.shortcuts import drift, fit, notes, reopened, update


def customers(rng, n, gaps=0.03, plans=(0.6, 0.3, 0.1), large=0.3):
    rows = bell(rng, n, 4) + 12 * (rng.random((n, 1)) < large)
    table = pd.DataFrame(with_gaps(rng, rows, gaps), columns=list("abcd"))
    return table.assign(plan=rng.choice(["basic", "plus", "pro"], n, p=plans))


@pytest.fixture
def model(rng):
    return reopened(fit(customers(rng, 3000), modes=2))


@pytest.mark.parametrize(
    "count, n, before, n_before", [(30, 200, 150, 3000), (5, 50, 0, 2000), (80, 100, 600, 1000), (0, 300, 90, 3000)]
)
def test_a_share_is_tested_about_as_fishers_exact_test_does(count, n, before, n_before):
    shift = Tally(n_before, np.array([before]), np.ones(1)).compared_with(Tally(n, np.array([count]), np.ones(1)))
    exact = fisher_exact([[count, n - count], [before, n_before - before]]).pvalue
    assert np.log(shift.p_value) == approx(np.log(exact), rel=0.2)


def test_unchanged_batches_keep_to_alpha(rng):
    models = [fit(customers(rng, 1500), modes=2) for _ in range(5)]
    assert np.mean([drift(each, customers(rng, 300), alpha=0.1).drifted for each in models for _ in range(20)]) < 0.2


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "classical"}, {"method": "pca"}, {"group_by": "plan"}, {"group_by": "plan", "pooled": True}],
)
def test_a_dead_feature_is_drift_under_every_method(rng, options):
    result = drift(
        fit(customers(rng, 2000, gaps=0, large=0), **options), customers(rng, 300, gaps=0, large=0).assign(b=np.nan)
    )
    first = result.features[0]
    assert result.moved[0] == "gaps" and notes(result)["empty_features"] == ("b",)
    assert (first["name"], first["kind"], first["share"], first["baseline_share"]) == ("b", "gaps", 1, 0)


def test_a_dead_feature_is_drift_for_a_model_that_has_counted_no_gaps(rng):
    document = json.loads(fit(bell(rng, 500), method="classical").to_json())
    del document["census"]
    assert drift(mahal.load(document), bell(rng, 50) * [1, np.nan, 1, 1, 1]).moved == ["gaps"]


@pytest.mark.parametrize(
    "change, kind",
    [
        ({"gaps": 0.12}, "gaps"),
        ({"gaps": 0}, "gaps"),
        ({"plans": (0.4, 0.3, 0.3)}, "labels"),
        ({"large": 0.5}, "modes"),
    ],
)
def test_it_says_which_kind_moved(rng, model, change, kind):
    result = drift(model, customers(rng, 1000, **change), alpha=0.001)
    assert kind in result.moved and not {"gaps", "labels", "modes"} - {kind} & set(result.moved)


def test_new_labels_and_lost_ones_are_named(rng, model):
    batch = customers(rng, 300)
    new, lost = drift(model, batch.assign(plan="gold")), drift(model, batch.assign(plan=None))
    assert [new.features[0][key] for key in ("name", "kind", "label", "share")] == ["plan", "labels", None, 1]
    assert [lost.features[0][key] for key in ("name", "kind")] == ["plan", "gaps"]
    assert notes(drift(model, batch.drop(columns="plan")))["absent_labels"] == ("plan",)


def test_outages_shifts_and_lots_that_the_baseline_had_are_no_drift(rng):
    rows = np.arange(12_000)
    table = pd.DataFrame(bell(rng, 12_000, 2), columns=list("ab"))
    table = table.assign(b=table.b.mask(rows % 500 < 40), shift=np.array(["early", "late"])[rows // 200 % 2])
    table["lot"] = [f"L{each}" for each in rows // 300]
    model = fit(table[:6000])
    results = [drift(model, table[start : start + 150]) for start in range(6000, 12_000, 150)]
    assert not any({"gaps", "labels"} & set(each.moved) for each in results)


def test_a_sensor_that_dies_is_drift_in_a_series(rng):
    table = log(process(rng, 1200, 0.5))
    assert drift(fit(table[:1000], time="t"), table[1000:].assign(c=np.nan)).moved[0] == "gaps"


def test_an_update_learns_the_new_shares(rng, model):
    def changed(n):
        return customers(rng, n, gaps=0.12, plans=(0.3, 0.3, 0.4))

    updated = reopened(update(model, changed(4000), half_life=500))
    assert not {"gaps", "labels"} & set(drift(updated, changed(400), alpha=0.001).moved)


def test_an_impossible_census_is_refused(model):
    document = json.loads(model.to_json())
    document["census"]["gaps"]["counts"] = [1, 2]
    with pytest.raises(InvalidModelError, match="census"):
        mahal.load(document)


@pytest.mark.parametrize("is_label", [False, True])
def test_a_dead_context_is_drift(rng, is_label):
    load = rng.integers(3, size=600)
    table = pd.DataFrame(
        {"a": 3 * load + rng.normal(size=600), "load": np.array(list("xyz"))[load] if is_label else load}
    )
    result = drift(fit(table[:500], context="load"), table[500:].assign(load=None))
    assert "gaps" in result.moved
    assert (result.features[0]["name"], result.features[0]["share"]) == ("load", 1)
