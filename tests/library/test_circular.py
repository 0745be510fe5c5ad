"""Angles and times of day, whose ends meet."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import InvalidOptionError
from tests.shortcuts import drift, fit, flags, reopened, score, update


def headings(rng, n, centre=0):
    return pd.DataFrame({"heading": rng.normal(centre, 15, n) % 360, "speed": rng.normal(size=n)})


@pytest.mark.parametrize("method", [None, "classical", "student"])
def test_359_degrees_lie_next_to_1(rng, method):
    model = reopened(fit(headings(rng, 1000), circular="heading:360", method=method))
    scores = score(model, [[359, 0], [-1, 0], [719, 0], [0.001, 0], [180, 0], [np.nan, 0], [np.inf, 0]])
    assert scores.outliers.tolist() == [4, 6] and scores.distance[:3] == approx(scores.distance[0])


def test_turning_the_circle_changes_no_distance(rng):
    frame = headings(rng, 500)
    turned = frame.assign(heading=(frame.heading + 170) % 360)
    plain = score(fit(turned, method="classical"), turned)
    assert score(fit(frame, method="classical", circular="heading:360"), frame).distance == approx(plain.distance)


@pytest.mark.parametrize("low, expected", [(0, 340), (-180, -20)])
def test_an_expected_angle_is_written_as_the_table_writes_them(rng, low, expected):
    frame = headings(rng, 1000, -20)
    model = fit(frame.assign(heading=(frame.heading - low) % 360 + low), circular="heading:360")
    assert score(model, [[100, 0]], explain=True).explanations[0]["features"][0]["expected"] == approx(expected, abs=4)


def test_updates_and_drift_tests_see_the_circle(rng):
    model = update(fit(headings(rng, 1000), circular="heading:360"), headings(rng, 1000))
    assert flags(model, [[355, 0], [90, 0]]) == [False, True]
    assert drift(model, headings(rng, 300)).p_value > 0.001 and drift(model, headings(rng, 300, 10)).drifted


@pytest.mark.parametrize("pooled", [False, True])
def test_groups_may_head_their_own_ways(rng, pooled):
    frame = pd.concat([headings(rng, 400).assign(ship="a"), headings(rng, 400, 90).assign(ship="b")])
    model = reopened(fit(frame, circular="heading:360", group_by="ship", pooled=pooled))
    assert flags(model, {"heading": [358, 358], "speed": [0, 0], "ship": ["a", "b"]}) == [False, True]


@pytest.mark.parametrize("circular", ["heading", "heading:0", "heading:nan", ":360", "course:360"])
def test_a_circle_needs_a_feature_and_a_period(rng, circular):
    with pytest.raises(InvalidOptionError, match="circular"):
        mahal.fit(headings(rng, 50), circular=circular)
