import numpy as np
import pytest
from pytest import approx

from mahal.covariance.gaussian import Gaussian
from tests.shortcuts import correlated, drift, fit


def test_a_wide_gaussian_needs_no_eigenvectors(rng, monkeypatch):
    rows = correlated(rng, 700, 70)
    mean, covariance = rows.mean(axis=0), np.cov(rows.T)
    monkeypatch.delattr(np.linalg, "eigh")
    gaussian = Gaussian(mean, covariance)
    squares = np.vecdot(rows - mean, np.linalg.solve(covariance, (rows - mean).T).T)
    assert gaussian.squared_distances(rows) == approx(squares)
    assert gaussian.condition_number == approx(np.linalg.cond(np.corrcoef(rows.T)))
    assert gaussian.precision == approx(np.linalg.inv(np.corrcoef(rows.T)))


@pytest.mark.parametrize("noise, rank", [(0, 69), (1e-6, 69), (1e-3, 70)])
def test_a_relation_in_a_wide_table_is_found_though_cholesky_succeeds(rng, noise, rank):
    rows = rng.normal(size=(700, 70))
    rows[:, -1] = rows[:, :3].sum(axis=1) + noise * rng.normal(size=700)
    assert Gaussian(rows.mean(axis=0), np.cov(rows.T)).rank == rank


def test_the_divergence_of_a_wide_batch(rng):
    baseline, batch = np.split(rng.normal(size=(1400, 70)) + rng.normal(size=(1400, 1)), 2)
    covariance = np.cov(baseline.T)
    ratio = np.linalg.solve(covariance, np.cov(batch.T))
    step = batch.mean(axis=0) - baseline.mean(axis=0)
    divergence = (np.trace(ratio) - 70 - np.linalg.slogdet(ratio)[1] + step @ np.linalg.solve(covariance, step)) / 2
    result = drift(fit(baseline, method="classical"), batch)
    assert result.kl_divergence == approx(divergence) and not result.drifted


@pytest.mark.parametrize("p", [3, 70])
def test_the_log_determinant_survives_columns_of_any_size(rng, p):
    covariance, scale = np.cov(rng.normal(size=(p, 700))), np.geomspace(1, 1e14, p)
    expected = np.linalg.slogdet(covariance)[1] + 2 * np.log(scale).sum()
    assert Gaussian(np.zeros(p), covariance * np.outer(scale, scale)).log_determinant == approx(expected)
