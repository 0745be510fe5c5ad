"""Check that a row is judged in every direction, even those in which the training rows did not vary."""

import numpy as np
import pytest
from pytest import approx

from mahal.errors import TooFewRowsError, UnusableDataError
from tests.shortcuts import detect, fit, flags, known, notes, score

both_methods = pytest.mark.parametrize("method", ["mcd", "classical"])
NAN = np.nan


@pytest.mark.parametrize("method", ["mcd", "classical", "shrinkage"])
@pytest.mark.parametrize("constant", [0, 7.1, 1e9])
def test_a_constant_column_is_watched(rng, method, constant):
    model = fit(np.column_stack([rng.normal(size=(80, 2)), np.full(80, constant)]), method=method)
    assert model.population.density.gaussian.rank == 2 and notes(model)["constant_column"] == ("x3",)
    scores = score(model, [[0, 0, constant], [0, 0, np.float32(constant)], [0, 0, NAN], [0, 0, constant + 0.1]])
    assert scores.is_outlier.tolist() == [False, False, False, True]
    (cause, *_) = scores.explain(scores.outliers)[0]["features"]
    assert cause["name"] == "x3" and cause["expected"] == approx(constant)
    assert cause["contribution"] == approx(scores.distance_squared[3], rel=1e-3)


@both_methods
def test_a_total_is_watched_also_beside_gaps(rng, method):
    parts = rng.normal(size=(200, 3))
    model = fit(np.column_stack([parts, parts[:, :2].sum(axis=1)]), method=method)
    assert notes(model)["exact_relation"] == ("x1", "x2", "x4")
    rows = [[1, 1, 0, 2], [NAN, 1, 0, 2], [1, 1, 0, 2.000001], [1, 1, 0, 2.01], [1, 1, NAN, 2.01], [NAN, NAN, 0, 2]]
    scores = score(model, rows)
    assert scores.is_outlier.tolist() == [False, False, False, True, True, False]
    assert scores.p_value[1] == approx(scores.p_value[0])


def test_a_few_wrong_totals_are_flagged_and_do_not_loosen_the_relation(rng):
    parts = rng.normal(size=(300, 2))
    rows = np.column_stack([parts, parts.sum(axis=1)])
    rows[:5, 2] += np.geomspace(0.01, 100, 5)
    scores = detect(rows)
    assert scores.is_outlier[:5].all() and scores.is_outlier[5:].mean() < 0.06
    assert flags(scores.model, [[1, 1, 2], [1, 1, 2.01]]) == [False, True]


@both_methods
@pytest.mark.parametrize("spread", [1, 10, 30, 100, 1000])
def test_a_total_rounded_apart_from_its_parts_is_no_alarm(rng, method, spread):
    parts = rng.normal(50, spread, size=(1000, 2))
    scores = detect(np.column_stack([parts, parts.sum(axis=1)]).round(2), method=method)
    assert scores.is_outlier.mean() < 0.06
    assert flags(scores.model, [[50, 50, 100.01], [50, 50, 101]]) == [False, True]


@both_methods
def test_one_hot_columns(rng, method):
    model = fit(
        np.column_stack([rng.normal(size=300), np.eye(3)[rng.choice(3, 300, p=[0.6, 0.2, 0.2])]]), method=method
    )
    assert model.population.density.gaussian.rank == 3
    assert flags(model, [[0, 1, 0, 0], [0, 0, 0, 1], [0, 1, 1, 0], [0, 0, 0, 0]]) == [False, False, True, True]


@pytest.mark.parametrize("shift", [0, 30])
@pytest.mark.parametrize("share", [0.2, 0.35, 0.5])
def test_a_flag_is_neither_ignored_nor_an_alarm(rng, share, shift):
    on = np.arange(400) < 400 * share
    rows = np.column_stack([rng.normal(size=(400, 2)) + shift * on[:, None], on])
    rows[-1, 2] = 1e5
    scores = detect(rows)
    assert {"tied_values", "modes"} & notes(scores).keys() and scores.is_outlier[on].mean() < 0.25
    assert flags(scores.model, [[0, 0, 0], [shift, shift, 1], [0, 0, 20], [9, -9, 0]]) == [False, False, True, True]


def test_a_far_cluster_is_found_beside_a_flag_and_among_counts(rng):
    for rows in np.column_stack([rng.normal(size=(300, 2)), rng.random(300) < 0.3]), rng.poisson(1, (300, 3)) * 1.0:
        rows[:75, :2] += 15
        assert detect(rows).is_outlier[:75].all()


def test_idle_zeros(rng):
    rows = np.zeros((100, 2))
    rows[:20] = rng.normal(5, 1, (20, 2))
    assert flags(fit(rows), [[0, 0], [5, 5], [50, -50]]) == [False, False, True]


@both_methods
@pytest.mark.parametrize("fill", [1e30, -1e308, np.inf])
def test_fill_values_are_flagged_and_spoil_nothing(rng, method, fill):
    rows = rng.normal(size=(200, 3))
    scores = detect(np.vstack([rows, [fill] * 3, [0, fill, 0]]), method=method)
    assert scores.distance_squared[:200] == approx(detect(rows, method=method).distance_squared)
    assert scores.is_outlier[200:].all() and np.isfinite(scores.distance_squared).all()


@pytest.mark.parametrize("fill", [-9999, 1e6])
def test_the_default_withstands_many_moderate_fill_values(rng, fill):
    rows = rng.normal(size=(400, 4))
    rows[rng.random(rows.shape) < 0.1] = fill
    scores, filled = detect(rows, missing="none"), (rows == fill).any(axis=1)
    assert scores.is_outlier[filled].all() and np.diag(scores.model.covariance) == approx([1] * 4, abs=0.4)


def test_rows_with_gaps_stay_out_of_the_fit_and_are_still_scored(rng):
    scores = detect(np.vstack([rng.normal(size=(50, 2)), [NAN, 9], [NAN, NAN]]), method="mcd")
    assert scores.model.n_rows == 50 and scores.to_document()["is_outlier"].tolist()[50:] == [True, None]
    assert {"incomplete_rows", "missing_cells", "empty_rows"} <= set(notes(scores))


def test_a_huge_cell_is_explained_by_the_others():
    scores = score(known([0, 0], [[1, 0.5], [0.5, 1]]), [[np.inf, 2]])
    (cause, _) = scores.explain(scores.outliers)[0]["features"]
    assert (cause["name"], cause["expected"]) == ("x1", approx(1))


def test_refusals_say_what_is_needed(rng):
    with pytest.raises(UnusableDataError, match="Nothing varies"):
        fit([[4, 2]] * 30)
    with pytest.raises(TooFewRowsError, match=r"at least 102 complete rows.*method=shrinkage"):
        fit(rng.normal(size=(40, 100)), method="classical")
    with pytest.raises(UnusableDataError, match="Change its unit"):
        fit(rng.normal(size=(40, 2)) * 1e200)


@pytest.mark.parametrize("share", [0.2, 0.3, 0.6])
def test_an_idle_zero_in_one_column_is_ordinary_but_a_fill_value_is_not(rng, share):
    rows, count = rng.normal(50, 5, size=(500, 3)), int(500 * share)
    rows[:count, 0] = 0
    assert detect(rows).is_outlier[:count].mean() < 0.15
    rows[:count, 0] = 1e30
    assert detect(rows).is_outlier[:count].all()


def test_a_few_spikes_do_not_blind_a_constant_column(rng):
    rows = np.column_stack([rng.normal(size=(500, 2)), np.arange(500) < 3]) * [1, 1, 1e6]
    assert flags(fit(rows), [[0, 0, 0], [0, 0, 1e3]]) == [False, True]


@pytest.mark.parametrize("method", ["mcd", "classical", "shrinkage"])
def test_rows_saved_with_fewer_digits_keep_a_relation(rng, method):
    parts = rng.normal(1e4, 10, size=(300, 3))
    rows = np.column_stack([parts, parts.sum(axis=1)])
    model = fit(rows, method=method)
    for saved in rows.round(2), rows.astype(np.float32):
        assert score(model, saved).distance_squared == approx(score(model, rows).distance_squared, abs=0.02)
    assert score(model, (rows + np.array([0, 0, 0, 0.07])).round(2)).is_outlier.all()


@pytest.mark.parametrize("digits", [1, 3, 4, 5])
def test_rounded_shares_are_no_cluster(rng, digits):
    scores = detect((100 * rng.dirichlet([20, 30, 25, 25], 500)).round(digits))
    assert "separate_cluster" not in notes(scores) and scores.is_outlier.mean() < 0.06


def test_duplicates_are_explained_together_and_alone(rng):
    a, b = rng.normal(size=(2, 500))
    scores = score(fit(np.column_stack([a, b, a]), method="classical"), [[50, 1, 50], [50, 1, NAN]])
    for explained in scores.explain(scores.outliers):
        first = explained["features"][0]
        assert first["name"] != "x2" and first["expected"] == approx(0, abs=0.3)
        assert first["contribution"] == approx(scores.distance_squared[explained["row"]], rel=0.01)


def test_shrinkage_sees_one_wild_cell_and_is_calm_on_counts(rng):
    rows = rng.normal(size=(30, 100))
    rows[0, 0] = 1e4
    assert detect(rows, method="shrinkage").p_value[0] < 1e-9
    # A third of these rows hold a count, and on average 9% are flagged.
    assert np.mean([detect(rng.poisson(0.1, (500, 4)), method="shrinkage").is_outlier for _ in range(20)]) < 0.11


def test_a_subnormal_constant_is_a_constant(rng):
    model = fit(np.column_stack([rng.normal(size=50), np.full(50, 5e-324)]))
    assert flags(model, [[0, 5e-324], [0, 1]]) == [False, True]
