"""Whiten with the inverse of a Cholesky factor, which is triangular. On wide tables its zeros save much work."""

from itertools import pairwise

import numpy as np

from mahal.arrays import Floats

# From this width on, the savings outweigh the further calls.
FEWEST_WIDE_COLUMNS = 64
# A triangle is multiplied in this many bands of rows, which leaves out three quarters of its zeros.
BANDS = 4


def inverse_factor(matrix: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of (..., p, p) matrices, or raise NumPy's LinAlgError."""
    factors = np.asarray(np.linalg.cholesky(matrix), float)
    p = matrix.shape[-1]
    if p < FEWEST_WIDE_COLUMNS:
        return np.asarray(np.linalg.inv(factors), float)
    from scipy.linalg.lapack import dtrtri  # Slow to import, and only wide tables need it.

    for factor in factors.reshape(-1, p, p):
        factor[:] = dtrtri(factor.T)[0].T
    return factors


def lower_product(lower: Floats, columns: Floats) -> Floats:
    """Multiply (..., p, p) lower triangular matrices by as many (..., p, n) arrays."""
    p = lower.shape[-1]
    if p < FEWEST_WIDE_COLUMNS:
        return lower @ columns
    product = np.empty(columns.shape)
    for start, stop in pairwise(p * band // BANDS for band in range(BANDS + 1)):
        np.matmul(lower[..., start:stop, :stop], columns[..., :stop, :], out=product[..., start:stop, :])
    return product
