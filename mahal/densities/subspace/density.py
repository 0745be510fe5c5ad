"""Measure and explain rows by their T² within a few principal components, and their Q off them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Indices, Mask, blocks
from mahal.covariance.distances import RowDistances
from mahal.covariance.nearest import Nearest
from mahal.covariance.screening import complete_rows
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import GROSS, NullDistribution
from mahal.cutoffs.fitted import FittedTail
from mahal.densities.abilities import (
    Discriminating,
    DriftTest,
    DriftTestable,
    HasComponents,
    HasCovariance,
    HasModes,
    Updatable,
    Update,
    Whitenable,
)
from mahal.densities.density import Cells, Density, Rows, stated_nulls
from mahal.densities.gaussian.update import forgetting
from mahal.densities.subspace import drift, update
from mahal.densities.subspace.baseline import Baseline, with_distances
from mahal.densities.subspace.contributions import contributions_and_expected
from mahal.densities.subspace.discriminants import SubspaceDiscriminants
from mahal.densities.subspace.leading_modes import LeadingModes
from mahal.densities.subspace.subspace import FARTHEST, Projection, Subspace, T2AndQ, T2QScale
from mahal.document.schema import PopulationDocument
from mahal.errors import InvalidModelError, InvalidOptionError
from mahal.options import Cutoff

# A fit keeps no more components than this many rows support.
ROWS_PER_COMPONENT = 3


class _Batch(NamedTuple):
    """Holds the n usable rows of a batch, which stand at `positions` in it, with their gaps filled in.

    `rows`, (n, p + 2), have their distances appended, and `is_near` marks those that are no gross outliers.
    """

    positions: Indices
    rows: Floats
    projection: Projection
    distances: T2AndQ
    squares: Floats
    is_near: Mask


@dataclass(frozen=True, eq=False, kw_only=True)
class SubspaceDensity(Density, Updatable, DriftTestable, Whitenable, HasComponents, HasModes, Discriminating):
    """A row's squared distance is its T², or if its Q is rarer, the T² that is as rare. It was fitted on `n_rows`.

    If the `leading` components have modes, T² is at least what those give.
    """

    remainder_name = "residual"

    subspace: Subspace
    t2q_scale: T2QScale
    n_rows: int | None
    leading: LeadingModes | None = None
    baseline: Baseline | None = None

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
    def is_robust(self) -> bool:
        return True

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
        if ability in (Updatable, DriftTestable):
            return "" if self.baseline or self.n_rows else "It has no n_rows to weigh its parameters by"
        return "A pca model has none" if ability is HasCovariance else super().obstacle(ability)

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

    def test_drift(self, rows: Rows) -> DriftTest | None:
        batch = self._batch(rows.values)
        if not len(batch.rows):
            return None
        return drift.test(self.subspace, self._baseline, batch.rows, batch.projection, batch.is_near)

    def updated(self, rows: Rows, alpha: float, half_life: float | None) -> Update:
        """Fold in all rows but the gross outliers. The number of components and the columns' noise stay."""
        batch, before = self._batch(rows.values), self._baseline
        n_given, n_usable, n_taken = len(rows.values), len(batch.rows), int(np.count_nonzero(batch.is_near))
        unchanged = Update(self, n_given, n_usable, n_usable, n_taken)
        ages, fading = forgetting(n_given, half_life)
        ages = ages[batch.positions]
        weights = ages * batch.is_near
        if not weights.any():
            return unchanged
        baseline = before.with_batch(Baseline.of(batch.rows, batch.is_near, ages), fading)
        if baseline.effective_rows < ROWS_PER_COMPONENT * self.rank:
            raise InvalidOptionError(
                f"The updated model would rest on {baseline.effective_rows:.1f} effective rows, and it needs "
                f"{ROWS_PER_COMPONENT * self.rank}. Use a longer half_life, or send more rows."
            )
        weight = before.weight * fading
        nulls = dict(self.nulls)
        if isinstance(nulls["fitted"], FittedTail):
            nulls["fitted"] = nulls["fitted"].with_rows(batch.squares, ages, fading, is_gated=False)
        if "empirical" in nulls:
            nulls["empirical"] = empirical.with_rows(nulls["empirical"], weight, batch.squares, ages)
        near = batch.is_near
        leading = self.leading and self.leading.with_rows(batch.projection.scores[near], weights[near], weight)
        updated = replace(
            self,
            subspace=update.followed(self.subspace, self.t2q_scale, batch.projection, weights, weight),
            t2q_scale=update.followed_scale(self.t2q_scale, batch.distances, weights, weight),
            nulls=nulls,
            n_rows=round(baseline.effective_rows),
            leading=leading,
            baseline=baseline,
        )
        return unchanged._replace(density=updated)

    def with_baseline(self, rows: Floats, held_out: T2AndQ) -> Self:
        """Return it with the baseline of the (n, p) rows that it was fitted on, which have these held-out distances."""
        filled = self._filled(rows, self.subspace.project(rows))
        is_near = self.t2q_scale.squares(held_out) <= self._gross_limit
        return replace(self, baseline=Baseline.of(with_distances(filled, held_out.t2, held_out.q), is_near))

    def _batch(self, given: Floats) -> _Batch:
        is_usable = complete_rows(given)
        if self.uses_gaps and not is_usable.all():
            is_usable = np.asarray(~np.isnan(given).all(axis=1) & ~np.isinf(given).any(axis=1))
        rows = given if is_usable.all() else given[is_usable]
        projection = self.subspace.project(rows)
        distances = self.subspace.distances(projection)
        if self.leading:
            distances = distances._replace(t2=np.maximum(distances.t2, self.leading.measure(projection.scores)[0]))
        squares = self.t2q_scale.squares(distances)
        whole = with_distances(self._filled(rows, projection), distances.t2, distances.q)
        return _Batch(np.flatnonzero(is_usable), whole, projection, distances, squares, squares <= self._gross_limit)

    def _filled(self, rows: Floats, projection: Projection) -> Floats:
        """Return the (n, p) rows with their gaps, and any cells too large to square, as the components give them."""
        if rows.min(initial=0) > -FARTHEST and rows.max(initial=0) < FARTHEST:
            return rows
        fitted = self.subspace.fitted(projection.scores).clip(-FARTHEST, FARTHEST)
        return np.where(np.abs(rows) < FARTHEST, rows, fitted)

    @property
    def _gross_limit(self) -> float:
        return self.nulls["fitted"].threshold_squared(GROSS)

    @property
    def _baseline(self) -> Baseline:
        """Return its baseline, or for a document that has none, what its robust estimates say of that."""
        if self.baseline:
            return self.baseline
        scale, n = self.t2q_scale, self.n_rows or 1
        spreads = np.append(self.usual_spread(), [scale.t2_spread, scale.q_spread])
        return Baseline(n, n, np.append(self.mean, [scale.t2_centre, scale.q_centre]), spreads**2, 0)

    def usual_spread(self) -> Floats:
        subspace = self.subspace
        return np.asarray(subspace.scale * np.sqrt(subspace.variances @ subspace.loadings**2 + self._noise_variance))

    def reconstructed(self, rows: Floats) -> tuple[Floats, Floats]:
        subspace = self.subspace
        return subspace.fitted(subspace.project(rows).scores), subspace.scale * self._noise_variance**0.5

    def mode_centres(self) -> tuple[Floats, Floats]:
        if not self.leading:
            return self.mean[None], np.zeros(len(self.mean))
        modes = self.leading.modes
        centres = self.subspace.fitted(np.pad(modes.means, ((0, 0), (0, self.rank - modes.means.shape[1]))))
        between = modes.shares @ ((centres - modes.shares @ centres) / self.usual_spread()) ** 2
        return centres, between

    def discriminants(self, means: Floats) -> Nearest:
        return SubspaceDiscriminants(means, self.subspace)

    def to_document(self, features: Sequence[str], threshold_squared: float) -> dict[str, Any]:
        subspace = self.subspace
        arrays = {"scale": subspace.scale, "loadings": subspace.loadings, "variances": subspace.variances}
        pca = {"components": self.rank} | self.thresholds(threshold_squared) | arrays | self.t2q_scale._asdict()
        parts = {"leading": self.leading, "baseline": self.baseline}
        return {"pca": pca | {name: each.to_document() for name, each in parts.items() if each}}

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
            baseline=Baseline.from_document(stated.baseline, p) if stated.baseline else None,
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
