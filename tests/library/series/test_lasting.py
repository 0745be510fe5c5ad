"""A fault stays flagged for as long as it lasts, its repair is quiet, and no fit learns it."""

import numpy as np
import pytest
from pytest import approx

from tests.library.real import log, process
from tests.shortcuts import detect, fit, notes, reopened, score


def later_scores(rows, n=3000):
    return score(reopened(fit(rows[:n], series=True)), rows[n:])


def test_a_jump_of_a_wandering_sensor_is_held_until_its_repair(rng):
    rows = process(rng, 3400, 1)
    true = rows[3100, 1]
    rows[3100:3200, 1] += 60 * np.sign(true - rows[:3000, 1].mean())
    scores = later_scores(rows)
    assert scores.is_outlier[100:200].all() and not scores.is_outlier[200:204].any()
    cause = scores.explain([150])[0]["features"][0]
    assert (cause["name"], cause["expected"]) == ("x2", approx(true, abs=5))


def test_a_jump_is_let_go_once_a_walk_could_have_gone_as_far(rng):
    rows = process(rng, 6000, 1, 1)
    rows[3100:] += 15 * np.sign(rows[3100] - rows[:3000].mean())
    flagged = later_scores(rows).is_outlier
    assert flagged[100:105].all() and flagged[2000:].mean() < 0.02


def test_a_sensor_that_creeps_away_from_its_wandering_twins_is_flagged(rng):
    rows = process(rng, 6000, 1, 1) * [1, 1.1, 0.9] + process(rng, 6000, 0.7, 3)
    rows[4000:, 1] += np.linspace(0, 30, 2000)
    scores = later_scores(rows)
    assert scores.is_outlier[:1000].mean() < 0.02 and scores.is_outlier[2000:].mean() > 0.95
    assert "wandering_columns" not in notes(scores.model)


def test_a_fit_and_detect_leave_out_the_same_faults(rng):
    table = log(process(rng, 6000, 0.3))
    is_fault = np.arange(6000) % 1000 // 45 == 10
    table.loc[is_fault, "c"] += 15
    model, found = fit(table, time="t"), detect(table, time="t")
    assert found.is_outlier[is_fault].all() and found.is_outlier[~is_fault].mean() < 0.02
    assert score(model, table).p_value == approx(found.p_value)
    assert "faults_left_out" in notes(model) and "faults_left_out" not in notes(found)


def test_many_spikes_of_a_wandering_sensor_are_all_found(rng):
    rows = process(rng, 3000, 1)
    rows[50::100, 1] += 15
    assert detect(rows, series=True).is_outlier[50::100].mean() > 0.9


@pytest.mark.parametrize("length", [10, 40])
def test_the_frequent_runs_of_a_pump_are_no_faults(rng, length):
    is_on = np.cumsum(rng.uniform(0, 2, 8000)) / length % 5 < 1
    rows = process(rng, 8000, 0.5, 3) + np.outer(is_on, [80, 3, 3])
    assert later_scores(rows, 4000).is_outlier.mean() < 0.01


def test_bursts_of_many_sensors_give_no_flood(rng):
    bursts = (rng.random((9000, 5)) < 0.01) * rng.lognormal(1, 1, (9000, 5))
    rows = np.c_[bursts.round(1), rng.standard_t(3, (9000, 15))]
    assert later_scores(rows, 5000).is_outlier.mean() < 0.015


def test_a_state_of_several_sensors_need_come_only_a_few_times(rng):
    is_on = np.arange(8000) % 500 < 40
    rows = process(rng, 8000, 0.5, 3) + np.outer(is_on, [40, 20, 0])
    assert later_scores(rows, 4000).is_outlier[is_on[4000:]].mean() < 0.1


def test_a_brief_fault_that_keeps_coming_is_still_found(rng):
    rows = process(rng, 4000, 0.5, 3)
    is_burst = np.arange(4000) % 199 // 6 == 11
    rows[is_burst, 1] += 20
    assert detect(rows, series=True).is_outlier[is_burst].mean() > 0.9


def test_a_disk_that_was_cleared_before_may_be_cleared_again(rng):
    used = 20 + np.arange(8000) % 1500 / 25 + rng.normal(0, 0.1, 8000)
    assert later_scores(used[:, None], 4000).is_outlier.mean() < 0.05


def test_a_long_spell_of_noise_is_found(rng):
    rows = process(rng, 3000, 0.5)
    rows[1000:1450] *= 4
    assert detect(rows, series=True).is_outlier[1000:1450].mean() > 0.9
