"""A cutoff from the ranks of the training rows' own distances."""

import numpy as np

from mahal.arrays import Floats
from mahal.cutoffs.distribution import Calibration, NullDistribution, TrainingRows
from mahal.errors import TooFewRowsError

BLOCKS = 5
MOST_KNOTS = 200
# Past the farthest row, p-values fall like those of Student's t with this many degrees of freedom.
TAIL_DEGREES = 8


def calibration(training: TrainingRows) -> Calibration:
    """New rows are ranked among held-out ones. The blocks are contiguous, so that slow wander counts too."""
    n, needed = training.n, max(-(-training.fewest_rows * BLOCKS // (BLOCKS - 1)), 2 * BLOCKS)
    if n < needed:
        raise TooFewRowsError(
            f"cutoff=empirical needs at least {needed:,} complete rows here, and the table has {n:,}. "
            "Send more rows, or use the default cutoff."
        )
    held_out = np.concatenate([training.held_out(block) for block in np.array_split(np.arange(n), BLOCKS)])
    return Calibration(_ranked(held_out, training.rank), _ranked(training.squares, training.rank))


def _ranked(squares: Floats, rank: int) -> NullDistribution:
    """The k-th largest of n squared distances gets the p-value k / (n + 1)."""
    n, ordered = len(squares), np.sort(squares)
    counts = np.unique(np.geomspace(1, n, MOST_KNOTS).round().astype(np.intp))[::-1]
    values = np.unique(ordered[n - counts])
    at_least = n - np.searchsorted(ordered, values * (1 - 1e-9))
    shape = NullDistribution("beta_prime", 1, rank, TAIL_DEGREES)
    scale = max(float(np.median(ordered)), 1e-6) / shape.threshold_squared(0.5)
    return NullDistribution("beta_prime", scale, rank, TAIL_DEGREES).interpolated(values, at_least / (n + 1))
