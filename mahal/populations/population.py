"""The rows that share one estimate: those of a group, or all of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp
from typing import Any, Self, TypeVar

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance import contributions, whitening
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.em import completed
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import GROSS, NullDistribution
from mahal.cutoffs.fitted import FittedTail
from mahal.densities.gaussian.estimate import Estimate, estimator
from mahal.densities.gaussian.memory import Memory
from mahal.densities.gaussian.rare import RareValues
from mahal.document.schema import EXAMPLE, DiagnosticsDocument, PopulationDocument, SampleSizeDocument, as_array
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.populations.ranges import Ranges
from mahal.steps.step import Step
from mahal.steps.transforms import Transforms

T = TypeVar("T")

# In standard deviations: a feature that would have to be farther out than this is no explanation.
PLAUSIBLE = 4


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

    `rare` columns are judged apart. Known parameters have no rows and no sample size. The share and the test are of
    the training rows, and an update cannot renew them. Only autocorrelated rows leave a `memory`.
    """

    estimate: Estimate
    nulls: Mapping[Cutoff, NullDistribution]
    cutoff: Cutoff
    steps: tuple[Step, ...] = ()
    rare: RareValues | None = None
    uses_gaps: bool = False
    n_rows: int | None = None
    sample_size: SampleSize | None = None
    ranges: Ranges | None = None
    flagged_share: float | None = None
    normality_p_value: float | None = None
    memory: Memory | None = None

    @property
    def robust_cutoff(self) -> Cutoff:
        """The one that tells gross outliers from the rows that the estimate is meant for."""
        return self.estimate.default_cutoff if self.estimate.default_cutoff in self.nulls else "chi2_corrected"

    @property
    def baseline_limit(self) -> float:
        """The squared distance within which rows enter the moments of a drift test, whose tails must be light."""
        return self.nulls["chi2_corrected"].threshold_squared(GROSS) if self.is_robust else np.inf

    @property
    def is_robust(self) -> bool:
        """Whether gross outliers are kept out, of updates and drift tests too."""
        return self.estimate.is_robust or bool(self.sample_size and self.sample_size.baseline)

    @property
    def gaussian(self) -> Gaussian:
        return self.estimate.gaussian

    @property
    def drift_refusal(self) -> str:
        return "" if self.is_robust else self.estimate.drift_refusal

    @cached_property
    def reference(self) -> Gaussian:
        """What a drift test compares batches with."""
        baseline = self.sample_size and self.sample_size.baseline
        return Gaussian.of(baseline) if baseline else self.gaussian

    @property
    def mean(self) -> Floats:
        return self.gaussian.mean

    @property
    def rank(self) -> int:
        return self.estimate.gaussian.rank

    def q_limit(self, threshold_squared: float) -> float:
        """The Q that is as rare, or NaN without a subspace."""
        return np.nan

    def prepare(self) -> None:
        """Work out now what the first score would otherwise have to."""
        _ = self.gaussian.precision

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
        for step in self._all_steps:
            rows = step.apply(rows)
        return rows

    def completed(self, rows: Floats) -> Floats:
        """After the steps. If rows with gaps take part, their gaps are drawn from the estimate."""
        rows = self.transformed(rows)
        if self.uses_gaps and (is_gap := np.isnan(rows)).any():
            is_partial = is_gap.any(axis=1) & ~is_gap.all(axis=1) & ~np.isinf(rows).any(axis=1)
            rows = rows.copy()
            rows[is_partial] = completed(self.gaussian, rows[is_partial])
        return rows

    def placed(self, rows: Floats) -> Floats:
        """For distances between rows under the `metric`. Rare values keep their sign and size there."""
        placed = self.transformed(rows)
        if self.rare:
            placed[:, self.rare.columns] = self.rare.coordinates(rows, self.nulls[self.robust_cutoff])
        return placed

    @cached_property
    def metric(self) -> Gaussian:
        gaussian = self.gaussian
        return Gaussian(gaussian.mean, gaussian.covariance + np.diag(self._is_rare)) if self.rare else gaussian

    def to_original(self, rows: Floats) -> Floats:
        for step in reversed(self.steps):
            rows = step.to_original(rows)
        return rows

    def covariance_in_original_units(self) -> Floats:
        """Return the (p, p) covariance that gives the model's distances near its centre (the delta method)."""
        covariance, centre = self.gaussian.covariance, self.mean
        for step in reversed(self.steps):
            centre = step.to_original(centre[None])[0]
            slopes = step.slopes(centre)
            covariance = covariance / np.outer(slopes, slopes)
        return covariance.copy()

    def measure(self, rows: Floats) -> RowDistances:
        step = self.transformed if self._all_steps else None
        return self.with_rare_values(measure(self.estimate.gaussian, rows, step), rows)

    def with_rare_values(self, distances: RowDistances, rows: Floats) -> RowDistances:
        if not self.rare:
            return distances
        null, rank = self.nulls[self.robust_cutoff], self.gaussian.rank
        least = self.rare.least_squares(rows, null).max(axis=1)
        for count in np.unique(distances.directions).tolist():  # A row with gaps has the same p-value nearer in.
            own = distances.partial[distances.directions == count]
            least[own] = self.rare.least_squares(rows[own], null.marginal(max(count, 1), rank)).max(axis=1)
        return distances._replace(squares=np.maximum(distances.squares, least))

    @np.errstate(over="ignore", invalid="ignore")
    def explain(self, rows: Floats) -> Floats:
        """(n, 5, p): each cell's contribution, its expected and its usual value, how many standard deviations it lies
        from the usual one, and whether the expected one is plausible.
        """
        gaussian, transformed = self.gaussian, self.transformed(rows)
        sizes, expected = contributions.of_rows(gaussian, transformed)
        deviations = (transformed - gaussian.mean) / gaussian.scale
        is_plausible = np.abs(expected - gaussian.mean) <= PLAUSIBLE * gaussian.scale
        expected, usual = self.to_original(expected), np.broadcast_to(self.to_original(gaussian.mean[None]), rows.shape)
        if self.ranges:
            possible = expected.clip(self.ranges.low, self.ranges.high)
            expected, is_plausible = possible, is_plausible & np.isclose(possible, expected, 1e-9, 0)
        if self.rare:
            least = self.rare.least_squares(rows, self.nulls[self.robust_cutoff])
            sizes[:, self.rare.columns] += np.maximum(least - measure(gaussian, transformed).squares[:, None], 0)
            deviations[:, self.rare.columns] += np.sqrt(least)
        return np.stack([sizes, expected, usual, deviations, is_plausible], axis=1)

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        """(n, rank) coordinates along the principal axes, and each row's distance off them."""
        coordinates, off = whitening.principal_coordinates(self.gaussian, self.transformed(rows))
        if self.rare:
            rest = np.sqrt(np.maximum(off**2, self.measure(rows).squares - np.vecdot(coordinates, coordinates)))
            off = np.where(self.rare.departs(rows).any(axis=1), rest, off)
        return coordinates, off

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        for step in self._all_steps:
            yield from step.notes(features)
        yield from self.estimate.notes_on_relations(features, self._is_rare)

    @property
    def _is_rare(self) -> Mask:
        return np.isin(np.arange(len(self.gaussian.mean)), self.rare.columns if self.rare else [])

    @cached_property
    def _all_steps(self) -> tuple[Step, ...]:
        return (self.rare, *self.steps) if self.rare else self.steps

    def to_document(self, features: Sequence[str], alpha: float) -> dict[str, Any]:
        gaussian, squared = self.gaussian, self.nulls[self.cutoff].threshold_squared(alpha)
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
            "transforms": [],
            **{name: field for step in self._all_steps for name, field in step.to_document(features).items()},
            "ranges": self.ranges and self.ranges.to_document(),
            "incomplete": "use" if self.uses_gaps else "drop",
            "diagnostics": {
                "condition_number": gaussian.condition_number,
                "flagged_share": self.flagged_share,
                "normality_p_value": self.normality_p_value,
            },
            "laws": {name: null for name, null in self.nulls.items() if name != "chi2"},
            "evidence": self.sample_size,
            **({"memory": self.memory} if self.memory else {}),
        }

    @classmethod
    def from_document(
        cls, document: PopulationDocument, method: str | None, cutoff: Cutoff, features: Sequence[str]
    ) -> Self:
        """Whatever the document leaves out is worked out."""
        p = len(features)
        gaussian, n = _gaussian(document, p), document.n_rows
        estimate = estimator(method or ("known" if n is None else "classical")).from_document(gaussian, document)
        nulls = nulls_with(exact.chi2(gaussian.rank), gaussian.rank)
        sample_size = SampleSize.from_document(document.evidence, p) if document.evidence else None
        if n is not None and "chi2_corrected" not in document.laws and (calibration := estimate.calibration(n)):
            if n < gaussian.rank + 2:
                raise InvalidModelError(f"n_rows must be at least {gaussian.rank + 2} for this covariance. Correct it.")
            nulls["chi2_corrected"], sample_size = calibration.new_rows, SampleSize(n, n)
        for name, null in document.laws.items():
            nulls[name] = (FittedTail if name == "fitted" else NullDistribution).from_document(null)
        stated = document.diagnostics or DiagnosticsDocument()
        return cls(
            estimate,
            nulls,
            cutoff,
            (Transforms.from_document(document.transforms, features),) if document.transforms else (),
            RareValues.from_document(document.rare_values, features) if document.rare_values else None,
            document.incomplete == "use",
            n,
            sample_size,
            Ranges.from_document(document.ranges, p) if document.ranges else None,
            stated.flagged_share,
            stated.normality_p_value,
            Memory.from_document(document.memory, p) if document.memory else None,
        )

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


def most_common(populations: Sequence[Population], trait: Callable[[Population], T]) -> T:
    """That which the most training rows have."""
    counts: Counter[T] = Counter()
    for each in populations:
        counts[trait(each)] += each.n_rows or 1
    return counts.most_common(1)[0][0]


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
