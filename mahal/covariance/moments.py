"""Compute means and covariances that can be merged, so that rows may arrive in pieces."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mahal.arrays import EPSILON, Floats, Mask, blocks, deviations, outer_products


def is_constant(mean: Floats, covariance: Floats) -> Mask:
    """Mark the columns that vary by no more than the rounding of their value."""
    constant: Mask = np.sqrt(covariance.diagonal()) <= 4 * EPSILON * np.abs(mean)
    return constant


def symmetrised(covariance: Floats) -> Floats:
    """Return a (p, p) covariance without the asymmetry and the negative variances that rounding leaves."""
    symmetric = (covariance + covariance.T) / 2
    np.fill_diagonal(symmetric, symmetric.diagonal().clip(min=0))
    return symmetric


@dataclass(frozen=True)
class Moments:
    """Summarises weighted rows. Unweighted rows weigh 1 each.

    `weight` and `squared_weight` are the sums of the weights and of their squares. `scatter`, (p, p), is the weighted
    sum of outer products about `mean`, (p,).
    """

    weight: float
    squared_weight: float
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, rows: Floats, chosen: Mask | None = None, weights: Floats | None = None) -> Self:
        """Compute the moments of (n, p) rows, or of those that the (n,) mask `chosen` marks."""
        p = rows.shape[1]
        weight = squared_weight = 0.0
        origin = np.zeros(p)
        total = np.zeros(p)
        products = np.zeros((p, p))
        for block in blocks(rows):
            keep = slice(None) if chosen is None or chosen[block].all() else chosen[block]
            part = rows[block][keep]
            each = np.ones(len(part)) if weights is None else weights[block][keep]
            part_weight = each.sum()
            if not part_weight:
                continue
            if not weight:
                # Sums are taken about a point inside the data, so that an offset costs no digits.
                origin = each @ part / part_weight
            centred = deviations(part, origin)
            total += centred @ each
            products += outer_products(centred if weights is None else centred * np.sqrt(each))
            weight += part_weight
            squared_weight += float(each @ each)
        shift = total / (weight or 1)
        scatter = (products + products.T) / 2 - weight * np.outer(shift, shift)
        np.fill_diagonal(scatter, scatter.diagonal().clip(min=0))
        return cls(float(weight), float(squared_weight), origin + shift, scatter)

    @classmethod
    def from_estimates(cls, mean: Floats, covariance: Floats, weight: float, effective_rows: float) -> Self:
        """Return the moments that have this mean, unbiased covariance, total weight and effective number of rows."""
        return cls(weight, weight**2 / effective_rows, mean, covariance * (weight - weight / effective_rows))

    @property
    def effective_rows(self) -> float:
        """Return how many equally weighted rows would be as informative (Kish 1965)."""
        return self.weight * (self.weight / self.squared_weight) if self.squared_weight else 0.0

    @property
    def covariance(self) -> Floats:
        """Return the unbiased (p, p) covariance. Its divisor is n − 1 for unweighted rows."""
        divisor = self.weight - self.weight / self.effective_rows if self.effective_rows > 1 else np.inf
        return self.scatter / divisor

    @property
    def constant(self) -> Mask:
        return is_constant(self.mean, self.covariance)

    def __add__(self, other: Self) -> Self:
        """Return the moments of both sets of rows together (Chan, Golub and LeVeque 1979)."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        step = other.mean - self.mean
        between = np.outer(step, step) * (self.weight * other.weight / weight)
        return type(self)(
            weight,
            self.squared_weight + other.squared_weight,
            self.mean + step * (other.weight / weight),
            self.scatter + other.scatter + between,
        )

    def __sub__(self, part: Self) -> Self:
        """Return the moments that remain when some of the rows are taken out."""
        return self + type(self)(-part.weight, -part.squared_weight, part.mean, -part.scatter)

    def faded(self, factor: float) -> Self:
        """Return the moments of the same rows with every weight multiplied by `factor`."""
        return type(self)(self.weight * factor, self.squared_weight * factor**2, self.mean, self.scatter * factor)

    def stretched(self, matrix: Floats, centre: Floats) -> Self:
        """Return the moments after the rows' deviations from `centre` are multiplied by a (p, p) matrix."""
        scatter = symmetrised(matrix @ self.scatter @ matrix.T)
        return replace(self, mean=centre + matrix @ (self.mean - centre), scatter=scatter)
