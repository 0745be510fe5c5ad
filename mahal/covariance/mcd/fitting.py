"""The MCD estimate of any table, degenerate or not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.mcd.reweighting import inliers
from mahal.covariance.mcd.search import Support, find_support, support_size
from mahal.covariance.mcd.sklearn_search import sklearn_support
from mahal.covariance.mcd.space import SearchSpace, around_tied_columns, given_tied_values, without_flat_directions
from mahal.covariance.moments import Moments
from mahal.covariance.screening import exact_typical_deviations, farthest_cells, subsample, typical_deviations
from mahal.options import SearchName

MOST_FLATTENINGS = 3


class Search(NamedTuple):
    name: SearchName = "fast"
    support_fraction: float | None = None
    seed: int = 0


class McdSolution(NamedTuple):
    """Masks are over all rows. `used` passed the fences; `kept` survived the reweighting."""

    gaussian: Gaussian
    space: SearchSpace
    used: Mask
    support: Support
    raw: Moments
    kept: Mask


def fit_mcd(rows: Floats, search: Search, everyone: Moments | None = None) -> McdSolution:
    """`rows` are finite, and `everyone` is their moments when those are at hand."""
    everyone = everyone or Moments.of(rows)
    # A caller who sets the support wants the textbook estimate, wherever it exists.
    is_textbook = search.support_fraction is not None
    space = around_tied_columns(rows, also_nearly=not is_textbook)
    estimate = _fit_within(rows, space, search, everyone)
    if _without_flat_directions(rows, estimate) is None:
        return estimate
    # Several planes may fit exactly, and rounding picks one. In a fixed order of the rows it picks the same.
    order = np.lexsort(rows.T)
    flat = _fit_around_planes(rows[order], replace(space, origin=rows[order[0]]), search)
    back = np.argsort(order)
    support = estimate.support if is_textbook else flat.support._replace(subset=flat.support.subset[back])
    raw = estimate.raw if is_textbook else flat.raw
    return flat._replace(used=flat.used[back], kept=flat.kept[back], support=support, raw=raw)


def _fit_around_planes(rows: Floats, space: SearchSpace, search: Search) -> McdSolution:
    everyone = Moments.of(rows)
    for _ in range(MOST_FLATTENINGS + 1):
        estimate = _fit_within(rows, space, search, everyone)
        if (flattened := _without_flat_directions(rows, estimate)) is None:
            return estimate
        space = flattened
    all_tied = replace(space, searched=space.searched[:0], tied=np.vstack([space.tied, space.searched]))
    return _fit_within(rows, all_tied, search, everyone)


def _fit_within(table: Floats, space: SearchSpace, search: Search, everyone: Moments) -> McdSolution:
    used = space.admits(table)
    rows = table if used.all() else table[used]
    if rows is not table:
        everyone = Moments.of(rows)
    space, support, kept = _trim(rows, space, search, everyone)
    inner = Moments.of(rows, kept)
    if (shifted := given_tied_values(rows, space, inner, everyone)) is not None:
        space, support, kept = _trim(rows, shifted, search, everyone)
        inner = Moments.of(rows, kept)
    subset, survivors = used.copy(), used.copy()
    subset[used], survivors[used] = support.subset, kept
    raw = Moments.of(rows, support.subset)
    return McdSolution(
        space.estimate(inner, everyone), space, used, Support(subset, support.n_candidates), raw, survivors
    )


def _trim(rows: Floats, space: SearchSpace, search: Search, everyone: Moments) -> tuple[SearchSpace, Support, Mask]:
    """Search and reweight along the space's directions, less any in which nothing varies."""
    n = len(rows)
    if not len(space.searched):
        return space, Support(np.ones(n, bool), n), np.ones(n, bool)
    coordinates = space.coordinates(rows)
    frame = _steady_frame(coordinates, everyone if coordinates is rows else Moments.of(coordinates))
    if not frame.is_full_rank:
        return _trim(rows, replace(space, searched=frame.axes @ space.searched), search, everyone)
    if search.name == "fast":
        support = find_support(coordinates, frame, search.support_fraction)
    else:
        size = support_size(n, frame.rank, search.support_fraction)
        if search.support_fraction is None:
            size = int(find_support(coordinates, frame, None).subset.sum())
        support = Support(sklearn_support(coordinates, size, search.seed), n)
    raw = Moments.of(coordinates, support.subset)
    return space, support, inliers(coordinates, raw, raw.weight / n)


def _steady_frame(rows: Floats, everyone: Moments) -> Gaussian:
    """The classical estimate, without the rows that are so far out that they would cost it its precision."""
    frame = Gaussian.of(everyone)
    is_fragile = not frame.is_full_rank or frame.condition_number > 1e8
    if not is_fragile and (frame.scale < 500 * typical_deviations(subsample(rows))[1]).all():
        return frame
    centre, scale = exact_typical_deviations(rows)
    if not is_fragile and (frame.scale < 1e3 * scale).all():
        return frame
    farthest = farthest_cells(rows, centre, scale)
    tame = farthest <= max(100, float(np.median(farthest)))
    return frame if tame.sum() < rows.shape[1] + 2 else Gaussian.of(Moments.of(rows, tame))


def _without_flat_directions(rows: Floats, estimate: McdSolution) -> SearchSpace | None:
    space = estimate.space
    is_plain = estimate.gaussian.is_full_rank and Gaussian.of(estimate.raw).is_full_rank and not len(space.tied)
    if is_plain or not len(space.searched):
        return None
    return without_flat_directions(rows, space, estimate.used, (estimate.kept, estimate.support.subset))
