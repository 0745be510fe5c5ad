import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mahal.errors import InvalidOptionError, UnusableDataError
from tests.shortcuts import correlated, drift, fit, known, notes, score, update


def test_classical_updates_equal_one_fit(rng):
    rows = correlated(rng, 300, 4)
    rows[:100, 3], rows[150, 0] = 5, np.nan
    model = fit(rows[:100], method="classical")
    for batch in np.split(rows[100:], [1, 2, 90]):
        model = update(model, batch)
    assert model.n_rows == 299 and "constant_column" not in notes(model)
    assert score(model, rows).p_value == approx(score(fit(rows, method="classical"), rows).p_value)


def test_half_life_weighs_rows_by_age_and_the_cutoff_follows(rng):
    rows = correlated(rng, 500, 3)
    model = update(update(fit(rows[:50], method="classical"), rows[50:300], half_life=20), rows[300:], half_life=20)
    weights = 0.5 ** (np.minimum(np.arange(500)[::-1], 450) / 20)
    n = weights.sum() ** 2 / (weights**2).sum()
    assert model.covariance == approx(np.cov(rows.T, aweights=weights))
    want = 3 * (n + 1) * (n - 1) / (n * (n - 3)) * stats.f.isf(0.025, 3, n - 3)
    assert score(model, rows).threshold_squared == approx(want)


@pytest.mark.parametrize("size, count", [(1, 3000), (500, 40)])
def test_robust_updates_neither_absorb_outliers_nor_shrink(rng, size, count):
    model = fit(rng.normal(size=(300, 2)), alpha=0.05)
    for _ in range(count):
        model = update(
            model, rng.normal(size=(size, 2)) + 20 * (rng.random((size, 1)) < 0.1), half_life=size * count / 4
        )
    assert model.mean == approx([0, 0], abs=0.1)
    assert model.covariance == approx(np.eye(2), abs=0.13)


def test_what_cannot_be_updated_says_to_refit(rng):
    rows = rng.normal(size=(100, 2))
    for model in known([0, 0], np.eye(2)), fit(rows, method="shrinkage"):
        with pytest.raises(UnusableDataError, match="Refit"):
            update(model, rows)
    with pytest.raises(InvalidOptionError, match="longer half_life"):
        update(fit(rows), rows, half_life=1)


@pytest.mark.parametrize(
    "method, n, m, p",
    [
        ("classical", 30, 500, 4),
        ("classical", 200, 3, 8),
        ("classical", 50, 1, 2),
        ("mcd", 150, 1000, 3),
        ("mcd", 90, 40, 8),
    ],
)
def test_unchanged_batches_drift_at_about_alpha(rng, method, n, m, p):
    fired = [drift(fit(rng.normal(size=(n, p)), method=method), rng.normal(size=(m, p)), alpha=0.1) for _ in range(250)]
    assert 0.05 < np.mean([each.drifted for each in fired]) < 0.16


def test_drift_names_what_moved(rng):
    def draw(count):
        return rng.normal(size=(count, 4)) + rng.normal(size=(count, 1))

    model, shuffled = fit(draw(1000)), draw(500)
    rng.shuffle(shuffled[:, 3])
    for batch, name in (
        (draw(500) + np.array([0, 0.7, 0, 0]), "x2"),
        (draw(500) * [1, 1, 1.6, 1], "x3"),
        (shuffled, "x4"),
    ):
        result = drift(model, batch)
        assert result.drifted and result.features[0]["name"] == name


def test_the_usual_outliers_are_no_drift_but_more_of_them_are(rng):
    def draw(share):
        return rng.normal(size=(1000, 3)) + 25 * (rng.random((1000, 1)) < share)

    model = fit(draw(0.05))
    assert [drift(model, draw(share)).drifted for share in (0.05, 0.2, 1)] == [False, True, True]


def test_a_changed_constant_is_drift(rng):
    model = fit(np.column_stack([rng.normal(size=100), np.ones(100)]), method="classical")
    result = drift(model, np.column_stack([rng.normal(size=30), np.full(30, 2)]))
    assert result.drifted and result.features[0]["name"] == "x2"


def test_the_divergence_is_kullback_and_leiblers(rng):
    covariance, batch = np.cov(correlated(rng, 50, 3).T), correlated(rng, 80, 3)
    ratio, mean = np.linalg.solve(covariance, np.cov(batch.T)), batch.mean(axis=0)
    want = (np.trace(ratio) - 3 - np.linalg.slogdet(ratio)[1] + mean @ np.linalg.solve(covariance, mean)) / 2
    assert drift(known([0, 0, 0], covariance), batch).kl_divergence == approx(want)


def with_flag(rng, n, share):
    return np.column_stack([rng.normal(size=(n, 3)), rng.random(n) < share])


def test_robust_updates_keep_a_rare_level_and_refuse_an_absurd_one(rng):
    model = fit(with_flag(rng, 500, 0.13), method="mcd")
    for _ in range(20):
        model = update(model, np.vstack([with_flag(rng, 500, 0.13), [0, 0, 0, 9]]), half_life=2000)
    assert np.diag(model.covariance) == approx([1, 1, 1, 0.13 * 0.87], rel=0.12)


def test_skewed_rows_do_not_drift_from_a_robust_model(rng):
    rows = rng.lognormal(0, 0.5, (2000, 4))
    assert drift(fit(rows), rows).p_value > 0.5
    fired = [drift(fit(rng.lognormal(0, 0.5, (500, 4))), rng.lognormal(0, 0.5, (200, 4))).drifted for _ in range(60)]
    assert np.mean(fired) < 0.12


def test_a_flat_direction_is_drift_only_in_a_large_batch(rng):
    model = fit(with_flag(rng, 1000, 0.05), method="classical")
    assert [drift(model, with_flag(rng, n, 0)).drifted for n in (20, 500)] == [False, True]
