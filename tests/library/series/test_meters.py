"""A meter is judged by its increments."""

import numpy as np
import pytest
from pytest import approx

from mahal.densities.forecast.meters import NO_PAST, bases_of, find_meters
from mahal.densities.forecast.routine import Calendar
from tests.library.real import daily_load, log, process
from tests.shortcuts import detect, drift, fit, notes, reopened, score

NAN = np.nan


@pytest.mark.parametrize(
    "readings, increments",
    [
        ([5, 7, 7, 10], [NAN, 2, 0, 3]),
        ([5, 7, 0, 0, 9, 11], [NAN, 2, -7, -7, NAN, 2]),
        ([5, 7, 0, 7, 0, 8], [NAN, 2, -7, NAN, -7, NAN]),
        ([5, 7, 999, 9, 9, 11, 12], [NAN, 2, 992, NAN, 0, NAN, 1]),
        ([5, 7, NAN, 20, NAN, 3], [NAN, 2, NAN, NAN, NAN, -17]),
        ([5, 7, NAN, NAN, 999], [NAN, 2, NAN, NAN, 972]),
    ],
)
def test_increments(readings, increments):
    bases, _ = bases_of(np.array(readings, float), NO_PAST, highest=10)
    assert readings - bases == approx(np.array(increments), nan_ok=True)


def test_only_a_meter_is_taken_for_one(rng):
    used = rng.poisson(3, 2000)
    daily = used.reshape(20, 100).cumsum(axis=1).ravel()
    noisy_trend = np.arange(2000) / 10 + rng.normal(size=2000)
    columns = np.array([daily, noisy_trend, used.cumsum(), np.arange(2000), used], float)
    assert list(find_meters(columns, Calendar(None, 0))) == [2]


def test_each_drop_to_zero_is_flagged_and_its_end_is_not(rng):
    meter = 100.0 + rng.poisson(3, 4000).cumsum()
    drops = np.arange(300, 4000, 400)
    before = meter[drops[0] - 1]
    meter[drops] = meter[drops + 1] = 0
    scores = detect(log(meter[:, None]), time="t")
    assert scores.is_outlier[[drops, drops + 1]].all() and not scores.is_outlier[drops + 2].any()
    assert scores.n_outliers < 40 and notes(scores)["meters"] == ("a",)
    assert scores.explain([300])[0]["features"][0]["expected"] == approx(before + 3, abs=2)


def test_a_leak_is_flagged_while_it_lasts(rng):
    table = daily_load(rng, 21, 1800, 1)
    used = table.a + 15
    used[900:950] += 12
    table["a"] = used.cumsum()
    model = reopened(fit(table[:700], time="t"))
    flagged = score(model, table[700:]).is_outlier
    assert flagged[200:250].mean() > 0.95 and flagged[:200].mean() < 0.03 and flagged[270:].mean() < 0.1
    assert not drift(model, table[700:900], alpha=1e-4).drifted and drift(model, table[900:950]).drifted


def test_a_version_that_takes_a_column_for_a_meter_inherits_no_levels_for_increments(rng):
    table = log(np.c_[rng.poisson(3, 700).cumsum(), process(rng, 700, 0.5, 1)])
    stream = fit(table[:500].assign(a=table.a + 9 * rng.normal(size=700)), time="t").stream()
    score(stream, table[500:600])
    assert score(fit(table[:500], time="t").stream(stream.state), table[600:640], alpha=1e-5).n_outliers == 0


def test_a_monthly_reset_is_one_brief_episode(rng):
    table = log(rng.gamma(4, size=(24 * 160, 1)), 3600)
    table["a"] = table.a.groupby(table.t.dt.month).cumsum()
    assert score(fit(table[:2400], time="t"), table[2400:]).n_outliers < 40
