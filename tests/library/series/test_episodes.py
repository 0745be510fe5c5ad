"""An episode tells when a fault began and which sensors took part, however its rows are cut into batches."""

import numpy as np
import pytest
from pytest import approx

from tests.library.real import log, process
from tests.shortcuts import fit, score


@pytest.mark.parametrize("size", [1, 7, 25])
def test_an_episode_counts_its_flagged_rows_across_batches(rng, size):
    table = log(process(rng, 1160, 0.5))
    table.loc[1010:1039, "a"] += 30
    table.loc[1050:1089, "a"] += 30
    stream = fit(table[:1000], time="t", alpha=1e-6).stream()
    n_flagged = 0
    for start in range(1000, 1100, size):
        scores = score(stream, table[start : start + size])
        n_flagged += scores.n_outliers
        assert [each["n_flagged"] for each in scores.episodes] == ([n_flagged] if n_flagged else [])
    assert n_flagged >= 30 + 40


@pytest.mark.parametrize("size", [9, 100])
@pytest.mark.parametrize("last_of_a, last_of_b", [(1069, 1069), (1069, 1049), (1049, 1069)])
def test_sensors_that_freeze_together_count_each_row_once(rng, size, last_of_a, last_of_b):
    table = log(process(rng, 1075, 0.5))
    table.loc[1020:last_of_a, "a"] = 0.1
    table.loc[1020:last_of_b, "b"] = 0.1
    stream = fit(table[:1000], time="t", alpha=1e-6).stream()
    batches = [score(stream, table[start : start + size]) for start in range(1000, 1075, size)]
    (episode,) = [each for each in batches[-1].episodes if each["kind"] == "frozen"]
    assert [each["name"] for each in episode["features"]] == ["a", "b"]
    # A sensor that never repeated a value is flagged from the eighth equal one.
    assert (episode["first_row"], episode["last_row"], episode["n_flagged"]) == (20, 69, 43)
    assert np.concatenate([each.is_outlier for each in batches])[27:70].all()


def episodes_of(table, **options):
    return list(score(fit(table[:1000], time="t", **({"alpha": 1e-5} | options)), table[1000:]).episodes)


def test_a_stuck_sensor_is_one_episode_from_when_it_stuck(rng):
    table = log(process(rng, 1300, 0.9).round())
    table.loc[1100:1249, "b"] = 40
    (episode,) = episodes_of(table)
    assert [episode[key] for key in ("kind", "first_row", "last_row")] == ["frozen", 100, 249]
    assert episode["start"] == table.t[1100].isoformat()


def test_each_sensor_is_named_with_its_own_start(rng):
    table = log(process(rng, 1300, 0.3))
    table.loc[1100:1199, "c"] += 20
    table.loc[1150:1249, "a"] += 50
    (episode,) = episodes_of(table)
    assert [(each["name"], each["first_row"]) for each in episode["sensors"]] == [("c", 100), ("a", 150)]
    assert episode["reason"].startswith("a is") and episode["reason"].endswith("'c', 'a' took part")


def test_a_silent_sensor_is_an_episode_but_one_that_is_seldom_read_is_not(rng):
    table = log(process(rng, 1300, 0.5))
    table.loc[table.index % 12 > 0, "d"] = np.nan
    table.loc[1100:1199, "b"] = np.nan
    (episode,) = episodes_of(table)
    fields = [episode[key] for key in ("kind", "first_row", "last_row", "n_flagged", "reason")]
    assert fields == ["silent", 100, 199, 0, "b is silent"]


def test_most_false_alarms_are_marked_as_chance(rng):
    episodes = episodes_of(log(process(rng, 21_000, 0.5)), alpha=0.002)
    assert len(episodes) > 3 and np.mean([each["chance"] for each in episodes]) > 0.6


def test_a_chance_flag_does_not_move_the_start_of_a_fault(rng):
    table = log(process(rng, 6000, 0.5))
    fluke = next(each for each in episodes_of(table, alpha=0.005) if each["chance"])
    start = fluke["last_row"] + 10
    table.loc[1000 + start : 1040 + start, "a"] += 30
    earlier, fault = [
        each for each in episodes_of(table, alpha=0.005) if fluke["first_row"] <= each["first_row"] <= start
    ]
    assert earlier == fluke and (fault["first_row"], fault["chance"]) == (start, False)


def troubled(rng):
    """A log with a meter, in whose last 500 rows all kinds of trouble overlap."""
    table = log(np.c_[process(rng, 1500, 0.6, 2), process(rng, 1500, 1, 1), rng.poisson(9, 1500).cumsum()])
    for _ in range(12):
        rows = slice(first := rng.integers(1000, 1480), first + rng.choice([0, 3, 12, 60]))
        column = rng.choice(list("abcd"))
        own = table.loc[rows, column]
        table.loc[rows, column] = [own + 40, own + 3, own.iloc[0], 0, np.nan][rng.integers(5)]
    first = rng.integers(1000, 1400)
    table.loc[first : first + 50, list("abc")] = table[list("abc")].round(2)
    return table.drop(rng.integers(1000, 1500, 10))


@pytest.mark.parametrize("attempt", range(6))
def test_a_stream_has_the_scores_and_the_last_episodes_of_one_batch(rng, attempt):
    table = troubled(rng.spawn(6)[attempt])
    model, later = fit(table[:1000], time="t", alpha=0.01), table[1000:]
    state, start = None, 0
    while start < len(later):
        stop = start + rng.choice([1, 2, 9, 40])
        stream = model.stream(state)
        piece, whole = score(stream, later[start:stop]), score(model, later[:stop])
        assert piece.p_value == approx(whole.p_value[start:], nan_ok=True)
        assert outline(piece.episodes, start) == outline(whole.episodes, start)
        state, start = stream.state, stop


def outline(episodes, since):
    keys = "kind", "first_row", "last_row", "start", "n_flagged", "chance", "sensors", "open"
    return sorted(str([each[key] for key in keys]) for each in episodes if each["last_row"] >= since)


def test_a_gap_does_not_split_a_freeze(rng):
    table = log(process(rng, 1200, 0.5))
    table.loc[1050:1150, "a"] = 0.25
    table.loc[1060:1090, "a"] = np.nan
    stream = fit(table[:1000], time="t", alpha=1e-5).stream()
    last = [score(stream, table[start : start + 5]).episodes for start in range(1000, 1155, 5)][-1]
    assert outline(last, 150) == outline(episodes_of(table[:1155]), 150) != []
