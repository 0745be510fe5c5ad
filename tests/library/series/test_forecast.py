import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression

from mahal.covariance.moments import Moments
from mahal.densities.forecast.autocorrelation import independent_values
from mahal.densities.forecast.forecast import RECENT, Forecast, windows
from mahal.densities.forecast.moving import moving_sums, stretches, widened
from tests.library.real import process, with_gaps

NONE = np.empty(0, np.intp)


def forecast_of(rows):
    p = rows.shape[1]
    return Forecast(Moments.of(windows(rows.T, NONE, slice(None))), NONE, np.full(p, 1e8), np.zeros(p))


def squared_distance(vector, mean, covariance):
    has = ~np.isnan(vector)
    return (vector - mean)[has] @ np.linalg.solve(covariance[np.ix_(has, has)], (vector - mean)[has])


def test_an_errors_length_is_the_distance_of_a_regressions_residual(rng):
    rows = process(rng, 50_000, 0.7)
    earlier, now = np.hstack([rows[RECENT - 1 : -1], rows[RECENT - 2 : -2]]), rows[RECENT:]
    residuals = now - LinearRegression().fit(earlier, now).predict(earlier)
    expected = np.sum(residuals @ np.linalg.inv(np.cov(residuals.T)) * residuals, axis=1)
    assert np.sum(forecast_of(rows).errors(rows.T).whitened ** 2, axis=0) == approx(expected, rel=0.01, abs=0.01)


def test_with_gaps_it_is_the_distance_given_the_cells_that_there_are(rng):
    forecast, gappy = forecast_of(process(rng, 500, 0.9)), with_gaps(rng, process(rng, 100, 0.9), 0.2).T
    mean, covariance, errors = forecast.moments.mean, forecast.covariance, forecast.errors(gappy)
    expected = [
        squared_distance(each, mean, covariance)
        - squared_distance(each[4:], mean[4:], covariance[4:, 4:])
        + np.isnan(each[:4]).sum()
        for each in windows(gappy, NONE, slice(None))
        if not np.isnan(each[:4]).all()
    ]
    squares = np.sum(errors.whitened**2, axis=0) + errors.unseen
    assert squares[~np.isnan(squares)] == approx(expected)


@pytest.mark.parametrize("memory", [0, 0.5, 0.95])
def test_independent_values_are_those_of_theory(rng, memory):
    assert independent_values(process(rng, 100_000, memory)[:, 0]) == approx(1e5 * (1 - memory) / (1 + memory), rel=0.2)


def test_moving_sums_stretches_and_margins(rng):
    values = rng.normal(size=50)
    assert moving_sums(values, 16) == approx(np.convolve(values, np.ones(16), "valid"))
    assert np.array(stretches(np.array([1, 3, 6, 7]), 2)).tolist() == [[0, 2], [1, 3]]
    assert np.flatnonzero(widened(np.arange(9) == 4, 1, 2)).tolist() == [3, 4, 5, 6]
