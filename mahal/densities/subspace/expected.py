"""Predict each cell of a row from the row's other cells, leaving out those that are faulty.

A projection on the components would not do: it follows a faulty cell by that cell's leverage, and passes the error on
to every other column.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.screening import FILL_DEVIATIONS
from mahal.densities.subspace.subspace import FARTHEST, Subspace

# A cell is faulty when it is this many standard errors from its prediction.
FAULTY = 3
# A quarter of the absolute values of standard normal errors lie below this.
NORMAL_LOWER_QUARTILE = 0.32
# Each step leaves out only the errors above this share of the largest, since the smaller may be its echoes.
STEP_SHARE = 0.5
# A faulty band is looked for among runs of these many segments, out of so many that the columns are cut into.
RUN_LENGTHS = 1, 2, 3, 4, 6, 8, 10, 12
N_SEGMENTS = 32
# Work budgets: the steps, and the size of a block of rows in cells times components.
MOST_STEPS = 30
BLOCK_SIZE = 1_000_000


class Predictions(NamedTuple):
    """Holds (n, p) `expected` values in the columns' units, and the cells' `errors` in standard errors, 0 at gaps."""

    expected: Floats
    errors: Floats


@np.errstate(over="ignore")
def predict_cells(subspace: Subspace, rows: Floats) -> Predictions:
    """Predict every cell of the (n, p) rows from the sound ones among the other cells of its row."""
    scaled = ((rows - subspace.mean) / subspace.scale).clip(-FARTHEST, FARTHEST)
    # Beside a fill value, the other cells would be lost to rounding.
    spreads = np.sqrt(subspace.variances @ subspace.loadings**2 + 1)
    is_fill = np.abs(scaled) > FILL_DEVIATIONS * spreads
    scores = subspace.project(np.where(is_fill, np.nan, rows)).scores
    is_barred = is_fill | _faulty_bands(subspace, np.where(is_fill, np.nan, scaled), scores)
    expected, errors = np.empty((2, *rows.shape))
    n_rows = max(BLOCK_SIZE // subspace.loadings.size, 1)
    for first in range(0, len(rows), n_rows):
        block = slice(first, first + n_rows)
        expected[block], errors[block] = _without_faulty_cells(subspace, scaled[block], is_barred[block])
    return Predictions(subspace.mean + expected * subspace.scale, errors)


def _faulty_bands(subspace: Subspace, scaled: Floats, scores: Floats) -> Mask:
    """Mark in each of the (n, p) scaled rows the run of columns that is most at odds with the rest, if any is faulty.

    The components can bend to follow a smooth band, and then none of its cells stands out alone. So runs are left
    out whole, and compared by the fall in the row's squared distance, less what `FAULTY` cells would give at the
    noise of the rest of the row.
    """
    loadings = subspace.loadings
    k, p = loadings.shape
    precision = np.eye(k) + _prior_precision(subspace)
    completed = np.where(np.isnan(scaled), np.nan_to_num(scores) @ loadings, scaled)
    residuals = completed - completed @ loadings.T / precision.diagonal() @ loadings
    squared_distances = np.vecdot(completed, residuals)

    # Running totals over the segments give any run's sums by one subtraction.
    edges = np.linspace(0, p, min(N_SEGMENTS, p) + 1).astype(np.intp)
    segments = [slice(start, stop) for start, stop in pairwise(edges)]
    grams = _running_totals([loadings[:, each] @ loadings[:, each].T for each in segments])
    pulls = _running_totals([residuals[:, each] @ loadings[:, each].T for each in segments])
    squares = _running_totals([np.sum(residuals[:, each] ** 2, axis=1) for each in segments])

    best_gains = np.zeros(len(scaled))
    bands = np.zeros((len(scaled), 2), np.intp)
    for length in RUN_LENGTHS:
        widths = edges[length:] - edges[:-length]
        if not len(widths) or widths.max() > (p - k) / 2:  # Too few cells would be left to predict from.
            break
        # The deletion formula for a group of cells, by Woodbury's identity.
        pull = pulls[length:] - pulls[:-length]
        remaining = precision - (grams[length:] - grams[:-length])
        falls = squares[length:] - squares[:-length] + np.vecdot(pull @ np.linalg.inv(remaining), pull)
        noise_variances = np.maximum((squared_distances - falls) / (p - widths[:, None]), 1)
        gains = falls - FAULTY**2 * noise_variances * widths[:, None]
        is_better = gains.max(axis=0) > best_gains
        firsts = gains.argmax(axis=0)[is_better]
        bands[is_better] = np.c_[edges[firsts], edges[firsts + length]]
        best_gains = np.maximum(best_gains, gains.max(axis=0))
    return np.asarray((np.arange(p) >= bands[:, :1]) & (np.arange(p) < bands[:, 1:]))


def _running_totals(terms: list[Floats]) -> Floats:
    return np.cumulative_sum(np.array(terms), axis=0, include_initial=True)


def _prior_precision(subspace: Subspace) -> Floats:
    """Return the (k, k) precision of the scores before any cell is seen."""
    return np.diag(1 / subspace.variances + 1e-12)


def _without_faulty_cells(subspace: Subspace, scaled: Floats, is_barred: Mask) -> tuple[Floats, Floats]:
    """Return (n, p) predictions and errors of scaled rows, without the barred cells and, in steps, the worst."""
    is_gap = np.isnan(scaled)
    is_faulty = np.zeros(scaled.shape, bool)
    expected, errors = np.empty((2, *scaled.shape))
    active = np.arange(len(scaled))
    for _ in range(MOST_STEPS):
        is_left_out = is_gap[active] | is_barred[active] | is_faulty[active]
        expected[active], errors[active] = _leave_one_out(subspace, scaled[active], is_left_out)
        sizes = np.abs(errors[active])
        largest = sizes.max(axis=1, where=~is_left_out, initial=0)
        # A row that is noisy throughout has no faulty cells but those that stand out from its own noise.
        row_noise = np.maximum(_lower_quartiles(sizes, is_gap[active]) / NORMAL_LOWER_QUARTILE, 1)
        limits = np.maximum(FAULTY * row_noise, STEP_SHARE * largest)
        # Cells that were left out come back once they agree with the rest.
        now_faulty = (sizes > limits[:, None]) & ~is_barred[active]
        has_changed = (now_faulty != is_faulty[active]).any(axis=1)
        is_faulty[active] = now_faulty
        active = active[has_changed]
        if not len(active):
            break
    return expected, errors


def _lower_quartiles(sizes: Floats, is_gap: Mask) -> Floats:
    """Return each row's lower quartile of (n, p) sizes, gaps aside."""
    ordered = np.sort(np.where(is_gap, np.inf, sizes))
    return np.asarray(ordered[np.arange(len(sizes)), np.count_nonzero(~is_gap, axis=1) // 4])


def _leave_one_out(subspace: Subspace, scaled: Floats, is_left_out: Mask) -> tuple[Floats, Floats]:
    """Return each cell's conditional mean given its row's other cells that are not left out, and its error, (n, p).

    The scores have a Gaussian prior with the components' variances, and each scaled cell has noise of variance 1.
    """
    loadings = subspace.loadings
    cells = np.where(is_left_out, 0, scaled)
    precisions = subspace.gram_matrices(is_left_out) + _prior_precision(subspace)
    gains = np.linalg.inv(precisions) @ loadings
    fitted = np.einsum("nk,nkp->np", cells @ loadings.T, gains)
    leverages = np.einsum("kp,nkp->np", loadings, gains)

    # A cell that took part drew its fitted value towards itself by its leverage.
    others_share = np.maximum(1 - leverages, 1e-12)
    expected = np.where(is_left_out, fitted, (fitted - leverages * cells) / others_share)
    variances = np.where(is_left_out, 1 + np.abs(leverages), 1 / others_share)
    return expected, np.nan_to_num((scaled - expected) / np.sqrt(variances))
