"""Groups that share a covariance, and groups named by several columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mahal
from mahal.errors import InvalidOptionError, TooLargeError, UnusableDataError
from tests.shortcuts import detect, fit, reopened, score, whiten

POOLED = {"group_by": "g", "pooled": True}
METHODS = ["auto", "classical", "mcd", "student", "shrinkage", "pca"]


def classes(sizes, p=4, seed=0):
    """The centres, and a function that draws a table of strongly correlated rows about them."""
    rng = np.random.default_rng(seed)
    centres, mixing = 30 * rng.normal(size=(len(sizes), p)), 2 * rng.normal(size=(2, p))

    def draw(sizes=sizes):
        labels = np.repeat(np.arange(len(sizes)), sizes)
        rows = centres[labels] + rng.normal(size=(len(labels), 2)) @ mixing + rng.normal(size=(len(labels), p)) / 2
        return pd.DataFrame(rows).add_prefix("x").assign(g=labels)

    return centres, draw


def test_classical_is_the_textbook():
    _, draw = classes([1, 2, 3, 9, 20])
    table, new, n, k, p = draw(), draw(), 35, 5, 4
    means, m = table.groupby("g").transform("mean"), table.groupby("g").g.transform("size").to_numpy()
    own, fresh = ((each.drop(columns="g") - means).to_numpy() for each in (table, new))
    covariance = own.T @ own / (n - k)
    own_squares, new_squares = (np.vecdot(each @ np.linalg.inv(covariance), each) for each in (own, fresh))
    found = detect(table, method="classical", **POOLED)
    scores = score(reopened(found.model), new)
    np.testing.assert_allclose(found.model.covariance, covariance)
    np.testing.assert_allclose(found.distance_squared, own_squares, atol=1e-9)
    np.testing.assert_allclose(scores.distance_squared, new_squares)
    f = new_squares / (1 + 1 / m) * (n - k - p + 1) / (p * (n - k))
    np.testing.assert_allclose(scores.p_value, stats.f.sf(f, p, n - k - p + 1))
    beta = own_squares[1:] / (1 - 1 / m[1:]) / (n - k)
    np.testing.assert_allclose(found.p_value, np.r_[1, stats.beta.sf(beta, p / 2, (n - k - p) / 2)])


@pytest.mark.parametrize("gaps", [0, 0.03])
@pytest.mark.parametrize("method", METHODS)
def test_small_groups_are_flagged_at_alpha(method, gaps):
    _, draw = classes([1, 2, 3, 6] * 100, 30 if method == "pca" else 4)
    table, new = draw(), draw()
    for each in table, new:
        cells = each.iloc[:, :-1]
        each.iloc[:, :-1] = cells.mask(np.random.default_rng(1).random(cells.shape) < gaps)
    found = detect(table, method=method, alpha=0.05, incomplete="use", **POOLED)
    scores = score(reopened(found.model), new, explain=True)
    np.testing.assert_allclose(scores.p_value, score(found.model, new).p_value, rtol=1e-6)
    assert 0.025 < found.is_outlier.mean() < 0.075
    assert 0.025 < scores.is_outlier.mean() < 0.08


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("method", ["auto", "mcd", "student", "pca"])
def test_outliers_stay_out_of_the_means(method, size):
    _, draw = classes([size] * (480 // size), 30 if method == "pca" else 6)
    table = draw()
    is_bad = (np.arange(480) % 3 == 0) & (table.g % 2 == 0).to_numpy()
    table.loc[is_bad, ["x0", "x1"]] += [15, -15]
    found = detect(table, method=method, **POOLED)
    assert found.is_outlier[is_bad].mean() > 0.95
    assert found.is_outlier[~is_bad].mean() < 0.06
    assert score(found.model, draw()).is_outlier.mean() < 0.06


def test_the_nearest_group_is_that_of_the_cells_a_row_has():
    model = fit(classes([5] * 30)[1](), method="classical", **POOLED)
    rows = 30 * np.random.default_rng(2).normal(size=(60, 4))
    rows[:20, 1] = rows[10:30, 3] = np.nan
    wanted = []
    for row in rows:
        has = ~np.isnan(row)
        offsets = (row - model.mean)[:, has]
        wanted.append(np.vecdot(offsets @ np.linalg.inv(model.covariance[np.ix_(has, has)]), offsets).argmin())
    scores = score(model, np.vstack([rows, np.full(4, np.nan)]), columns=model.features)
    assert scores.group.to_pylist() == [*(model.groups.labels[at] for at in wanted), None]


def test_wide_classes_take_pca_and_are_found_again():
    _, draw = classes([8] * 10, 200)
    found, new = detect(draw(), **POOLED), draw([30] * 10)
    new.iloc[::2, :50] = np.nan
    scores = score(reopened(found.model), new.drop(columns="g"))
    assert found.model.method == "pca"
    assert scores.group.to_pylist() == new.g.tolist()
    assert max(scores.is_outlier.mean(), found.is_outlier.mean()) < 0.08


def test_logarithms_explanations_whitening_and_charts():
    table = classes([2, 30, 30])[1]()
    logs = table.iloc[:, :-1] / 100
    table.iloc[:, :-1] = np.exp(logs)
    model = reopened(fit(table, method="classical", transform="log", **POOLED))
    np.testing.assert_allclose(model.mean, logs.groupby(table.g).mean())
    usual, table.loc[40, "x2"] = table.x2[40], 3 * table.x2[40]
    scores = score(model, table)
    assert scores.explain([40]).expected[0, 2] == pytest.approx(usual, rel=0.05)
    np.testing.assert_allclose((whiten(model, table).data ** 2).sum(axis=1), scores.distance_squared)
    assert b"<svg" in scores.encode("html")
    assert b"<svg" in detect(table, **POOLED).encode("html")


def test_constants_within_groups_and_lacking_columns():
    table = classes([20] * 4)[1]()
    table = table.assign(setting=table.g * 0.1 + 0.7, x0=table.x0.mask(table.g == 1))
    model = reopened(fit(table, **POOLED))
    assert score(model, table.fillna(1e3)).is_outlier.mean() < 0.1
    assert score(model, table.assign(setting=5.0)).is_outlier.all()


@pytest.mark.parametrize("method", METHODS)
def test_fill_values_spoil_no_mean(method):
    table = classes([30, 30])[1]()
    table.iloc[4, 0], table.iloc[5, 1] = np.inf, 1e300
    found = detect(table, method=method, **POOLED)
    assert found.is_outlier[4:6].all()
    assert found.n_outliers < 8


def test_refusals():
    table = classes([9, 9])[1]()
    for options in {"pooled": True}, {**POOLED, "series": True}:
        with pytest.raises(InvalidOptionError, match="pooled"):
            mahal.fit(table, **options)
    with pytest.raises(UnusableDataError, match="two usable rows"):
        fit(classes([1] * 20)[1](), **POOLED)
    with pytest.raises(TooLargeError, match="pooled=true"):
        fit(classes([2] * 500, 100)[1](), group_by="g")


@pytest.mark.parametrize("options", [{}, {"pooled": True}, {"series": True}])
def test_several_group_columns(options):
    table = classes([150] * 3)[1]()
    named = table.assign(site=np.take(["a / b", "a", "a"], table.g), unit=np.take(["c", "b / c", "007"], table.g))
    named = named.drop(columns="g")
    model = reopened(fit(named.to_csv(index=False).encode(), group_by=["site", "unit"], **options))
    scores = score(model, named)
    assert model.group_by == "site,unit"
    assert scores.group.to_pylist()[::150] == ['"a / b" / c', 'a / "b / c"', "a / 007"]
    alone = score(fit(table, group_by="g", **options), table)
    np.testing.assert_allclose(scores.distance, alone.distance, rtol=0.05, atol=0.05)
    with pytest.raises(UnusableDataError, match="unit"):
        score(model, named.drop(columns="unit"))


def test_a_name_with_a_comma_is_one_column():
    table = classes([30, 30])[1]().rename(columns={"g": "x0,x1"})
    model = reopened(fit(table.to_csv(index=False).encode(), group_by="x0,x1"))
    assert model.features == ("x0", "x1", "x2", "x3")
    assert "group_columns" not in model.to_document()
    both = fit(table.assign(side=np.arange(60) % 2), group_by=["x0,x1", "side"])
    assert reopened(both).groups.labels == ("0 / 0", "0 / 1", "1 / 0", "1 / 1")


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_the_rows_changes_nothing(rng, method):
    _, draw = classes([2, 5, 40] * 6, 30 if method == "pca" else 4)
    table = draw()
    table.loc[::25, "x0"] += 15
    table.loc[3::40, "x1"] = np.nan
    order = rng.permutation(len(table))
    own, shuffled = (detect(each, method=method, **POOLED).p_value for each in (table, table.iloc[order]))
    np.testing.assert_allclose(shuffled, own[order], rtol=1e-6)
