"""What `mahal.pca` estimates within its components. The rest, and the fit, are there."""

from mahal.densities.gaussian.estimate import Estimate


class Pca(Estimate):
    """Its Gaussian is that of the scores."""

    method = "pca"
    default_cutoff = "fitted"
    has_rank_as_degrees = False
    update_refusal = "Its components depend on all the rows"
    drift_refusal = "A pca model has no full covariance"

    @classmethod
    def fewest_rows(cls, p: int) -> int:
        return 8


ESTIMATOR = Pca
