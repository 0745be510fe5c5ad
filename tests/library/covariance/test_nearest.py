import numpy as np
from pytest import approx

from mahal.covariance.distances import measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.nearest import NearestGaussian


def test_one_row_finds_the_group_that_a_batch_does(rng):
    def group(number):
        rows = rng.normal(rng.normal(size=4), 1, (30, 4))
        if number % 3 == 0:
            rows[:, 3] = rows[:, :3].sum(axis=1)
        return Gaussian.of(Moments.of(rows))

    gaussians, rows = NearestGaussian([group(number) for number in range(40)]), rng.normal(size=(200, 4))
    rows[::2, 3] = rows[::2, :3].sum(axis=1)
    rows[rng.random(rows.shape) < 0.3] = np.nan
    assert [gaussians.nearest(row[None])[0] for row in rows] == gaussians.nearest(rows).tolist()


def test_mostly_empty_rows_get_the_distance_of_their_cells(rng):
    gaussian = Gaussian.of(Moments.of(rng.normal(size=(200, 30)) @ rng.normal(size=(30, 30))))
    rows = np.where(rng.random((50, 30)) < 0.8, np.nan, rng.normal(size=(50, 30)))
    rows[:, 0] = 1

    def marginal(row):
        has = ~np.isnan(row)
        offsets = (row - gaussian.mean)[has]
        return offsets @ np.linalg.solve(gaussian.covariance[np.ix_(has, has)], offsets)

    assert measure(gaussian, rows).squares == approx(list(map(marginal, rows)))
