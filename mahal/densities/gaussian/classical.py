"""Estimate a Gaussian by the sample mean and covariance."""

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.distances import measure
from mahal.covariance.em import fit_em
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import Calibration
from mahal.densities.gaussian.estimate import Estimate, Fit
from mahal.options import FitOptions


class Classical(Estimate):
    """Holds the sample mean and covariance, in which every row counts alike."""

    method = "classical"
    description = "The plain mean and covariance (classical). Outliers among the fitted rows can hide by stretching it."
    update_refusal = ""

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        estimate = cls(source.gaussian)
        n = source.n_usable
        return Fit(estimate, source.is_usable, measure(estimate.gaussian, source.table), estimate.calibration(n), n)

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        gaussian = fit_em(source.fitted_rows, source.pilot.gaussian)
        return cls.of_likelihood(gaussian, source, source.is_fitted)

    @classmethod
    def of_likelihood(cls, maximum_likelihood: Gaussian, source: RowSource, used: Mask, widening: float = 1) -> Fit:
        """Make a fit from the maximum-likelihood Gaussian of the `used` rows.

        Its covariance has the divisor n, which becomes n - 1 here, and is multiplied by `widening`.
        """
        n_used = np.count_nonzero(used)
        factor = widening * n_used / (n_used - 1)
        estimate = cls(Gaussian(maximum_likelihood.mean, maximum_likelihood.covariance * factor))
        n = max(round(source.effective_rows * n_used / len(source.fitted_rows)), estimate.gaussian.rank + 2)
        return Fit(estimate, used, measure(estimate.gaussian, source.table), estimate.calibration(n), n)

    def left_out(self, squares: Floats, fit: Fit) -> Floats:
        """Return each row's squared distance under a fit without it (Sherman and Morrison 1950)."""
        n = fit.sample_size
        leverages = squares * n / (n - 1) ** 2
        return np.asarray(squares * n / (n - 1) / np.maximum(1 - leverages, 0.1))

    def calibration(self, n: float) -> Calibration:
        return exact.calibration(n, self.gaussian.rank)
