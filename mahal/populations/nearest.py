"""Find the nearest group for rows that name none."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.distances import p_values
from mahal.covariance.nearest import Nearest, NearestByMeasure, NearestGaussian
from mahal.cutoffs.distribution import TINY
from mahal.densities.abilities import Discriminating, HasCovariance
from mahal.densities.population import Population
from mahal.populations.pool import Pool


def nearest_finder(groups: Iterable[Population], pool: Pool | None) -> Nearest:
    """Return the quickest way to find each row's nearest among these populations."""
    if pool and isinstance(pool.shared.density, Discriminating):
        return _AfterSteps(pool.shared, pool.shared.density.discriminants(pool.means))
    populations = list(groups)
    densities = [each.density for each in populations if isinstance(each.density, HasCovariance)]
    if len(densities) < len(populations):
        # Their distances are of different kinds, so only their p-values can be compared.
        return NearestByMeasure([partial(_surprise, each) for each in populations])
    own_measures = {
        number: population.measure
        for number, (population, density) in enumerate(zip(populations, densities, strict=True))
        if population.steps or not density.is_plain_gaussian
    }
    return NearestGaussian([each.gaussian for each in densities], own_measures)


class _AfterSteps(NamedTuple):
    population: Population
    means: Nearest

    def nearest(self, rows: Floats) -> Indices:
        return self.means.nearest(self.population.transformed(rows))


def _surprise(population: Population, rows: Floats) -> Floats:
    """Return minus the logarithm of each row's p-value."""
    density = population.density
    chances = p_values(population.measure(rows), density.rank, density.stretched_nulls[population.cutoff])
    return np.asarray(-np.log(chances + TINY))
