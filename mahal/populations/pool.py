"""Let groups that each have a mean share one density (Lee et al. 2018)."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats
from mahal.densities.density import Density
from mahal.densities.population import Population
from mahal.steps.centring import Centring


class GroupMean(NamedTuple):
    """A group's (p,) `mean`, made from `size` of its `n_rows`. It is NaN for a feature that the group lacks."""

    mean: Floats
    size: int
    n_rows: int


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows take the steps of the `shared` population, and are then moved from their group's mean to its centre."""

    shared: Population
    groups: tuple[GroupMean, ...]
    _densities: dict[float, Density] = field(default_factory=dict)

    @property
    def means(self) -> Floats:
        """Return the groups' (k, p) means, with the shared centre for a feature that a group lacks."""
        means = np.array([each.mean for each in self.groups])
        return np.where(np.isnan(means), self.shared.density.mean, means)

    def population(self, group: GroupMean, is_own: bool = False) -> Population:
        """Return a group's population, for new rows, or with `is_own` for the rows that made its mean."""
        shared = self.shared
        stretch = self._stretch(group.size, is_own)
        if stretch not in self._densities:
            self._densities[stretch] = replace(shared.density, stretch=stretch)
        steps = *shared.steps, Centring(group.mean, shared.density.mean)
        return Population(self._densities[stretch], shared.cutoff, steps, group.n_rows)

    def _stretch(self, size: int, is_own: bool) -> float:
        """Return how many times its usual squared distance a row has from a mean of `size` rows.

        That is 1 + 1/size for a new row, and 1 − 1/size for one of those rows. The shared null distributions allow
        for a mean of all the rows already.
        """
        sign = -1 if is_own and size > 1 else 1
        n_shared = max(self.shared.n_rows or np.inf, 2)
        return (1 + sign / size) / (1 + sign / n_shared)
