"""A row's answer depends on the model and the row, never on the rest of its batch."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from tests.shortcuts import correlated, fit, reopened, score


def bell(rng, n):
    return pd.DataFrame(
        60 + correlated(np.random.default_rng(1), 2000, 4)[rng.permutation(2000)[:n]], columns=[*"abcd"]
    )


def skewed(rng, n):
    frame = np.exp(bell(rng, n) / 3 - 20)
    return frame.assign(fee=5.0 * (rng.random(n) < 0.03), total=frame.a + frame.b)


def coded(rng, n):
    frame = bell(rng, n)
    frame.loc[rng.random(n) < 0.05, "c"] = -999
    return frame.mask(rng.random(frame.shape) < 0.05)


def wide(rng, n):
    patterns = np.random.default_rng(1).normal(size=(3, 40))
    return pd.DataFrame(60 + rng.normal(size=(n, 3)) @ patterns + rng.normal(size=(n, 40))).add_prefix("w")


def grouped(make, n_groups=3):
    def make_groups(rng, n):
        numbers = rng.integers(n_groups, size=n)
        return make(rng, n).add(20 * numbers, axis=0).assign(site=[f"site {each}" for each in numbers])

    return make_groups


KINDS = {
    "default": (bell, {}),
    "classical": (bell, {"method": "classical"}),
    "shrinkage": (bell, {"method": "shrinkage"}),
    "empirical": (bell, {"cutoff": "empirical"}),
    "skewed": (skewed, {}),
    "coded": (coded, {}),
    "pca": (wide, {"method": "pca"}),
    "groups": (grouped(bell), {"group_by": "site"}),
    "many groups": (grouped(bell, 20), {"group_by": "site"}),
    "found groups": (grouped(bell), {}),
    "skewed groups": (grouped(skewed), {"group_by": "site"}),
    "pooled": (grouped(bell), {"group_by": "site", "pooled": True}),
    "pooled pca": (grouped(wide), {"group_by": "site", "pooled": True, "method": "pca"}),
}


def spoiled(frame, rng):
    """The first 40 rows get, ten at a time, repeated nines, gaps, and far values."""
    frame, numbers = frame.copy(), frame.select_dtypes("number").columns
    for start, value in zip(range(0, 40, 10), [99.9, -9999, np.nan, 1e30], strict=True):
        frame.loc[start : start + 9, rng.choice(numbers)] = value
    return frame


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [100, 700])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_row_scores_alone_as_in_a_batch(rng, kind, n, as_file):
    make, options = KINDS[kind]
    model, batch = reopened(fit(make(rng, 900), **options)), spoiled(make(rng, n), rng)
    if as_file:  # With no labels, each row goes to the nearest group.
        batch = batch.drop(columns="site", errors="ignore")

    def scored(rows):
        return score(model, rows.to_csv(index=False).encode() if as_file else rows)

    together = scored(batch)
    for row in range(0, 50, 5):
        alone = scored(batch[row : row + 1])
        # A cell given its row is a difference of squares, so rounding moves it by a share of about eps × d².
        tolerance = np.clip(np.finfo(float).eps * together.distance[row] ** 2, 1e-7, 1e-3)
        assert alone.distance[0] == approx(together.distance[row], rel=tolerance)
        assert alone.p_value[0] == approx(together.p_value[row], rel=1e-6)
        assert alone.explain([0]).reasons == together.explain([row]).reasons


def test_the_detector_flags_a_repeated_fault(rng):
    detector, batch = mahal.MahalanobisDetector().fit(rng.normal(60, 1, (500, 3))), rng.normal(60, 1, (100, 3))
    batch[:10, 0] = 99.9
    assert (detector.predict(batch)[:10] == -1).all()


def test_faulty_neighbours_do_not_change_how_a_cell_is_read(rng):
    model = fit({"a": [f"{each:.4f}" for each in rng.normal(1.2, 0.1, 100)], "b": rng.normal(size=100)})
    together = score(model, {"a": ["1.170", "994", "871"], "b": [0, 0, 0]})
    assert together.is_outlier.tolist() == [False, True, True]
