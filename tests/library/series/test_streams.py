import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import InvalidOptionError, UnreadableError
from tests.library.real import daily_load, log, process
from tests.shortcuts import fit, notes, score, update


def outline(episodes):
    """The last word on each episode."""
    latest = {(each.get("group"), each["kind"], each["first_row"]): each for each in episodes}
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
    streamed = outline(episode for each in pieces for episode in each.episodes)
    # A sensor that sticks far off is a deviation until it counts as frozen.
    stuck = {(group, "deviation") for group, kind, _ in streamed if kind == "frozen"}
    assert outline(whole.episodes).items() <= streamed.items()
    assert {key[:2] for key in streamed.keys() - outline(whole.episodes).keys()} <= stuck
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


def streamed(model, table, size=1, state=None):
    """Return each batch's scores and the last state. The state is stored and read between the batches."""
    pieces = []
    for start in range(0, len(table), size):
        stream = model.stream(state)
        pieces.append(score(stream, table[start : start + size]))
        state = stream.state
    return pieces, state


def p_values(pieces):
    return np.concatenate([each.p_value for each in pieces])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("features", ["abc", "ab", "abcd"])
def test_a_candidate_and_live_each_score_as_if_alone(rng, features, order):
    table = log(process(rng, 700, 0.9))
    table.loc[540:640, "c"] += 6
    table.loc[560:660, "a"] = 1.5
    live = fit(table[:500], time="t", features=list("abc"), alpha=0.01)
    candidate = fit(table[100:500], time="t", features=list(features), alpha=1e-9)
    pieces, state = streamed(live, table[500:550], 10)
    answers = {live: pieces, candidate: []}
    for start in range(550, 700, 10):
        for model in [live, candidate][::order] if start < 650 else [candidate]:
            pieces, state = streamed(model, table[start : start + 10], 10, state)
            answers[model] += pieces
    alone = streamed(live, table[500:650], 10)[0]
    assert [(each.p_value.tolist(), each.episodes) for each in answers[live]] == [
        (each.p_value.tolist(), each.episodes) for each in alone
    ]
    known = table[500:].assign(d=table.d.mask(table.index < 550))
    assert p_values(answers[candidate]) == approx(score(candidate, known).p_value[50:])
    assert answers[candidate][-1].stream_row == 190


def test_other_rows_for_other_features_change_nothing_for_live(rng):
    table = log(process(rng, 700, 0.9))
    live, candidate = fit(table[:500], time="t"), fit(table[:500], time="t", features=["b", "a"])
    state = streamed(live, table[500:600], 100)[1]
    state = streamed(candidate, table[300:700], 50, state)[1]
    (after,), _ = streamed(live, table[600:], 100, state)
    assert after.stream_row == 100 and after.p_value == approx(score(live, table[500:]).p_value[100:])


def test_versions_that_are_no_longer_used_leave_the_state(rng, monkeypatch):
    monkeypatch.setattr("mahal.series.branches.MOST_IDLE_BATCHES", 5)
    table = log(process(rng, 700, 0.9))
    state = streamed(fit(table[:500], time="t", features=["a", "b"]), table[500:600], 100)[1]
    for start in range(600, 700, 10):
        state = streamed(fit(table[:start], time="t"), table[start : start + 10], 10, state)[1]
    assert len(json.loads(state)["branches"]) == 1


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize(("n_wrong", "minutes"), [(3, 500_000), (50, 500_000), (5, 60), (5, 25)])
def test_a_stream_recovers_from_rows_dated_in_the_future(rng, size, n_wrong, minutes):
    table = log(process(rng, 720, 0.5))
    table.loc[550 : 549 + n_wrong, "t"] += pd.Timedelta(minutes=minutes)
    table.loc[610:, "a"] = 0.1
    pieces, _ = streamed(fit(table[:500], time="t"), table[500:], size)
    assert (p_values(pieces)[117:] < 1e-9).all()
    assert [each["first_row"] for each in pieces[-1].episodes if each["kind"] == "frozen"] == [110]
    assert any("clock_went_back" in notes(each) for each in pieces) and "late_rows" not in notes(pieces[-1])


def test_rows_after_a_slip_of_the_clock_have_the_past_from_before_it(rng):
    table = log(process(rng, 600, 0.9))
    table.loc[550:552, "t"] += pd.Timedelta(days=400)
    model = fit(table[:500], time="t")
    assert p_values(streamed(model, table[500:])[0])[53:] == approx(score(model, table[500:]).p_value[53:])


def test_a_backfill_leaves_the_live_rows_their_past(rng):
    table = log(process(rng, 700, 0.9))
    model = fit(table[:500], time="t")
    pieces, _ = streamed(model, pd.concat([table[500:600], table[100:300], table[100:300], table[600:]]), 50)
    assert p_values(pieces)[-100:] == approx(score(model, table[500:]).p_value[100:])


@pytest.mark.parametrize("size", [1, 5])
def test_a_logger_that_repeats_its_row_and_time_is_frozen(rng, size):
    table = log(process(rng, 620, 0.5))
    table = table.loc[np.minimum(table.index, 539)]
    model = fit(table[:500], time="t")
    pieces, _ = streamed(model, table[500:], size)
    assert pieces[-1].is_outlier.all() and pieces[-1].stream_row == 120 - size
    assert outline(pieces[-1].episodes).items() <= outline(score(model, table[500:]).episodes).items()


def test_one_hung_logger_in_a_fleet_is_frozen(rng):
    good, hung = (log(process(rng, 330, 0.5)).assign(m=name) for name in "AB")
    table = pd.concat([good, hung.loc[np.minimum(hung.index, 305)].set_axis(hung.index)]).sort_index(kind="stable")
    pieces, _ = streamed(fit(table[:600], time="t", group_by="m"), table[600:], 2)
    assert [each["group"] for each in pieces[-1].episodes if each["kind"] == "frozen"] == ["B"]


@pytest.mark.parametrize(("size", "n_retries"), [(1, 6), (2, 30)])
def test_retries_with_times_change_nothing(rng, size, n_retries):
    table = log(process(rng, 600, 0.9))
    model = fit(table[:500], time="t")
    retries = [table[550 - size : 550]] * n_retries
    pieces, _ = streamed(model, pd.concat([table[500:550], *retries, table[550:]]), size)
    fresh = [each for each in pieces if "repeated_batch" not in notes(each)]
    assert p_values(fresh) == approx(score(model, table[500:]).p_value)


def test_an_overlap_of_one_row_is_late_also_while_a_sensor_is_frozen(rng):
    table = log(process(rng, 700, 0.9))
    table.loc[580:, "a"] = 0.5
    stream = fit(table[:500], time="t").stream()
    score(stream, table[500:600])
    assert "late_rows" in notes(score(stream, table[599:]))


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_of_each_format_goes_on(version):
    folder = Path(__file__).parents[2] / f"fixtures/stream-format-{version}"
    stream = mahal.load(folder / "model.json").stream((folder / "state.json").read_bytes())
    for name, batch in json.loads((folder / "batches.json").read_text()).items():
        scores = score(stream, pd.DataFrame(batch["rows"]))
        assert scores.p_value == approx(batch["p_value"])
        assert [[each["kind"], each["first_row"], each["last_row"]] for each in scores.episodes] == batch["episodes"]
        assert ("repeated_batch" in notes(scores)) == (name == "last")


def test_a_row_from_the_future_in_every_batch_does_not_end_the_episodes(rng):
    table = log(process(rng, 700, 0.5))
    table.loc[519::20, "t"] += pd.Timedelta(days=900)
    table.loc[560:, "a"] += 30
    pieces, _ = streamed(fit(table[:500], time="t"), table[500:], 20)
    assert all(each.episodes and "late_rows" not in notes(each) for each in pieces[3:])
