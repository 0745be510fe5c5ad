"""The short cuts for long and for wide tables give what the plain ways do."""

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

import mahal
from mahal.covariance import em
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.patterns import condensed, find_patterns
from mahal.covariance.splitting import find_modes, fit_cloud
from mahal.densities.gaussian.mcd.subsets import LiftedRows

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


@pytest.mark.parametrize("p", [1, 16, 17])
def test_each_row_has_its_own_pattern(rng, p):
    rows = np.where(rng.random((300, p)) < 0.1, np.nan, 1)
    patterns, pattern_of = find_patterns(rows)
    assert (patterns[pattern_of] == np.isnan(rows)).all()
    assert len(patterns) == len(np.unique(np.isnan(rows), axis=0))


def test_em_on_condensed_rows_is_em_on_all_rows(rng, monkeypatch):
    rows = rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 4)) + 1000
    rows = np.column_stack([rows, rows[:, 0] + rows[:, 1], np.full(3000, 7.0)])
    start = Gaussian(rows.mean(axis=0), np.diag(rows.var(axis=0)))
    rows[:, 1:][rng.random((3000, 5)) < np.where(rows[:, :1] > 1000, 0.3, 0.02)] = np.nan
    plain = em.fit_em(rows, start)
    monkeypatch.setattr(em, "MOST_ROWS", 500)
    assert condensed(rows, 500)[1].sum() == approx(3000)
    short = em.fit_em(rows, start)
    assert short.rank == plain.rank == 4
    assert short.mean == approx(plain.mean, abs=1e-6)
    assert short.covariance == approx(plain.covariance, abs=1e-6)


@pytest.mark.parametrize("farthest", [1, 1e9])
def test_a_wide_subset_has_scipys_distances_however_far_the_other_rows_lie(rng, farthest):
    rows = rng.normal(size=(400, 70))
    rows[0] *= farthest
    subset = np.arange(400) >= 100
    precision = np.linalg.inv(np.cov(rows[subset].T, bias=True))
    expected = cdist(rows, [rows[subset].mean(axis=0)], "mahalanobis", VI=precision)[:, 0] ** 2
    assert LiftedRows(rows).squared_distances(subset[None])[0] == approx(expected)


@pytest.mark.parametrize("p", [20, 110])
def test_the_default_flags_a_bad_batch_among_many_gaussian_columns(p):
    n_missed = 0
    for seed in range(12):
        rows = np.random.default_rng(seed).normal(size=(800, p))
        rows[:280] += 15 / p**0.5
        n_missed += mahal.detect(rows).is_outlier[:280].mean() < 0.95
    assert n_missed == 0


def test_many_columns_split_where_a_mode_has_correlations_of_its_own(rng):
    mixings = rng.normal(size=(2, 110, 110))
    rows = np.vstack([rng.normal(size=(1000, 110)) @ mixings[0], rng.normal(size=(1000, 110)) @ mixings[1] + 10])
    noise = np.zeros(110)
    assert find_modes(rows, noise, fit_cloud(rows, noise)).shares == approx([0.5, 0.5], abs=0.01)
    assert len(find_modes(rows[:1000], noise, fit_cloud(rows[:1000], noise))) == 1


def test_a_cloud_that_has_settled_is_as_near_as_after_many_steps(rng):
    rows, noise = rng.standard_t(5, size=(1500, 110)), np.zeros(110)
    settled = fit_cloud(rows, noise)
    assert settled.place(rows).squares == approx(settled.refitted(rows, noise, 20).place(rows).squares, rel=0.01)
