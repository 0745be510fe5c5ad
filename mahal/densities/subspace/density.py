"""A population that is a subspace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, blocks
from mahal.covariance.distances import RowDistances
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.pca import Pca
from mahal.cutoffs.distribution import NullDistribution
from mahal.cutoffs.fitted import FittedTail
from mahal.densities.subspace.search import JOINING
from mahal.densities.subspace.subspace import Balance, Distances, Split, Subspace
from mahal.document.schema import PopulationDocument
from mahal.errors import InvalidModelError, InvalidOptionError, UnusableDataError
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.populations.population import Population
from mahal.steps.transforms import Transforms

_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True, kw_only=True)
class PcaPopulation(Population):
    """A row's squared distance is its T², or if its Q is rarer, the T² that is as rare."""

    subspace: Subspace
    balance: Balance

    @property
    def gaussian(self) -> Gaussian:
        raise UnusableDataError(
            "This needs a full covariance, which a pca model does not have. "
            "Use the components that whiten gives, or fit with method=shrinkage."
        )

    @property
    def mean(self) -> Floats:
        return self.subspace.mean

    def null(self, cutoff: Cutoff, alpha: float) -> NullDistribution:
        if cutoff in ("chi2", "chi2_corrected"):
            raise InvalidOptionError(f"A pca model's cutoff comes from held-out rows. Drop cutoff={cutoff}.")
        return super().null(cutoff, alpha)

    def q_limit(self, threshold_squared: float) -> float:
        return self.balance.q_limit(threshold_squared)

    def prepare(self) -> None:
        pass

    def measure(self, rows: Floats) -> RowDistances:
        parts = [self.subspace.distances(self._split(rows[block])) for block in blocks(rows, 64)]
        return self.judged(Distances(*np.hstack([np.empty((3, 0)), *parts])))

    def judged(self, distances: Distances) -> RowDistances:
        n_gappy = int(np.count_nonzero(distances.shares < 1))
        return RowDistances(
            self.balance.squares(distances), _NO_ROWS, _NO_ROWS, n_gappy, np.c_[distances.t2, distances.q]
        )

    def explain(self, rows: Floats) -> Floats:
        """By the residuals, unless T² alone sets the row apart. Contributions are shares of the squared distance."""
        subspace, split, is_gap = self.subspace, self._split(rows), np.isnan(rows)
        distances = subspace.distances(split)
        # A foreign band raises T² too, but only its residual shows where it lies. A row that is far within the
        # components has a large Q merely because they are estimates.
        own_q = self.balance.q_as_t2(
            distances._replace(q=distances.q / (1 + distances.t2 / (self.n_rows or 1) / self.rank))
        )
        is_off = ((self.balance.q_as_t2(distances) > distances.t2) | (self.balance.deviates(own_q) > JOINING))[:, None]
        within = split.scores @ subspace.loadings
        pulls = within * (split.scores / subspace.variances @ subspace.loadings)
        sizes = np.where(is_off, split.residuals**2, pulls.clip(min=0)) * ~is_gap
        sizes *= (self.balance.squares(distances) / np.maximum(sizes.sum(axis=1), 1e-300))[:, None]
        usual = np.broadcast_to(self.to_original(subspace.mean[None]), rows.shape)
        expected = np.where(is_off, self.to_original(subspace.fitted(split.scores)), usual)
        sizes[is_gap] = expected[is_gap] = np.nan
        return np.stack([sizes, expected, usual, np.zeros(rows.shape), np.ones(rows.shape)], axis=1)

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        """The scores in their standard deviations, and the root of Q."""
        split = self._split(rows)
        return split.scores / np.sqrt(self.subspace.variances), np.sqrt(self.subspace.distances(split).q)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        for step in self.steps:
            yield from step.notes(features)

    def to_document(self, features: Sequence[str], alpha: float) -> dict[str, Any]:
        subspace, squared = self.subspace, self.nulls[self.cutoff].threshold_squared(alpha)
        own = {"scale": subspace.scale, "loadings": subspace.loadings, "variances": subspace.variances}
        return {
            "n_rows": self.n_rows,
            "rank": self.rank,
            "mean": subspace.mean,
            "covariance": None,
            "threshold": squared**0.5,
            "threshold_squared": squared,
            "pca": {
                "components": self.rank,
                "q_threshold": self.balance.q_limit(squared),
                **own,
                **self.balance._asdict(),
            },
            "transforms": [],
            **{name: field for step in self.steps for name, field in step.to_document(features).items()},
            "incomplete": "use" if self.uses_gaps else "drop",
            "diagnostics": {"flagged_share": self.flagged_share},
            "laws": self.nulls,
        }

    @classmethod
    def from_document(
        cls, document: PopulationDocument, method: str | None, cutoff: Cutoff, features: Sequence[str]
    ) -> Self:
        p, stated = len(features), document.pca
        if not (stated and document.mean and "fitted" in document.laws):
            raise InvalidModelError("A pca model needs its `mean`, `pca` and fitted cutoff. Export the model again.")
        lengths = {len(document.mean), len(stated.scale), *map(len, stated.loadings)}
        if lengths != {p} or not 0 < len(stated.variances) == len(stated.loadings) < p:
            raise InvalidModelError("The arrays in `pca` do not suit the features. Export the model again.")
        subspace = Subspace(*map(np.array, (document.mean, stated.scale, stated.loadings, stated.variances)))
        return cls(
            estimate_of(subspace),
            {
                name: (FittedTail if name == "fitted" else NullDistribution).from_document(null)
                for name, null in document.laws.items()
            },
            cutoff,
            (Transforms.from_document(document.transforms, features),) if document.transforms else (),
            uses_gaps=document.incomplete == "use",
            n_rows=document.n_rows,
            flagged_share=document.diagnostics.flagged_share if document.diagnostics else None,
            subspace=subspace,
            balance=Balance(stated.t2_centre, stated.t2_spread, stated.q_centre, stated.q_spread),
        )

    def require_consistent(self) -> None:
        loadings = self.subspace.loadings
        if np.abs(loadings).max() > 1.001 or not np.allclose(loadings @ loadings.T, np.eye(self.rank), atol=1e-3):
            raise InvalidModelError("The loadings are not orthonormal. Export the model again.")

    def _split(self, rows: Floats) -> Split:
        return self.subspace.split(self.transformed(rows))


def estimate_of(subspace: Subspace) -> Pca:
    return Pca(Gaussian(np.zeros(len(subspace.variances)), np.diag(subspace.variances)))
