"""Check that `half_life` reaches the fitted tail when a model is updated."""

import json

import numpy as np
import pytest

import mahal

N_OLD, N_NEW = 3000, 2000


def tail_counts(model):
    return np.array(json.loads(model.to_json())["laws"]["fitted"]["counts"])


@pytest.mark.parametrize("half_life", [None, 300, 2000])
def test_each_row_counts_in_the_fitted_tail_by_its_age(half_life):
    rng = np.random.default_rng(0)
    model = mahal.fit(rng.normal(size=(N_OLD, 3)), method="classical", cutoff="fitted")
    # The older half of the batch is tighter, so the counts also show whether the weights run the right way.
    batch = rng.normal(size=(N_NEW, 3)) * np.repeat([0.01, 1], N_NEW // 2)[:, None]
    before = tail_counts(model)

    after = tail_counts(model.update(batch, half_life=half_life))

    decay = 1 if half_life is None else 0.5 ** (1 / half_life)
    weights = decay ** np.arange(N_NEW)[::-1]
    added = after - before * decay**N_NEW
    assert added.sum() == pytest.approx(weights.sum())
    # The first count is of the nearest tenth of normal rows. The tight half lies there, and the others hold the rest.
    assert added[1:].sum() == pytest.approx(0.9 * weights[N_NEW // 2 :].sum(), rel=0.05)
