"""Clean rows are flagged at the stated rate. benchmarks/calibration.py checks more sizes, more finely."""

import numpy as np
import pytest

from mahal.errors import InvalidOptionError
from tests.shortcuts import detect, fit, notes, score


def flagged_shares(draw, n, fits, alpha, **options):
    results = [detect(draw(n), alpha=alpha, **options) for _ in range(fits)]
    new = [score(each.model, draw(400)).is_outlier for each in results]
    return np.mean(new), np.mean([each.is_outlier for each in results])


@pytest.mark.parametrize(
    "n, p, fits, options",
    [
        (14, 3, 500, {"method": "classical"}),
        (21, 1, 400, {}),
        (31, 5, 300, {}),
        (97, 9, 100, {"support_fraction": 0.5}),
        (160, 31, 40, {"support_fraction": 0.9}),
        (1300, 7, 10, {}),
        (83, 6, 80, {"search": "sklearn", "support_fraction": 0.6}),
    ],
)
def test_gaussian_rows(rng, n, p, fits, options):
    for share in flagged_shares(lambda count: rng.normal(size=(count, p)), n, fits, 0.025, **options):
        assert 0.7 < share / 0.025 < 1.4


@pytest.mark.parametrize("n, p, factors", [(40, 100, 0), (40, 100, 3), (200, 30, 5)])
def test_shrinkage(rng, n, p, factors):
    loadings = rng.normal(size=(factors, p))

    def draw(count):
        return rng.normal(size=(count, factors)) @ loadings + rng.normal(size=(count, p))

    for share in flagged_shares(draw, n, 60, 0.05, method="shrinkage"):
        assert 0.5 < share / 0.05 < 1.5


@pytest.mark.parametrize("n, p", [(5, 1), (6, 2), (8, 3), (12, 6)])
def test_tiny_tables_err_on_the_quiet_side(rng, n, p):
    assert max(flagged_shares(lambda count: rng.normal(size=(count, p)), n, 300, 0.025)) < 0.032


@pytest.mark.parametrize("method", ["mcd", "classical"])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_six_rows_flag_a_wild_one(rng, p, method):
    for _ in range(20):
        assert detect(np.vstack([rng.normal(size=(5, p)), [200] * p]), method=method).is_outlier[5]


def test_rows_with_gaps_are_not_flagged_more_often(rng):
    shares = []
    for _ in range(40):
        new = np.where(rng.random((500, 6)) < 0.2, np.nan, rng.normal(size=(500, 6)))
        shares.append(score(fit(rng.normal(size=(120, 6))), new).is_outlier.mean())
    assert 0.015 < np.mean(shares) < 0.035


def test_the_empirical_cutoff_suits_skewed_rows(rng):
    baseline, new = rng.lognormal(size=(4000, 3)), rng.lognormal(size=(20_000, 3))
    model = fit(baseline, cutoff="empirical", alpha=0.02)
    assert 0.014 < score(model, new).is_outlier.mean() < 0.028
    assert "many_flagged" in notes(score(model, new, cutoff="chi2_corrected"))


def test_the_empirical_cutoff_says_what_it_cannot_do(rng):
    rows = rng.normal(size=(99, 2))
    with pytest.raises(InvalidOptionError, match=r"smallest possible is 0\.01"):
        fit(rows, cutoff="empirical", alpha=0.005)
    with pytest.raises(InvalidOptionError, match="Refit with cutoff=empirical"):
        score(fit(rows), rows, cutoff="empirical")
