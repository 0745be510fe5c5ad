import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import InvalidModelError, InvalidOptionError, TooFewRowsError, UnusableDataError
from tests.library.real import daily_load, log, process, with_gaps
from tests.shortcuts import detect, drift, fit, notes, reopened, score, update, whiten


def later_flags(rows, n=500):
    return score(fit(rows[:n], series=True, alpha=0.01), rows[n:]).is_outlier


def pumped(rng, n):
    """A tank whose pump switches on and off, a total, a meter and a constant."""
    phase, noise = np.cumsum(rng.uniform(0.5, 1.5, n)) / 30 % 2, process(rng, n, 0.5, 2)
    is_on = phase < 1
    meter = np.cumsum(is_on * 40.0 + 1)
    return np.c_[np.abs(phase - 1), is_on, is_on * (40 + noise[:, 0]), noise, noise.sum(axis=1), meter, np.full(n, 7)]


CLEAN = {
    "independent": lambda rng: process(rng, 1500, 0),
    "slow": lambda rng: process(rng, 1500, 0.9),
    "random walk": lambda rng: process(rng, 1500, 1),
    "weak drift": lambda rng: process(rng, 1500, 0) + 0.02 * process(rng, 1500, 1),
    "heavy tails": lambda rng: rng.standard_t(3, (1500, 4)),
    "gaps": lambda rng: with_gaps(rng, process(rng, 1500, 0.9), 0.3),
    "coarse": lambda rng: np.round(process(rng, 1500, 0.9) / 2),
    "pumped": lambda rng: pumped(rng, 1500),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_about_alpha_of_clean_rows_are_flagged(rng, kind):
    assert 0.002 < np.mean([later_flags(CLEAN[kind](rng)) for _ in range(12)]) < 0.025


def test_a_short_baseline_gives_no_flood(rng):
    assert np.mean([later_flags(process(rng, 200, 0), 50) for _ in range(30)]) < 0.025


def test_a_daily_cycle_is_learnt_and_a_rise_at_the_wrong_hour_is_flagged(rng):
    table = daily_load(rng, 14, 1800)
    model, later = fit(table[:400], time="t"), table[400:].copy()
    assert notes(model)["cycles"] == tuple("abcd")
    assert score(model, later).is_outlier.mean() < 0.04
    later.iloc[100:124, :4] = later.iloc[124:148, :4].to_numpy()
    assert score(model, later).is_outlier[100:124].all()
    with pytest.raises(UnusableDataError, match="time of day"):
        score(model, later.drop(columns="t"))


def test_noise_has_no_cycle(rng):
    assert "cycles" not in notes(fit(log(process(rng, 2000, 0.5), 3600), time="t"))


@pytest.mark.parametrize("memory, size", [(0.5, 2), (0.98, 8), (1, 60)])
def test_a_shift_stays_flagged_while_it_lasts(rng, memory, size):
    rows = process(rng, 3400, memory)
    rows[3100:, 2] += size * rows[:3000, 2].std()
    assert later_flags(rows, 3000)[120:].mean() > 0.95


def test_more_noise_is_flagged(rng):
    rows = process(rng, 1300, 0)
    rows[1100:] *= 1.8
    assert later_flags(rows, 1000)[110:].mean() > 0.7


def test_one_wild_value_is_a_short_episode_that_names_its_sensor(rng):
    table = log(process(rng, 1200, 0.9))
    table.loc[1100, "c"] = 1e30
    (episode,) = score(fit(table[:1000], time="t", alpha=1e-5), table[1000:]).episodes
    assert (episode["first_row"], episode["peak_row"], episode["start"]) == (100, 100, "2026-03-02T18:20:00")
    assert episode["last_row"] < 118 and not episode["open"]
    assert episode["reason"].startswith("c is 1e30") and episode["features"][0]["name"] == "c"


def test_the_expected_value_is_the_forecast(rng):
    rows = process(rng, 2100, 0.95)
    true, rows[2050, 1] = rows[2050, 1], rows[2050, 1] + 15
    cause = fit(rows[:2000], series=True).explain(rows[2000:])[50]["features"][0]
    assert cause["name"] == "x2" and cause["expected"] == approx(true, abs=3)


def test_a_frozen_sensor_is_an_episode_of_its_own(rng):
    table = log(process(rng, 1300, 0.5))
    table.loc[1100:1199, "b"] = 0.25
    table.loc[1250:, ["a", "d"]] = 0.5
    one, two = score(fit(table[:1000], time="t", alpha=1e-4), table[1000:]).episodes
    assert [one[key] for key in ("kind", "first_row", "last_row", "reason")] == [
        "frozen",
        100,
        199,
        "b is stuck at 0.25",
    ]
    assert [each["name"] for each in two["features"]] == ["a", "d"] and two["open"]


def test_a_pump_may_stay_off_for_a_while(rng):
    rows = pumped(rng, 2000)[:, 1:5]
    rows[1000:, :2] = 0
    distances = score(fit(rows[:1000], series=True), rows[1000:]).distance
    assert 150 < np.argmax(distances >= 10_000) < 600


def test_a_constant_that_changes_is_flagged_while_it_does(rng):
    rows = np.c_[np.zeros(1100), process(rng, 1100, 0.5)]
    rows[1050, 0] = 1
    (episode,) = score(fit(rows[:1000], series=True, alpha=1e-5), rows[1000:]).episodes
    assert (episode["first_row"], episode["last_row"], episode["reason"]) == (50, 50, "x1 is 1, expected 0")


def test_a_counter_is_not_flagged_where_a_batch_begins():
    assert not later_flags(np.arange(600.0)[:, None]).any()


def test_short_updates_do_not_spoil_a_meter(rng):
    rows = np.c_[process(rng, 2500, 0, 2), rng.poisson(50, 2500).cumsum()]
    model = fit(rows[:500], series=True, alpha=0.01)
    for start in range(500, 1500, 10):
        model = update(model, rows[start : start + 10], half_life=200)
    assert score(model, rows[1500:]).is_outlier.mean() < 0.06


def test_frequent_showers_are_no_faults(rng):
    rain = np.convolve(rng.random(8000) < 0.015, np.ones(5), "same") * rng.exponential(1, 8000)
    assert detect(np.c_[process(rng, 8000, 0.8), rain], series=True, alpha=0.01).is_outlier.mean() < 0.04


def test_a_gap_breaks_no_total_of_wandering_columns(rng):
    rows = process(rng, 1000, 1, 2)
    rows = np.c_[rows, rows.sum(axis=1)]
    rows[500:] = with_gaps(rng, rows[500:], 0.05)
    assert later_flags(rows).mean() < 0.03


@pytest.mark.parametrize(
    "starts, length, size", [([900], 900, 5), (range(200, 2800, 220), 50, 4), (range(30, 3000, 50), 1, 9)]
)
def test_detect_finds_the_faults_of_a_history(rng, starts, length, size):
    rows, is_fault = process(rng, 3000, 0.5), np.zeros(3000, bool)
    for start in starts:
        is_fault[start : start + length] = True
    rows[is_fault, 2] += size * rows[:, 2].std()
    is_flagged, is_near = (
        detect(rows, series=True, alpha=0.01).is_outlier,
        np.convolve(is_fault, np.ones(20))[:3000] > 0,
    )
    assert is_flagged[is_fault].mean() > 0.9 and is_flagged[~is_near].mean() < 0.02


@pytest.mark.parametrize(
    "rows_at_fault, value",
    [(slice(400, 500), 12), (slice(300, 301), 1e6), (slice(0, 1000, 130), 1e30), (slice(0, 1000, 9), 1e300)],
)
def test_a_fault_in_the_baseline_does_not_blind_the_model(rng, rows_at_fault, value):
    rows = process(rng, 1300, 0.5)
    rows[rows_at_fault, 2] += value
    rows[1100:, 2] += 6
    assert later_flags(rows, 1000)[110:].mean() > 0.9


def test_order_and_units_change_nothing(rng):
    table = log(process(rng, 900, 0.8))
    expected = score(fit(table[:600], time="t"), table[600:]).p_value
    other = table[list("dcbat")].assign(a=table.a * 1000 + 1e6)
    model, shuffled = (
        fit(other[:600].sample(frac=1, random_state=0), time="t"),
        other[600:].sample(frac=1, random_state=1),
    )
    assert score(model, shuffled).to_pandas().p_value.sort_index().to_numpy() == approx(expected, rel=1e-5)


def test_a_gap_in_time_is_no_jump(rng):
    table = log(process(rng, 3000, 1))
    later = table[1000:][np.arange(2000) % 100 < 50]
    assert score(fit(table[:1000], time="t"), later).is_outlier[::50].sum() <= 2


def test_each_machine_has_its_own_series(rng):
    one, two = log(process(rng, 900, 0.9)).assign(m="one"), log(50 * process(rng, 900, 0.3)).assign(m="two")
    two.loc[800:, "a"] += 500
    model = fit(pd.concat([one[:600], two[:600]]).sort_values("t"), time="t", group_by="m")
    scores = score(reopened(model), pd.concat([one[600:], two[600:]]).sort_values("t", kind="stable"))
    assert scores.p_value[1::2] == approx(score(fit(two[:600], time="t", exclude="m"), two[600:]).p_value)
    assert ("two", 599) in [(each["group"], each["last_row"]) for each in scores.episodes]
    assert "shared_times" in notes(fit(pd.concat([one, two]), time="t", exclude="m"))


def test_a_row_with_no_time_has_no_score(rng):
    table = log(process(rng, 300, 0.5))
    table.loc[250, "t"] = None
    scores = detect(table, time="t", explain=True)
    assert np.flatnonzero(~scores.is_scored).tolist() == [250] and "untimed_rows" in notes(scores)


@pytest.mark.parametrize("batch", [5, 100])
def test_updates_follow_slow_change(rng, batch):
    rows = process(rng, 2500, 0.5)
    rows[1000:, :2] += np.linspace(0, 5, 1500)[:, None]
    first = model = fit(rows[:1000], series=True, alpha=0.01)
    for start in range(1000, 2400, batch):
        model = update(model, rows[start : start + batch], half_life=200)
    assert score(first, rows[2400:]).is_outlier.mean() > 0.8 and score(model, rows[2400:]).is_outlier.mean() < 0.1
    assert score(reopened(model), rows[2400:] + 8 * np.eye(4)[2]).is_outlier.mean() > 0.8


def test_an_update_does_not_learn_a_fault(rng):
    rows = process(rng, 1600, 0.5)
    rows[1000:, 2] += 8
    model = update(fit(rows[:1000], series=True, alpha=0.01), rows[1000:1500])
    assert "flagged_rows" in notes(model) and score(model, rows[1500:]).is_outlier[16:].all()


def test_drift_allows_for_the_time_of_day(rng):
    table = daily_load(rng, 11, 600)
    model, morning = fit(table[:1440], time="t"), table[1440:1480]
    assert not drift(model, morning).drifted and drift(model, morning.assign(a=morning.a + 6)).drifted


def test_refusals(rng):
    rows = process(rng, 200, 0.5)
    model = fit(rows, series=True)
    with pytest.raises(TooFewRowsError, match="at least 50 rows"):
        fit(rows[:40], series=True)
    with pytest.raises(InvalidOptionError, match="method=mcd does not apply"):
        mahal.fit(rows, series=True, method="mcd")
    with pytest.raises(UnusableDataError, match="cannot whiten"):
        whiten(model, rows)
    with pytest.raises(UnusableDataError, match="much farther apart"):
        score(fit(log(rows, 1), time="t"), log(process(rng, 1000, 0), 3600))
    with pytest.raises(InvalidModelError, match="do not suit"):
        mahal.load(model.to_json().replace(b'"reach":[', b'"reach":[1,'))
