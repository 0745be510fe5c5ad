"""Measure and explain rows by their Mahalanobis distance from one mean and covariance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance import contributions, whitening
from mahal.covariance.discriminants import GaussianDiscriminants
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.nearest import Nearest
from mahal.cutoffs import exact
from mahal.densities.abilities import (
    Discriminating,
    DriftTest,
    DriftTestable,
    HasCovariance,
    Updatable,
    Update,
    Whitenable,
)
from mahal.densities.density import Cells, Rows, stated_nulls
from mahal.densities.gaussian import drift, update
from mahal.densities.gaussian.memory import StretchVariation
from mahal.densities.gaussian.methods import METHODS
from mahal.densities.gaussian.rare import RareValues
from mahal.densities.gaussian.state import GaussianState, SampleSize, nulls_with
from mahal.densities.gaussian.stored import stated_gaussian
from mahal.document.schema import PopulationDocument
from mahal.errors import InvalidModelError
from mahal.notes import Note

# In standard deviations: a feature that would have to be farther out than this is no explanation.
PLAUSIBLE = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianDensity(GaussianState, Updatable, DriftTestable, Whitenable, HasCovariance, Discriminating):
    """A row's squared distance is that under the estimate, or that of its rarest value if that is larger."""

    n_covariances = 1
    remainder_name = "off_relation"

    @property
    def method(self) -> str:
        return self.estimate.method

    @property
    def description(self) -> str:
        return self.estimate.description

    @property
    def why_chosen(self) -> str:
        return self.estimate.why_chosen

    @property
    def mean(self) -> Floats:
        return self.estimate.gaussian.mean

    @property
    def rank(self) -> int:
        return self.estimate.gaussian.rank

    def measure(self, rows: Floats) -> RowDistances:
        if not self.rare:
            return measure(self.estimate.gaussian, rows)
        return self.with_rare_values(measure(self.gaussian, rows, self.rare.apply), rows)

    def measure_after(self, step: Callable[[Floats], Floats], rows: Floats) -> RowDistances:
        return self.measure(step(rows)) if self.rare else measure(self.estimate.gaussian, rows, step)

    def with_rare_values(self, distances: RowDistances, rows: Floats) -> RowDistances:
        """Raise the distances of the (n, p) rows to those that their rare values give them."""
        if not self.rare:
            return distances
        least = self.rare.min_squared_distances(rows, self.robust_null).max(axis=1)
        for count in np.unique(distances.directions).tolist():  # A row with gaps has the same p-value nearer in.
            own = distances.partial[distances.directions == count]
            marginal = self.robust_null.marginal(max(count, 1), self.rank)
            least[own] = self.rare.min_squared_distances(rows[own], marginal).max(axis=1)
        return distances._replace(squares=np.maximum(distances.squares, least))

    def cells(self, rows: Floats) -> Cells:
        gaussian = self.gaussian
        held = self.without_rare_values(rows)
        contribution, expected = contributions.of_rows(gaussian, held)
        deviation = (held - gaussian.mean) / gaussian.scale
        if self.rare:
            least = self.rare.min_squared_distances(rows, self.robust_null)
            contribution[:, self.rare.columns] += np.maximum(least - measure(gaussian, held).squares[:, None], 0)
            deviation[:, self.rare.columns] += np.sqrt(least)
        is_plausible = np.abs(expected - gaussian.mean) <= PLAUSIBLE * gaussian.scale
        return Cells.of(contribution, expected, gaussian.mean)._replace(deviation=deviation, is_plausible=is_plausible)

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        coordinates, off = whitening.principal_coordinates(self.gaussian, self.without_rare_values(rows))
        if self.rare:
            unexplained = self.measure(rows).squares - np.vecdot(coordinates, coordinates)
            off = np.where(self.rare.departs(rows).any(axis=1), np.sqrt(np.maximum(off**2, unexplained)), off)
        return coordinates, off

    def updated(self, rows: Rows, alpha: float, half_life: float | None) -> Update:
        return update.fold_in(self, rows.values, alpha, half_life)

    def test_drift(self, rows: Rows) -> DriftTest | None:
        return drift.test(self, rows.values)

    def obstacle(self, ability: type) -> str:
        # A shrunk estimate that `auto` chose stands in for the MCD while the rows are few, and is treated as one.
        if ability is Updatable:
            own = "" if self.is_robust else self.estimate.update_refusal
            return own or ("" if self.sample_size else "It has no n_rows to weigh its parameters by")
        if ability is DriftTestable:
            return "" if self.is_robust else self.estimate.drift_refusal
        return super().obstacle(ability)

    @property
    def is_plain_gaussian(self) -> bool:
        return not self.rare

    @cached_property
    def metric(self) -> Gaussian:
        gaussian = self.gaussian
        return (
            Gaussian(
                gaussian.mean, gaussian.covariance + np.diag(np.isin(np.arange(len(self.mean)), self.rare.columns))
            )
            if self.rare
            else gaussian
        )

    def placed(self, rows: Floats) -> Floats:
        """Return the rows with each rare value as far from the usual one as its score says, on its own side."""
        placed = self.without_rare_values(rows)
        if self.rare:
            placed[:, self.rare.columns] = self.rare.coordinates(rows, self.robust_null)
        return placed

    def discriminants(self, means: Floats) -> Nearest:
        return GaussianDiscriminants(means, self.metric)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        if self.rare:
            yield from self.rare.notes(features)
        yield from self.estimate.notes_on_relations(features, self._is_rare)

    def prepare(self) -> None:
        _ = self.gaussian.precision

    def to_document(self, features: Sequence[str], threshold_squared: float) -> dict[str, Any]:
        document: dict[str, Any] = {"covariance": self.gaussian.covariance, "mcd": None, "shrinkage": None}
        document |= self.estimate.to_document()
        if self.rare:
            document |= self.rare.to_document(features)
        document["diagnostics"] = {"condition_number": self.gaussian.condition_number}
        document["evidence"] = self.sample_size
        if self.memory:
            document["memory"] = self.memory
        return document

    @classmethod
    def from_document(cls, document: PopulationDocument, method: str, features: Sequence[str]) -> Self:
        """Read it, and work out whatever a document that was written by hand leaves out."""
        p, n = len(features), document.n_rows
        gaussian = stated_gaussian(document, p)
        estimate = METHODS[method].from_document(gaussian, document)
        nulls = nulls_with(exact.chi2(gaussian.rank), gaussian.rank)
        sample_size = SampleSize.from_document(document.evidence, p) if document.evidence else None
        calibration = estimate.calibration(n) if n and "chi2_corrected" not in document.laws else None
        if n and calibration:
            if n < gaussian.rank + 2:
                raise InvalidModelError(f"n_rows must be at least {gaussian.rank + 2} for this covariance. Correct it.")
            nulls["chi2_corrected"] = calibration.new_rows
            sample_size = SampleSize(n, n)
        return cls(
            nulls=nulls | stated_nulls(document),
            uses_gaps=document.incomplete == "use",
            estimate=estimate,
            rare=RareValues.from_document(document.rare_values, features) if document.rare_values else None,
            sample_size=sample_size,
            memory=StretchVariation.from_document(document.memory, p) if document.memory else None,
        )

    def require_consistent(self) -> None:
        if self.gaussian.least_variance < -1e-8:
            raise InvalidModelError(
                "The covariance is impossible: some combination of the features would have a negative variance. "
                "Check its cells, and give them with more digits."
            )
        has_other_degrees = self.nulls["chi2_corrected"].df1 != self.rank
        has_too_few_rows = self.sample_size and self.sample_size.effective_rows < self.rank + 1
        if self.estimate.has_rank_as_degrees and (has_other_degrees or has_too_few_rows):
            raise InvalidModelError(
                f"The laws and evidence do not suit a covariance of rank {self.rank}. "
                "Leave both out, and they are worked out anew."
            )

    @property
    def _is_rare(self) -> Mask:
        """Mark the rare columns, and those that give their usual values."""
        if not self.rare:
            return np.zeros(len(self.mean), bool)
        return np.isin(np.arange(len(self.mean)), self.rare.columns) | self.rare.slopes.any(axis=0)
