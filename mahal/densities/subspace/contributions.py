"""Share each row's squared distance among its cells, and say what each cell should have been."""

import numpy as np

from mahal.arrays import Floats
from mahal.densities.subspace.expected import predict_cells
from mahal.densities.subspace.search import JOINING_LIMIT
from mahal.densities.subspace.subspace import Subspace, T2QScale

# Faulty cells account for a row's T² if their expected values would take away this share of it.
ACCOUNTS_FOR_T2 = 0.5


def contributions_and_expected(
    subspace: Subspace, t2q_scale: T2QScale, rows: Floats, n_fitted: int
) -> tuple[Floats, Floats]:
    """Return the contributions and expected values of the cells of (n, p) rows. Both are NaN at gaps.

    Cells are blamed for disagreeing with the rest of their row. If they all agree and T² alone sets the row apart,
    they are blamed for their part in T², and compared with the mean. `n_fitted` is the number of training rows.
    """
    projection = subspace.project(rows)
    distances = subspace.distances(projection)
    predictions = predict_cells(subspace, rows)

    # A row that is far within the components has a large Q merely because they are estimates.
    estimation_factor = 1 + distances.t2 / n_fitted / len(subspace.variances)
    own_q = t2q_scale.q_as_t2(distances._replace(q=distances.q / estimation_factor))
    has_large_q = (t2q_scale.q_as_t2(distances) > distances.t2) | (t2q_scale.deviates(own_q) > JOINING_LIMIT)
    # A smooth band that the components can follow raises T² instead.
    repaired_t2 = subspace.distances(subspace.project(predictions.expected)).t2
    has_faulty_cells = has_large_q | (repaired_t2 < (1 - ACCOUNTS_FOR_T2) * distances.t2)

    parts_of_t2 = (projection.scores @ subspace.loadings) * (projection.scores / subspace.variances @ subspace.loadings)
    is_gap = np.isnan(rows)
    sizes = np.where(has_faulty_cells[:, None], predictions.errors**2, parts_of_t2.clip(min=0)) * ~is_gap
    sizes *= (t2q_scale.squares(distances) / np.maximum(sizes.sum(axis=1), 1e-300))[:, None]
    expected = np.where(has_faulty_cells[:, None], predictions.expected, subspace.mean)
    sizes[is_gap] = expected[is_gap] = np.nan
    return sizes, expected
