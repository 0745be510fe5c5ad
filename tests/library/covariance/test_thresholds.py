"""Each test fails when the threshold that it names is removed or clearly changed."""

import numpy as np
import pytest

from tests.shortcuts import detect, drift, fit, flags, notes, score


def test_repeated_rows_make_no_relation_in_a_short_table(rng):
    """Guard the value of `SPARE_ROWS`."""
    rows = rng.normal(size=(23, 20))
    rows[-3:] = rows[:3]
    assert score(fit(rows, method="shrinkage"), rng.normal(size=(200, 20))).is_outlier.mean() < 0.1


def test_shrinkage_flags_one_wild_cell_among_many_columns(rng):
    """Guard the value of `WILD_DEVIATIONS`."""
    rows = rng.normal(size=(30, 100))
    rows[0, 0] = 300
    assert detect(rows, method="shrinkage").is_outlier[0]


@pytest.mark.parametrize("n, p, sigma", [(100, 20, 1), (40, 100, 2)], ids=["WILD_DEVIATIONS", "FEWEST_TAME_SHARE"])
def test_shrinkage_keeps_the_rows_of_long_tailed_columns(rng, n, p, sigma):
    scores = detect(rng.lognormal(0, sigma, (n, p)), method="shrinkage")
    assert scores.model.n_rows == n and scores.is_outlier.mean() < 0.08


def test_a_column_with_one_nonzero_cell_does_not_blind_shrinkage(rng):
    """Guard the value of `LEAST_VARIANCE_LEFT`."""
    rows = np.hstack([rng.normal(size=(40, 20)), np.eye(40, 8)])
    wide = np.hstack([4 * rng.normal(size=(200, 20)), np.zeros((200, 8))])
    assert score(fit(rows, method="shrinkage"), wide).is_outlier.mean() > 0.8


@pytest.mark.parametrize("value, is_fill", [(1e5, False), (1e9, True)])
def test_only_a_value_that_swamps_the_digits_is_a_fill_value(rng, value, is_fill):
    """Guard the value of `FILL_DEVIATIONS`."""
    rows = rng.normal(size=(100, 2))
    rows[0] = value
    assert ("fill_values" in notes(fit(rows, method="classical"))) == is_fill


def test_a_fill_value_in_most_rows_is_not_the_centre(rng):
    """Guard the value of `SUSPECT_CENTRE`."""
    rows = rng.normal(size=(100, 2))
    rows[:60, 0] = 1e30
    assert detect(rows, method="classical").is_outlier[:60].all()


def test_huge_measurements_are_no_fill_values(rng):
    """Guard the value of `MEASURED_RATIO`."""
    rows = rng.normal(1e24, 1e23, (100, 2))
    rows[:10, 0] *= 1e-8
    assert fit(rows, method="classical").n_rows == 100


@pytest.mark.parametrize("count, value, n_used", [(5, 1e30, 95), (5, 1e12, 100), (40, 1e30, 100)])
def test_only_few_and_enormous_departures_from_zero_are_fill_values(rng, count, value, n_used):
    """Guard the value of `IDLE_SHARE` and `MOST_IDLE_SCALE`."""
    rows = np.column_stack([rng.normal(size=100), np.zeros(100)])
    rows[:count, 1] = value * rng.uniform(1, 2, count)
    assert fit(rows, method="classical").n_rows == n_used


@pytest.mark.parametrize(
    "constant, same, changed",
    [(7.1, float(np.float32(7.1)), 7.10001), (1e9, 1e9, 1e9 + 1)],
    ids=["SINGLE_EPSILON", "MOST_CONSTANT_ROUNDING"],
)
def test_a_constant_may_be_rounded_but_not_changed(rng, constant, same, changed):
    model = fit(np.column_stack([rng.normal(size=50), np.full(50, constant)]), method="classical")
    assert flags(model, [[0, same], [0, changed]]) == [False, True]


def drift_rate(draw, draw_batch):
    model = fit(draw(2000), method="classical")
    return np.mean([drift(model, draw_batch(), alpha=0.05).drifted for _ in range(150)])


def test_a_small_batch_may_lack_a_flag_but_a_large_one_may_not(rng):
    """Guard the value of `RARE_LEVEL`."""

    def draw(n, share=0.1):
        return np.column_stack([rng.normal(size=(n, 2)), rng.random(n) < share])

    assert drift_rate(draw, lambda: draw(15)) < 0.12
    assert drift(fit(draw(2000), method="classical"), draw(150, share=0)).tests["covariance"] < 0.001


def test_a_far_row_in_a_small_batch_is_drift(rng):
    """Guard the value of `KURTOSIS_ROWS_PER_FEATURE` and `KURTOSIS_SPARE_ROWS`."""

    def draw(n):
        return rng.normal(size=(n, 2))

    assert drift_rate(draw, lambda: np.vstack([draw(19), [[6, 0]]])) > 0.8


def test_heavy_tails_in_a_large_batch_are_no_drift(rng):
    """Guard the value of `KURTOSIS_ROWS_PER_FEATURE` and `KURTOSIS_SPARE_ROWS`."""

    def draw(n):
        return rng.standard_t(5, (n, 3))

    assert drift_rate(draw, lambda: draw(100)) < 0.13
