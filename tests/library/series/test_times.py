"""The times decide the order of the rows, and which cycles are learnt."""

import numpy as np
import pytest
from pytest import approx

from tests.library.real import log, process
from tests.shortcuts import fit, score


@pytest.mark.parametrize("step", [3 * 3600, 86_400])
def test_a_weekly_cycle_is_learnt_and_a_weekday_load_at_the_weekend_is_flagged(rng, step):
    week = 7 * 86_400 // step
    table = log(process(rng, 42 * week, 0), step)
    is_weekend = table.t.dt.day_of_week >= 5
    table["a"] += np.where(is_weekend, 0, 40)
    model, later = fit(table[: 40 * week], time="t"), table[40 * week :].copy()
    (note,) = [each for each in model.notes if each.code == "cycles"]
    assert "weekly" in note.message and "a" in note.columns
    later["a"] += np.where(is_weekend[40 * week :], 40, 0)
    assert score(model, later).is_outlier[is_weekend[40 * week :]].mean() > 0.9


def test_a_newest_first_log_is_reversed_with_its_tied_rows(rng):
    table = log(process(rng, 900, 0.9))
    table["t"] = table.t.dt.floor("3min")
    baseline, later = table[:600], table[600:]
    model = fit(baseline, time="t")
    expected = score(model, later).distance
    assert score(model, later[::-1]).distance[::-1] == approx(expected)
    assert score(fit(baseline[::-1], time="t"), later).distance == approx(expected)
