"""The project's MCD as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import MinCovDet
from sklearn.utils.validation import validate_data

from app.stats.mcd.fitting import Search, fit_mcd


class FastMinCovDet(MinCovDet):  # type: ignore[misc]
    """`MinCovDet` with a deterministic subset search. It gives the very estimate that the service stores.

    The service calls `fit_mcd` itself, as importing scikit-learn takes longer than most fits.
    """

    def __init__(self, *, store_precision: bool = True, support_fraction: float | None = None) -> None:
        super().__init__(store_precision=store_precision, support_fraction=support_fraction)

    def fit(self, X: ArrayLike, y: None = None) -> Self:  # noqa: N803
        self._validate_params()
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        estimate = fit_mcd(rows, Search(support_fraction=self.support_fraction))
        self.raw_location_ = estimate.raw.mean
        self.raw_covariance_ = estimate.raw.scatter / estimate.raw.weight
        self.raw_support_ = estimate.support.subset
        self.location_ = estimate.gaussian.mean
        self.support_ = estimate.kept
        self._set_covariance(estimate.gaussian.covariance)
        self.dist_ = estimate.gaussian.squared_distances(rows)
        return self
