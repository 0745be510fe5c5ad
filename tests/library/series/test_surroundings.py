"""A row is judged by its local time, by the cells that it has, and by the past of its own sensors."""

import numpy as np
import pandas as pd
from pytest import approx

from mahal.densities.forecast.charts import LONG, SPREAD
from mahal.densities.forecast.forecast import Errors
from mahal.series.judging import monitor_of
from tests.library.real import log, process
from tests.shortcuts import fit, score


def test_a_daily_cycle_follows_the_wall_clock_into_summer_time(rng):
    times = pd.date_range("2026-03-01", "2026-04-03", freq="30min", tz="Europe/Berlin")
    hours = np.asarray(times.hour + times.minute / 60)
    table = log(process(rng, len(times), 0, 2)).assign(t=times)
    table["a"] += 100 * np.sin(2 * np.pi * hours / 24)
    model = fit(table[table.t < "2026-03-28"], time="t", alpha=0.001)
    assert score(model, table[table.t >= "2026-03-30"]).is_outlier.mean() < 0.05


def test_each_missing_cell_adds_1_to_an_errors_squared_length(rng):
    charts = monitor_of(fit(process(rng, 500, 0.5, 3), series=True), 0).charts
    whitened = np.tile([[1.0], [0], [0]], LONG)
    length, _, _, sum_of_lengths = charts.values(Errors(whitened, unseen=np.full(LONG, 2.0)))[:, 0]
    assert length == approx(np.sqrt(3))
    assert sum_of_lengths == approx(SPREAD * np.sqrt(3))


def test_a_version_with_its_features_in_another_order_goes_on_from_the_same_past(rng):
    table = log(process(rng, 700, 0.95, 3) + np.array([0, 50, -50]))
    stream = fit(table[:500], time="t").stream()
    score(stream, table[500:600])
    rotated = fit(table[["b", "c", "a", "t"]][:500], time="t")
    expected = score(rotated, table[500:]).distance[100:]
    assert score(rotated.stream(stream.state), table[600:]).distance == approx(expected)
