"""Groups that each have a mean, and share one covariance (Lee et al. 2018)."""
