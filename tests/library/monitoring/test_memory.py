"""Check the drift tests and notes for rows that come from an autocorrelated process."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from mahal import detect, fit, load
from mahal.errors import InvalidModelError

pytestmark = pytest.mark.filterwarnings("ignore::mahal.notes.NoteWarning")


def process(rng, n, memories):
    """Simulate an autocorrelated process, whose columns have unit variance before they are mixed."""
    columns = [lfilter([(1 - each**2) ** 0.5], [1, -each], rng.normal(size=n + 300))[300:] for each in memories]
    return np.column_stack(columns) @ (np.eye(len(memories)) + 0.2)


def cycle(rng, n, period):
    return 0.6 * rng.normal(size=(n, 4)) + np.sin(2 * np.pi * np.arange(n)[:, None] / period + np.arange(4))


def share_drifted(model, rows, length):
    return np.mean([model.drift(batch, alpha=0.05).drifted for batch in np.split(rows, len(rows) // length)[:8]])


def codes(result):
    return [note.code for note in result.notes]


PROCESSES = {
    "short": lambda rng, n: process(rng, n, [0.5] * 4),
    "long": lambda rng, n: process(rng, n, [0.98] * 4),
    "mixed": lambda rng, n: process(rng, n, [0, 0.5, 0.9, 0.98]),
    "fast cycle": lambda rng, n: cycle(rng, n, 24),
    "slow cycle": lambda rng, n: cycle(rng, n, 144),
}


@pytest.mark.parametrize("kind", PROCESSES)
def test_unchanged_batches_of_any_length_seldom_drift(rng, kind):
    shares = []
    for _ in range(6):
        rows = PROCESSES[kind](rng, 9000)
        model = fit(rows[:1000], method="classical")
        shares.append([share_drifted(model, rows[1000:], length) for length in (5, 50, 2000)])
    assert np.mean(shares) < 0.1 and np.mean(shares, axis=0).max() < 0.2


@pytest.mark.parametrize("method", [None, "classical", "mcd", "student"])
def test_changes_are_still_found_after_a_reload_and_an_update(rng, method):
    rows = process(rng, 5600, [0.5, 0.9, 0.9, 0.9])
    model, later = load(fit(rows[:2000], method=method).to_json()).update(rows[2000:2400]), rows[2400:]
    assert share_drifted(model, later, 400) <= 0.25
    for changed in later + np.array([1, 0, 0, 0]), later * 2, later / 3:
        assert share_drifted(model, changed, 400) > 0.8


def test_a_gross_fault_is_found_in_a_process_that_never_settles(rng):
    rows = process(rng, 900, [0.98] * 4)
    for fault in 30, np.inf:
        assert share_drifted(fit(rows[:500], method="classical"), rows[500:] + np.array([fault, 0, 0, 0]), 50) == 1


def test_outliers_that_come_in_runs_count_as_few(rng):
    rows = process(rng, 4200, [0.5] * 4)
    rows[np.arange(4200) % 500 < 10, 0] += 30
    model = fit(rows[:4000], method="mcd")
    assert model.drift(rows[4000:4100]).tests["outliers"] > 0.05
    assert fit(rng.permutation(rows[:4000]), method="mcd").drift(rows[4000:4100]).tests["outliers"] < 0.001


def test_each_group_has_its_own_memory(rng):
    rows = np.stack([process(rng, 600, [0.9] * 3), rng.normal(size=(600, 3))], axis=1).reshape(-1, 3)
    frame = pd.DataFrame(rows, columns=list("abc")).assign(site=["slow", "fast"] * 600)
    model = load(fit(frame, group_by="site").to_json())
    assert {each["group"]: "memory" in each for each in model.to_document()["groups"]} == {"slow": True, "fast": False}
    assert sum(model.drift(frame[start : start + 120]).drifted for start in range(0, 1200, 120)) <= 1


def test_a_long_baseline_with_gaps_and_constants_is_measured_in_pieces(rng):
    rows = np.c_[process(rng, 31_000, [0.9] * 4), np.ones((31_000, 12))]
    rows[::7, 1] = np.nan
    model = fit(rows[:30_000], method="classical", incomplete="use")
    assert model.to_document()["memory"].n_rows == 25_000 and share_drifted(model, rows[30_000:], 100) <= 0.25


def test_a_process_suggests_the_time_option(rng):
    rows = process(rng, 300, [0.9] * 3)
    for result in fit(rows), detect(rows, method="classical"), fit(rows, method="shrinkage"):
        (note,) = [each for each in result.notes if each.code == "autocorrelated"]
        assert "time=" in note.message and "series=true" in note.message


@pytest.mark.filterwarnings("error")
def test_the_suggestion_is_no_warning(rng):
    assert codes(fit(process(rng, 300, [0.8] * 3), method="classical")) == ["autocorrelated"]


@pytest.mark.parametrize("n", [150, 6000])
def test_sorted_and_shuffled_rows_have_no_memory(rng, n):
    alike = rng.normal(size=(n, 1)) + 0.1 * rng.normal(size=(n, 4))
    classes = np.repeat(np.arange(5), n // 5)
    by_class = np.c_[classes, rng.normal(size=(n, 4)) + 4 * rng.normal(size=(5, 4))[classes]]
    by_two = by_class[np.lexsort((by_class[:, 1], classes))]
    by_column = alike[alike[:, 0].argsort()]
    for rows in by_column, by_column[:, 1:], by_class, by_class[:, 1:], by_two, rng.permutation(cycle(rng, n, 24)):
        model = fit(rows, method="classical")
        assert "memory" not in model.to_document() and "autocorrelated" not in codes(model)


def test_a_memory_of_the_wrong_shape_is_refused(rng):
    document = json.loads(fit(process(rng, 300, [0.9] * 3)).to_json())
    document["memory"]["levels"].pop()
    with pytest.raises(InvalidModelError, match="memory"):
        load(json.dumps(document).encode())
