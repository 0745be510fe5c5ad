"""P-values, thresholds and counts of flags agree with values that are found another way."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pytest import approx
from scipy import stats

from mahal.densities.estimator import Sample, find_estimator
from mahal.options import FitOptions
from tests.library.real import bell
from tests.shortcuts import detect, fit, known, score


def test_many_flags_are_counted_at_the_alpha_that_is_asked_for(rng):
    rows = 1.5 * rng.normal(size=(1000, 2))
    scores = score(known([0, 0], [[1, 0], [0, 1]]), rows, alpha=0.001)
    (note,) = [each for each in scores.notes if each.code == "many_flagged"]
    assert note.n_rows == np.count_nonzero(np.sum(rows**2, axis=1) > stats.chi2.isf(0.001, 2))


def test_a_pooled_groups_threshold_allows_for_the_error_of_its_mean(rng):
    sizes = [2, 10, 40]
    table = dict(zip("ab", bell(rng, 52, 2).T, strict=True), g=np.repeat([0, 1, 2], sizes))
    model = fit(table, group_by="g", pooled=True, method="classical", alpha=0.05)
    degrees = 52 - 3
    hotelling = 2 * degrees / (degrees - 1) * stats.f.isf(0.05, 2, degrees - 1)
    thresholds = [each["threshold_squared"] for each in model.to_document()["groups"]]
    assert thresholds == approx(hotelling * (1 + 1 / np.array(sizes)))


def wilks_p_values(squares, n, p):
    return stats.beta.sf(squares * n / (n - 1) ** 2, p / 2, (n - p - 1) / 2)


def test_a_fits_own_rows_follow_wilks_and_those_left_out_hotelling(rng):
    n, p = 12, 3
    rows = np.vstack([bell(rng, n, p), bell(rng, 40, p)])
    training = find_estimator("classical").fit(Sample.of(rows[:n], tuple("abc")), FitOptions(method="classical"))
    training = replace(training, distances=training.population.measure(rows), used=np.arange(len(rows)) < n)
    own, new = np.split(training.distances.squares, [n])
    hotelling = new * n * (n - p) / (p * (n + 1) * (n - 1))
    p_values = np.r_[wilks_p_values(own, n, p), stats.f.sf(hotelling, p, n - p)]
    cutoff = training.population.cutoff
    assert training.p_values(cutoff) == approx(p_values)
    assert training.is_beyond(cutoff, 0.2).tolist() == (p_values < 0.2).tolist()


def test_a_row_with_no_group_changes_no_other_rows_p_value(rng):
    rows = np.vstack([bell(rng, 60, 3), bell(rng, 60, 3) + np.array([30, 0, -30]), bell(rng, 1, 3)])
    table = pd.DataFrame(rows, columns=list("abc")).assign(site=["north"] * 60 + ["south"] * 60 + [None])
    scores = detect(table, group_by="site")
    assert scores.group.to_pylist()[:120] == ["north"] * 60 + ["south"] * 60
    assert scores.p_value[:120] == approx(detect(table[:120], group_by="site").p_value)
