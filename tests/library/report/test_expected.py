"""The band of expected readings behind a timeline's sensors."""

import numpy as np
import pandas as pd
import pytest

from mahal.report.findings import Findings
from mahal.report.timeline import COLUMNS, timeline
from tests.library.report.test_episodes import drawn, log, texts
from tests.shortcuts import detect, fit, score

N, FAULT = 1000, slice(600, 800)


def noise(rng, n):
    return {"a": rng.normal(50, 2, n)}, {}


def follower(rng, n):
    load = rng.normal(size=n).cumsum()
    return {"a": 2 * load + rng.normal(size=n) * 2, "b": load + rng.normal(size=n) / 5, "c": -load}, {}


def routine(rng, n):
    return {"a": 30 * np.sin(np.arange(n) / 96 * 2 * np.pi) + rng.normal(size=n) * 2}, {}


def in_context(rng, n):
    load = rng.uniform(0, 100, n)
    return {"a": load + rng.normal(size=n) * 2, "load": load}, {"context": "load"}


def wanderer(rng, n):
    return {"a": rng.normal(size=n).cumsum() / 5}, {}


def logs(rng, make):
    """Return a model of 3,000 rows, and the N that follow them."""
    columns, options = make(rng, 3000 + N)
    table = pd.DataFrame(columns).assign(at=pd.date_range("2024", periods=3000 + N, freq="15min"))
    return fit(table[:3000], time="at", **options), table[3000:].reset_index(drop=True)


def band_of(scores, sensor=0):
    return timeline(Findings(scores), [sensor]).tracks[0].lanes[1].band


def holds(band, values):
    return np.asarray((band.low <= values) & (values <= band.high))


@pytest.mark.parametrize("make", [noise, follower, routine, in_context, wanderer])
def test_the_band_holds_clean_readings_and_stays_where_a_faulty_sensor_should_be(rng, make):
    model, clean = logs(rng, make)
    assert holds(band_of(score(model, clean)), clean.a).mean() > 0.97
    faulty = clean.copy()
    faulty.iloc[FAULT, 0] += 25
    band = band_of(score(model, faulty))
    assert holds(band, faulty.a)[FAULT].mean() < 0.02
    if make is wanderer:  # Nothing tells where it went, so the band stays where it was.
        np.testing.assert_allclose((band.low + band.high)[FAULT] / 2, clean.a[599], atol=2)
    else:
        assert holds(band, clean.a)[FAULT].mean() > 0.9


def test_the_band_of_plain_noise_is_about_three_standard_deviations(rng):
    band = band_of(score(*logs(rng, noise)))
    np.testing.assert_allclose([np.median(band.low), np.median(band.high)], [44, 56], atol=1)


def test_a_healthy_sensor_stays_in_its_band_while_another_is_faulty(rng):
    model, table = logs(rng, follower)
    table.iloc[FAULT, 0] += 25
    assert holds(band_of(score(model, table), 1), table.b)[FAULT].mean() > 0.97


def test_a_leaking_meter_draws_away_from_its_band(rng):
    model, clean = logs(rng, lambda rng, n: ({"a": rng.normal(10, 1, n).cumsum()}, {}))
    leaking = clean.assign(a=clean.a + 20 * (np.arange(N) - 599).clip(0, 200))
    band = band_of(score(model, leaking))
    assert holds(band, clean.a)[1:800].mean() > 0.95 and leaking.a[799] - band.high[799] > 3800


def test_a_long_shuffled_log_of_two_machines_has_a_point_for_each_column(rng):
    one, other = log(rng, 20_000).assign(g="x"), log(rng, 20_000).assign(g="y")
    other["a"] += 100
    scores = detect(pd.concat([one, other]).sample(frac=1, random_state=0), time="at", group_by="g")
    bands = {track.name: track.lanes[1].band for track in timeline(Findings(scores), [0]).tracks}
    assert len(bands["Group x"].x) <= COLUMNS + 1
    assert np.abs(bands["Group x"].high - 3).max() < 1.5 and np.abs(bands["Group y"].low - 97).max() < 1.5
    assert "expected" in texts(drawn(scores))
