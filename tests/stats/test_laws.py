import numpy as np
import pytest
from pytest import approx
from scipy import stats

from app.stats.calibration import empirical_law, matched_law
from app.stats.fit import Calibration
from app.stats.laws import Law


@pytest.mark.parametrize("count", [50, 20_000], ids=["exact", "tabulated"])
@pytest.mark.parametrize("n, p", [(8, 1), (12, 5), (100, 10), (1000, 1), (2000, 300), (10**7, 3)])
def test_p_values_match_scipy(rng, n, p, count):
    squares = np.r_[0, rng.chisquare(p, count) * rng.lognormal(0, 1, count), 1e200]
    hotelling = stats.f(p, n - p, scale=p * (n + 1) * (n - 1) / (n * (n - p)))
    wilks = stats.beta(p / 2, (n - p - 1) / 2, scale=(n - 1) ** 2 / n)
    pairs = (Law.chi2(p), stats.chi2(p)), (Law.of_new_rows(n, p), hotelling), (Law.of_training_rows(n, p), wilks)
    for law, peer in pairs:
        assert np.allclose(law.p_values(squares), peer.sf(squares), rtol=2e-7, atol=1e-200)
        assert law.threshold_squared(0.01) == approx(peer.isf(0.01), rel=1e-6)


def test_a_marginal_of_hotellings_law_is_hotellings_law():
    squares = np.array([1.0, 9, 40])
    assert Law.of_new_rows(30, 8).marginal(3, 8).p_values(squares) == approx(Law.of_new_rows(30, 3).p_values(squares))


@pytest.mark.parametrize("search", ["fast", "sklearn"])
@pytest.mark.parametrize("n, p, share", [(6, 2, 0.84), (30, 5, 0.6), (100, 10, 0.75), (400, 100, 1), (900, 3, 0.75)])
def test_simulated_laws_fall_smoothly_and_invert(search, n, p, share):
    for law in Calibration.mcd(n, p, search, share)[:2]:
        logs = np.log(law.p_values(np.geomspace(law.threshold_squared(0.9), law.threshold_squared(1e-15), 500)))
        assert (np.diff(logs) < 0).all() and np.diff(logs).min() > -1
        for alpha in 0.6, 0.05, 0.001, 1e-9:
            assert law.p_values(np.array([law.threshold_squared(alpha)])) == approx([alpha])


@pytest.mark.parametrize("p", [1, 10, 100])
def test_the_correction_fades_to_chi_square(p):
    for law in Calibration.mcd(10**7, p, "fast", 0.75)[:2]:
        assert law.threshold_squared(0.001) == approx(stats.chi2.isf(0.001, p), rel=2e-3)


def test_the_empirical_law_counts_ranks(rng):
    squares = rng.lognormal(size=999)
    law, ordered = empirical_law(squares, 3), np.sort(squares)[::-1]
    assert law.p_values(ordered[[0, 9, 499]]) == approx([0.001, 0.01, 0.5], rel=0.02)
    assert 0 < law.p_values(ordered[:1] * 100)[0] < 1e-6


def test_a_matched_law_recovers_a_scaled_chi_square_despite_outliers(rng):
    law = matched_law(np.r_[3 * rng.chisquare(20, 20_000), [1e6] * 50])
    assert law.threshold_squared(0.01) == approx(3 * stats.chi2.isf(0.01, 20), rel=0.02)
