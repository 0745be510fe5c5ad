"""List the methods of estimating a mean and covariance."""

from mahal.densities.gaussian.classical import Classical
from mahal.densities.gaussian.estimate import Estimate
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.densities.gaussian.shrinkage import Shrinkage
from mahal.densities.gaussian.student import Student

METHODS: dict[str, type[Estimate]] = {each.method: each for each in (Estimate, Mcd, Classical, Shrinkage, Student)}
