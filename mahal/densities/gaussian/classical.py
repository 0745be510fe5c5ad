"""The sample mean and covariance."""

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.distances import measure
from mahal.covariance.em import maximised
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import Calibration
from mahal.densities.gaussian.estimate import Estimate, Fit
from mahal.options import FitOptions


class Classical(Estimate):
    method = "classical"
    description = "The plain mean and covariance (classical). Outliers among the fitted rows can hide by stretching it."
    update_refusal = ""

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        estimate, n = cls(source.gaussian), source.n_usable
        return Fit(estimate, source.is_usable, measure(estimate.gaussian, source.table), estimate.calibration(n), n)

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        gaussian = maximised(source.fitted_rows, source.pilot.gaussian)
        return cls.of_likelihood(gaussian, source, source.is_fitted)

    @classmethod
    def of_likelihood(cls, likeliest: Gaussian, source: RowSource, used: Mask, widening: float = 1) -> Fit:
        """From the maximum-likelihood estimate of the `used` rows, whose divisor is n."""
        n_used = np.count_nonzero(used)
        estimate = cls(Gaussian(likeliest.mean, likeliest.covariance * (widening * n_used / (n_used - 1))))
        n = max(round(source.effective_rows * n_used / len(source.fitted_rows)), estimate.gaussian.rank + 2)
        return Fit(estimate, used, measure(estimate.gaussian, source.table), estimate.calibration(n), n)

    def left_out(self, squares: Floats, fit: Fit) -> Floats:
        n = fit.sample_size
        return np.asarray(squares * n / (n - 1) / np.maximum(1 - squares * n / (n - 1) ** 2, 0.1))

    def calibration(self, n: float) -> Calibration:
        return exact.calibration(n, self.gaussian.rank)
