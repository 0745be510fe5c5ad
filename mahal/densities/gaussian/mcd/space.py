"""Decide which directions the subset search sees, and which rows it may choose from.

The search looks for the tightest subset of the rows: the minimum covariance determinant (MCD). A direction is tied if
many rows share one value along it, as in an on/off column. A subset of those rows would have no spread there, so the
search must not see it. A fence bounds the rows along such directions instead, to keep out wild values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mahal.arrays import EPSILON, Floats, Mask, project
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.relations import ROUNDING
from mahal.covariance.screening import Bounds
from mahal.densities.gaussian.mcd.reweighting import reweighted_covariance
from mahal.densities.gaussian.mcd.ties import (
    Fence,
    median_slopes,
    plausible_bounds,
    tied_columns,
    whitening,
    with_tied_spread,
)

# With at most this share of exceptions, a relation is exact.
RARE_IN_RELATION = 0.1
# If the inliers keep no more than this share of a tied direction's variance, the search has rejected a level.
# Without the second search that follows, a fifth of the rows can be flagged for an ordinary level.
LOST_LEVEL_VARIANCE = 0.5
# A fence at this many standard deviations cuts one Gaussian value in 16,000, so the variance of the rows within it
# needs no correction for the lost tails.
FENCE_DEVIATIONS = 4


@dataclass(frozen=True)
class SearchSpace:
    """Divides the directions into those that are searched and those in which many rows are tied.

    The search sees the rows along `searched`, (r, p). The spread along `tied`, (k, p), comes from all rows. Rows
    outside any of the `fences` take no part in either.
    """

    origin: Floats
    searched: Floats
    tied: Floats
    fences: tuple[Fence, ...] = ()

    def admits(self, rows: Floats) -> Mask:
        """Mark which of the (n, p) rows lie within all fences."""
        admitted = np.ones(len(rows), bool)
        for fence in self.fences:
            admitted &= fence.holds(rows)
        return admitted

    def coordinates(self, rows: Floats) -> Floats:
        """Return the (n, r) coordinates of (n, p) rows along the searched directions."""
        searches_all_columns = np.array_equal(self.searched, np.eye(rows.shape[1]))
        return rows if searches_all_columns else project(rows, self.origin, self.searched)

    def estimate(self, kept: Moments, all_moments: Moments) -> Gaussian:
        """Return the Gaussian that follows the `kept` rows in the searched directions, and all rows in the tied."""
        if not len(self.searched):
            return Gaussian.of(all_moments)
        if len(self.tied):
            return with_tied_spread(kept, all_moments, self.tied, len(self.searched))
        return Gaussian(kept.mean, reweighted_covariance(kept, len(self.searched)))


def around_tied_columns(rows: Floats, *, also_nearly: bool) -> SearchSpace:
    """Return the space to start from, which searches the columns of the (n, p) rows that are not tied.

    With `also_nearly`, columns whose repeated values would only distort the subset count as tied too.
    """
    p = rows.shape[1]
    tied = tied_columns(rows, also_nearly=also_nearly)
    columns = np.eye(p)
    space = SearchSpace(rows[0].copy(), columns[~tied], columns[tied])
    if tied.any():
        values = rows[:, tied]
        noise = 8 * EPSILON * np.abs(np.median(values, axis=0)) + 1e-300
        bounds = plausible_bounds(values, noise, rare_share=0)
        space = _add_fence(space, Fence(np.zeros(p), columns[tied], bounds), rows)
    return space


def given_tied_values(rows: Floats, space: SearchSpace, inner: Moments, all_moments: Moments) -> SearchSpace | None:
    """Return a space that searches the residuals of a regression on the tied directions, or None if not needed.

    It is needed if the inliers, whose moments are `inner`, have lost a tied level. That happens when a flag moves the
    other columns, as switching a machine on does.
    """
    if not (len(space.tied) and len(space.searched)):
        return None
    tied = whitening(space.tied, all_moments)
    if not len(tied) or np.linalg.eigvalsh(tied @ inner.covariance @ tied.T)[0] > LOST_LEVEL_VARIANCE:
        return None
    searched = whitening(space.searched, inner)
    slopes = median_slopes(project(rows, inner.mean, searched), project(rows, inner.mean, tied))
    return replace(space, searched=searched - slopes @ tied) if len(searched) == len(space.searched) else None


def without_flat_directions(rows: Floats, space: SearchSpace, used: Mask, cores: Sequence[Mask]) -> SearchSpace | None:
    """Return a space for another search if a mask in `cores` lies in a plane that other used rows leave.

    The directions across that plane are no longer searched, and get a fence. With no such plane, it returns None.
    `rows` is (n, p). `used` and each of the `cores` are (n,) masks, and the first core that lies in a plane decides.
    """
    all_moments = Moments.of(rows, used)
    whitened_directions = whitening(space.searched, all_moments)
    whole = Gaussian.of(all_moments)
    for members in cores:
        inner = Moments.of(rows, members)
        variances, rotation = np.linalg.eigh(whitened_directions @ inner.covariance @ whitened_directions.T)
        # Whitening magnifies the rounding of a zero variance by the condition number.
        n_flat = int(np.count_nonzero(variances < 1e-8 + 1e-13 * whole.condition_number))
        count = min(whole.rank - Gaussian.of(inner).rank, n_flat)
        if count > 0:
            break
    else:
        return None
    flat, rest = np.split(rotation.T @ whitened_directions, [count])
    values = project(rows[used], inner.mean, flat)
    # Any basis of the flat directions would do, and rounding would pick one. Fourth moments pick it instead.
    rotation = np.linalg.eigh(values.T * (values**2).sum(axis=1) @ values)[1]
    flat = rotation.T @ flat
    values = values @ rotation
    noise = np.full(count, min(max(ROUNDING**2, 20 * values[members[used]].std()), ROUNDING))
    bounds = plausible_bounds(values, noise, RARE_IN_RELATION)
    unfenced = replace(space, searched=rest, tied=np.vstack([space.tied, flat]))
    fenced = _add_fence(unfenced, Fence(inner.mean, flat, bounds), rows)
    if fenced is unfenced:
        return unfenced
    # Where the fence admits only rounding noise, the direction is an exact relation and has no spread to estimate.
    return replace(fenced, tied=np.vstack([space.tied, flat[bounds.reach > noise]]))


def without_search(gaussian: Gaussian) -> SearchSpace:
    """Return a space in which all directions are tied, within a fence around the Gaussian."""
    p = len(gaussian.mean)
    bounds = Bounds(np.zeros(gaussian.rank), np.full(gaussian.rank, FENCE_DEVIATIONS))
    return SearchSpace(gaussian.mean, np.empty((0, p)), np.eye(p), (Fence(gaussian.mean, gaussian.axes, bounds),))


def _add_fence(space: SearchSpace, fence: Fence, rows: Floats) -> SearchSpace:
    """Add a fence to the space, unless that would shut out the majority or leave too few rows for a fit."""
    fenced = replace(space, fences=(*space.fences, fence))
    admitted = fenced.admits(rows)
    if admitted.all():
        return fenced
    inner = Gaussian.of(Moments.of(rows, admitted))
    return fenced if inner.rank and admitted.sum() >= max(len(rows) / 2, inner.rank + 2) else space
