import numpy as np
from pytest import approx

from mahal.populations.contrasts import Grouped


def test_a_row_left_out_of_its_groups_mean_has_a_contrast_with_the_rows_own_covariance(rng):
    covariance = np.array([[4, 1], [1, 1]])
    numbers = np.repeat(np.arange(10_000), 3)
    rows = rng.multivariate_normal([0, 0], covariance, len(numbers)) + numbers[:, None]
    contrasts = Grouped(rows, numbers).contrasts(is_kept=np.tile([True, True, False], 10_000))
    of_kept, of_left_out = contrasts[::2], contrasts[1::2]
    assert np.cov(of_kept.T) == approx(covariance, rel=0.08)
    assert np.cov(of_left_out.T) == approx(covariance, rel=0.08)
