"""The sample mean and covariance."""

from mahal.covariance.distances import measure
from mahal.covariance.estimate import Estimate, Fit
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import Calibration
from mahal.options import FitOptions


class Classical(Estimate):
    method = "classical"
    update_refusal = ""

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        estimate, n = cls(Gaussian.of(source.moments)), source.n_usable
        return Fit(estimate, source.is_usable, measure(estimate.gaussian, source.table), estimate.calibration(n), n)

    def calibration(self, n: float) -> Calibration:
        return exact.calibration(n, self.gaussian.rank)


ESTIMATOR = Classical
