import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.neighbors import LocalOutlierFactor

from tests.shortcuts import correlated, detect, drift, fit, notes, reopened, score, update, whiten

IRIS = load_iris()
SPECIES = IRIS.target_names[IRIS.target].tolist()


def iris(rows=slice(None), **more):
    return dict(zip("abcd", IRIS.data[rows].T.tolist(), strict=True), **more)


@pytest.fixture
def model():
    return fit(iris(species=SPECIES), group_by="species", method="classical")


def test_a_row_is_scored_in_its_own_group(model):
    alone = fit(IRIS.data[50:100], method="classical")
    copy = reopened(model)
    assert score(copy, iris(species=["versicolor"] * 150)).p_value == approx(score(alone, IRIS.data).p_value)


def test_without_the_column_it_goes_to_the_nearest(model):
    assert np.mean(np.array(score(model, iris()).group.to_pylist()) == SPECIES) >= 0.97


def test_unknown_and_small_groups_fail_only_their_rows():
    scores = detect(iris(species=["rare", None, *SPECIES[2:]]), group_by="species")
    assert np.isnan(scores.distance_squared).tolist() == [True, True] + [False] * 148 and "small_group" in notes(scores)
    later = score(scores.model, iris(slice(3), species=["rare", "new", "setosa"]), explain=True)
    assert later.to_document()["is_outlier"].tolist() == [None, None, False] and "unknown_group" in notes(later)


def test_a_thousand_numbered_groups_match_however_they_are_written(rng):
    numbers = np.repeat(np.arange(1000), 8)
    model = fit(
        {"x": (numbers + rng.normal(size=8000)).tolist(), "unit": numbers.tolist()}, group_by="unit", method="classical"
    )
    assert score(model, {"x": [7, 7, 7], "unit": ["7", "7.0", "900"]}).is_outlier.tolist() == [False, False, True]


def test_groups_update_and_drift_separately(model):
    batch = iris(slice(50, 100), species=["setosa"] * 50)
    assert [each.n_rows for each in update(model, batch).populations] == [100, 50, 50]
    result = drift(model, iris(slice(50, 150), species=["setosa"] * 50 + SPECIES[100:]))
    assert {each["group"]: each["drifted"] for each in result.groups} == {"setosa": True, "virginica": False}


def test_whitening_is_scaled_principal_components(rng):
    rows = correlated(rng, 200, 4) * [1, 10, 100, 1]
    white = whiten(fit(rows, method="classical"), rows).data
    assert white == approx(PCA(whiten=True).fit_transform(rows), abs=1e-7)


def test_lof_is_scikit_learns_under_the_fitted_metric(rng):
    rows = correlated(rng, 120, 3)
    peer = LocalOutlierFactor(7, metric="mahalanobis", metric_params={"VI": np.linalg.inv(np.cov(rows.T))}).fit(rows)
    assert detect(rows, method="classical", lof=7).lof == approx(-peer.negative_outlier_factor_)


def test_a_cutoff_that_is_asked_for_holds_in_every_group(rng):
    rows = np.vstack([rng.normal(size=(900, 3)), rng.standard_t(2, (400, 3))])
    table = {"g": ["bell"] * 900 + ["tails"] * 400} | dict(zip("abc", rows.T, strict=True))
    model = fit(table, group_by="g")
    assert [group["cutoff"] for group in model.to_document()["groups"]] == ["chi2_corrected", "fitted"]
    scores, n = score(model, table, cutoff="chi2_corrected"), model.to_document()["groups"][1]["evidence"].weight
    hotelling = scores.distance_squared[900:] * n * (n - 3) / (3 * (n + 1) * (n - 1))
    assert scores.p_value[900:] == approx(stats.f.sf(hotelling, 3, n - 3))


def test_a_small_group_that_gets_pca_changes_nothing_for_the_others(rng):
    def table(rows, labels):
        return {f"x{at}": column for at, column in enumerate(rows.T)} | {"g": labels}

    large, small, new = rng.normal(size=(400, 24)), rng.normal(size=(20, 24)), rng.normal(size=(60, 24))
    new[0, 5:10] += 6
    alone = fit(table(large, ["large"] * 400), group_by="g")
    both = fit(table(np.vstack([large, small]), ["large"] * 400 + ["small"] * 20), group_by="g")
    assert [group["method"] for group in both.to_document()["groups"]] == ["mcd", "pca"]
    own, mixed = table(new[:50], ["large"] * 50), table(new, ["large"] * 50 + ["small"] * 10)
    assert score(both, own).reasons == score(alone, own).reasons
    assert {each["group"]: each["tests"] for each in drift(both, mixed).groups}["large"] == drift(alone, own).tests
    updated = update(both, mixed)
    assert score(updated, own).p_value == approx(score(update(alone, own), own).p_value)
    assert updated.populations[1].n_rows > both.populations[1].n_rows
