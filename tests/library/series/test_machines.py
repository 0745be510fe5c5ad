"""Machines and tags that share a log are kept apart, and the states of one machine are not."""

import numpy as np
import pandas as pd
import pytest

from tests.library.real import log, process
from tests.shortcuts import detect, fit, notes


def tags(rng, names, levels, jitter=0):
    parts = [
        log(level + process(rng, 400, 0.8, 1), 300).assign(tag=name) for name, level in zip(names, levels, strict=True)
    ]
    table = pd.concat(parts, ignore_index=True)
    return table.assign(t=table.t + pd.to_timedelta(rng.uniform(0, jitter, len(table)), "s"))


@pytest.mark.parametrize("jitter", [0, 200])
def test_tags_are_found(rng, jitter):
    table = tags(rng, ["heat", "damp", "wind"], [20, 60, 40], jitter).assign(shift=rng.choice(["early", "late"], 1200))
    table.loc[100, "a"] = 45
    scores = detect(table, time="t")
    assert scores.model.group_by == "tag" and scores.is_outlier[100] and notes(scores)["machines_found"] == ("tag",)
    assert fit(table, time="t", exclude="tag").group_by is None


@pytest.mark.parametrize("names", [["one", "two"], [101, 102]])
def test_like_machines_are_told_apart_by_their_shared_times(rng, names):
    assert fit(tags(rng, names, [20, 20]), time="t").group_by == "tag"


def test_a_state_a_random_label_and_a_weekday_are_no_machines(rng):
    table = log(process(rng, 1400, 0.5, 2), 86_400)
    is_running = np.arange(1400) // 50 % 2
    table["a"] += 30 * is_running + 100 * table.t.dt.day_of_week
    table = table.assign(state=np.where(is_running, "on", "off"), who=rng.choice(["x", "y"], 1400))
    assert fit(table.assign(day=table.t.dt.day_name()), time="t").group_by is None


def test_a_state_that_switches_fast_and_an_hour_are_no_machines(rng):
    is_on = np.arange(2400) % 5 < 2
    table = log(process(rng, 2400, 0, 2) + 20 * is_on[:, None], 3600)
    assert fit(table.assign(status=np.where(is_on, "on", "off")), time="t").group_by is None
    assert fit(table.assign(hour=table.t.dt.hour, t=table.t.dt.floor("D")), time="t").group_by is None


def test_a_slow_tag_and_two_columns_of_labels_are_found(rng):
    fast, slow = log(20 + process(rng, 2000, 0.8, 1), 60), log(50 + process(rng, 200, 0.8, 1), 600)
    assert fit(pd.concat([fast.assign(tag="heat"), slow.assign(tag="damp")]), time="t").group_by == "tag"
    sites = [tags(rng, ["heat", "damp"], [20, 60]).assign(site=site) for site in ("north", "south")]
    assert fit(pd.concat(sites), time="t").group_by == "tag,site"
