import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mahal.cutoffs import empirical, exact, simulated
from mahal.cutoffs.distribution import TrainingRows
from mahal.cutoffs.matched import matched_chi2


@pytest.mark.parametrize("count", [50, 20_000], ids=["exact", "tabulated"])
@pytest.mark.parametrize("n, p", [(8, 1), (12, 5), (100, 10), (1000, 1), (2000, 300), (10**7, 3)])
def test_p_values_match_scipy(rng, n, p, count):
    squares = np.r_[0, rng.chisquare(p, count) * rng.lognormal(0, 1, count), 1e200]
    hotelling = stats.f(p, n - p, scale=p * (n + 1) * (n - 1) / (n * (n - p)))
    wilks = stats.beta(p / 2, (n - p - 1) / 2, scale=(n - 1) ** 2 / n)
    pairs = (
        (exact.chi2(p), stats.chi2(p)),
        (exact.calibration(n, p).new_rows, hotelling),
        (exact.calibration(n, p).training_rows, wilks),
    )
    for null, peer in pairs:
        assert np.allclose(null.p_values(squares), peer.sf(squares), rtol=2e-7, atol=1e-200)
        assert null.threshold_squared(0.01) == approx(peer.isf(0.01), rel=1e-6)


def test_a_marginal_of_hotellings_distribution_is_hotellings_distribution():
    squares = np.array([1.0, 9, 40])
    assert exact.calibration(30, 8).new_rows.marginal(3, 8).p_values(squares) == approx(
        exact.calibration(30, 3).new_rows.p_values(squares)
    )


@pytest.mark.parametrize("search", ["fast", "sklearn"])
@pytest.mark.parametrize("n, p, share", [(6, 2, 0.84), (30, 5, 0.6), (100, 10, 0.75), (400, 100, 1), (900, 3, 0.75)])
def test_simulated_distribution_fall_smoothly_and_invert(search, n, p, share):
    for null in simulated.calibration(n, p, search, share, max(share * n, (n + p + 1) // 2)):
        logs = np.log(null.p_values(np.geomspace(null.threshold_squared(0.9), null.threshold_squared(1e-15), 500)))
        assert (np.diff(logs) < 0).all() and np.diff(logs).min() > -1
        for alpha in 0.6, 0.05, 0.001, 1e-9:
            assert null.p_values(np.array([null.threshold_squared(alpha)])) == approx([alpha])


@pytest.mark.parametrize("p", [1, 10, 100])
def test_the_correction_fades_to_chi_square(p):
    for null in simulated.calibration(10**7, p, "fast", 0.75, 0.75e7):
        assert null.threshold_squared(0.001) == approx(stats.chi2.isf(0.001, p), rel=2e-3)


def test_the_empirical_distribution_counts_ranks(rng):
    squares = rng.lognormal(size=999)
    training = TrainingRows(squares, np.full(999, 3), 3, 5, squares.take, squares.copy)
    null, ordered = empirical.calibration(training).new_rows, np.sort(squares)[::-1]
    assert null.p_values(ordered[[0, 9, 499]]) == approx([0.001, 0.01, 0.5], rel=0.02)
    assert 0 < null.p_values(ordered[:1] * 100)[0] < 1e-6


def test_a_matched_distribution_recovers_a_scaled_chi_square_despite_outliers(rng):
    null = matched_chi2(np.r_[3 * rng.chisquare(20, 20_000), [1e6] * 50])
    assert null.threshold_squared(0.01) == approx(3 * stats.chi2.isf(0.01, 20), rel=0.02)


def test_a_large_batch_follows_the_knots_as_small_ones_do(rng):
    tails = np.geomspace(0.99, 1e-5, 60)
    null = exact.chi2(4).interpolated(stats.chi2.isf(tails, 5), tails)
    squares = np.r_[0, np.nan, np.inf, 1e200, stats.chi2.isf(tails, 5), rng.uniform(0, 60, 20_000)]
    in_small_batches = np.concatenate([null.p_values(part) for part in np.array_split(squares, 100)])
    np.testing.assert_allclose(null.p_values(squares), in_small_batches, rtol=2e-7)
    assert null.p_values(squares)[4:64] == approx(tails, rel=2e-7)
