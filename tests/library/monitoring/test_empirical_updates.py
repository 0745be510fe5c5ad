from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mahal import fit, load
from mahal.cutoffs.empirical import MOST_KNOTS, ranked, with_rows


def test_single_rows_neither_blur_nor_grow_the_cutoff(rng):
    squares = rng.lognormal(size=3300)
    null = ranked(squares[:300], 3)
    for n in range(300, 3300):
        null = with_rows(null, n, squares[n : n + 1], None)
    for alpha in 0.5, 0.1, 0.01:
        assert np.mean(squares > null.threshold_squared(alpha)) == approx(alpha, rel=0.15)
    assert len(null.knots) < MOST_KNOTS and np.exp(null.knots[-1][1]) == approx(1 / 3301)


@pytest.mark.parametrize("fault", [25, 40, 1e4, np.inf])
def test_a_fault_does_not_lift_the_cutoff_past_itself(rng, fault):
    null = ranked(stats.chi2.isf(np.arange(1, 501) / 501, 4), 4)
    batch = np.r_[rng.chisquare(4, 100), np.full(100, fault)]
    assert with_rows(null, 500, batch, None).threshold_squared(0.01) < stats.chi2.isf(0.001, 4)


@pytest.mark.parametrize("growth", [0.2, 5])
def test_fading_follows_slow_change_and_keeps_the_smallest_alpha(rng, growth):
    null = ranked(rng.chisquare(4, 1000), 4)
    for scale in np.r_[np.geomspace(1, growth, 200), np.full(150, growth)]:
        null = with_rows(null, 780, scale * rng.chisquare(4, 20), None)
        assert np.exp(null.knots[-1][1]) == approx(1 / 1001) and len(null.knots) < MOST_KNOTS
    assert null.threshold_squared(0.05) == approx(growth * stats.chi2.isf(0.05, 4), rel=0.12)


@pytest.mark.filterwarnings("ignore:.*not folded in")
@pytest.mark.parametrize("method", ["classical", "mcd", "student"])
def test_an_updated_model_keeps_its_alpha_on_skewed_rows(rng, method):
    rows = rng.gamma(3, size=(12_000, 3))
    model = fit(rows[:300], method=method, cutoff="empirical", alpha=0.02)
    for batch in np.split(rows[300:3000], 27):
        model = model.update(batch)
    assert load(model.to_json()).score(rows[3000:]).is_outlier.mean() == approx(0.02, abs=0.01)


def test_a_released_document_is_updated(rng):
    model = load(Path(__file__).parents[2] / "fixtures/format-1/empirical.json")
    updated = model.update(rng.multivariate_normal(model.mean, model.covariance, 200))
    assert updated.cutoff == "empirical" and updated.n_rows > model.n_rows
    assert 0.5 < updated.to_document()["threshold"] / model.to_document()["threshold"] < 1.5
