"""Fit the minimum covariance determinant (MCD) to any table, even one with ties or exact relations.

A fit searches for the subset with the smallest determinant, and then reweights: it estimates again from all rows near
that subset. Directions in which the subset would not vary are left out of the search.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import column_steps
from mahal.covariance.screening import exact_typical_deviations, farthest_cells, subsample, typical_deviations
from mahal.cutoffs.simulated_table import KEPT_SHARE
from mahal.densities.gaussian.mcd.reweighting import inliers
from mahal.densities.gaussian.mcd.search import Support, find_support, support_size
from mahal.densities.gaussian.mcd.sklearn_search import sklearn_support
from mahal.densities.gaussian.mcd.space import (
    RARE_IN_RELATION,
    SearchSpace,
    around_tied_columns,
    given_tied_values,
    without_flat_directions,
    without_search,
)
from mahal.densities.gaussian.mcd.ties import tied_columns
from mahal.options import SearchName

# A work budget: how often to search again without the directions in which the subset is flat. After that
# the estimate is classical, so with none, a cluster beside a broken relation masks itself.
MOST_REFITS = 3
# Precision limits. Whitening loses as many digits as the condition number has, and this is half of them.
MOST_CONDITION_NUMBER = 1e8
# A standard deviation this many times the typical deviation leaves the majority a millionth of the variance.
MOST_INFLATION = 1e3
# Past either limit, rows with a cell this many typical deviations out take no part in the whitening. They can
# make the covariance singular to rounding, and a cluster is then lost with the direction that it lies in.
FAR_DEVIATIONS = 100


class Search(NamedTuple):
    """Holds the options of the subset search."""

    name: SearchName = "fast"
    support_fraction: float | None = None
    seed: int = 0
    may_be_lean: bool = False


class McdSolution(NamedTuple):
    """Holds the reweighted estimate, `gaussian`, and how it was reached.

    `raw` has the moments of the tightest subset. Masks are over all rows: `used` marks those within the space's fences,
    and `kept` those that survived the reweighting.
    """

    gaussian: Gaussian
    space: SearchSpace
    used: Mask
    support: Support
    raw: Moments
    kept: Mask


class _Trimmed(NamedTuple):
    """Holds a search and its reweighting. `raw` has the subset's moments, if it saw the columns as they are."""

    space: SearchSpace
    support: Support
    kept: Mask
    raw: Moments | None = None


def fit_mcd(rows: Floats, search: Search, all_moments: Moments | None = None) -> McdSolution:
    """Fit the MCD to (n, p) finite rows. Passing their moments as `all_moments` saves a pass over them."""
    all_moments = all_moments or Moments.of(rows)
    solution = _fit_as_given(rows, search, all_moments)
    if search.support_fraction is None and solution.kept.mean() < 1 - RARE_IN_RELATION:
        return _refit_if_rounded(rows, solution, search, all_moments)
    return solution


def _refit_if_rounded(rows: Floats, solution: McdSolution, search: Search, all_moments: Moments) -> McdSolution:
    """Fit again without a search if many rows are outliers by no more than the rounding of their cells.

    Coarse readings of one quantity often agree, so that the tightest subset lies in a plane by mere chance.
    """
    some = subsample(rows)
    # Rounding to a step adds an error with the variance of a uniform distribution, step² / 12.
    variances = np.diag(column_steps(some) ** 2 / 12 * ~tied_columns(some, also_nearly=False))

    def widened(gaussian: Gaussian) -> Gaussian:
        return Gaussian(gaussian.mean, gaussian.covariance + variances)

    def flagged_share(gaussian: Gaussian) -> float:
        limit = special.chdtri(max(gaussian.rank, 1), 1 - KEPT_SHARE)
        return float(np.mean(gaussian.squared_distances(some) > limit))

    if flagged_share(solution.gaussian) - flagged_share(widened(solution.gaussian)) > RARE_IN_RELATION:
        for _ in range(2):  # The first fence is still too tight, as it stands around the plane.
            solution = _fit_within(rows, without_search(widened(solution.gaussian)), search, all_moments)
    return solution


def _fit_as_given(rows: Floats, search: Search, all_moments: Moments) -> McdSolution:
    """Fit along the columns that are not tied, and again if the subset turns out to lie in a plane."""
    # A caller who sets the support wants the textbook estimate, wherever it exists.
    is_textbook = search.support_fraction is not None
    space = around_tied_columns(rows, also_nearly=not is_textbook)
    estimate = _fit_within(rows, space, search, all_moments)
    if _space_for_refit(rows, estimate) is None:
        return estimate
    # Several planes may fit exactly, and rounding picks one. In a fixed order of the rows it picks the same.
    order = np.lexsort(rows.T)
    flat = _fit_around_planes(rows[order], replace(space, origin=rows[order[0]]), search)
    back = np.argsort(order)
    support = estimate.support if is_textbook else flat.support._replace(subset=flat.support.subset[back])
    raw = estimate.raw if is_textbook else flat.raw
    return flat._replace(used=flat.used[back], kept=flat.kept[back], support=support, raw=raw)


def _fit_around_planes(rows: Floats, space: SearchSpace, search: Search) -> McdSolution:
    """Handle an exact fit: treat the directions in which the subset is flat as tied, and search the others."""
    all_moments = Moments.of(rows)
    for _ in range(MOST_REFITS + 1):
        estimate = _fit_within(rows, space, search, all_moments)
        flattened = _space_for_refit(rows, estimate)
        if flattened is None:
            return estimate
        space = flattened
    all_tied = replace(space, searched=space.searched[:0], tied=np.vstack([space.tied, space.searched]))
    return _fit_within(rows, all_tied, search, all_moments)


def _fit_within(table: Floats, space: SearchSpace, search: Search, all_moments: Moments) -> McdSolution:
    """Search and reweight among the rows that `space` admits, and once more if that rejects a tied level."""
    used = space.admits(table)
    rows = table if used.all() else table[used]
    if rows is not table:
        all_moments = Moments.of(rows)
    trimmed = _trim(rows, space, search, all_moments)
    kept_moments = Moments.of(rows, trimmed.kept)
    adjusted = given_tied_values(rows, trimmed.space, kept_moments, all_moments)
    if adjusted is not None:
        trimmed = _trim(rows, adjusted, search, all_moments)
        kept_moments = Moments.of(rows, trimmed.kept)
    subset = used.copy()
    kept = used.copy()
    subset[used] = trimmed.support.subset
    kept[used] = trimmed.kept
    gaussian = trimmed.space.estimate(kept_moments, all_moments)
    raw = trimmed.raw or Moments.of(rows, trimmed.support.subset)
    return McdSolution(gaussian, trimmed.space, used, Support(subset, trimmed.support.n_candidates), raw, kept)


def _trim(rows: Floats, space: SearchSpace, search: Search, all_moments: Moments) -> _Trimmed:
    """Search and reweight along the space's directions, less any in which nothing varies."""
    n = len(rows)
    if not len(space.searched):
        return _Trimmed(space, Support(np.ones(n, bool), n), np.ones(n, bool))
    coordinates = space.coordinates(rows)
    whitener = _stable_whitener(coordinates, all_moments if coordinates is rows else Moments.of(coordinates))
    if not whitener.is_full_rank:
        return _trim(rows, replace(space, searched=whitener.axes @ space.searched), search, all_moments)
    if search.name == "fast":
        support = find_support(coordinates, whitener, search.support_fraction, may_be_lean=search.may_be_lean)
    else:
        size = support_size(n, whitener.rank, search.support_fraction)
        if search.support_fraction is None:
            size = int(find_support(coordinates, whitener, None).subset.sum())
        support = Support(sklearn_support(coordinates, size, search.seed), n)
    raw = Moments.of(coordinates, support.subset)
    kept = inliers(coordinates, raw, raw.weight / n)
    return _Trimmed(space, support, kept, raw if coordinates is rows else None)


def _stable_whitener(rows: Floats, all_moments: Moments) -> Gaussian:
    """Return the classical estimate, without any rows so far out that they would cost it its precision."""
    whitener = Gaussian.of(all_moments)
    is_fragile = not whitener.is_full_rank or whitener.condition_number > MOST_CONDITION_NUMBER
    # A subsample settles the clear cases, with a factor of two to spare.
    if not is_fragile and (whitener.scale < MOST_INFLATION / 2 * typical_deviations(subsample(rows))[1]).all():
        return whitener
    centre, scale = exact_typical_deviations(rows)
    if not is_fragile and (whitener.scale < MOST_INFLATION * scale).all():
        return whitener
    farthest = farthest_cells(rows, centre, scale)
    is_near = farthest <= max(FAR_DEVIATIONS, float(np.median(farthest)))
    return whitener if is_near.sum() < rows.shape[1] + 2 else Gaussian.of(Moments.of(rows, is_near))


def _space_for_refit(rows: Floats, estimate: McdSolution) -> SearchSpace | None:
    """Return the space for another search if the subset or the inliers lie in a plane, and otherwise None."""
    space = estimate.space
    is_plain = estimate.gaussian.is_full_rank and Gaussian.of(estimate.raw).is_full_rank and not len(space.tied)
    if is_plain or not len(space.searched):
        return None
    return without_flat_directions(rows, space, estimate.used, (estimate.kept, estimate.support.subset))
