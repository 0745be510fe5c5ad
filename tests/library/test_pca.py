import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn.decomposition import PCA

import mahal
from mahal.densities.subspace.components import Components
from mahal.densities.subspace.expected import predict_cells
from mahal.densities.subspace.relatives import first_copies, order_by_values
from mahal.densities.subspace.subspace import Subspace
from mahal.errors import InvalidModelError, InvalidOptionError, TooFewRowsError, TooLargeError
from tests.library.real import band, public, spectra, with_gaps
from tests.shortcuts import detect, fit, notes, reopened, score, whiten


def low_rank(rng, n, p=300, k=3):
    return rng.normal(size=(n, k)) @ np.random.default_rng(1).normal(size=(k, p)) + rng.normal(0, 0.3, (n, p))


def test_the_held_out_formula_is_close_to_refitting_without_the_row(rng):
    rows = low_rank(rng, 30)
    centred = rows - rows.mean(axis=0)
    own = Components.of(centred, centred[:3], 10)
    t2, q = own.held_out(np.sum((centred - own.scores @ own.loadings) ** 2, axis=1))
    for at, row in enumerate(rows[:, None]):
        peer = PCA(3, svd_solver="full").fit(np.delete(rows, at, axis=0))
        assert q[at] == approx(np.sum((row - peer.inverse_transform(peer.transform(row))) ** 2), rel=0.02)
        assert t2[at] == approx(np.sum(peer.transform(row) ** 2 / peer.explained_variance_), rel=0.05)


def test_t2_and_q_follow_from_the_document_and_decide_the_flag(rng):
    model, rows = fit(spectra(rng, 80), alpha=0.2), spectra(rng, 200)
    stated, scores = model.to_document()["pca"], score(reopened(model), rows)
    scaled = (rows - model.mean) / stated["scale"]
    within = np.linalg.lstsq(stated["loadings"].T, scaled.T)
    assert scores.t2 == approx(np.sum(within[0].T ** 2 / stated["variances"], axis=1)) and scores.q == approx(within[1])
    assert (
        scores.is_outlier.tolist()
        == ((scores.t2 > scores.threshold_squared) | (scores.q > scores.q_threshold)).tolist()
    )
    white = whiten(model, rows)
    assert np.sum(white.data[:, :-1] ** 2, axis=1) == approx(scores.t2) and white.columns[-1] == "residual"


CLEAN = {
    "spectra": spectra,
    "noise": lambda rng, n: rng.normal(size=(n, 300)),
    "no noise": lambda rng, n: rng.normal(size=(n, 3)) @ np.cos(np.outer([1, 2, 3], np.arange(300))),
    "gaps": lambda rng, n: with_gaps(rng, low_rank(rng, n), 0.1),
    "units": lambda rng, n: low_rank(rng, n) * np.geomspace(1e-4, 1e4, 300),
    "skewed": lambda rng, n: np.exp(low_rank(rng, n) / 2 + rng.normal(size=(n, 300))),
    "counts": lambda rng, n: rng.poisson(np.geomspace(0.02, 50, 300), (n, 300)),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_about_alpha_of_clean_rows_are_flagged(rng, kind):
    shares = [score(fit(CLEAN[kind](rng, 60)), CLEAN[kind](rng, 150)).is_outlier.mean() for _ in range(12)]
    assert 0.0075 < np.mean(shares) < 0.05


@pytest.mark.parametrize("k", [1, 3, 12])
def test_the_components_come_from_the_data(rng, k):
    model = fit(low_rank(rng, 100, k=k))
    assert (model.method, model.population.density.rank) == ("pca", k) and "wide_table" in notes(model)
    assert fit(low_rank(rng, 100, k=k), components=5).population.density.rank == 5


@pytest.mark.parametrize("fault", ["band", "large band", "noise", "shift"])
def test_a_quarter_of_bad_rows_are_found(rng, fault):
    for _ in range(5):
        rows = spectra(rng, 80)
        faults = {"band": band(400, 0.2), "large band": band(400, 3), "noise": rng.normal(0, 0.02, (20, 400))}
        rows[:20] += faults.get(fault, 12 * np.exp(-0.5 * (np.linspace(-0.5, 0.5, 400) / 0.12) ** 2))
        is_flagged = detect(rows).is_outlier
        assert is_flagged[:20].all() and is_flagged[20:].mean() < 0.1


def test_three_bad_samples_of_thirteen(rng):
    rows = rng.normal(8, 2, 100) + rng.normal(0, 0.3, (13, 100))
    rows[:3] += rng.normal(0, 1.5, (3, 100))
    assert detect(rows).outliers.tolist() == [0, 1, 2]


def test_a_foreign_band_in_real_spectra_is_found_and_named(rng):
    meats = public("modeldata/meats").filter(like="x_")
    model, new = fit(meats[::3]), meats[1::3]
    assert score(model, new).is_outlier.mean() < 0.1
    scores = score(model, new + band(100, 0.1), explain=True)
    first, last = scores.explanations.stretches.T
    assert scores.is_outlier.all() and np.mean((first < 30) & (last > 30) & (last - first < 20)) > 0.9


def test_the_reason_names_the_stretch(rng):
    model = fit(pd.DataFrame(spectra(rng, 80), columns=[f"{900 + 2 * at} nm" for at in range(400)]))
    (why,) = score(model, spectra(rng, 1) - band(400, 1, 200), explain=True).explanations
    assert (first := why["stretch"][0]) in ("1286 nm", "1288 nm", "1290 nm", "1292 nm")
    assert why["reason"].startswith(f"{first} to 13") and "are too low: 1" in why["reason"]


def test_gaps_hide_no_fault_and_make_none(rng):
    model, rows = fit(spectra(rng, 80)), spectra(rng, 200)
    rows[:20] += band(400, 0.3)
    rows[:, 150:300] = rows[20] = np.nan
    rows[21, 0] = np.inf
    scores = score(model, rows, explain=True)
    assert scores.is_outlier[[*range(20), 21]].all() and scores.is_outlier[22:].mean() < 0.06
    assert np.flatnonzero(~scores.is_scored).tolist() == [20]


@pytest.mark.parametrize("value", [1e6, 9.97e36, np.inf])
def test_scattered_wild_cells_are_flagged_and_blind_nothing(rng, value):
    rows = low_rank(rng, 100)
    rows[range(40), range(40)] = value
    scores = detect(rows)
    assert scores.is_outlier[:40].all() and scores.is_outlier[40:].mean() < 0.1
    assert score(scores.model, low_rank(rng, 40) + 20 * np.eye(40, 300)).is_outlier.all()


def test_equal_classes_are_all_normal(rng):
    rows = rng.normal(size=(10, 600))[np.arange(500) % 10] + rng.normal(size=(500, 600))
    rows[:3] = 1.5 * rng.normal(size=(3, 600))
    is_flagged = detect(rows).is_outlier
    assert is_flagged[:3].all() and is_flagged.mean() < 0.06


@pytest.mark.parametrize("noise", [0, 0.1])
def test_replicates_count_once(rng, noise):
    rows = np.repeat(low_rank(rng, 30), 3, axis=0) + rng.normal(0, noise, (90, 300))
    assert score(fit(rows), low_rank(rng, 300)).is_outlier.mean() < 0.08


def test_copies_of_one_row_are_not_flagged(rng):
    assert not detect(low_rank(rng, 16)[np.r_[np.zeros(45, int), 1:16]]).is_outlier[:45].any()


def test_a_constant_must_stay_so(rng):
    rows = np.c_[np.ones(120), 1000 * low_rank(rng, 120)]
    model, rows[100:, 0] = fit(rows[:100]), 2
    assert score(model, rows[100:]).is_outlier.all() and notes(model)["constant_column"] == ("x1",)


def test_a_first_zero_among_counts_is_no_outlier(rng):
    rows = rng.poisson(np.exp(3 + 0.3 * low_rank(rng, 400)))
    assert score(fit(rows[:60], transform="log"), rows[60:]).is_outlier.mean() < 0.1


def test_the_report_of_pooled_components(rng):
    table = pd.DataFrame(low_rank(rng, 60, 40)).add_prefix("x").assign(kind=["a", "b"] * 30)
    table.loc[5, "x7"] = 50
    assert b"50, expected" in detect(table, group_by="kind", pooled=True).encode("html")


def test_ten_thousand_features_take_no_square_matrix(rng):
    rows = spectra(rng, 30, 10_000)
    tracemalloc.start()
    model = reopened(fit(rows))
    score(model, rows + band(10_000, 1), explain=True, top=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6 and len(model.to_json()) < 2e6
    with pytest.raises(TooLargeError, match="10,000"):
        fit(np.ones((9, 10_001)))


def test_each_wide_group_has_its_own_components(rng):
    table = pd.DataFrame(np.vstack([spectra(rng, 50, 2100), 5 * spectra(rng, 50, 2100)])).add_prefix("x")
    model = reopened(fit(table.assign(kind=np.repeat(["a", "b"], 50)), group_by="kind"))
    assert score(model, table[48:52]).group.to_pylist() == list("aabb")


def test_refusals(rng):
    rows = spectra(rng, 30)
    model = fit(rows)
    with pytest.raises(InvalidOptionError, match="at most 18 components"):
        fit(rows, components=25)
    with pytest.raises(TooFewRowsError, match="at least 8"):
        fit(rows[:6], method="pca")
    with pytest.raises(InvalidModelError, match="do not suit"):
        mahal.load(model.to_json().replace(b'"variances":[', b'"variances":[1,'))


@pytest.mark.parametrize("n, n_copies, p", [(240, 192, 5), (240, 192, 40), (240, 239, 30), (3000, 2400, 30)])
def test_copies_of_one_row_are_not_flagged_and_do_not_condemn_the_rest(rng, n, n_copies, p):
    shares = []
    for _ in range(10):
        rows = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p)) + 0.3 * rng.normal(size=(n, p))
        rows[:n_copies] = rows[np.argmax(np.abs(rows[:-1, 0]))]
        rows[-1, 0] += 30
        is_outlier = detect(rows, method="pca").is_outlier
        assert not is_outlier[:n_copies].any() and is_outlier[-1]
        shares.append(is_outlier[n_copies:-1].sum() / (n - n_copies))
    assert np.mean(shares) < 0.06


def test_copies_of_a_row_have_one_distance(rng):
    rows = rng.normal(size=(240, 30))
    rows[:60] = rows[0]
    assert np.ptp(detect(rows, method="pca").distance[:60]) == 0


UNIT_FREE = {
    "spectra": lambda rng: spectra(rng, 60),
    "logarithms": lambda rng: CLEAN["skewed"](rng, 60),
    "gaps": lambda rng: CLEAN["gaps"](rng, 60),
    "sparse counts": lambda rng: CLEAN["counts"](rng, 60),
    "skewed counts": lambda rng: rng.poisson(10 * CLEAN["skewed"](rng, 60)),
    "a constant": lambda rng: np.c_[np.full(60, 7), low_rank(rng, 60)],
    "a wild cell": lambda rng: low_rank(rng, 60) + 1e4 * np.outer(np.arange(60) == 9, np.arange(300) < 20),
    "replicates": lambda rng: np.repeat(low_rank(rng, 30), 3, axis=0) + rng.normal(0, 0.1, (90, 300)),
}


@pytest.mark.parametrize("kind", UNIT_FREE)
def test_units_and_row_order_change_no_p_value(rng, kind):
    rows = UNIT_FREE[kind](rng)
    order = rng.permutation(len(rows))
    units = 10 ** rng.uniform(-4, 4, rows.shape[1])
    assert detect(rows[order] * units).p_value == approx(detect(rows).p_value[order], rel=1e-5)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_a_shift_is_found_in_a_column_of_any_unit(rng, unit):
    rows = low_rank(rng, 160, 60)
    rows[60:, 0] += 4
    rows[:, 0] *= unit
    assert score(fit(rows[:60]), rows[60:]).is_outlier.mean() > 0.9


def test_a_peak_among_flat_columns_keeps_its_own_noise(rng):
    peak = band(300, 1, 150) + band(300, 1, 160)
    rows = rng.normal(size=(60, 1)) * peak + rng.normal(0, 0.01, (60, 300))
    assert np.median(fit(rows).to_document()["pca"]["scale"][148:163]) == approx(0.01, rel=0.3)


@pytest.mark.parametrize("factor", [100, 1e30, np.inf])
def test_faulty_cells_take_no_part_in_expected_values(rng, factor):
    model = fit(100 + low_rank(rng, 60, 40))
    sound = 100 + low_rank(rng, 50, 40)
    rows = with_gaps(rng, sound, 0.05)
    rows[:, [5, 33]] = sound[:, [5, 33]] * [factor, 1.1]
    why = score(model, rows, explain=True).explanations
    assert len(why) == 50 and (why.cause_positions[:, 0] == 5).all() and (why.stretches == -1).all()
    assert np.nanmax(np.abs(why.expected - sound)) < 2  # The noise is 0.3.


def test_an_expected_value_is_the_conditional_mean_given_the_other_cells(rng):
    loadings = np.linalg.qr(rng.normal(size=(12, 2))).Q.T
    subspace = Subspace(np.zeros(12), np.ones(12), loadings, np.array([50.0, 20.0]))
    row = np.array([5, -3]) @ loadings + rng.normal(0, 0.3, 12)
    precision = np.linalg.inv(loadings.T * subspace.variances @ loadings + np.eye(12))
    expected, errors = predict_cells(subspace, row[None])
    assert expected[0] == approx(row - precision @ row / precision.diagonal())
    assert errors[0] == approx(precision @ row / np.sqrt(precision.diagonal()))


@pytest.mark.parametrize("centre", [30, 70])
def test_expected_values_in_and_beside_a_band_are_those_without_it(centre):
    meats = public("modeldata/meats").filter(like="x_").to_numpy()
    why = score(fit(meats[::3]), meats[1::3] + band(100, 0.5, centre), explain=True).explanations
    assert np.median(np.abs(why.expected - meats[1::3]).max(axis=1)) < 0.01


def test_a_faint_band_is_named_in_spite_of_a_larger_cell_elsewhere(rng):
    model = fit(spectra(rng, 80))
    rows = spectra(rng, 100) + band(400, 0.04, 200)
    rows[:, 320] -= 0.06
    why = score(model, rows, explain=True).explanations
    first, last = why.stretches.T
    main = why.cause_positions[:, 0]
    assert len(why) > 50
    assert np.mean((first > 188) & (last < 212) & (first <= main) & (main <= last)) > 0.9


def test_scattered_errors_make_no_stretch(rng):
    why = score(fit(spectra(rng, 80)), spectra(rng, 200) + rng.normal(0, 0.03, (200, 400)), explain=True).explanations
    assert len(why) == 200 and np.mean(why.stretches[:, 0] >= 0) < 0.03


def test_q_of_a_row_with_gaps_is_scaled_up_to_a_complete_row(rng):
    model = fit(low_rank(rng, 80))
    rows = low_rank(rng, 200)
    assert np.mean(score(model, with_gaps(rng, rows, 0.5)).q) == approx(np.mean(score(model, rows).q), rel=0.05)


@pytest.mark.parametrize("n", [10, 19])
def test_under_twenty_rows_p_values_are_those_of_a_prediction_interval(rng, n):
    model = fit(low_rank(rng, n))
    scores = score(model, low_rank(rng, 100) + rng.normal(size=(100, 300)) * np.linspace(0, 0.3, 100)[:, None])
    stated = model.to_document()["pca"]
    deviates = (np.cbrt(scores.distance**2) - stated["t2_centre"]) / stated["t2_spread"]
    # T² or Q may be the rarer, hence twice the tail.
    expected = 2 * stats.t.sf(deviates / np.sqrt(1 + 1 / n), n - 1)
    in_tail = (expected < 0.3) & (expected > 1e-6)
    assert in_tail.sum() > 10 and scores.p_value[in_tail] == approx(expected[in_tail], rel=0.05)


def test_a_pooled_fit_measures_its_own_rows_as_held_out_of_the_components(rng):
    centres = rng.normal(0, 5, (3, 300))

    def draw(n):
        kinds = np.arange(n) % 3
        return pd.DataFrame(centres[kinds] + low_rank(rng, n)).add_prefix("x").assign(kind=kinds)

    own = detect(draw(45), group_by="kind", pooled=True)
    new = score(own.model, draw(300))
    # Among 15 rows, the variance about their mean is 1 - 1/15, and that of a new row 1 + 1/15.
    assert np.median(own.q) == approx(np.median(new.q) * 14 / 16, rel=0.06)


def test_fill_values_round_no_expected_value_away():
    subspace = Subspace(np.array([10.0, 20.0]), np.ones(2), np.array([[0.6, 0.8]]), np.array([100.0]))
    expected = predict_cells(subspace, np.array([[16, 1e300], [np.inf, np.inf]])).expected
    assert expected == approx(np.array([[10, 20 + 6 * 48 / 37], [10, 20]]))


def test_rows_are_ordered_by_all_their_cells_and_copies_know_their_first(rng):
    rows = rng.integers(1, 4, size=(200, 3)) * 1.0
    rows[:50, 0] += rng.random(50)
    order = order_by_values(rows)
    assert order.tolist() == np.lexsort(rows.T[::-1]).tolist()
    _, firsts, copy_of = np.unique(rows[order], axis=0, return_index=True, return_inverse=True)
    assert first_copies(rows[order]).tolist() == firsts[copy_of].tolist()
