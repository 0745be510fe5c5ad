"""The MCD estimate of any table, degenerate or not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.stats.arrays import Floats, Mask
from app.stats.choices import SearchName
from app.stats.gaussian import Gaussian
from app.stats.mcd.layout import Layout, around_tied_columns, given_tied_values, without_flat_directions
from app.stats.mcd.reweighting import inliers
from app.stats.mcd.search import Support, find_support, support_size
from app.stats.mcd.stock import stock_support
from app.stats.moments import Moments
from app.stats.screening import exact_typical_deviations, farthest_cells, glimpse, typical_deviations

MOST_FLATTENINGS = 3


class Search(NamedTuple):
    name: SearchName = "fast"
    support_fraction: float | None = None
    seed: int = 0


class McdEstimate(NamedTuple):
    """Masks are over all rows. `used` passed the fences; `kept` survived the reweighting."""

    gaussian: Gaussian
    layout: Layout
    used: Mask
    support: Support
    raw: Moments
    kept: Mask


def fit_mcd(rows: Floats, search: Search, everyone: Moments | None = None) -> McdEstimate:
    """`rows` are finite, and `everyone` is their moments when those are at hand."""
    everyone = everyone or Moments.of(rows)
    # A caller who sets the support wants the textbook estimate, wherever it exists.
    is_textbook = search.support_fraction is not None
    layout = around_tied_columns(rows, also_nearly=not is_textbook)
    estimate = _fit_within(rows, layout, search, everyone)
    if _without_flat_directions(rows, estimate) is None:
        return estimate
    # Several planes may fit exactly, and rounding picks one. In a fixed order of the rows it picks the same.
    order = np.lexsort(rows.T)
    flat = _fit_around_planes(rows[order], replace(layout, origin=rows[order[0]]), search)
    back = np.argsort(order)
    support = estimate.support if is_textbook else flat.support._replace(subset=flat.support.subset[back])
    raw = estimate.raw if is_textbook else flat.raw
    return flat._replace(used=flat.used[back], kept=flat.kept[back], support=support, raw=raw)


def _fit_around_planes(rows: Floats, layout: Layout, search: Search) -> McdEstimate:
    everyone = Moments.of(rows)
    for _ in range(MOST_FLATTENINGS + 1):
        estimate = _fit_within(rows, layout, search, everyone)
        if (flattened := _without_flat_directions(rows, estimate)) is None:
            return estimate
        layout = flattened
    all_tied = replace(layout, searched=layout.searched[:0], tied=np.vstack([layout.tied, layout.searched]))
    return _fit_within(rows, all_tied, search, everyone)


def _fit_within(table: Floats, layout: Layout, search: Search, everyone: Moments) -> McdEstimate:
    used = layout.admits(table)
    rows = table if used.all() else table[used]
    if rows is not table:
        everyone = Moments.of(rows)
    layout, support, kept = _trim(rows, layout, search, everyone)
    inner = Moments.of(rows, kept)
    if (shifted := given_tied_values(rows, layout, inner, everyone)) is not None:
        layout, support, kept = _trim(rows, shifted, search, everyone)
        inner = Moments.of(rows, kept)
    subset, survivors = used.copy(), used.copy()
    subset[used], survivors[used] = support.subset, kept
    raw = Moments.of(rows, support.subset)
    return McdEstimate(layout.estimate(inner, everyone), layout, used, Support(subset, support.rivals), raw, survivors)


def _trim(rows: Floats, layout: Layout, search: Search, everyone: Moments) -> tuple[Layout, Support, Mask]:
    """Search and reweight along the layout's directions, less any in which nothing varies."""
    n = len(rows)
    if not len(layout.searched):
        return layout, Support(np.ones(n, bool), n), np.ones(n, bool)
    coordinates = layout.coordinates(rows)
    frame = _steady_frame(coordinates, everyone if coordinates is rows else Moments.of(coordinates))
    if not frame.is_full_rank:
        return _trim(rows, replace(layout, searched=frame.axes @ layout.searched), search, everyone)
    if search.name == "fast":
        support = find_support(coordinates, frame, search.support_fraction)
    else:
        size = support_size(n, frame.rank, search.support_fraction)
        if search.support_fraction is None:
            size = int(find_support(coordinates, frame, None).subset.sum())
        support = Support(stock_support(coordinates, size, search.seed), n)
    raw = Moments.of(coordinates, support.subset)
    return layout, support, inliers(coordinates, raw, raw.weight / n)


def _steady_frame(rows: Floats, everyone: Moments) -> Gaussian:
    """The classical estimate, without the rows that are so far out that they would cost it its precision."""
    frame = Gaussian.of(everyone)
    is_fragile = not frame.is_full_rank or frame.condition_number > 1e8
    if not is_fragile and (frame.scale < 500 * typical_deviations(glimpse(rows))[1]).all():
        return frame
    centre, scale = exact_typical_deviations(rows)
    if not is_fragile and (frame.scale < 1e3 * scale).all():
        return frame
    farthest = farthest_cells(rows, centre, scale)
    tame = farthest <= max(100, float(np.median(farthest)))
    return frame if tame.sum() < rows.shape[1] + 2 else Gaussian.of(Moments.of(rows, tame))


def _without_flat_directions(rows: Floats, estimate: McdEstimate) -> Layout | None:
    layout = estimate.layout
    is_plain = estimate.gaussian.is_full_rank and Gaussian.of(estimate.raw).is_full_rank and not len(layout.tied)
    if is_plain or not len(layout.searched):
        return None
    return without_flat_directions(rows, layout, estimate.used, (estimate.kept, estimate.support.subset))
