"""With no options, about alpha of the rows are flagged, whatever their shape."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import mahal
from mahal.densities.gaussian.far_clusters import first_past_gap
from tests.library import real
from tests.shortcuts import detect, drift, fit, notes, reopened, robustbase, score, update, whiten

shapes = pytest.mark.parametrize("draw", [real.lognormal, real.heavy, real.counts])


@shapes
@pytest.mark.parametrize("n, repeats, alpha", [(100, 40, 0.025), (1000, 8, 0.025), (8000, 10, 0.001)])
def test_clean_rows_of_any_shape_are_flagged_at_alpha(rng, draw, n, repeats, alpha):
    results = [detect(draw(rng, n), alpha=alpha) for _ in range(repeats)]
    own = np.mean([each.is_outlier.mean() for each in results])
    new = np.mean([score(each.model, draw(rng, n + 500)).is_outlier.mean() for each in results])
    assert 0.5 * alpha < own < 1.6 * alpha and 0.5 * alpha < new < (1.6 if n > 100 else 1.9) * alpha


@pytest.mark.parametrize("n, share", [(40, 0.1), (300, 0), (300, 0.38), (5000, 0.1)])
def test_bell_shaped_rows_get_the_mcd_number_for_number(rng, n, share):
    same = 0
    for _ in range(10):
        rows = real.bell(rng, n, 4) + 20
        rows[: int(share * n)] += 15
        same += np.array_equal(detect(rows).p_value, detect(rows, method="mcd").p_value)
    assert same >= 9


@pytest.mark.parametrize("name", ["hbk", "bushfire"])
def test_the_classic_outliers_are_still_found(name):
    assert detect(robustbase(name)).outliers.tolist() == detect(robustbase(name), method="mcd").outliers.tolist()


def test_a_near_cluster_is_found_beside_a_gaussian_majority_with_a_flag(rng):
    rows = np.column_stack([rng.normal(size=(400, 3)), rng.random(400) < 0.4])
    rows[:120, 0] += 9
    assert detect(rows).is_outlier[:120].all()


def test_a_small_far_cluster_is_found_beside_a_flat_majority(rng):
    rows = rng.random((2000, 3))
    rows[:80] += 6
    assert detect(rows).is_outlier[:80].all()


def test_a_far_cluster_is_found_among_codes(rng):
    rows = np.column_stack([rng.normal(size=400), rng.integers(3, size=(400, 2))])
    rows[:140, 0] += 13
    assert detect(rows).is_outlier[:140].all()


def test_a_third_of_the_rows_need_a_wide_gap_to_be_outliers():
    lengths = np.r_[np.linspace(1, 4, 65), np.linspace(10, 12, 35)]
    assert first_past_gap(lengths**2, 9) == np.inf and first_past_gap(lengths[:80] ** 2, 9) == 100


@pytest.mark.parametrize("name", ["stevedata/fakeTSCS", "causaldata/social_insure", "Stat2Data/Pines"])
def test_a_full_shell_or_a_skewed_column_is_no_bell(name):
    assert detect(real.numbers(name)).is_outlier.mean() < 0.05


@pytest.mark.parametrize("share_off", [0.1, 0.3])
def test_a_column_that_is_often_zero_is_judged_finely_when_it_is_not(rng, share_off):
    volts = np.where(rng.random(2000) < share_off, 0, rng.normal(230, 1, 2000))
    volts[:10] = 240
    assert detect(np.c_[volts, real.lognormal(rng, 2000, 2)]).is_outlier[:10].all()


def test_outliers_neither_call_for_a_transform_nor_stretch_the_tail(rng):
    heavy, skewed = real.heavy(rng, 500, 4) + 50, real.lognormal(rng, 5000)
    heavy[:8, 0] += rng.exponential(100, 8)
    skewed[:50, 0] *= np.exp(rng.uniform(3, 7, 50) * rng.choice([-1, 1], 50))
    assert "transformed" not in notes(fit(heavy)) and detect(skewed, alpha=0.005).is_outlier[:50].mean() > 0.9


def test_the_bulk_of_a_long_table_does_not_shape_its_tail():
    assert detect(real.numbers("ggplot2/diamonds"), method="student", transform="auto").is_outlier.mean() == approx(
        0.025, rel=0.3
    )


@pytest.mark.parametrize(
    "name",
    [
        "Stat2Data/Kershaw",  # Four kinds of pitch, each close to a bell.
        "openintro/evals",
        "wooldridge/injury",  # Each rare level of a flag makes a gap in the distances.
        "wooldridge/fertil2",
        "pscl/vote92",  # Hardly a column is a measurement.
        "mstate/ebmt1",  # Two columns are equal in three rows of four.
        "MASS/Boston",
        "datasets/quakes",
    ],
)
def test_real_tables_are_not_flagged_wholesale(name):
    assert 0.005 < detect(real.numbers(name)).is_outlier.mean() < 0.07


def test_a_batch_in_the_wrong_unit_is_set_apart(rng):
    rows = real.lognormal(rng, 600)
    rows[:90, 0] *= 1000
    scores = detect(rows)
    assert scores.is_outlier[:90].all() and scores.is_outlier[90:].mean() < 0.06 and "separate_cluster" in notes(scores)


def test_strewn_fill_values_and_a_swapped_pair_are_set_apart(rng):
    filled, swapped = real.heavy(rng, 1000) * [1, 5, 25, 125, 600], power_law(rng, 1000)
    filled[np.arange(150), rng.integers(5, size=150)] = -100_000
    swapped[:150] = swapped[:150, ::-1]
    assert detect(filled).is_outlier[:150].all() and detect(swapped).is_outlier[:150].all()


@shapes
@pytest.mark.parametrize("n, gaps", [(300, 0), (300, 0.05), (12_000, 0)])
def test_no_unit_or_order_changes_the_answer(rng, draw, n, gaps):
    rows, order = real.with_gaps(rng, draw(rng, n), gaps), rng.permutation(n)
    other = detect(rows[order] * [1e-3, 1, 7, 1e4, 0.5])
    assert other.p_value == approx(detect(rows).p_value[order], rel=0.01, nan_ok=True)


def test_the_named_student_is_the_likeliest_t(rng):
    rows = real.heavy(rng, 800, 2)

    def loss(x):
        root = np.array([[x[2], 0], [x[3], x[4]]])
        return -stats.multivariate_t(x[:2], root @ root.T, df=4).logpdf(rows).sum()

    x, model = optimize.minimize(loss, [0, 0, 1, 0, 1]).x, fit(rows, method="student")
    root, widening = np.array([[x[2], 0], [x[3], x[4]]]), model.to_document()["student"]["widening"]
    assert model.mean == approx(x[:2], abs=0.01) and model.covariance / widening == approx(root @ root.T, rel=0.02)


def power_law(rng, n):
    size = np.exp(rng.normal(3, 1, n))
    return np.column_stack([size, 50 * size**2, 7 * size]) * np.exp(rng.normal(0, 0.05, (n, 3)))


def test_a_power_law_is_straightened_and_explained_in_its_own_units(rng):
    model = fit(power_law(rng, 1000))
    scores = score(model, [[60, 180_000, 420], [10, 50_000, 70]], explain=True)
    cause = scores.explanations[0]["features"][0]
    assert scores.outliers.tolist() == [1] and notes(model)["transformed"] == ("x1", "x2", "x3")
    assert (cause["name"], cause["value"], cause["expected"]) == ("x2", 50_000, approx(5000, rel=0.1))


def test_columns_that_are_not_skewed_are_left_as_they_are(rng):
    rows = np.column_stack([real.bell(rng, 400) + 30, np.exp(rng.normal(size=400)), rng.poisson(0.7, 400)])
    assert notes(fit(rows))["transformed"] == ("x6",)


def test_normality_is_that_of_the_rows_as_given(rng):
    assert fit(real.lognormal(rng, 500)).to_document()["diagnostics"]["normality_p_value"] < 1e-6


def test_values_outside_a_transform_get_finite_distances_that_grow(rng):
    model = fit(real.lognormal(rng, 1000, 3))
    distances = score(model, [[value, 1, 1] for value in (1, 0.1, 0.001, 0, -0.01, -1, -100, -1e12)]).distance
    assert np.isfinite(distances).all() and (np.diff(distances) > 0).all()


@shapes
def test_a_document_scores_and_whitens_as_its_model(rng, draw):
    model, rows = fit(draw(rng, 500)), draw(rng, 50)
    assert score(reopened(model), rows).p_value.tolist() == score(model, rows).p_value.tolist()
    assert (np.asarray(whiten(model, rows)) ** 2).sum(axis=1) == approx(score(model, rows).distance_squared)


@shapes
@pytest.mark.parametrize("half_life", [None, 1000])
def test_updates_keep_the_calibration(rng, draw, half_life):
    model = fit(draw(rng, 500))
    for _ in range(30):
        model = update(model, draw(rng, 200), half_life=half_life)
    assert 0.015 < score(model, draw(rng, 10_000)).is_outlier.mean() < 0.04


@shapes
def test_drift_is_seen_and_not_imagined(rng, draw):
    models = [fit(draw(rng, 1000)) for _ in range(10)]
    assert np.mean([drift(model, draw(rng, 200)).drifted for model in models for _ in range(10)]) < 0.1
    assert drift(models[0], draw(rng, 500) * [1, 3, 1, 1, 1]).drifted


@pytest.mark.parametrize("n", [16, 18, 20])
def test_a_wild_cell_is_found_in_a_small_table(rng, n):
    for _ in range(10):
        rows = real.bell(rng, n, 10)
        rows[3, 4] += 20 * rows[:, 4].std()
        assert detect(rows).is_outlier[3]


def test_a_model_of_few_rows_takes_more_one_at_a_time(rng):
    model = fit(real.bell(rng, 8, 10))
    for _ in range(200):
        model = update(model, real.bell(rng, 1, 10))
    assert model.method == "mcd" and 0.005 < score(model, real.bell(rng, 2000, 10)).is_outlier.mean() < 0.07


@pytest.mark.parametrize("share, shift", [(0.1, 12), (0.5, 1)])
def test_a_small_batch_or_a_slight_difference_is_no_mode(rng, share, shift):
    rows, is_other = rng.normal(size=(500, 2)), np.arange(500) < share * 500
    table = {"a": rows[:, 0] + shift * is_other, "b": rows[:, 1], "site": np.where(is_other, "x", "y").tolist()}
    assert "modes" not in notes(fit(table))


def three_sites(rng, n=900):
    frame = pd.DataFrame(real.bell(rng, n, 4), columns=list("wxyz")).assign(site=np.resize(list("abc"), n))
    frame.loc[frame.site == "c", "w"] += 15
    return frame


@pytest.mark.parametrize("size", [5, 20, 40])
def test_a_bad_batch_with_its_own_label_is_no_mode(rng, size):
    frame = three_sites(rng)
    frame.loc[: size - 1, "x"] += 50
    frame.loc[: size - 1, "site"] = "q"
    scores = detect(frame)
    assert "modes" in notes(scores) and scores.is_outlier[:size].all() and scores.is_outlier[size:].mean() < 0.05


def test_a_site_that_lacks_a_sensor_is_still_a_mode(rng):
    frame = three_sites(rng)
    frame.loc[frame.site == "c", "y"] = np.nan
    scores = detect(frame)
    assert scores.model.n_rows == 900 and scores.n_outliers < 45


def test_one_negative_cell_does_not_cancel_a_logarithm(rng):
    rows = real.lognormal(rng, 500, 3)
    rows[0, 0] = -9999
    scores = detect(rows, method="mcd", transform="log")
    assert scores.is_outlier[0] and scores.n_outliers < 25


@pytest.mark.parametrize("change", [{"df1": 0.5}, {"df1": 1e12}, {"df2": 1e-300}, {"counts": [1]}])
def test_an_impossible_fitted_cutoff_is_refused(rng, change):
    document = json.loads(fit(real.heavy(rng, 300)).to_json())
    document["laws"]["fitted"] |= change
    with pytest.raises(mahal.MahalError, match="fitted cutoff"):
        mahal.load(document)


@pytest.mark.parametrize("share, shift", [(0.1, 5), (0.2, 6)])
def test_a_near_cluster_among_gaussian_rows_is_not_taken_for_a_tail(rng, share, shift):
    found = []
    for _ in range(8):
        rows, count = rng.normal(size=(600, 4)), int(600 * share)
        rows[:count, 0] += shift
        found.append(detect(rows).is_outlier[:count].mean())
    assert np.mean(found) > 0.8


@pytest.mark.parametrize("p", [4, 30, 70])
def test_a_logger_that_is_mostly_stuck_does_not_condemn_its_other_rows(rng, p):
    rows = real.bell(rng, 1200, p)
    rows[:700] = rows[0]
    scores = detect(rows)
    assert not scores.is_outlier[:700].any() and scores.is_outlier.mean() < 0.06
    assert 0.5 < np.median(scores.distance[700:]) / p**0.5 < 2
