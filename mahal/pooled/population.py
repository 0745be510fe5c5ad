"""The estimate that groups share, and each group as a population."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrmm

from mahal.arrays import Floats, blocks
from mahal.covariance.distances import RowDistances
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.gaussian import Gaussian
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.subspace.density import PcaPopulation
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.populations.population import Population
from mahal.steps.step import Step

Nulls = Mapping[Cutoff, NullDistribution]
_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows take the `steps`, and are then moved from their group's mean to that of the `shared` population."""

    shared: Population
    steps: tuple[Step, ...]
    _nulls: dict[int, Nulls] = field(default_factory=dict)

    @property
    def is_pca(self) -> bool:
        return isinstance(self.shared, PcaPopulation)

    def stretch(self, size: int, is_own: bool = False) -> float:
        """How many times its usual squared distance a row has, from a mean of `size` rows that it may be among.

        The shared null distributions allow for a mean of all the rows already.
        """
        sign = -1 if is_own and size > 1 else 1
        return (1 + sign / size) / (1 + sign / max(self.shared.n_rows or np.inf, 2))

    def member(self, mean: Floats, size: int, n_rows: int) -> "Member":
        if size not in self._nulls:
            self._nulls[size] = stretched(self.shared.nulls, self.stretch(size))
        shared = self.shared
        return Member(
            shared.estimate,
            self._nulls[size],
            shared.cutoff,
            self.steps,
            uses_gaps=shared.uses_gaps,
            n_rows=n_rows,
            pool=self,
            own_mean=mean,
            size=size,
        )

    @np.errstate(over="ignore", invalid="ignore")
    def measure(self, deviations: Floats, stretch: float | Floats) -> RowDistances:
        """Of rows less their group's mean."""
        if self.is_pca:  # T² and Q are weighed against each other at their usual sizes.
            stretches = np.reshape(stretch, (-1, 1))
            usual = self.shared.measure(deviations / np.sqrt(stretches) + self.shared.mean)
            assert usual.t2_and_q is not None
            return usual._replace(squares=usual.squares * stretch, t2_and_q=usual.t2_and_q * stretches)
        if self.triangle is not None:
            squares = np.empty(len(deviations))
            for block in blocks(deviations):
                white = dtrmm(1.0, self.triangle, deviations[block].T).T
                squares[block] = np.vecdot(white, white)
            if squares.sum() < FARTHEST_CELL**2:
                return RowDistances(squares, _NO_ROWS, _NO_ROWS)
        return self.shared.measure(deviations + self.shared.mean)

    @cached_property
    def triangle(self) -> Floats | None:
        """Whitens with half the multiplications of the principal axes, if every direction varies."""
        if self.is_pca or self.shared.rare or not self.shared.gaussian.is_full_rank:
            return None
        return np.asfortranarray(np.linalg.qr(self.shared.gaussian.axes, mode="r"))


@dataclass(frozen=True, kw_only=True)
class Member(Population):
    """A group whose mean is that of `size` rows. It is NaN for a feature that the group lacks, which is not judged."""

    pool: Pool
    own_mean: Floats
    size: int

    @cached_property
    def mean(self) -> Floats:
        return np.where(np.isnan(self.own_mean), self.pool.shared.mean, self.own_mean)

    @property
    def gaussian(self) -> Gaussian:
        moved = copy(self.pool.shared.gaussian)  # Its matrices are not copied.
        moved.mean = self.mean
        return moved

    @property
    def is_robust(self) -> bool:
        return self.pool.shared.is_robust

    def q_limit(self, threshold_squared: float) -> float:
        stretch = self.pool.stretch(self.size)
        return stretch * self.pool.shared.q_limit(threshold_squared / stretch)

    def prepare(self) -> None:
        self.pool.shared.prepare()
        _ = self.pool.triangle

    def null(self, cutoff: Cutoff, alpha: float) -> NullDistribution:
        self.pool.shared.null(cutoff, alpha)
        return self.nulls[cutoff]

    @np.errstate(over="ignore")
    def deviations(self, rows: Floats) -> Floats:
        return self.transformed(rows) - self.own_mean

    def measure(self, rows: Floats) -> RowDistances:
        return self.pool.measure(self.deviations(rows), self.pool.stretch(self.size))

    @np.errstate(over="ignore", invalid="ignore")
    def explain(self, rows: Floats) -> Floats:
        shared, stretch = self.pool.shared, self.pool.stretch(self.size) if self.pool.is_pca else 1
        parts = shared.explain(self.deviations(rows) / stretch**0.5 + shared.mean)
        parts[:, 0] *= stretch
        for values in parts[:, 1], parts[:, 2]:  # The expected and the usual ones.
            values[:] = self.to_original((values - shared.mean) * stretch**0.5 + self.mean)
        return parts

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        return self.pool.shared.whiten(self.deviations(rows) + self.pool.shared.mean)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        return iter(())  # They would be the same for every group.

    def require_consistent(self) -> None:
        pass  # The model checks the shared population once.


def stretched(nulls: Nulls, stretch: float) -> Nulls:
    return {name: replace(null, scale=null.scale * stretch) for name, null in nulls.items()}
