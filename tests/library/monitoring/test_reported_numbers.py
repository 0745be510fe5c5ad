"""Drift tests and updates give the numbers that the textbook formulas do."""

import numpy as np
from pytest import approx
from scipy import stats

from tests.library.real import bell
from tests.shortcuts import drift, fit, update


def test_each_features_shift_and_spread_are_in_the_models_standard_deviations(rng):
    rows, batch = bell(rng, 500, 3), bell(rng, 200, 3) * [1.5, 1, 0.5] + [0, 1, 0]
    features = sorted(drift(fit(rows, method="classical"), batch).features, key=lambda each: each["name"])
    spreads = rows.std(axis=0, ddof=1)
    assert [each["mean_shift"] for each in features] == approx((batch.mean(axis=0) - rows.mean(axis=0)) / spreads)
    assert [each["spread_ratio"] for each in features] == approx(batch.std(axis=0, ddof=1) / spreads)


def test_the_p_values_of_groups_have_sidaks_correction(rng):
    def labelled(parts):
        return dict(zip("ab", np.vstack(parts).T, strict=True), g=np.repeat(list("xyz"), len(parts[0])))

    baselines, batches = [bell(rng, 200, 2) for _ in range(3)], [bell(rng, 50, 2) for _ in range(3)]
    alone = [
        drift(fit(rows, method="classical"), batch).p_value for rows, batch in zip(baselines, batches, strict=True)
    ]
    result = drift(fit(labelled(baselines), group_by="g", method="classical"), labelled(batches))
    corrected = 1 - (1 - np.array(alone)) ** 3
    assert [each["p_value"] for each in result.groups] == approx(np.sort(corrected))
    assert result.p_value == approx(corrected.min())


def test_an_empirical_cutoff_forgets_at_the_half_life(rng):
    """The old rows have heavy tails. After ten half-lives of Gaussian rows, the cutoff is the chi-square's."""
    variances = rng.choice([0.5, 5.5], (4000, 1), p=[0.9, 0.1])
    model = fit(np.sqrt(variances) * rng.normal(size=(4000, 3)), method="classical", cutoff="empirical", alpha=0.05)
    assert model.to_document()["threshold_squared"] > 11
    updated = update(model, rng.normal(size=(5000, 3)), half_life=500)
    assert updated.to_document()["threshold_squared"] == approx(stats.chi2.isf(0.05, 3), rel=0.1)
