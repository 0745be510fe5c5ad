"""Rows with gaps take part in the fit."""

import numpy as np
import pytest
from pytest import approx

from tests.library import real
from tests.shortcuts import detect, drift, fit, notes, score


def test_monotone_gaps_give_andersons_estimate(rng):
    """With gaps in the second column alone, the likeliest estimate has a closed form (Anderson 1957)."""
    rows = real.bell(rng, 3000, 2)
    rows[rows[:, 0] > 0.5, 1] = np.nan
    complete = rows[~np.isnan(rows[:, 1])]
    slope, intercept = np.polyfit(*complete.T, 1)
    residual, variance = np.var(complete[:, 1] - slope * complete[:, 0]), rows[:, 0].var()
    model = fit(rows, method="classical", incomplete="use")
    assert model.mean == approx([rows[:, 0].mean(), intercept + slope * rows[:, 0].mean()], abs=1e-3)
    assert model.covariance[1] == approx([slope * variance, residual + slope**2 * variance], rel=5e-3)


@pytest.mark.parametrize("draw", [real.bell, real.lognormal, real.heavy])
@pytest.mark.parametrize("n, p", [(500, 5), (400, 30)])
def test_scattered_gaps_keep_the_calibration(rng, draw, n, p):
    results = [detect(real.with_gaps(rng, draw(rng, n, p), 0.08)) for _ in range(5)]
    new = [score(each.model, real.with_gaps(rng, draw(rng, 1000, p), 0.08)) for each in results]
    assert all(each.model.n_rows == n for each in results)
    for scores in results, new:
        assert 0.007 < np.mean([each.is_outlier.mean() for each in scores]) < 0.042


def test_outliers_with_gaps_do_not_mask_themselves(rng):
    rows = real.bell(rng, 600, 12)
    rows[:90, ::2] += 12
    flagged = detect(real.with_gaps(rng, rows, 0.1)).is_outlier
    assert flagged[:90].all() and flagged[90:].mean() < 0.05


def test_a_sparse_column_does_not_choose_the_rows(rng):
    rows = real.bell(rng, 1000, 4)
    rows[rows[:, 0] < 3, 3] = np.nan
    scores = detect(rows)
    assert scores.model.n_rows == 1000 and scores.n_outliers < 50 and notes(scores)["missing_cells"] == ("x4",)


def test_columns_never_seen_together_are_independent_given_the_rest(rng):
    rows = real.bell(rng, 1000, 4)
    rows[:500, 2] = rows[500:, 3] = np.nan
    assert np.linalg.inv(fit(rows).covariance)[2, 3] == approx(0, abs=1e-3)


def test_a_real_table_with_hardly_a_complete_row():
    scores = detect(real.public("openintro/loans_full_schema")[:2500])
    assert scores.model.n_rows == 2500 and 0.01 < scores.is_outlier.mean() < 0.06


@pytest.mark.parametrize("share, gaps", [(0.35, 0.05), (0.2, 0.15)])
def test_gaps_do_not_hide_a_far_cluster_among_skewed_rows(rng, share, gaps):
    for _ in range(5):
        rows = real.bell(rng, 1000, 6) / 2
        rows[: int(1000 * share)] += [8, -8, 8, -8, 8, 8]
        assert detect(real.with_gaps(rng, np.exp(rows), gaps)).is_outlier[: int(1000 * share)].mean() > 0.97


def test_scattered_gaps_keep_a_total(rng):
    parts = real.lognormal(rng, 1000, 4)
    rows = np.column_stack([parts, parts.sum(axis=1)])
    rows[:5, 4] += 0.5
    rows[5:] = real.with_gaps(rng, rows[5:], 0.12)
    assert detect(rows).is_outlier[:5].all()


def test_a_sparse_column_that_fills_up_is_no_drift(rng):
    def drifts():
        rows = real.bell(rng, 1000, 4)
        rows[30:, 3] = np.nan
        return drift(fit(rows), real.bell(rng, 500, 4)).drifted

    assert sum(drifts() for _ in range(10)) <= 2


def test_the_complete_rows_may_be_an_odd_part_of_the_table(rng):
    rows = real.bell(rng, 3000, 4)
    is_short = rows[:, 0] < 2
    rows[is_short] = np.column_stack([real.lognormal(rng, is_short.sum(), 3) - 3, np.full(is_short.sum(), np.nan)])
    assert detect(rows).is_outlier.mean() < 0.04
