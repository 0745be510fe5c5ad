"""A scaled chi-square that matches a sample of squared distances."""

import numpy as np

from mahal.arrays import Floats
from mahal.cutoffs.distribution import NullDistribution


def matched_chi2(squares: Floats) -> NullDistribution:
    """The scaled chi-square whose cube root has the sample's mean and spread (Wilson and Hilferty 1931)."""
    roots = np.cbrt(squares)
    low, high = np.quantile(roots, [0.1, 0.9])
    # Outliers are left out, unless nearly all rows are alike and the others are all the spread there is.
    if high > 1.01 * low:
        roots = roots[roots <= high + 2 * (high - low)]
    n = max(len(roots), 4)
    # The mean and spread are estimates too, which widens the distribution as it does Student's t.
    variance = roots.var() * (n + 1) / (n - 3)
    share = float(np.clip(variance / max(roots.mean() ** 2, 1e-300), 1e-8, 0.2))
    degrees = 2 / (9 * share * (1 - share) ** 2)
    mean = (roots.mean() / (1 - 2 / (9 * degrees))) ** 3
    return NullDistribution("chi2", max(float(mean), 1e-12) / degrees, degrees)
