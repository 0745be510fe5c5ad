"""Match a scaled chi-square to a sample of squared distances."""

import numpy as np

from mahal.arrays import Floats
from mahal.cutoffs.distribution import NullDistribution

# Cube roots this many 10%-to-90% ranges above the 90% quantile are outliers. With no fence, four wild rows in 200
# blind the model. With the fence at the quantile itself, clean rows are flagged at 2.5 times alpha.
FENCE_RANGES = 2
# If the two quantiles are within this ratio, nearly all rows are alike, and the others are all the spread there is.
ALIKE_RATIO = 1.01
# A cap on the roots' squared coefficient of variation, which keeps the degrees of freedom above 1.7.
# Without the cap, every row of a mostly idle column can be flagged.
MOST_RELATIVE_VARIANCE = 0.2


def matched_chi2(squares: Floats) -> NullDistribution:
    """Return the scaled chi-square whose cube root has the sample's mean and spread (Wilson and Hilferty 1931)."""
    roots = np.cbrt(squares)
    low, high = np.interp([0.1, 0.9], np.linspace(0, 1, len(roots)), np.sort(roots))  # Quicker than np.quantile.
    if high > ALIKE_RATIO * low:
        roots = roots[roots <= high + FENCE_RANGES * (high - low)]
    n = max(len(roots), 4)
    # The mean and spread are estimates too, which widens the distribution as it does Student's t.
    centre = roots.mean()
    variance = roots.var() * (n + 1) / (n - 3)
    relative_variance = float(min(max(variance / max(centre**2, 1e-300), 1e-8), MOST_RELATIVE_VARIANCE))
    degrees = 2 / (9 * relative_variance * (1 - relative_variance) ** 2)
    mean = (centre / (1 - 2 / (9 * degrees))) ** 3
    return NullDistribution("chi2", max(float(mean), 1e-12) / degrees, degrees)
