"""A row's score depends on the model, the row and its past: not on later rows, nor on where the batches are cut."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.library.real import daily_load, log, process
from tests.library.series.test_streams import outline
from tests.shortcuts import fit, notes, score


def troubled(rng, is_timed):
    """Return a machine's baseline, and later rows with a fault, stuck sensors, gaps, and with times a hung logger."""
    table = daily_load(rng, 10, 1200) if is_timed else log(process(rng, 720, 0.6))
    table["c"] = table.c.round(int(rng.integers(2)))
    table["d"] += process(rng, 720, 1)[:, 0]
    baseline, later = table[:400], table[400:].reset_index(drop=True)

    def stretch(longest):
        start = rng.integers(len(later) - 10)
        return slice(start, start + rng.integers(1, longest))

    later.loc[stretch(40), "a"] += 15
    for name in rng.choice(list("abcd"), 3):
        later.loc[stretch(90), name] = rng.choice([1.5, 99.9, 9999, -9999, np.inf])
    later.loc[stretch(60), rng.choice(list("abcd"))] = np.nan
    later[list("abcd")] = later[list("abcd")].mask(rng.random((len(later), 4)) < rng.choice([0, 0.05, 0.3]))
    if is_timed:
        later = later.drop(later.loc[stretch(100)].index)
        later = later.loc[later.index.repeat(np.where(rng.random(len(later)) < 0.005, 25, 1))]
    return baseline, later


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize("groups", ["A", "ABC"])
def test_neither_later_rows_nor_cuts_change_a_score(seed, is_timed, groups):
    rng = np.random.default_rng([seed, is_timed, len(groups)])
    machines = [[each.assign(m=name) for each in troubled(rng, is_timed)] for name in groups]
    baseline, later = (pd.concat(each).sort_values("t", kind="stable") for each in zip(*machines, strict=True))
    options = {"time": "t"} if is_timed else {"series": True}
    model = fit(baseline, features=list("abcd"), group_by="m" if len(groups) > 1 else None, **options)
    # The ids tell equal batches from retries.
    later = later.reset_index(drop=True).assign(row=range(len(later)))
    whole = score(model, later)

    for stop in rng.integers(1, len(later), 5):
        assert score(model, later[:stop]).distance == approx(whole.distance[:stop], rel=1e-6, nan_ok=True)

    cuts = np.cumsum(rng.choice([1, 1, 2, 3, 7, 20, 120], len(later)))
    # A batch that begins with the only repeat so far of the last row is taken to overlap the one before.
    first_repeats = np.flatnonzero(later.groupby(["m", "t"]).cumcount() == 1)
    cuts = [cut for cut in cuts[cuts < len(later)] if not np.isin(first_repeats, range(cut, cut + 80)).any()]
    state, pieces = None, []
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        stream = model.stream(state)
        pieces.append(score(stream, later[start:stop], id="row"))
        state = stream.state
    assert np.concatenate([each.distance for each in pieces]) == approx(whole.distance, rel=1e-6, nan_ok=True)
    assert np.concatenate([each.p_value for each in pieces]) == approx(whole.p_value, rel=1e-5, nan_ok=True)
    streamed = outline(episode for each in pieces for episode in each.episodes)
    expected = outline(whole.episodes)
    assert {key: streamed.get(key) for key in expected} == expected


def test_a_sensor_stuck_at_9999_gets_an_episode(rng):
    table = log(process(rng, 700, 0.5) + 60)
    table.loc[600:659, "b"] = 9999
    scores = score(fit(table[:500], time="t"), table[500:])
    assert scores.is_outlier[100:160].all()
    (frozen,) = [each for each in scores.episodes if each["kind"] == "frozen"]
    assert (frozen["last_row"], frozen["features"][0]["name"]) == (159, "b")


@pytest.mark.parametrize("level", [12.6, 12.7, 13.1])
def test_a_column_that_is_constant_but_for_a_fault_does_not_wander(rng, level):
    table = log(process(rng, 1000, 0.5)).assign(d=np.where(np.arange(1000) < 600, level, level - 0.1))
    with warnings.catch_warnings(action="error"):
        assert "d" not in notes(fit(table[:600], time="t")).get("wandering_columns", ())
        fit(table, time="t")
