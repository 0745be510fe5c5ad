"""Under `transform=log`, every answer is the one that the logarithms of the rows would give."""

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor

from mahal.steps.transforms import Transforms
from tests.library.real import bell, lognormal
from tests.shortcuts import detect, fit, score


def squared_distances(rows, mean, covariance):
    return cdist(rows, [mean], "mahalanobis", VI=np.linalg.inv(covariance))[:, 0] ** 2


def test_lof_is_scikit_learns_on_the_logarithms(rng):
    rows = lognormal(rng, 120, 3)
    logs = np.log(rows)
    peer = LocalOutlierFactor(7, metric="mahalanobis", metric_params={"VI": np.linalg.inv(np.cov(logs.T))}).fit(logs)
    assert detect(rows, method="classical", transform="log", lof=7).lof == approx(-peer.negative_outlier_factor_)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_row_goes_to_the_group_that_is_nearest_in_logarithms(rng, pooled):
    groups = [bell(rng, 100, 2) / 2 + centre for centre in ([1, 3], [2, 2], [3, 3])]
    columns = dict(zip("ab", np.exp(np.vstack(groups)).T, strict=True))
    labelled = columns | {"g": np.repeat([0, 1, 2], 100)}
    model = fit(labelled, group_by="g", pooled=pooled, method="classical", transform="log")
    covariances = [np.cov(each.T) for each in groups]
    if pooled:
        covariances = [np.mean(covariances, axis=0)] * 3
    squares = [
        squared_distances(np.vstack(groups), each.mean(axis=0), covariance)
        for each, covariance in zip(groups, covariances, strict=True)
    ]
    assert score(model, columns).group.to_pylist() == np.argmin(squares, axis=0).tolist()


def test_a_shifted_column_is_explained_in_its_own_units(rng):
    counts = rng.poisson(3, (300, 2)).astype(float)  # Both columns have zeros, so the model takes log(x + 1).
    model = fit(counts, method="classical", transform="log")
    why = score(model, [[400, 2]], explain=True).explanations
    logs = np.log1p(counts)
    assert why.usual[0] == approx(np.expm1(logs.mean(axis=0)))
    regression = np.polyfit(logs[:, 1], logs[:, 0], 1)
    assert why.expected[0, 0] == approx(np.expm1(np.polyval(regression, np.log1p(2))))


def test_below_its_knot_a_curve_goes_on_along_its_tangent():
    transforms = Transforms(powers=np.array([0, 0.5]), shifts=np.array([1.0, 0]), knots=np.array([3.0, 9]))
    rows = np.array([[-5.0, -3]])
    on_tangents = np.array([[np.log(4) - 8 / 4, 3 - 12 / 6]])  # The slopes are 1 / (3 + 1) and 1 / (2 √9).
    assert transforms.apply(rows) == approx(on_tangents)
    assert transforms.to_original(on_tangents) == approx(rows)
