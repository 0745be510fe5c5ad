import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mahal

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


@parametrize_with_checks([mahal.MahalanobisDetector()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check is skipped.
    check(estimator)


def test_in_a_pipeline(rng):
    rows = rng.normal(size=(200, 3)) * [1e-5, 1, 1e4]
    rows[5, 0] = 1e-3
    flags = make_pipeline(StandardScaler(), mahal.MahalanobisDetector(alpha=1e-6)).fit_predict(rows)
    assert np.flatnonzero(flags == -1).tolist() == [5]


def test_awkward_columns_get_the_services_numbers(server, rng):
    a, b = rng.normal(size=(2, 200))
    frame = pd.DataFrame(
        {"tiny": a * 1e-9, "huge": b * 1e9, "twice": b * 2e9, "set": 7.1, "on": np.arange(200) % 5 == 0}
    )
    frame = frame.astype(float)
    new = frame.head(40) * rng.choice([1, 1, 1, 1, np.nan, 100], (40, 5))
    detector, model = mahal.MahalanobisDetector(alpha=0.025).fit(frame), server.fit(frame.to_numpy(), list(frame))
    want = server.score(model, new.to_numpy(), list(new))
    assert detector.mahalanobis(new) == approx(want["distance_squared"])
    assert detector.p_values(new) == approx(want["p_value"])
    assert (
        (detector.predict(new) == -1).tolist() == (detector.decision_function(new) < 0).tolist() == want["is_outlier"]
    )


def test_a_refusal_is_a_value_error():
    with pytest.raises(ValueError, match="Nothing varies") as caught:
        mahal.MahalanobisDetector().fit(np.ones((30, 2)))
    assert isinstance(caught.value.__cause__, mahal.errors.UnusableDataError)


def test_location_and_covariance_are_in_the_units_of_the_columns(rng):
    rows = np.exp(rng.multivariate_normal([8, 3, 0], [[0.5, 0.3, 0], [0.3, 0.5, 0], [0, 0, 0.5]], 2000))
    detector = mahal.MahalanobisDetector().fit(rows)
    assert detector.model_.to_document()["transforms"]
    assert detector.location_ == approx(np.exp([8, 3, 0]), rel=0.15)
    assert detector.mahalanobis([detector.location_]) == approx(0, abs=1e-9)
    steps = 1e-4 * rng.normal(size=(20, 3)) * detector.location_
    want = np.vecdot(steps, np.linalg.solve(detector.covariance_, steps.T).T)
    assert detector.mahalanobis(detector.location_ + steps) == approx(want, rel=1e-3)
