"""The default's general rules: resolution, modes, cells, magnitudes, and judging by frequency."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import mahal
from mahal.errors import InvalidModelError, InvalidOptionError
from tests.library import real
from tests.shortcuts import detect, drift, fit, flags, notes, reopened, score, update, whiten

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
CENTRES = np.array([[0, 0, 0], [12, 12, 0], [24, 0, 12], [36, 12, 12]])
BETWEEN = [[18, 6, 6], [6, 6, 0]]


def clusters(rng, n, shares=(0.34, 0.28, 0.22, 0.16)):
    return CENTRES[rng.choice(4, n, p=shares)] + rng.normal(size=(n, 3))


def turbine(rng, n):
    wind = rng.uniform(2, 16, n)
    return pd.DataFrame({"wind": wind, "power": 3000 / (1 + np.exp(8 - wind)) + rng.normal(0, 30, n)})


def message(result, code):
    return next(note.message for note in result.notes if note.code == code)


def test_a_row_between_the_modes_is_flagged_and_modes_count_by_size(rng):
    scores = score(fit(clusters(rng, 4000)), [*CENTRES, *BETWEEN])
    assert scores.outliers.tolist() == [4, 5] and scores.mode[:4].tolist() == [0, 1, 2, 3]


def test_each_of_several_separate_modes_is_flagged_at_alpha(rng):
    scores = score(fit(clusters(rng, 4000, (0.3, 0.3, 0.32, 0.08)), modes=4), clusters(rng, 20_000))
    shares = np.bincount(scores.mode, scores.is_outlier) / np.bincount(scores.mode)
    assert 0.015 < shares.mean() < 0.05 and shares.max() < 0.1


def test_a_row_off_a_curve_is_flagged_and_its_value_on_the_curve_expected(rng):
    scores = score(fit(turbine(rng, 3000)), [[6, 358], [12, 2946], [10, 1900], [6, 900]], explain=True)
    expected = {each["name"]: each["expected"] for each in scores.explanations[0]["features"]}
    assert scores.outliers.tolist() == [2, 3]
    assert expected == {"power": approx(2640, rel=0.05), "wind": approx(8.55, rel=0.05)}


def test_a_bell_with_a_far_cluster_keeps_the_robust_answer_until_modes_are_asked_for(rng):
    rows = rng.normal(size=(1000, 3)) + 20 * (np.arange(1000)[:, None] < 300)
    unasked, asked = detect(rows), detect(rows, modes=2)
    assert unasked.is_outlier[:300].all() and "modes=2" in message(unasked, "separate_cluster")
    assert asked.n_outliers < 50 and asked.mode.tolist() == [1] * 300 + [0] * 700


def test_one_mode_is_one_cloud(rng):
    scores = detect(turbine(rng, 1000), modes=1)
    assert scores.mode is None and "modes" not in notes(scores)


def test_modes_are_told_by_a_text_column_that_agrees_or_else_by_a_feature():
    penguins = real.public("palmerpenguins/penguins").drop(columns="year")
    scores = detect(penguins)
    assert notes(scores)["modes"] == ("species",) and "mostly 'Gentoo'" in message(scores, "modes")
    assert scores.n_outliers < 20 and scores.model.group_by is None
    geyser = detect(real.public("datasets/faithful").assign(name=[f"no. {at}" for at in range(272)]), modes=2)
    assert notes(geyser)["modes"] == ("eruptions",) and "mode 0 (64%) is near 4.3" in message(geyser, "modes")


@pytest.mark.parametrize("factor", [1000, 0.001, 2.54])
def test_rows_with_a_column_in_another_unit_are_no_mode(rng, factor):
    rows = np.column_stack([rng.normal(170, 9, 1000), real.lognormal(rng, 1000, 3)])
    rows[:200, 0] *= factor
    scores = detect(rows)
    assert scores.is_outlier[:200].all() and scores.is_outlier[200:].mean() < 0.05


def test_one_odd_cell_among_many_is_flagged(rng):
    model, rows = fit(real.lognormal(rng, 3000, 40)), real.lognormal(rng, 200, 40)
    rows[:, 7] *= np.exp(2.8)
    scores = score(model, rows, explain=True)
    assert scores.is_outlier.mean() > 0.75 and {each["causes"][0] for each in scores.explanations} >= {"x8"}


@pytest.mark.parametrize("factor", [0.001, 1000])
@pytest.mark.parametrize("others", [real.bell, real.lognormal])
def test_a_repeated_slip_of_magnitude_is_flagged_and_named(rng, factor, others):
    rows = np.column_stack([rng.uniform(20, 400, 2000), others(rng, 2000, 8)])
    rows[:40, 0] *= factor
    rows[40, 0] = 2.5  # It must not bridge the gap.
    scores = detect(rows)
    assert scores.is_outlier[:40].all() and {each["causes"][0] for each in scores.explain(np.arange(40))} == {"x1"}
    assert all(flags(reopened(scores.model), rows[:40]))


def test_small_values_are_ordinary_where_a_column_reaches_down_to_zero(rng):
    model = fit(rng.exponential(size=(2000, 4)))
    assert np.mean(score(model, rng.exponential(size=(50_000, 4))).p_value < 0.001) < 0.004


def test_a_relation_that_some_rows_break_is_judged_by_how_often(rng):
    parts = real.lognormal(rng, 3000, 3) * 1000
    rows = np.column_stack([parts, parts[:, 0] + parts[:, 1]])
    rows[:120, 3] += rng.uniform(5, 50, 120)
    model = fit(rows)
    usual = np.median(parts, axis=0)
    kept, broken, wild = score(
        reopened(model), [[*usual, usual[0] + usual[1] + miss] for miss in (0, 30, 3000)]
    ).p_value
    assert kept > 0.5 and broken == approx(121 / 3001, rel=0.05) and wild < 1e-3
    assert notes(model)["rare_breaks"] == ("x4",) and "exact_relation" not in notes(model)


def test_a_relation_that_one_row_breaks_stays_exact(rng):
    parts = real.counts(rng, 1000, 3)
    rows = np.column_stack([parts, parts.sum(axis=1)])
    rows[5, 3] += 1
    scores = detect(rows)
    assert np.argmax(scores.distance) == 5 and "exact_relation" in notes(scores)


def test_whole_numbers_that_mostly_agree_bury_no_error(rng):
    lines = rng.poisson(11, 3000)
    rows = np.column_stack([lines, lines - (rng.random(3000) < 0.15), np.exp(rng.normal(11, 0.5, 3000))])
    rows[7, 2] /= 1000
    assert np.argmax(detect(rows).distance) == 7


def test_rows_with_gaps_get_their_mode_and_are_flagged_at_about_alpha(rng):
    model = fit(real.with_gaps(rng, clusters(rng, 3000), 0.1))
    scores = score(model, [[12, 12, np.nan], [6, 6, np.nan], [np.nan] * 3, [np.inf, 0, 0]])
    assert scores.outliers.tolist() == [1, 3] and scores.mode[[0, 2]].tolist() == [1, None]
    assert 0.01 < score(model, real.with_gaps(rng, clusters(rng, 5000), 0.1)).is_outlier.mean() < 0.045


def test_a_column_that_is_constant_only_in_the_complete_rows_may_vary(rng):
    rows = np.column_stack([real.lognormal(rng, 600, 3), np.arange(600) < 150])
    rows[:150, 0] = np.nan
    assert detect(rows).is_outlier.mean() < 0.06


@pytest.mark.parametrize("half_life", [None, 2000])
def test_updates_keep_the_modes_and_follow_them(rng, half_life):
    model = fit(clusters(rng, 2000))
    for step in range(20):
        model = update(model, clusters(rng, 400) + np.array([0, 0, 0.05 * step]), half_life=half_life)
    scores = score(reopened(model), clusters(rng, 5000) + np.array([0, 0, 0.7]))
    assert 0.01 < scores.is_outlier.mean() < 0.045 and all(flags(model, BETWEEN)) and "modes" in notes(model)


def test_drift_and_whitening_work_on_modes(rng):
    model, rows = fit(clusters(rng, 3000)), clusters(rng, 500)
    assert drift(model, rows).p_value > 0.001 and drift(model, rows + np.array([0, 4, 0])).drifted
    assert (np.asarray(whiten(model, rows)) ** 2).sum(axis=1) == approx(score(model, rows).distance_squared)


def test_each_group_has_its_own_modes(rng):
    frame = pd.DataFrame(np.vstack([clusters(rng, 1500), real.bell(rng, 500, 3)]), columns=list("xyz"))
    scores = detect(frame.assign(site=["a"] * 1500 + ["b"] * 500), group_by="site")
    column = json.loads(scores.encode("json"))["mode"]
    assert set(column[:1500]) == {0, 1, 2, 3} and set(column[1500:]) == {None}


def test_units_and_order_change_no_mode(rng):
    rows, order = turbine(rng, 5000).to_numpy(), rng.permutation(5000)
    first, other = detect(rows), detect(rows[order] * [3.6, 1e-3])
    assert other.p_value == approx(first.p_value[order], rel=1e-3) and (other.mode == first.mode[order]).all()


def test_an_unseen_class_is_found_among_embeddings(rng):
    loadings, centres = rng.normal(size=(4, 600)), 7 * np.vstack([np.eye(4), -np.eye(4)[:2], np.zeros(4)])

    def draw(classes):
        return (centres[classes] + rng.normal(size=(len(classes), 4))) @ loadings + rng.normal(size=(len(classes), 600))

    baseline, classes = draw(rng.integers(6, size=900)), rng.integers(7, size=700)
    rows = draw(classes)
    scores = score(reopened(fit(baseline)), rows)
    assert roc_auc_score(classes == 6, scores.distance) > 0.97 and scores.is_outlier[classes < 6].mean() < 0.06
    assert len(set(scores.mode)) == 6 and score(fit(baseline, method="pca"), rows).mode is None


@pytest.mark.parametrize(
    "options", [{"modes": 0}, {"modes": 2, "method": "mcd"}, {"modes": 2, "series": True}, {"modes": "many"}]
)
def test_modes_that_cannot_apply_are_refused(rng, options):
    with pytest.raises(InvalidOptionError, match="modes"):
        mahal.fit(clusters(rng, 100), **options)


@pytest.mark.parametrize(
    "change",
    [
        {"columns": [0, 1, 7]},
        {"columns": [0, 1, 1]},
        {"noise": [0]},
        {"modes": [{"share": 1.0, "mean": [0, 0], "scatter": [[1, 0], [0, 1]]}]},
        {"modes": [{"share": 1.0, "mean": [0, 0, 0], "scatter": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}]},
        {"modes": [{"share": 1.0, "mean": [0, 0, 0], "scatter": [[0, 0, 0]] * 3}]},
    ],
)
def test_impossible_modes_are_refused(rng, change):
    document = json.loads(fit(clusters(rng, 600)).to_json())
    document["mixture"] |= change
    with pytest.raises(InvalidModelError, match="Export the model again"):
        mahal.load(document)


def test_a_dozen_rows_with_a_far_cluster_are_not_refused(rng):
    for _ in range(30):
        rows = real.lognormal(rng, 12, 3) ** 2
        rows[:3, 0] += 50 * rows[:, 0].max()
        assert np.isfinite(detect(rows).p_value).all()


def test_a_constant_stays_one_beside_columns_that_nearly_determine_each_other():
    assert detect(real.numbers("wooldridge/engin")).is_outlier.mean() < 0.06


def test_an_update_keeps_a_column_that_another_determines(rng):
    for _ in range(8):
        x = rng.lognormal(size=500)
        rows = np.column_stack([x, 2.54 * x, rng.lognormal(size=500)])
        assert score(update(fit(rows), rows), rows).n_outliers < 35


@pytest.mark.parametrize("n", [150, 600])
def test_three_equal_clusters_are_all_normal(rng, n):
    centres = np.array([[20, 20, 20], [35, 20, 30], [20, 40, 40]])
    for _ in range(6):
        assert detect(rng.normal(size=(n, 3)) + centres[np.arange(n) % 3]).is_outlier.mean() < 0.08


def test_the_value_next_to_a_common_zero_is_ordinary(rng):
    rain = np.where(rng.random(1000) < 0.4, 0, rng.integers(1, 30, 1000))
    model = fit(np.column_stack([rain, rng.normal(50, 5, 1000)]))
    assert flags(model, [[0, 50], [1, 50], [0.1 + 0.2 - 0.3, 50], [1, 80]]) == [False, False, False, True]


@pytest.mark.parametrize("count", [60, 80, 100])
def test_a_slip_in_too_many_rows_to_be_wild_is_another_unit(rng, count):
    price = rng.lognormal(12, 0.4, 1000)
    rows = np.column_stack([price, price / 100 * rng.lognormal(0, 0.2, 1000), rng.lognormal(0, 0.5, 1000)])
    rows[:count, 0] /= 1000
    assert detect(rows).is_outlier[:count].all()


def test_the_low_end_of_one_column_is_no_other_unit():
    assert detect(real.public("tidyr/cms_patient_experience")).is_outlier.mean() < 0.06


def test_units_change_no_mode_of_rows_that_share_a_value():
    rows = real.public("stevedata/therms")
    assert detect(rows * [1000, 1]).p_value == approx(detect(rows).p_value, rel=1e-3, nan_ok=True)
