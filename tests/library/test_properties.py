"""What holds for every table, on seeded random ones."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn.covariance import LedoitWolf

from mahal.errors import MahalError, UnusableDataError
from tests import naive
from tests.shortcuts import correlated, detect, drift, fit, reopened, score, update, whiten

METHODS = ["mcd", "classical", "shrinkage"]


def some_table(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.integers(1, 9))
    rows = correlated(rng, int(rng.choice([4 * p + 5, 150, 700, 6000])), p)
    rows[: int(len(rows) * rng.choice([0, 0.1]))] += 30 * rng.normal(size=p)
    return rng, rows


def awkward_table(seed):
    """Columns of every degenerate kind, mixed at random."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([4, 7, 12, 40, 300, 3000]))
    columns = [rng.normal(size=n)] if rng.random() < 0.7 else [rng.integers(3, size=n) * 1.0]
    makers = [
        lambda: rng.normal(size=n) * 10.0 ** rng.integers(-8, 9),
        lambda: np.full(n, rng.choice([0, 7.1, 1e12])),
        lambda: (rng.random(n) < rng.choice([0.01, 0.2, 0.5])) * 1.0,
        lambda: rng.lognormal(0, 3, n) * (rng.random(n) < 0.3),
        lambda: rng.normal(size=n).round(),
        lambda: np.sum(columns, axis=0),
        lambda: columns[-1] + (rng.random(n) < rng.choice([0.03, 0.2])) * rng.normal(size=n),
        lambda: np.where(rng.random(n) < 0.05, rng.choice([-9999, 1e30]), rng.normal(size=n)),
    ]
    for _ in range(rng.integers(7)):
        columns.append(makers[rng.integers(len(makers))]())
    rows = np.column_stack(columns)
    rows[: int(n * rng.choice([0, 0, 0.4, 0.7]))] = rows[-1]
    rows[rng.random(rows.shape) < rng.choice([0, 0.02])] = rng.choice([np.nan, np.inf, -1e308])
    return rng, rows


@pytest.mark.parametrize("method", ["mcd", "classical"])
@pytest.mark.parametrize("seed", range(12))
def test_affine_maps_and_row_order_change_nothing(seed, method):
    rng, rows = some_table(seed)
    n, p = rows.shape
    order, mixing = rng.permutation(n), np.linalg.qr(rng.normal(size=(p, p)))[0] * rng.uniform(1, 9, p)
    moved = (rows @ mixing + 1e3 * rng.normal(size=p)) * 10.0 ** rng.integers(-9, 9, p)
    assert np.allclose(
        detect(moved[order], method=method).distance_squared, detect(rows, method=method).distance_squared[order], 1e-5
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(6))
def test_distances_and_explanations_match_the_oracle(seed, method):
    rng, rows = some_table(seed)
    model = fit(rows, method=method)
    mean, covariance = model.mean, model.covariance
    new = np.where(rng.random((60, len(mean))) < 0.25, np.nan, 5 * rng.normal(size=(60, len(mean))))
    scores = score(model, new, cutoff="chi2")
    want = np.array([naive.squared_distance(row, mean, covariance) for row in new])
    assert scores.distance_squared == approx(want, nan_ok=True)
    assert scores.p_value == approx(stats.chi2.sf(want, (~np.isnan(new)).sum(axis=1)), nan_ok=True)
    for explained in scores.explain(scores.outliers):
        for cause in explained["features"]:
            want = naive.explanation(new[explained["row"]], mean, covariance, model.features.index(cause["name"]))
            assert (cause["contribution"], cause["expected"]) == approx(want, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("seed", range(300))
def test_awkward_tables_get_sound_scores_or_a_clear_refusal(seed):
    rng, rows = awkward_table(seed)
    method, cutoff = METHODS[seed % 5 % 3 * (seed % 5 < 3)], "empirical" if seed % 7 == 0 else None
    try:
        scores = detect(rows, method=method, cutoff=cutoff, alpha=0.05)
    except MahalError as error:
        assert any(word in str(error) for word in ("needs at least", "Nothing varies", "smallest possible", "squared"))
        return
    model, has_cells = scores.model, ~np.isnan(scores.require_rows().values).all(axis=1)
    assert np.isfinite(scores.distance_squared[has_cells]).all() and (scores.p_value[has_cells] <= 1).all()
    assert scores.is_outlier[(np.abs(scores.require_rows().values) >= 1e300).any(axis=1)].all()
    assert np.isfinite(np.nanmax(scores.explain(scores.outliers).contributions, axis=1)).all()
    lengths = np.linalg.norm(whiten(model, scores.require_rows().values).data, axis=1)
    assert np.allclose(lengths**2, scores.distance_squared, rtol=1e-3, atol=1e-6, equal_nan=True)

    gaussian = model.population.density.gaussian
    wild = gaussian.mean + np.diag(1e6 * np.maximum(gaussian.scale, 1))
    assert score(model, wild).is_outlier.all() and not score(model, [gaussian.mean]).is_outlier.any()
    copy = reopened(model)
    assert np.array_equal(score(copy, rows).p_value, score(model, rows).p_value, equal_nan=True)
    if method != "shrinkage":
        assert 0 <= drift(model, rows).p_value <= 1
    if method != "shrinkage" and not cutoff:
        assert reopened(update(model, rows)).n_rows >= model.n_rows
    order = rng.permutation(len(rows))
    if not cutoff:
        assert np.mean(detect(rows[order], method=method, alpha=0.05).is_outlier == scores.is_outlier[order]) == 1


def test_shrinkage_is_ledoit_wolf_on_scaled_columns(rng):
    rows = correlated(rng, 20, 50) * np.geomspace(1e-3, 1e3, 50)
    scale = rows.std(axis=0)
    want = LedoitWolf().fit(rows / scale).covariance_ * np.outer(scale, scale) * 20 / 19
    assert fit(rows, method="shrinkage").covariance == approx(want)


def mangled(seed):
    """A table with a few of the oddities that real ones have, in any mix."""
    rng = np.random.default_rng(seed)
    rows = np.exp(rng.normal(size=(rng.choice([6, 14, 80, 300]), rng.integers(1, 7))))
    for kind in rng.integers(7, size=3):
        column, some = rng.integers(rows.shape[1]), rng.random(len(rows)) < rng.choice([0.02, 0.3, 0.6, 0.95])
        if kind < 3:
            rows[some, column] = rng.choice([0, np.nan, 1e300, 1e-300, np.inf, -9999])
        elif kind == 3:
            rows = np.round(rows)
        elif kind == 4:
            rows[rng.random(rows.shape) < 0.2] = np.nan
        elif kind == 5:
            rows[some] = rows[0]
        else:
            rows[:, column] = rows[:, 0]
    return rows


def test_any_table_is_refused_or_gives_a_model_that_reopens():
    n_fitted = 0
    for rows in map(mangled, range(400)):
        try:
            scores = detect(rows, explain=True)
        except UnusableDataError:
            continue
        n_fitted += 1
        assert np.isfinite(scores.distance[scores.is_scored]).all()
        new = rows[:, : len(scores.features)]
        np.testing.assert_array_equal(score(reopened(scores.model), new).p_value, score(scores.model, new).p_value)
    assert n_fitted > 300
