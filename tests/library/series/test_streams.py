import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mahal.errors import InvalidOptionError, UnreadableError
from tests.library.real import daily_load, log, process
from tests.shortcuts import fit, notes, score, update


def outline(episodes):
    """The last word on each episode."""
    latest = {(each["group"], each["kind"], each["first_row"]): each for each in episodes}
    return {
        key: [each[name] for name in ("last_row", "start", "end", "peak_row", "reason")] for key, each in latest.items()
    }


@pytest.mark.parametrize("size", [1, 7, 150])
def test_any_split_equals_one_batch(rng, size):
    machines = [daily_load(rng, 8, 1200).assign(m=name) for name in "AB"]
    machines[0]["d"] += process(rng, 576, 1)[:, 0]
    machines[0].loc[450:490, "a"] += 15
    machines[1].loc[460:490, "b"] = machines[1].loc[465:540, "a"] = 1.5
    table = pd.concat(machines).sort_values("t", kind="stable", ignore_index=True)
    model, later = fit(table[:800], time="t", group_by="m"), table[800:].drop(range(940, 950))
    later = later.assign(c=later.c.mask(rng.random(len(later)) < 0.1))
    state, pieces = None, []
    for start in range(0, len(later), size):
        pieces.append(score(stream := model.stream(state), later[start : start + size]))
        state = stream.state
    whole = score(model, later)
    assert np.concatenate([each.p_value for each in pieces]) == approx(whole.p_value, rel=1e-6)
    assert outline(episode for each in pieces for episode in each.episodes) == outline(whole.episodes)
    assert {each["kind"] for each in whole.episodes} == {"deviation", "frozen"}


def test_a_retry_has_the_same_answer_and_counts_nothing(rng):
    rows = process(rng, 700, 0.9)
    stream = fit(rows[:500], series=True).stream()
    score(stream, rows[500:550])
    first, state = score(stream, rows[550:600]), stream.state
    again = score(stream, rows[550:600])
    assert (again.p_value.tolist(), again.episodes, stream.state) == (first.p_value.tolist(), first.episodes, state)
    assert "repeated_batch" in notes(again) and score(stream, rows[600:]).stream_row == 100


def test_a_row_that_keeps_coming_is_a_frozen_logger(rng):
    rows = process(rng, 500, 0.9)
    stream = fit(rows, series=True, alpha=1e-5).stream()
    assert [score(stream, rows[-1:]).n_outliers for _ in range(9)] == [0] * 7 + [1] * 2


def test_equal_rows_of_coarse_sensors_are_all_counted(rng):
    rows = np.round(process(rng, 700, 0.5, 2) / 3)
    model = fit(rows[:500], series=True)
    stream = model.stream()
    assert [score(stream, row[None]).p_value[0] for row in rows[500:]] == approx(score(model, rows[500:]).p_value)


def test_a_row_from_the_future_does_not_end_the_alarms(rng):
    table = log(process(rng, 700, 0.5))
    stream = fit(table[:500], time="t").stream()
    score(stream, table[500:600])
    score(stream, table[600:601].assign(t=pd.Timestamp("2042-01-01")))
    assert score(stream, table[601:].assign(a=table.a + 30)).episodes[-1]["open"]


def test_rows_that_overlap_the_last_batch_are_not_counted_again(rng):
    table = log(process(rng, 700, 0.9))
    model = fit(table[:500], time="t")
    score(stream := model.stream(), table[500:600])
    scores = score(stream, table[580:], explain=True)
    assert scores.p_value[20:] == approx(score(model, table[500:]).p_value[100:])
    assert scores.is_scored.all() and "late_rows" in notes(scores)


def test_a_row_of_a_frame_has_its_time(rng):
    table = daily_load(rng, 5, 1200).set_index("t")
    model = fit(table[:300], time="t")
    stream = model.stream()
    assert [score(stream, row).p_value[0] for _, row in table[300:310].iterrows()] == approx(
        score(model, table[300:310]).p_value
    )


def test_a_stream_outlasts_an_update_but_not_other_features(rng):
    rows = process(rng, 700, 0.9)
    model = fit(rows[:500], series=True)
    score(stream := model.stream(), rows[500:600])
    updated = update(model, rows[500:600])
    assert score(updated.stream(stream.state), rows[600:]).p_value == approx(score(updated, rows[500:]).p_value[100:])
    assert score(fit(rows[:, :2], series=True).stream(stream.state), rows[:, :2]).stream_row == 0


def test_refusals(rng):
    rows = process(rng, 100, 0)
    with pytest.raises(InvalidOptionError, match="Only a series model"):
        fit(rows).stream()
    with pytest.raises(UnreadableError, match="Reset"):
        fit(rows, series=True).stream(b"[1]")
