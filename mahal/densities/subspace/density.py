"""Measure and explain rows by their T² within a few principal components, and their Q off them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices, blocks
from mahal.covariance.distances import RowDistances
from mahal.covariance.nearest import Nearest
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.abilities import Discriminating, DriftTestable, HasComponents, HasCovariance, Updatable, Whitenable
from mahal.densities.density import Cells, Density, stated_nulls
from mahal.densities.subspace.contributions import contributions_and_expected
from mahal.densities.subspace.discriminants import SubspaceDiscriminants
from mahal.densities.subspace.leading_modes import LeadingModes
from mahal.densities.subspace.subspace import Subspace, T2AndQ, T2QScale
from mahal.document.schema import PopulationDocument
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.options import Cutoff

_OBSTACLES: dict[type, str] = {
    Updatable: "Its components depend on all the rows",
    DriftTestable: "A pca model has no full covariance",
    HasCovariance: "A pca model has none",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class SubspaceDensity(Density, Whitenable, HasComponents, Discriminating):
    """A row's squared distance is its T², or if its Q is rarer, the T² that is as rare. It was fitted on `n_rows`.

    If the `leading` components have modes, T² is at least what those give.
    """

    remainder_name = "residual"

    subspace: Subspace
    t2q_scale: T2QScale
    n_rows: int | None
    leading: LeadingModes | None = None

    @property
    def column_names(self) -> tuple[str, ...]:
        return ("t2", "q", "mode") if self.leading else ("t2", "q")

    @property
    def n_modes(self) -> int:
        return len(self.leading.modes) if self.leading else 1

    @property
    def method(self) -> str:
        return "pca"

    @property
    def description(self) -> str:
        return (
            "Principal components (pca): a row is judged by how extreme it is in the table's main patterns (T²), "
            "and by what those patterns leave unexplained (Q)."
        )

    @property
    def why_chosen(self) -> str:
        return "the table is too wide to relate every column to every other"

    @property
    def mean(self) -> Floats:
        return self.subspace.mean

    @property
    def rank(self) -> int:
        return len(self.subspace.variances)

    @property
    def robust_cutoff(self) -> Cutoff:
        return "fitted"

    def null(self, cutoff: Cutoff, alpha: float) -> NullDistribution:
        if cutoff in ("chi2", "chi2_corrected"):
            raise InvalidOptionError(f"A pca model's cutoff comes from held-out rows. Drop cutoff={cutoff}.")
        return super().null(cutoff, alpha)

    def thresholds(self, threshold_squared: float) -> dict[str, float]:
        return {"q_threshold": self.stretch * self.t2q_scale.q_limit(threshold_squared / self.stretch)}

    def obstacle(self, ability: type) -> str:
        return _OBSTACLES.get(ability) or super().obstacle(ability)

    def measure(self, rows: Floats) -> RowDistances:
        subspace = self._stretched_subspace
        parts, numbers = np.empty((3, len(rows))), np.empty(len(rows), np.intp)
        for block in blocks(rows, 64):
            projection = subspace.project(rows[block])
            parts[:, block] = subspace.distances(projection)
            if self.leading:
                in_modes, numbers[block] = self.leading.measure(projection.scores)
                parts[0, block] = np.maximum(parts[0, block], in_modes)
        return self.combined(T2AndQ(*parts), numbers)

    def combined(self, distances: T2AndQ, numbers: Indices) -> RowDistances:
        """Join each row's T² and Q into one squared distance. `numbers` are its modes, if there are any."""
        columns = self.stretch * distances.t2, self.stretch * distances.q, numbers
        return RowDistances(
            self.stretch * self.t2q_scale.squares(distances),
            n_gappy=int(np.count_nonzero(distances.shares < 1)),
            columns=dict(zip(self.column_names, columns, strict=False)),
        )

    def cells(self, rows: Floats) -> Cells:
        """Share the squared distances of (n, p) rows among their cells, and give each cell's expected value."""
        subspace = self._stretched_subspace
        contributions, expected = contributions_and_expected(subspace, self.t2q_scale, rows, self.n_rows or 1)
        return Cells.of(self.stretch * contributions, expected, subspace.mean, has_neighbours=True)

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the scores in their standard deviations, and the root of Q."""
        projection = self.subspace.project(rows)
        return projection.scores / np.sqrt(self.subspace.variances), np.sqrt(self.subspace.distances(projection).q)

    def usual_spread(self) -> Floats:
        subspace = self.subspace
        return np.asarray(subspace.scale * np.sqrt(subspace.variances @ subspace.loadings**2 + self._noise_variance))

    def reconstructed(self, rows: Floats) -> tuple[Floats, Floats]:
        subspace = self.subspace
        return subspace.fitted(subspace.project(rows).scores), subspace.scale * self._noise_variance**0.5

    def discriminants(self, means: Floats) -> Nearest:
        return SubspaceDiscriminants(means, self.subspace)

    def to_document(self, features: Sequence[str], threshold_squared: float) -> dict[str, Any]:
        subspace = self.subspace
        arrays = {"scale": subspace.scale, "loadings": subspace.loadings, "variances": subspace.variances}
        pca = {"components": self.rank} | self.thresholds(threshold_squared) | arrays | self.t2q_scale._asdict()
        return {"pca": pca | {"leading": self.leading.to_document()} if self.leading else pca}

    @classmethod
    def from_document(cls, document: PopulationDocument, method: str, features: Sequence[str]) -> Self:
        p, stated = len(features), document.pca
        if not (stated and document.mean and "fitted" in document.laws):
            raise InvalidModelError("A pca model needs its `mean`, `pca` and fitted cutoff. Export the model again.")
        lengths = {len(document.mean), len(stated.scale), *map(len, stated.loadings)}
        if lengths != {p} or not 0 < len(stated.variances) == len(stated.loadings) < p:
            raise InvalidModelError("The arrays in `pca` do not suit the features. Export the model again.")
        return cls(
            nulls=stated_nulls(document),
            uses_gaps=document.incomplete == "use",
            subspace=Subspace(*map(np.array, (document.mean, stated.scale, stated.loadings, stated.variances))),
            t2q_scale=T2QScale(stated.t2_centre, stated.t2_spread, stated.q_centre, stated.q_spread),
            n_rows=document.n_rows,
            leading=LeadingModes.from_document(stated.leading, len(stated.variances)) if stated.leading else None,
        )

    def require_consistent(self) -> None:
        if self.leading:
            self.leading.modes.require_consistent()
        loadings = self.subspace.loadings
        if np.abs(loadings).max() > 1.001 or not np.allclose(loadings @ loadings.T, np.eye(self.rank), atol=1e-3):
            raise InvalidModelError("The loadings are not orthonormal. Export the model again.")

    @cached_property
    def _stretched_subspace(self) -> Subspace:
        """Return the subspace in which stretched rows have their usual sizes, at which T² and Q are compared."""
        return replace(self.subspace, scale=self.subspace.scale * self.stretch**0.5)

    @property
    def _noise_variance(self) -> float:
        """Return a typical Q, shared among the columns."""
        return float(np.exp(self.t2q_scale.q_centre)) / len(self.mean)
