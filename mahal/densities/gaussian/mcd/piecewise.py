"""Fit the MCD to rows held in pieces: search a uniform sample, and take the last steps on sums over all pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import Total
from mahal.densities.gaussian.mcd.fitting import McdSolution, Search, fit_mcd
from mahal.densities.gaussian.mcd.reweighting import inliers
from mahal.densities.gaussian.mcd.space import SearchSpace

# A work budget: each step is a pass over all the pieces, and the sample's optimum is already near.
C_STEPS = 2


def fit_in_pieces(sample: Floats, search: Search, total: Total) -> McdSolution:
    """Return the sample's solution, concentrated and reweighted over all rows. Its masks are over the sample."""
    found = fit_mcd(sample, search)
    if not found.gaussian.rank:  # Fences around a sample of equal rows would shut out the only rows that vary.
        found = found._replace(space=replace(found.space, fences=()))
    space = found.space
    if len(space.searched):
        used, raw, kept = _concentrate_and_reweight(found, sample, total)
    else:
        used = raw = kept = total("Fitting", lambda rows: [Moments.of(rows, space.admits(rows))])[0]
    n_candidates = max(round(found.support.n_candidates / found.used.sum() * used.weight), int(raw.weight))
    support = found.support._replace(n_candidates=n_candidates)
    return found._replace(gaussian=space.estimate(kept, used), raw=raw, support=support)


@dataclass(frozen=True)
class _SubsetRule:
    """Defines an MCD subset by a rule that each piece can apply alone: the rows within `limit` of `nearest`."""

    space: SearchSpace
    pilot: Gaussian
    nearest: Gaussian
    limit: float

    def apply(self, rows: Floats) -> tuple[Mask, Floats, Mask]:
        """Return a mask of the admitted rows, the search coordinates of all rows, and a mask of the subset."""
        admitted = self.space.admits(rows)
        coordinates = self.space.coordinates(rows)
        # A relation that the whole sample keeps has no fence, and its rare breaks are outliers.
        admitted &= ~self.pilot.breaks_relation(rows)
        return admitted, coordinates, admitted & (self.nearest.squared_distances(coordinates) <= self.limit)

    def moments(self, rows: Floats) -> list[Moments]:
        _, coordinates, subset = self.apply(rows)
        return [Moments.of(coordinates, subset)]


def _concentrate_and_reweight(found: McdSolution, sample: Floats, total: Total) -> Sequence[Moments]:
    """Take C-steps over all pieces. Return the moments of the admitted rows, the raw subset and the inliers."""
    seen = found.space.coordinates(sample[found.used])
    subset = found.support.subset[found.used]
    share = float(subset.mean())
    raw = Moments.of(seen, subset)
    for step in range(C_STEPS):
        nearest = Gaussian.of(raw)
        # The sample's quantile stands in for that of all rows, which would take passes of its own.
        limit = np.quantile(nearest.squared_distances(seen), share, method="lower") if share < 1 else np.inf
        rule = _SubsetRule(found.space, found.gaussian, nearest, float(limit))
        (raw,) = total(f"Concentrating, {step + 1} of {C_STEPS}", rule.moments)

    def reweighted(rows: Floats) -> list[Moments]:
        admitted, coordinates, subset = rule.apply(rows)
        return [Moments.of(rows, each) for each in (admitted, subset, admitted & inliers(coordinates, raw, share))]

    return total("Reweighting", reweighted)
