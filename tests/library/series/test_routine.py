"""Routine is learnt in level and in spread, and a fault stays flagged until it ends."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import InvalidModelError, InvalidOptionError
from tests.library.real import process, turbine
from tests.shortcuts import detect, fit, reopened, score, update

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


def office(rng, times, local=None):
    """The load steps up for working hours on working days."""
    local = times if local is None else local
    is_open = (local.hour >= 8) & (local.hour < 17) & (local.day_of_week < 5)
    return pd.DataFrame({"t": times, "load": 20 + 60 * is_open + rng.normal(size=len(times))})


def quarter_hours(start, days, **zone):
    return pd.date_range(start, periods=96 * days, freq="15min", **zone)


@pytest.mark.parametrize("days", [14, 28])
def test_weekends_and_sharp_edges_are_routine_and_hide_no_spike(rng, days):
    log = office(rng, quarter_hours("2026-01-05", days + 7))
    later = log[96 * days :].reset_index(drop=True)
    later.loc[96 + 33, "load"] += 12
    flagged = score(reopened(fit(log[: 96 * days], time="t")), later).is_outlier
    assert flagged[96 + 33] and np.delete(flagged, range(129, 145)).mean() < 0.015


def test_busy_hours_may_be_noisier(rng):
    times = pd.date_range("2026-01-05", periods=288 * 21, freq="5min")
    log = pd.DataFrame({"t": times, "calls": rng.poisson(np.where((times.hour >= 10) & (times.hour < 12), 400, 4))})
    later = log[288 * 14 :].reset_index(drop=True)
    later.loc[40, "calls"] = 60
    flagged = score(fit(log[: 288 * 14], time="t"), later).is_outlier
    assert flagged[40] and flagged[later.calls > 100].mean() < 0.02


def test_routine_follows_the_local_time_of_a_zone(rng):
    times = quarter_hours("2026-03-02", 35, tz="UTC")
    log = office(rng, times, times.tz_convert("Europe/Berlin"))
    baseline, later = log[: 96 * 21], log[96 * 28 :]
    assert score(reopened(fit(baseline, time="t", zone="Europe/Berlin")), later).is_outlier.mean() < 0.015
    assert score(fit(baseline, time="t"), later).is_outlier.mean() > 0.05


@pytest.mark.parametrize("start", ["2026-03-28", "2026-10-24"])
@pytest.mark.parametrize("direction, n_machines", [(1, 1), (-1, 1), (1, 2)])
def test_times_with_no_offset_are_read_in_the_zone(rng, start, direction, n_machines):
    times = quarter_hours(start, 3, tz="Europe/Berlin")[::direction].repeat(n_machines)
    log = pd.DataFrame({"t": times.tz_localize(None), "a": rng.normal(size=len(times))})
    assert detect(log, time="t", zone="Europe/Berlin").times.seconds.tolist() == [each.timestamp() for each in times]


@pytest.mark.parametrize(
    "options", [{"time": "t", "zone": "Mars/Olympus"}, {"time": "t", "zone": "../x"}, {"zone": "UTC"}]
)
def test_a_zone_must_be_known_and_have_times(rng, options):
    with pytest.raises(InvalidOptionError, match="zone"):
        mahal.fit(office(rng, quarter_hours("2026-01-05", 2)), **options)


def test_a_fault_off_a_curve_stays_flagged_until_its_repair(rng):
    log = turbine(rng, 6000)
    later = log[4000:].reset_index(drop=True)
    later.loc[500:999, "power"] /= 2
    model = reopened(fit(log[:4000], time="t"))
    scores = score(model, later)
    assert (
        scores.is_outlier[500:1000][later.wind[500:1000] > 8].mean() > 0.85 and scores.is_outlier[1020:].mean() < 0.01
    )
    stream = model.stream()
    pieces = [stream.score(later[start:stop]).p_value for start, stop in [(0, 507), (507, 508), (508, 2000)]]
    assert np.concatenate(pieces) == approx(scores.p_value)
    assert score(update(model, later[:500]), later).is_outlier[500:1000].mean() > 0.3


def test_a_lasting_fault_is_explained_by_what_its_row_suggests(rng):
    slow = process(rng, 4000, 0.95, 1)
    rows = np.hstack([slow, 2 * slow, -slow]) + process(rng, 4000, 0.9, 3) / 20
    later = rows[3000:].copy()
    later[300:, 1] += 3
    scores = score(fit(rows[:3000], series=True), later)
    cause = scores.explain([700])[0]["features"][0]
    assert scores.is_outlier[300:].mean() > 0.95
    assert (cause["name"], cause["expected"]) == ("x2", approx(rows[3700, 1], abs=0.5))


@pytest.mark.parametrize("change", [{"columns": [5]}, {"slopes": [[1]]}, {"distances": [1]}])
def test_an_impossible_level_chart_is_refused(rng, change):
    document = json.loads(fit(process(rng, 500, 0, 1), series=True).to_json())
    document["series"]["level_charts"][0] |= change
    with pytest.raises(InvalidModelError, match="Export the model again"):
        mahal.load(document)


@pytest.mark.parametrize("height", [15, 1000])
def test_a_brief_daily_start_is_routine_but_not_at_another_hour(rng, height):
    times = pd.date_range("2026-01-05", periods=288 * 21, freq="5min")
    is_start = (times.hour == 6) & (times.minute < 10)
    current = process(rng, len(times), 0.5, 1)[:, 0] + height * is_start * rng.normal(1, 0.05, len(times))
    log = pd.DataFrame({"t": times, "current": current})
    later = log[288 * 14 :].reset_index(drop=True)
    later.loc[500, "current"] += height
    flagged = score(fit(log[: 288 * 14], time="t"), later).is_outlier
    assert flagged[500] and flagged[is_start[288 * 14 :]].mean() < 0.5
