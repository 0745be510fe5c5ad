"""An episode that is merged from several counts each of its flagged rows once."""

import numpy as np
import pytest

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
