"""The rows that share one estimate: those of a group, or all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats
from mahal.covariance import contributions, whitening
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.estimate import Estimate, estimator
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import NullDistribution
from mahal.document import EXAMPLE, DiagnosticsDocument, PopulationDocument, SampleSizeDocument, as_array
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.features.steps import Step
from mahal.options import Cutoff

# A row with a smaller p-value than this is a gross outlier, which normal rows hardly ever are.
GROSS = 1e-4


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
        baseline = None
        if rows := stated.baseline:
            baseline = Moments(rows.weight, rows.squared_weight, as_array(rows.mean, p), as_array(rows.scatter, p, p))
            if (baseline.scatter.diagonal() < 0).any():
                raise InvalidModelError("The baseline has a negative scatter. Leave `evidence` and `laws` out.")
        return cls(stated.weight, stated.effective_rows, stated.gross_share, baseline)


@dataclass(frozen=True)
class Population:
    """Rows take the `steps`, are measured against the `estimate`, and get their p-values from one of the `nulls`.

    Known parameters have no rows and no sample size. The share and the test are of the training rows, and an
    update cannot renew them.
    """

    estimate: Estimate
    nulls: Mapping[Cutoff, NullDistribution]
    steps: tuple[Step, ...] = ()
    n_rows: int | None = None
    sample_size: SampleSize | None = None
    flagged_share: float | None = None
    normality_p_value: float | None = None

    @property
    def gaussian(self) -> Gaussian:
        return self.estimate.gaussian

    def null(self, cutoff: Cutoff, alpha: float) -> NullDistribution:
        """That of new rows under a cutoff, provided that it can honour alpha."""
        if cutoff not in self.nulls:
            raise InvalidOptionError(
                f"This model has no {cutoff} cutoff, which is made from the training rows. Refit with cutoff={cutoff}."
            )
        null = self.nulls[cutoff]
        if cutoff == "empirical" and null.knots and alpha < (smallest := exp(null.knots[-1][1])) * (1 - 1e-9):
            raise InvalidOptionError(
                f"alpha={alpha:g} is too small for this empirical cutoff, as its rows are too few or too much alike. "
                f"The smallest possible is {smallest * 1.005:.3g}. Raise alpha, add rows, or use cutoff=chi2_corrected."
            )
        return null

    def transformed(self, rows: Floats) -> Floats:
        for step in self.steps:
            rows = step.apply(rows)
        return rows

    def to_original(self, rows: Floats) -> Floats:
        for step in reversed(self.steps):
            rows = step.to_original(rows)
        return rows

    def measure(self, rows: Floats) -> RowDistances:
        return measure(self.estimate.gaussian, self.transformed(rows))

    def explain(self, rows: Floats) -> Floats:
        """(n, 2, p): each cell's contribution and expected value."""
        sizes, expected = contributions.of_rows(self.gaussian, self.transformed(rows))
        return np.stack([sizes, self.to_original(expected)], axis=1)

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        """(n, rank) coordinates along the principal axes, and each row's distance off them."""
        return whitening.principal_coordinates(self.gaussian, self.transformed(rows))

    def to_document(self, alpha: float, cutoff: Cutoff) -> dict[str, Any]:
        gaussian, squared = self.gaussian, self.nulls[cutoff].threshold_squared(alpha)
        return {
            "n_rows": self.n_rows,
            "rank": gaussian.rank,
            "mean": gaussian.mean,
            "covariance": gaussian.covariance,
            "threshold": squared**0.5,
            "threshold_squared": squared,
            "mcd": None,
            "shrinkage": None,
            **self.estimate.to_document(),
            **{name: field for step in self.steps for name, field in step.to_document().items()},
            "diagnostics": {
                "condition_number": gaussian.condition_number,
                "flagged_share": self.flagged_share,
                "normality_p_value": self.normality_p_value,
            },
            "laws": {name: null for name, null in self.nulls.items() if name != "chi2"},
            "evidence": self.sample_size,
        }

    @classmethod
    def from_document(cls, document: PopulationDocument, method: str | None, p: int) -> Self:
        """Whatever the document leaves out is worked out."""
        gaussian, n = _gaussian(document, p), document.n_rows
        estimate = estimator(method or ("known" if n is None else "classical")).from_document(gaussian, document)
        nulls = nulls_with(exact.chi2(gaussian.rank), gaussian.rank)
        sample_size = SampleSize.from_document(document.evidence, p) if document.evidence else None
        if n is not None and "chi2_corrected" not in document.laws and (calibration := estimate.calibration(n)):
            if n < gaussian.rank + 2:
                raise InvalidModelError(f"n_rows must be at least {gaussian.rank + 2} for this covariance. Correct it.")
            nulls["chi2_corrected"], sample_size = calibration.new_rows, SampleSize(n, n)
        for cutoff, null in document.laws.items():
            nulls[cutoff] = NullDistribution.from_document(null)
        stated = document.diagnostics or DiagnosticsDocument()
        return cls(estimate, nulls, (), n, sample_size, stated.flagged_share, stated.normality_p_value)

    def require_consistent(self) -> None:
        """For a document that may have been written or edited by hand."""
        rank, size = self.gaussian.rank, self.sample_size
        if self.gaussian.least_variance < -1e-8:
            raise InvalidModelError(
                "The covariance is impossible: some combination of the features would have a negative variance. "
                "Check its cells, and give them with more digits."
            )
        follows_rank = self.estimate.has_rank_as_degrees
        if follows_rank and (self.nulls["chi2_corrected"].df1 != rank or (size and size.effective_rows < rank + 1)):
            raise InvalidModelError(
                f"The laws and evidence do not suit a covariance of rank {rank}. "
                "Leave both out, and they are worked out anew."
            )


def nulls_with(corrected: NullDistribution, rank: int) -> dict[Cutoff, NullDistribution]:
    """The two cutoffs that every population has."""
    return {"chi2": exact.chi2(rank), "chi2_corrected": corrected}


def _gaussian(document: PopulationDocument, p: int) -> Gaussian:
    if not (document.mean and document.covariance):
        raise InvalidModelError(f"A model needs a mean and a covariance. Send one like {EXAMPLE}.")
    if {len(document.mean), len(document.covariance), *map(len, document.covariance)} != {p}:
        raise InvalidModelError(f"With {p} features, the mean needs {p} numbers and the covariance {p} rows of {p}.")
    covariance = np.array(document.covariance)
    if (covariance.diagonal() < 0).any():
        raise InvalidModelError("The covariance has a negative variance on its diagonal. Correct it.")
    # The mean's own rounding is all the spread that a constant has.
    spread = np.sqrt(covariance.diagonal()) + 1e-12 * np.minimum(np.abs(document.mean), 1e150)
    largest = np.outer(spread, spread)
    if (np.abs(covariance - covariance.T) > 1e-8 * largest).any():
        raise InvalidModelError("The covariance is not symmetric. Make cell (i, j) equal to cell (j, i).")
    if (np.abs(covariance) > (1 + 1e-6) * largest).any():
        raise InvalidModelError(
            "The covariance is impossible: it implies a correlation beyond 1. Check the cells off the diagonal."
        )
    gaussian = Gaussian(np.array(document.mean), (covariance + covariance.T) / 2)
    if not gaussian.rank:
        raise InvalidModelError("Nothing varies in this covariance. Give at least one feature a positive variance.")
    return gaussian
