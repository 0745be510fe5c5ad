"""Hold all that a Gaussian density knows, for its scores, updates and drift tests to work on."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.em import completed
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import GROSS, NullDistribution
from mahal.densities.density import Density
from mahal.densities.gaussian.estimate import Estimate
from mahal.densities.gaussian.memory import StretchVariation
from mahal.densities.gaussian.rare import RareValues
from mahal.document.schema import SampleSizeDocument, as_array
from mahal.errors import InvalidModelError
from mahal.options import Cutoff


@dataclass(frozen=True)
class SampleSize:
    """How much data stands behind an estimate. Both sizes equal the rows fitted, until some are forgotten.

    A robust estimate describes the core of the rows, which a batch of skewed rows never matches. So it
    keeps a `baseline` to test batches against: all its rows but the `gross_share` of gross outliers.
    """

    weight: float
    effective_rows: float
    gross_share: float = 0.0
    baseline: Moments | None = None

    @classmethod
    def from_document(cls, stated: SampleSizeDocument, p: int) -> Self:
        rows = stated.baseline
        baseline = None
        if rows:
            baseline = Moments(rows.weight, rows.squared_weight, as_array(rows.mean, p), as_array(rows.scatter, p, p))
            if (baseline.scatter.diagonal() < 0).any():
                raise InvalidModelError("The baseline has a negative scatter. Leave `evidence` and `laws` out.")
        return cls(stated.weight, stated.effective_rows, stated.gross_share, baseline)


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianState(Density):
    """An `estimate` of the mean and covariance, beside which the `rare` columns are judged by their frequency.

    Known parameters have no `sample_size`. Only autocorrelated rows leave a `memory`.
    """

    # Whether its distances are the largest of several, some of which count only far out.
    is_gated: ClassVar[bool] = False

    estimate: Estimate
    rare: RareValues | None = None
    sample_size: SampleSize | None = None
    memory: StretchVariation | None = None

    @property
    def gaussian(self) -> Gaussian:
        return self.estimate.gaussian

    @property
    def is_robust(self) -> bool:
        return self.estimate.is_robust or bool(self.sample_size and self.sample_size.baseline)

    @property
    def robust_cutoff(self) -> Cutoff:
        return self.estimate.default_cutoff if self.estimate.default_cutoff in self.nulls else "chi2_corrected"

    @property
    def robust_null(self) -> NullDistribution:
        return self.nulls[self.robust_cutoff]

    @property
    def baseline_limit(self) -> float:
        """Return the squared distance within which rows enter a drift test's moments, whose tails must be light."""
        return self.nulls["chi2_corrected"].threshold_squared(GROSS) if self.is_robust else np.inf

    @cached_property
    def reference(self) -> Gaussian:
        """Return the mean and covariance that a drift test compares batches with."""
        baseline = self.sample_size and self.sample_size.baseline
        return Gaussian.of(baseline) if baseline else self.gaussian

    def squared_distances(self, rows: Floats) -> Floats:
        """Return the (n,) squared distances of (n, p) complete rows that have no rare values."""
        return self.gaussian.squared_distances(rows)

    def squared_distances_within(self, rows: Floats) -> Floats:
        """Return them without what a broken relation adds."""
        return self.gaussian.squared_distances_within(rows)

    def without_rare_values(self, rows: Floats) -> Floats:
        """Return the (n, p) rows as the estimate sees them, with each rare column at its usual value."""
        return self.rare.apply(rows) if self.rare else rows

    def completed(self, rows: Floats) -> Floats:
        """Return the (n, p) rows without rare values. If rows with gaps take part, draw those from the estimate."""
        rows = self.without_rare_values(rows)
        if not self.uses_gaps:
            return rows
        is_gap = np.isnan(rows)
        if is_gap.any():
            is_partial = is_gap.any(axis=1) & ~is_gap.all(axis=1) & ~np.isinf(rows).any(axis=1)
            rows = rows.copy()
            rows[is_partial] = completed(self.gaussian, rows[is_partial])
        return rows


def nulls_with(corrected: NullDistribution, rank: int) -> dict[Cutoff, NullDistribution]:
    """Return the two cutoffs that every Gaussian density has: the textbook's, and that for its sample's size."""
    return {"chi2": exact.chi2(rank), "chi2_corrected": corrected}
