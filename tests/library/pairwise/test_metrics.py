import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.pairwise import metrics
from tests.shortcuts import correlated


def sampled(rows, others):
    return metrics.mahalanobis(rows, others, Gaussian.of(Moments.of(rows)))


@pytest.mark.parametrize(
    "metric, name",
    [
        (metrics.euclidean, "euclidean"),
        (metrics.manhattan, "cityblock"),
        (metrics.cosine, "cosine"),
        (sampled, "mahalanobis"),
    ],
)
def test_agrees_with_scipy_and_is_exactly_symmetric(metric, name, rng):
    rows = correlated(rng, 103, 19)
    rows[[50, 102]] = rows[3]
    rows[7] = rows[8] + 1e-9
    extra = {"VI": np.linalg.inv(np.cov(rows.T))} if name == "mahalanobis" else {}
    distances = metric(rows, rows)
    assert_allclose(distances, cdist(rows, rows, name, **extra), rtol=1e-7, atol=1e-15)
    assert (distances == distances.T).all() and not distances.diagonal().any()
    assert not metric(rows, rows[[3]])[[3, 50, 102]].any()


@pytest.mark.parametrize("offset, gap", [(0, 1e-13), (1e9, 1e-6)])
def test_close_rows_keep_their_digits(offset, gap, rng):
    rows = correlated(rng, 50, 4) + offset
    others = rows + gap * rng.normal(size=rows.shape)
    want = cdist(rows, others, "mahalanobis", VI=np.linalg.inv(np.cov((rows - offset).T)))
    assert_allclose(sampled(rows, others), want, rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(unit):
    rows = np.array([[3, 0], [0, 4]]) * unit
    assert_allclose(metrics.euclidean(rows, rows)[0], [0, 5 * unit])
    assert_allclose(metrics.cosine(rows, rows)[0], [0, 1])


def test_cosine_of_small_angles():
    rows = np.array([[1, 0], [1, 1e-10]])
    assert_allclose(metrics.cosine(rows, rows), [[0, 5e-21], [5e-21, 0]])


def test_a_singular_covariance_ignores_no_direction(rng):
    free = correlated(rng, 40, 2)
    rows = np.column_stack([free, free.sum(axis=1), np.full(40, 7.0)])
    assert_allclose(sampled(rows, rows), cdist(free, free, "mahalanobis", VI=np.linalg.inv(np.cov(free.T))))
    assert sampled(rows, rows[0] + np.eye(4)[2:] / 10).min() > 1e4


def test_kl(rng):
    rows = rng.integers(0, 9, (30, 6)).astype(float)
    want = stats.entropy(rows[:, None], rows[None], axis=2)
    distances = metrics.kl(rows, rows)
    assert np.isinf(want).any() and not distances.diagonal().any()
    assert_allclose(distances, want, atol=1e-14)
    step = 2.0**-30
    assert_allclose(metrics.kl(np.array([[0.5 + step, 0.5 - step]]), np.ones((1, 2))), 2 * step**2, rtol=1e-5)
