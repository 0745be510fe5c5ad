"""Rare values, coarse readings, and reasons that a person accepts."""

import numpy as np
import pytest
from pytest import approx

import mahal
from mahal.errors import UnusableDataError
from tests.library import real
from tests.shortcuts import detect, drift, fit, notes, reopened, score, update

methods = pytest.mark.parametrize("method", ["auto", "mcd"])


def with_fee(rng, n, k):
    return np.column_stack([real.bell(rng, n, 3), np.r_[rng.uniform(10, 40, k), np.zeros(n - k)]])


@methods
@pytest.mark.parametrize("k", [1, 5, 50])
def test_a_rare_value_is_as_surprising_as_it_was_rare(rng, method, k):
    rows = with_fee(rng, 1000, k)
    model = reopened(fit(rows, method=method))
    usual, ordinary, wild = score(model, [[0, 0, 0, fee] for fee in (0, rows[0, 3], 5000)]).p_value
    assert usual > 0.9 and ordinary == approx((k + 1) / 1001, rel=0.01) and wild < 1e-8


@methods
def test_a_typo_outranks_rare_values_in_any_unit(rng, method):
    rows = with_fee(rng, 1000, 5)
    rows[100, 0] += 100
    distances = detect(rows, method=method).distance
    assert distances.argmax() == 100 and distances[:5].max() < 6
    assert detect(rows * [1, 1, 1, 1e6], method=method).distance == approx(distances)


def test_a_typo_among_the_rare_values_is_wild(rng):
    rows = with_fee(rng, 1000, 20)
    rows[0, 3] = 2500
    scores = detect(rows, explain=True)
    assert scores.distance.argmax() == 0 and scores.explanations[0]["causes"] == ["x4"]


@methods
@pytest.mark.parametrize("draw", [real.bell, real.lognormal])
@pytest.mark.parametrize("typo_at", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_a_rare_fee_in_a_total_does_not_bury_a_typo(seed, method, draw, typo_at):
    rng = np.random.default_rng(seed)
    amounts, fees = draw(rng, 1000, 3) * 10 + 100, with_fee(rng, 1000, 40)[:, 3]
    rows = np.column_stack([amounts, fees, amounts[:, 0] + fees])
    rows[500, typo_at] += 1e4
    distances = detect(rows, method=method).distance
    assert distances.argmax() == 500 and np.median(distances[:40]) < 10


def test_a_rare_value_a_little_larger_than_those_seen_is_ordinary(rng):
    assert score(fit(with_fee(rng, 1000, 50)), [[0, 0, 0, 48]]).p_value > 0.025


def test_gaps_make_a_rare_value_no_more_surprising(rng):
    rows = [[0, 0, 0, 25], [np.nan, 0, 0, 25], [np.nan, np.nan, 0, 25]]
    assert score(fit(with_fee(rng, 1000, 70)), rows).p_value == approx([0.071] * 3, rel=0.01)


def test_rare_values_count_in_distances_between_rows(rng):
    model = fit(with_fee(rng, 1000, 40))
    near, far = np.asarray(mahal.distances([[0, 0, 0, fee] for fee in (0, 30, 3000)], model=model))[0, 1:]
    assert 1 < near < 4 and far == approx(100 * near)


def test_updates_count_rare_values(rng):
    model = update(fit(with_fee(rng, 1000, 5)), with_fee(rng, 1000, 75))
    assert score(model, [[0, 0, 0, 20]]).p_value == approx([0.04], rel=0.1)


def test_a_rare_value_that_becomes_common_is_drift(rng):
    model = fit(with_fee(rng, 1000, 10))
    assert np.mean([drift(model, with_fee(rng, 200, 2)).drifted for _ in range(20)]) <= 0.15
    result = drift(model, with_fee(rng, 200, 40))
    assert result.drifted and result.features[0]["name"] == "x4"


def test_many_rare_flags_together_are_not_rare(rng):
    rows = np.column_stack([real.bell(rng, 2000, 3), rng.random((2000, 20)) < 0.06])
    rows[0, 3:13] = 1
    assert detect(rows, alpha=0.01).is_outlier[0]


def test_a_rare_flag_that_moves_the_other_columns_explains_them(rng):
    is_on = rng.random(1000) < 0.05
    model = fit(np.column_stack([rng.normal(size=(1000, 2)) + 15 * is_on[:, None], is_on]), method="mcd")
    on, contradicted = score(model, [[15, 15, 1], [0, 0, 1]]).distance
    assert "rare_values" not in notes(model) and on < 6 < contradicted


@methods
@pytest.mark.parametrize("p, noise", [(4, 0.3), (4, 0.4), (6, 0.3)])
def test_whole_numbers_that_agree_by_chance_are_no_relation(rng, method, p, noise):
    for _ in range(8):
        rows = np.round(rng.normal(20, 5, (300, 1)) + rng.normal(0, noise, (300, p)))
        rows[0, 0] += 6
        scores = detect(rows, method=method)
        assert scores.is_outlier[0] and scores.n_outliers < 22 and scores.distance[1:].max() < 10


def test_a_total_of_whole_numbers_is_still_a_relation(rng):
    parts = rng.integers(10, 60, (300, 3)).astype(float)
    rows = np.column_stack([parts, parts.sum(axis=1)])
    rows[:6, 3] += 1
    assert detect(rows).is_outlier[:6].all()


@methods
def test_a_surge_in_everything_names_the_usual_values(rng, method):
    model = fit(rng.normal(size=(500, 1)) + rng.normal(50, 0.3, (500, 3)), method=method)
    surge, typo = score(model, [[58, 58, 58], [50, 58, 50]], explain=True).explanations
    assert surge["joint"] and surge["reason"].count("is 58, usually") == 3
    assert not typo["joint"] and typo["reason"].startswith("x2 is 58, expected")


def test_no_reason_expects_a_value_that_is_far_out_itself(rng):
    model = fit(rng.normal(size=(500, 1)) + rng.normal(50, 0.05, (500, 2)))
    assert "expected" not in score(model, [[70, 58]], explain=True).explanations.reason(0)


@methods
def test_no_reason_suggests_a_negative_depth(method):
    scores = detect(real.public("datasets/quakes"), method=method, explain=True)
    depths = scores.explanations.expected[:, scores.features.index("depth")]
    assert len(depths) > 10 and depths.min() >= 0


def test_a_column_of_text_is_no_feature(rng):
    with pytest.raises(UnusableDataError, match="holds no numbers"):
        detect({"site": ["north", "south"] * 10, "flow": rng.normal(size=20)}, features="site,flow")


@pytest.mark.parametrize("method", [None, "classical", "pca"])
@pytest.mark.parametrize("offsets", [1e15, [1e15, 0, 0]])
def test_a_logarithm_does_not_round_away_a_column_with_a_large_offset(rng, method, offsets):
    rows = rng.normal(1000, 100, (200, 3)) + offsets
    model = reopened(fit(rows, transform="log", method=method))
    new = np.median(rows, axis=0) + np.array([[50, 0, 0], [2000, 0, 0]])
    assert score(model, new).is_outlier.tolist() == [False, True]
