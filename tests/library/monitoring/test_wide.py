"""Pca and pooled models take drift tests and updates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import TooFewRowsError
from tests.library.real import bell
from tests.shortcuts import drift, fit, reopened, score, update


@pytest.fixture
def embeddings(rng):
    axes = rng.normal(size=(8, 300))
    return lambda n, shift=0, noise=1: (rng.normal(size=(n, 8)) + shift) @ axes + noise * rng.normal(size=(n, 300))


@pytest.mark.parametrize("n_fitted, n", [(100, 1), (100, 30), (400, 200), (400, 2000)])
def test_unchanged_embeddings_keep_to_alpha(embeddings, n_fitted, n):
    models = [reopened(fit(embeddings(n_fitted), method="pca")) for _ in range(8)]
    assert np.mean([drift(each, embeddings(n), alpha=0.05).drifted for each in models for _ in range(5)]) < 0.2


def test_a_shift_within_or_off_the_components_and_more_noise_are_drift(embeddings):
    model = reopened(fit(embeddings(400), method="pca"))
    one_column = drift(model, embeddings(200) + 1.5 * np.eye(300)[7])
    assert one_column.moved[0] == "mean" and one_column.features[0]["name"] == "x8"
    assert drift(model, embeddings(200, shift=0.4)).moved[0] == "mean"
    assert "covariance" in drift(model, embeddings(200, noise=1.1)).moved
    assert "covariance" in drift(model, embeddings(200) * 0.85).moved
    assert "outliers" in drift(model, np.vstack([embeddings(190), embeddings(10, noise=3)])).moved


def test_updates_keep_the_flags_near_alpha_and_find_the_plain_mean(embeddings):
    rows = embeddings(3150)
    model = fit(rows[:150], method="pca")
    for batch in np.split(rows[150:], 15):
        model = reopened(update(model, batch))
    assert 0.003 < score(model, embeddings(3000)).is_outlier.mean() < 0.05
    assert model.mean == approx(rows.mean(axis=0), abs=0.1) and not drift(model, embeddings(300), alpha=1e-3).drifted


def test_updates_follow_slow_change_but_learn_no_fault(embeddings):
    first = model = fit(embeddings(400), method="pca")
    for offset in np.linspace(0, 1, 25):
        model = update(model, np.vstack([embeddings(100) + offset, embeddings(2, noise=5)]), half_life=200)
    later = embeddings(500) + 1
    assert score(first, later).is_outlier.all() and score(model, later).is_outlier.mean() < 0.1
    assert score(model, embeddings(20, noise=2) + 1).is_outlier.all()


def test_an_update_keeps_the_modes_of_classes(rng):
    centres = rng.normal(size=(4, 300))

    def classes(n, k=4):
        return centres[np.arange(n) % k] + rng.normal(size=(n, 300))

    model = update(fit(classes(800), method="pca", modes=4), classes(800))
    scores = score(model, classes(800))
    assert len(set(scores.columns["mode"][::4])) == 1 and scores.is_outlier.mean() < 0.07
    assert "modes" in drift(model, classes(200, k=2)).moved


def test_a_pca_model_of_the_last_release_takes_both():
    model = mahal.load(Path(__file__).parents[2] / "fixtures/format-2/pca.json")
    assert drift(model, model.mean + np.full((30, 1), 1e3)).drifted
    assert update(model, model.mean[None]).n_rows == model.n_rows + 1


def classes(rng, n, k=20, moved=0):
    numbers = np.arange(n) % k
    rows = bell(rng, n, 4) + 5.0 * numbers[:, None] + moved * (numbers == 3)[:, None]
    return pd.DataFrame(rows, columns=list("abcd")).assign(g=numbers)


@pytest.mark.parametrize("method", ["classical", "auto", "pca"])
def test_pooled_groups_keep_to_alpha_however_few_rows_made_their_means(rng, method):
    models = [fit(classes(rng, 120), group_by="g", pooled=True, method=method) for _ in range(10)]
    assert np.mean([drift(each, classes(rng, 400), alpha=0.05).drifted for each in models for _ in range(3)]) < 0.25


def test_a_pooled_group_that_moves_is_named_and_so_is_a_wider_spread(rng):
    model = reopened(fit(classes(rng, 600), group_by="g", pooled=True))
    result = drift(model, classes(rng, 600, moved=4))
    assert result.moved[0] == "mean" and result.groups[0]["group"] == 3
    wider = classes(rng, 600)
    assert "covariance" in drift(model, wider.assign(b=wider.b + rng.normal(size=600))).moved


def test_an_update_of_classical_pooled_groups_equals_one_fit(rng):
    table = classes(rng, 500)
    options = {"group_by": "g", "pooled": True, "method": "classical"}
    updated, whole = reopened(update(fit(table[:200], **options), table[200:])), fit(table, **options)
    assert updated.mean == approx(whole.mean) and updated.covariance == approx(whole.covariance, rel=0.02)
    assert updated.n_rows == 500


def test_components_that_fade_into_the_noise_give_no_false_drift(rng):
    axes = np.linalg.qr(rng.normal(size=(300, 300))).Q * np.arange(1, 301)[:, None] ** -0.6
    model = fit(rng.normal(size=(300, 300)) @ axes)
    assert sum(drift(model, rng.normal(size=(500, 300)) @ axes, alpha=0.005).drifted for _ in range(10)) <= 2


@pytest.mark.parametrize("value", [0, 0.1])
def test_an_embedder_that_sends_one_row_over_and_over_is_drift(rng, value):
    model = fit(rng.normal(size=(500, 8)) @ rng.normal(size=(8, 200)) + rng.normal(size=(500, 200)), method="pca")
    assert "covariance" in drift(model, np.full((20, 200), value)).moved


@pytest.mark.parametrize("use", [drift, update])
def test_a_pooled_model_refuses_a_batch_of_no_known_group(rng, use):
    model = fit({"a": rng.normal(size=60), "g": ["x", "y"] * 30}, group_by="g", pooled=True)
    with pytest.raises(TooFewRowsError):
        use(model, {"a": rng.normal(size=30), "g": ["new"] * 30})


def test_two_machines_that_take_turns_give_no_false_drift(rng):
    axes = rng.normal(size=(3, 20))

    def draw(n):
        spreads = np.resize([1, 0.3], n)[:, None]
        return spreads * rng.normal(size=(n, 3)) @ axes + 0.3 * rng.normal(size=(n, 20))

    model = fit(draw(2000), method="pca")
    assert np.median([drift(model, draw(10_000)).p_value for _ in range(5)]) > 0.01
