import numpy as np
import pytest
from pytest import approx
from sklearn.covariance import MinCovDet

from benchmarks.contamination import KINDS, contaminated
from mahal.densities.gaussian.mcd.fitting import Search, fit_mcd
from tests import naive
from tests.shortcuts import correlated, detect, fit, notes, robustbase


def support_size(model):
    return model.to_document()["mcd"].support_size


def tightest(rows, share):
    return fit_mcd(rows, Search(support_fraction=share)).support.subset


@pytest.mark.parametrize("seed", range(24))
def test_tiny_tables_reach_the_exhaustive_optimum(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(3, size=(rng.integers(9, 16), rng.integers(1, 5)))
    subset = tightest(rows, [0.5, 0.75][seed % 2])
    assert naive.log_determinant(rows[subset]) == approx(naive.least_log_determinant(rows, subset.sum()))


def assert_as_tight_as_scikit_learn(rows):
    subset = tightest(rows, 0.5)
    assert subset.sum() == (sum(rows.shape) + 1) // 2
    peer = MinCovDet(support_fraction=(subset.sum() + 0.5) / len(rows), random_state=0).fit(rows / rows.std(axis=0))
    assert naive.log_determinant(rows[subset]) <= naive.log_determinant(rows[peer.raw_support_]) + 0.02


@pytest.mark.parametrize("name", ["hbk", "wood", "bushfire", "milk", "starsCYG"])
def test_the_classic_data_sets(name):
    assert_as_tight_as_scikit_learn(robustbase(name))


@pytest.mark.filterwarnings("ignore:Determinant has increased")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n, p", [(60, 3), (300, 12), (3000, 4)])
def test_contaminated_tables(rng, kind, n, p):
    assert_as_tight_as_scikit_learn(contaminated(rng, n, p, kind, 0.3))


def test_hbk_is_unmasked():
    rows = robustbase("hbk")
    assert detect(rows).outliers.tolist() == list(range(14))
    assert detect(rows, method="classical", cutoff="chi2").outliers.tolist() == [11, 13]


def test_bushfires_cluster_is_flagged():
    scores = detect(robustbase("bushfire"))
    assert scores.is_outlier[32:38].all() and "separate_cluster" in notes(scores)


@pytest.mark.parametrize("spread", [1, 0.1, 0])
@pytest.mark.parametrize("n, p", [(40, 2), (200, 10), (4000, 20)])
@pytest.mark.parametrize("share", [0.2, 0.26, 0.4])
def test_a_far_cluster_is_flagged_whole(rng, n, p, share, spread):
    rows, count = rng.normal(size=(n, p)), int(n * share)
    rows[:count] = rows[:count] * spread + 15 / p**0.5
    flagged = detect(rows @ (rng.normal(size=(p, p)) + np.eye(p))).is_outlier
    assert flagged[:count].all() and flagged[count:].mean() < 0.13


@pytest.mark.parametrize("n, p", [(30, 5), (100, 10), (1000, 2)])
def test_clean_and_heavy_tailed_tables_keep_the_wide_support(rng, n, p):
    for degrees in [1e9, 3] * 8:
        rows = rng.normal(size=(n, p)) / np.sqrt(rng.chisquare(degrees, (n, 1)) / degrees)
        assert support_size(fit(rows, method="mcd")) == np.ceil(0.75 * n)


def test_the_estimate_is_scikit_learns_from_the_same_subset(rng):
    rows = contaminated(rng, 400, 4)
    subset, peer = tightest(rows, 0.75), MinCovDet()
    peer.raw_covariance_, peer.support_ = np.cov(rows[subset].T, bias=True), subset
    centre = rows[subset].mean(axis=0)
    peer.dist_ = np.array([naive.squared_distance(row, centre, peer.raw_covariance_) for row in rows])
    peer.correct_covariance(rows)
    peer.reweight_covariance(rows)
    ours = detect(rows, support_fraction=0.75)
    assert ours.model.mean == approx(peer.location_) and ours.model.covariance == approx(peer.covariance_)
    assert ours.distance_squared == approx(peer.dist_)


def test_scikit_learns_search_gives_its_estimate(rng):
    rows = correlated(rng, 201, 4) * [1e-4, 1, 1, 1e3]
    peer = MinCovDet(support_fraction=0.7, random_state=5).fit(rows / rows.std(axis=0))
    ours = fit(rows, search="sklearn", seed=5, support_fraction=0.7).population.density.gaussian
    assert ours.mean == approx(peer.location_ * rows.std(axis=0))


def test_a_symmetric_design_does_not_depend_on_row_order(rng):
    grid = np.stack(np.meshgrid(np.arange(9.0), np.arange(9.0)), axis=-1).reshape(-1, 2)
    order = rng.permutation(len(grid))
    assert detect(grid[order]).distance_squared == approx(detect(grid).distance_squared[order])
