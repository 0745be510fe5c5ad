"""Each test fails when the threshold that it names is removed or clearly changed."""

import numpy as np
import pytest

from tests.shortcuts import detect, fit, flags, score


def new_row_rate(rng, n, p, fits, **options):
    models = [fit(rng.normal(size=(n, p)), **options) for _ in range(fits)]
    return np.mean([score(model, rng.normal(size=(200, p))).is_outlier for model in models])


@pytest.mark.parametrize("n, p, fraction, alpha", [(100, 20, 0.95, 0.1), (40, 8, 0.5, 0.1)])
def test_training_rows_are_flagged_at_alpha_with_little_trimming_and_much(rng, n, p, fraction, alpha):
    """Guard the value of `LITTLE_TRIMMING`."""
    options = {"method": "mcd", "support_fraction": fraction, "alpha": alpha}
    rate = np.mean([detect(rows, **options).is_outlier for rows in rng.normal(size=(40, n, p))])
    assert 0.75 < rate / alpha < 1.3


def test_four_rows_err_on_the_quiet_side(rng):
    """Guard the value of `fewest_calibrated_rows`."""
    assert new_row_rate(rng, 4, 2, 1200, method="mcd", alpha=0.025) < 0.034


def test_shrinkage_allows_for_a_spread_estimated_from_six_rows(rng):
    assert new_row_rate(rng, 6, 20, 100, method="shrinkage", alpha=0.01) < 0.03


def test_a_few_outliers_do_not_raise_the_matched_cutoff(rng):
    """Guard the value of `FENCE_RANGES`."""
    rows = rng.normal(size=(200, 20))
    rows[range(4), range(4)] = 30
    assert score(fit(rows, method="shrinkage"), 1.6 * rng.normal(size=(300, 20))).is_outlier.mean() > 0.5


def test_the_matched_cutoff_keeps_the_tail_of_clean_rows(rng):
    """Guard the value of `FENCE_RANGES`."""
    assert new_row_rate(rng, 200, 20, 10, method="shrinkage", alpha=0.025) < 0.035


def test_mostly_idle_columns_keep_their_spread(rng):
    """Guard the value of `ALIKE_RATIO`."""
    rows = (rng.random((500, 2)) < 0.04) * rng.normal(size=(500, 2))
    assert flags(fit(rows, method="shrinkage"), [[0.01, 0.01], [3, 3]]) == [False, True]


def test_the_idle_rows_of_a_long_tailed_column_are_not_flagged(rng):
    """Guard the value of `MOST_RELATIVE_VARIANCE`."""
    rows = (rng.random((500, 1)) < 0.3) * rng.lognormal(size=(500, 1)) * rng.choice([-1, 1], (500, 1))
    assert not detect(rows, method="shrinkage").is_outlier[rows[:, 0] == 0].any()
