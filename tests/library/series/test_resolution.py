"""The last digit of a coarse sensor, and an export with fewer decimals, are no faults."""

import numpy as np
import pytest

from mahal.densities.forecast.resolution import decimals_of
from tests.library.real import log, process
from tests.shortcuts import detect, fit, notes, reopened, score


def network(rng, n):
    """Its last sensor hardly moves by the second decimal."""
    return process(rng, n, 0.7) * [1, 0.1, 0.03, 0.001] + [60, 4, 2, 2.984]


def test_decimals_are_counted_in_either_precision():
    values = np.array([3, 0.1 + 0.2, 2.98, np.float32(2.98), -1234.5678, np.pi, 1e-9, 1e30, np.nan])
    assert decimals_of(values).tolist() == [0, 1, 2, 2, 4, 7, 7, 0, 0]


@pytest.mark.parametrize("n_baseline", [300, 900])
def test_a_battery_may_fall_by_steps_but_not_fail(rng, n_baseline):
    rows = np.c_[process(rng, 1500, 0.5, 2), (3.56 - 0.01 * (np.arange(1500) // 400)).round(2)]
    rows[1400:, 2] = 2.9
    model = reopened(fit(rows[:n_baseline], series=True, alpha=1e-4))
    flagged = score(model, rows).is_outlier
    assert flagged[:1400].sum() < 4 and flagged[1400:].all() and notes(model)["coarse_columns"] == ("x3",)
    assert detect(rows[:1400], series=True).is_outlier.mean() < 0.01


@pytest.mark.parametrize("decimals", [2, 1])
def test_a_coarser_export_gets_a_note_and_its_faults_still_show(rng, decimals):
    rows = network(rng, 3000)
    rows[2800:2850, 3] += 2
    scores = score(reopened(fit(rows[:2000], series=True)), rows[2000:].round(decimals))
    assert scores.is_outlier[:800].mean() < 0.02 and scores.is_outlier[800:850].all()
    assert "coarser_rounding" in notes(scores)


def test_one_row_shows_by_itself_that_it_is_coarser(rng):
    rows = network(rng, 2200)
    rows[2100] = rows[2100].round(2)
    assert not score(fit(rows[:2000], series=True, alpha=1e-4), rows[2000:]).is_outlier[100:120].any()


def test_one_sensor_that_sticks_at_a_round_value_is_no_coarser_export(rng):
    for p in 1, 4:
        table = log(network(rng, 1200)[:, :p])
        table.loc[1100:, "a"] = 60.0
        scores = score(fit(table[:1000], time="t"), table[1000:])
        assert scores.is_outlier[110:].all() and "coarser_rounding" not in notes(scores)


def test_rows_that_are_rounded_like_the_baseline_get_no_note(rng):
    rows = process(rng, 20_000, 0.5).round(2)
    assert "coarser_rounding" not in notes(score(fit(rows[:1000], series=True), rows[1000:]))


@pytest.mark.parametrize("level, lower", [(100, 99), (3000, 2990), (3.1, 3.0)])
def test_a_battery_that_never_moved_may_take_its_first_step(rng, level, lower):
    rows = np.c_[process(rng, 1000, 0.5, 2), np.where(np.arange(1000) < 700, level, lower)]
    assert score(fit(rows[:500], series=True, alpha=1e-4), rows[500:]).n_outliers < 10


def test_a_sensor_can_stick_in_a_coarser_export(rng):
    rows = 20 + process(rng, 3000, 0.9, 2)
    rows[2200:, 0] = 20.1
    assert score(fit(rows[:2000], series=True), rows[2000:].round(1)).is_outlier[300:].all()


def test_values_too_round_to_be_an_export_are_a_fault(rng):
    rows = (0.5 + process(rng, 1200, 0, 1) / 30).round(3)
    rows[1100:, 0] = np.arange(100) % 2
    assert score(fit(rows[:1000], series=True), rows[1000:]).is_outlier[100:].all()
