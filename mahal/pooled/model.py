"""A model whose groups share one covariance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.discriminants import UnderGaussian, UnderSubspace
from mahal.covariance.nearest import Nearest
from mahal.densities.subspace.density import PcaPopulation
from mahal.document.schema import ModelDocument
from mahal.errors import InvalidModelError, InvalidOptionError, UnusableDataError, quoted
from mahal.limits import work_of_score
from mahal.model import Model
from mahal.notes import Note
from mahal.pooled.population import Member, Pool
from mahal.populations.groups import Membership
from mahal.populations.population import Population
from mahal.tables import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledModel(Model):
    """Its populations are the members of the `pool`. `mean` has a row for each group."""

    pool: Pool

    @property
    def mean(self) -> Floats:
        return np.array([each.mean for each in self.populations])

    @property
    def covariance(self) -> Floats:
        return self.pool.shared.gaussian.covariance.copy()

    @property
    def population(self) -> Population:
        raise InvalidOptionError("This model has a mean for each group. Take them from `mean`.")

    @cached_property
    def has_subspaces(self) -> bool:
        return self.pool.is_pca

    def checked(self) -> Self:
        self.pool.shared.require_consistent()
        return super().checked()

    def _estimates_document(self) -> dict[str, Any]:
        assert self.groups
        shared = replace(self.pool.shared, steps=self.pool.steps).to_document(self.features, self.alpha)
        groups = []
        for label, each in zip(self.groups.labels, cast(tuple[Member, ...], self.populations), strict=True):
            squared = each.nulls[each.cutoff].threshold_squared(self.alpha)
            lacking = np.flatnonzero(np.isnan(each.own_mean)).tolist()
            groups.append(
                {"group": label, "n_rows": each.n_rows, "mean": each.mean, "mean_rows": each.size}
                | {"threshold": squared**0.5, "threshold_squared": squared}
                | ({"lacking": lacking} if lacking else {})
            )
        return {"pooled": shared, "groups": groups}

    @classmethod
    def from_document(cls, plain: Model, document: ModelDocument) -> Self:
        """`plain` has the shared population alone."""
        (shared,), p, members = plain.populations, len(plain.features), []
        pool = Pool(replace(shared, steps=()), shared.steps)
        for each in document.groups or ():
            if len(each.mean or ()) != p or max(each.lacking, default=0) >= p or each.covariance:
                raise InvalidModelError(
                    f"The pooled group {quoted(each.group)} needs a mean of {p} numbers, and no covariance. Correct it."
                )
            mean = np.array(each.mean)
            mean[each.lacking] = np.nan
            members.append(pool.member(mean, each.mean_rows or each.n_rows or 10**15, each.n_rows or 0))
        return cls(**vars(replace(plain, populations=tuple(members))), pool=pool)

    @cached_property
    def _gaussians(self) -> Nearest:
        if isinstance(shared := self.pool.shared, PcaPopulation):
            return _AfterSteps(self.populations[0], UnderSubspace(self.mean, shared.subspace))
        return _AfterSteps(self.populations[0], UnderGaussian(self.mean, shared.metric))

    def _batch(self, table: Table) -> tuple[Floats, Membership, tuple[Note, ...]]:
        raise UnusableDataError(
            "Updates and drift tests need each group's own covariance, which a pooled model does not have. "
            "Refit it on all the rows, and watch the share of flagged rows, or fit without pooled."
        )

    def _work(self, table: Table, values: Floats, explain: bool) -> float:
        n, p, k = len(values), len(self.features), len(self.populations)
        most_gaps = int(np.isnan(values).sum(axis=1).max(initial=0))
        work = work_of_score(n, p, min(most_gaps + self._most_lacking, p), explain, k, False)
        if self.has_groups(table):
            return work
        return work + n * (k * (p + most_gaps**2) + most_gaps**3 + (200_000 if most_gaps else 0))

    @cached_property
    def _most_lacking(self) -> int:
        return max(int(np.isnan(cast(Member, each).own_mean).sum()) for each in self.populations)


@dataclass(frozen=True)
class _AfterSteps:
    member: Population
    means: Nearest

    def nearest(self, rows: Floats) -> Indices:
        return self.means.nearest(self.member.transformed(rows))
