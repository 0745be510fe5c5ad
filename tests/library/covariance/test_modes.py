"""The mixture's kernels, against SciPy's multivariate t."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from mahal.covariance.modes import DEGREES, Modes
from mahal.covariance.rounding import rounding_variances
from mahal.covariance.splitting import find_modes, fit_cloud


@pytest.fixture
def modes(rng):
    roots = rng.normal(size=(3, 4, 4)) + 2 * np.eye(4)
    return Modes(np.array([0.5, 0.3, 0.2]), 3 * rng.normal(size=(3, 4)), roots @ roots.mT + np.eye(4))


def log_densities(modes, rows, columns=slice(None)):
    each = zip(modes.shares, modes.means, modes.scatters, strict=True)
    return np.array(
        [
            np.log(share)
            + stats.multivariate_t(mean[columns], scatter[columns][:, columns], DEGREES).logpdf(rows[:, columns])
            for share, mean, scatter in each
        ]
    )


def found(rows, count=None):
    noise = rounding_variances(rows)
    return find_modes(rows, noise, fit_cloud(rows, noise), count)


def test_the_density_is_scipys_but_for_a_constant(rng, modes):
    rows = 4 * rng.normal(size=(50, 4))
    differences = modes.place(rows).log_densities - log_densities(modes, rows)
    assert differences == approx(differences[0, 0], abs=1e-6)


@pytest.mark.parametrize("cell", range(4))
def test_a_cell_is_judged_in_the_modes_that_the_rest_suggests(rng, modes, cell):
    rows, rest = 4 * rng.normal(size=(50, 4)), np.delete(np.arange(4), cell)
    weights = special.softmax(log_densities(modes, rows, rest), axis=0)
    given_rest = modes.conditionals(modes.place(rows))
    chances, power = np.zeros(50), (DEGREES + 3) / 2
    for weight, errors, mean, scatter in zip(weights, given_rest.errors, modes.means, modes.scatters, strict=True):
        off, inverse = (rows - mean)[:, rest], np.linalg.inv(scatter[np.ix_(rest, rest)])
        slopes = inverse @ scatter[rest, cell]
        assert errors[cell] == approx(rows[:, cell] - mean[cell] - off @ slopes, abs=1e-6)
        variance = (scatter[cell, cell] - scatter[cell, rest] @ slopes) * (DEGREES + np.vecdot(off @ inverse, off))
        chances += weight * (1 + errors[cell] ** 2 / variance) ** -power
    assert (1 + given_rest.deviates[cell] ** 2 / (2 * power)) ** -power == approx(chances, rel=1e-5)


def test_a_cloud_is_the_t_that_its_rows_came_from(rng):
    scatter = np.array([[4, 1.5], [1.5, 1]])
    cloud = fit_cloud(stats.multivariate_t([3, -2], scatter, DEGREES).rvs(20_000, rng), np.zeros(2))
    assert cloud.means[0] == approx([3, -2], abs=0.06) and cloud.scatters[0] == approx(scatter, rel=0.06)


def test_a_column_has_the_noise_of_its_step(rng):
    rows = np.column_stack([rng.integers(5, size=500) / 4, np.r_[rng.poisson(3, 499), 900], np.ones(500)])
    assert rounding_variances(rows) == approx([0.25**2 / 12, 1 / 12, 0])


@pytest.mark.parametrize("p", [1, 2, 6])
def test_one_bell_is_one_mode(rng, p):
    assert len(found(rng.normal(size=(2000, p)))) == 1


@pytest.mark.parametrize("k", [2, 3, 5])
def test_clusters_are_counted_and_ordered_by_size(rng, k):
    shares = np.arange(k + 2, 2, -1) / np.arange(k + 2, 2, -1).sum()
    labels = np.repeat(np.arange(k), (2000 * shares).astype(int))
    rows = 9 * np.eye(6)[labels] + rng.normal(size=(len(labels), 6))
    assert np.mean(found(rows).place(rows).nearest == labels) > 0.99


def test_a_small_cluster_is_no_mode_unless_asked_for(rng):
    rows = rng.normal(size=(1000, 3))
    rows[:30] += 12
    assert len(found(rows)) == 1 and found(rows, 2).shares == approx([0.97, 0.03], abs=0.005)


def test_no_row_with_an_odd_cell_is_passed_over(rng):
    rows = rng.standard_t(3, size=(3000, 4)) + 6 * rng.integers(2, size=(3000, 2)).repeat(2, axis=1)
    modes, least = found(rows, 4), np.array([3, 4, 5, 3.5])
    placement = modes.place(rows)
    is_odd = (modes.conditionals(placement).deviates >= least[:, None]).any(axis=0)
    may_be_odd = modes.may_have_odd_cell(placement, least)
    assert is_odd.any() and may_be_odd[is_odd].all() and may_be_odd.mean() < 0.5
