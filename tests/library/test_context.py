"""Context says what to expect of the features, in level and in spread, and is never blamed."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.errors import InvalidModelError, InvalidOptionError, UnusableDataError
from tests.library.real import turbine
from tests.shortcuts import detect, drift, fit, notes, reopened, score, update


def readings(rng, n):
    return turbine(rng, n).drop(columns="t")


def curve(wind):
    return 3000 / (1 + np.exp(8 - wind))


def test_a_row_is_judged_against_the_curve_and_only_the_feature_is_blamed(rng):
    model = reopened(fit(readings(rng, 4000), context="wind"))
    scores = score(model, [{"wind": 13, "power": 2980}, {"wind": 6, "power": 358}, {"wind": 8, "power": 750}])
    (cause,) = scores.explain([2])[0]["features"]
    assert (model.features, model.context, scores.outliers.tolist()) == (("power",), ("wind",), [2])
    assert (cause["name"], cause["expected"]) == ("power", approx(curve(8), rel=0.03))


def test_the_spread_follows_the_context_too(rng):
    later = readings(rng, 8000)
    flagged = score(fit(readings(rng, 4000), context="wind", alpha=0.01), later).is_outlier
    assert 0.003 < flagged.mean() < 0.025 and flagged[later.wind > 10].mean() < 0.04


def test_labels_are_context_too(rng):
    product = rng.choice(["small", "large"], 600)
    table = pd.DataFrame({"product": product, "weight": np.where(product == "small", 10, 50) + rng.normal(size=600)})
    model = reopened(fit(table, context="product"))
    scores = score(model, pd.DataFrame({"product": ["small", "large", "huge"], "weight": 50}))
    assert scores.outliers.tolist() == [0] and not model.categories
    assert notes(scores)["unfamiliar_context"] == ("product",)


def test_detect_finds_the_rows_off_the_curve(rng):
    table = readings(rng, 3000)
    faulty = table.index[table.wind > 7][::30]
    table.loc[faulty, "power"] /= 2
    flagged = detect(table, context="wind").is_outlier
    assert flagged[faulty].all() and np.delete(flagged, faulty).mean() < 0.04


@pytest.mark.parametrize("wind, is_noted", [(None, False), (60, True), (1e300, True)])
def test_context_that_is_missing_or_far_flags_no_ordinary_value(rng, wind, is_noted):
    scores = score(fit(readings(rng, 2000), context="wind"), [{"wind": wind, "power": 2900}])
    assert scores.is_scored.all() and not scores.n_outliers and ("unfamiliar_context" in notes(scores)) == is_noted


def test_each_group_has_its_own_curve(rng):
    one, two = readings(rng, 1500).assign(site="one"), readings(rng, 1500).assign(site="two")
    model = reopened(fit(pd.concat([one, two.assign(power=two.power / 2)]), context="wind", group_by="site"))
    assert score(model, pd.DataFrame({"site": ["one", "two"], "wind": 8, "power": 750})).outliers.tolist() == [0]


@pytest.mark.parametrize("options", [{"method": "classical"}, {"time": "t"}])
def test_other_context_is_no_drift_and_outlasts_an_update(rng, options):
    table = turbine(rng, 5000)
    model = fit(table[:4000], context="wind", features="power", **options)
    windy = table[4000:].query("wind > 8")[:80]
    assert not drift(model, windy, alpha=1e-6).drifted and drift(model, windy.assign(power=windy.power * 0.9)).drifted
    assert score(reopened(update(model, windy)), windy.assign(power=windy.power / 2)).is_outlier.all()


def test_in_a_series_a_gust_is_no_fault_and_a_trip_is_the_powers(rng):
    table = turbine(rng, 5000)
    later = table[4000:].reset_index(drop=True)
    later.loc[300:309, "wind"] = [4, 12] * 5
    later.loc[300:309, "power"] = curve(later.wind[300:310])
    later.loc[600:620, ["wind", "power"]] = rng.normal([11, 5], 0.1, (21, 2))
    model = reopened(fit(table[:4000], time="t", context="wind"))
    scores = score(model, later)
    trip = max(scores.episodes, key=lambda each: each["peak_distance"])
    assert not scores.is_outlier[300:310].any() and (trip["first_row"], trip["last_row"]) == (600, 620)
    assert (trip["features"][0]["name"], trip["features"][0]["expected"]) == ("power", approx(curve(11), rel=0.05))
    stream = model.stream()
    pieces = [score(stream, later[start:stop]).p_value for start, stop in [(0, 605), (605, 606), (606, 1000)]]
    assert np.concatenate(pieces) == approx(scores.p_value)


def test_refusals(rng):
    table = readings(rng, 300)
    model = fit(table, context="wind")
    with pytest.raises(UnusableDataError, match="no column 'wind'"):
        score(model, table[["power"]])
    with pytest.raises(InvalidOptionError, match="another role"):
        fit(table, context="wind", features="wind,power")
    with pytest.raises(UnusableDataError, match="its own context"):
        mahal.distances(table, model=model)
    with pytest.raises(InvalidModelError, match="a term for each column"):
        mahal.load(json.loads(model.to_json()) | {"context": ["wind", "rain"]})


def test_a_sparse_column_of_context_spoils_no_other(rng):
    table = readings(rng, 4000).assign(rain=np.where(np.arange(4000) % 200, np.nan, rng.random(4000)))
    scores = score(fit(table, context="wind,rain"), [{"wind": 8, "rain": None, "power": 750}])
    assert scores.n_outliers == 1 and notes(scores)["missing_context"] == ("rain",)
    assert notes(fit(table.assign(rain=np.nan), context="wind,rain"))["unused_context"] == ("rain",)


def test_a_long_gap_in_a_series_context_is_no_episode(rng):
    table = turbine(rng, 5000)
    table.loc[4300:4699, "wind"] = np.nan
    assert not score(fit(table[:4000], time="t", context="wind"), table[4000:]).is_outlier[320:700].any()
