"""The MCD estimate of any table, degenerate or not."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.stats.arrays import EPSILON, Floats, Mask, project
from app.stats.choices import SearchName
from app.stats.gaussian import ROUNDING, Gaussian
from app.stats.mcd.reweighting import inliers, reweighted_covariance
from app.stats.mcd.search import Support, find_support, support_size
from app.stats.mcd.stock import stock_support
from app.stats.mcd.ties import Fence, median_slopes, sane_bounds, tied_columns, whitening, with_tied_spread
from app.stats.moments import Moments
from app.stats.screening import exact_typical_deviations, farthest_cells, glimpse, typical_deviations

# With at most this share of exceptions, a column is a constant and a relation is exact.
RARE_IN_COLUMN, RARE_IN_RELATION = 0.01, 0.1
MOST_FLATTENINGS = 3


class Search(NamedTuple):
    name: SearchName = "fast"
    support_fraction: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Layout:
    """The search sees the rows along `searched`, (r, p). The spread along `tied`, (k, p), comes from all rows."""

    origin: Floats
    searched: Floats
    tied: Floats
    fences: tuple[Fence, ...] = ()

    def admits(self, rows: Floats) -> Mask:
        admitted = np.ones(len(rows), bool)
        for fence in self.fences:
            admitted &= fence.holds(rows)
        return admitted

    def coordinates(self, rows: Floats) -> Floats:
        is_plain = np.array_equal(self.searched, np.eye(rows.shape[1]))
        return rows if is_plain else project(rows, self.origin, self.searched)

    def estimate(self, kept: Moments, everyone: Moments) -> Gaussian:
        if not len(self.searched):
            return Gaussian.of(everyone)
        if len(self.tied):
            return with_tied_spread(kept, everyone, self.tied, len(self.searched))
        return Gaussian(kept.mean, reweighted_covariance(kept, len(self.searched)))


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
    p = rows.shape[1]
    everyone = everyone or Moments.of(rows)
    # A caller who sets the support wants the textbook estimate, wherever it exists.
    tied, columns = tied_columns(rows, also_nearly=search.support_fraction is None), np.eye(p)
    layout = Layout(rows[0].copy(), columns[~tied], columns[tied])
    if tied.any():
        values = rows[:, tied]
        bounds = sane_bounds(values, 8 * EPSILON * np.abs(np.median(values, axis=0)) + 1e-300, RARE_IN_COLUMN)
        layout = _fenced(layout, Fence(np.zeros(p), columns[tied], bounds), rows)
    estimate = _fit_within(rows, layout, search, everyone)
    if _without_flat_directions(rows, estimate) is None:
        return estimate
    # Several planes may fit exactly, and rounding picks one. In a fixed order of the rows it picks the same.
    order = np.lexsort(rows.T)
    flat = _fit_around_planes(rows[order], replace(layout, origin=rows[order[0]]), search)
    back = np.argsort(order)
    support = flat.support._replace(subset=flat.support.subset[back])
    return flat._replace(used=flat.used[back], kept=flat.kept[back], support=support)


def _fit_around_planes(rows: Floats, layout: Layout, search: Search) -> McdEstimate:
    everyone = Moments.of(rows)
    for _ in range(MOST_FLATTENINGS + 1):
        estimate = _fit_within(rows, layout, search, everyone)
        if (flattened := _without_flat_directions(rows, estimate)) is None:
            return estimate
        layout = flattened
    all_tied = replace(layout, searched=layout.searched[:0], tied=np.vstack([layout.tied, layout.searched]))
    return _fit_within(rows, all_tied, search, everyone)


def _fenced(layout: Layout, fence: Fence, rows: Floats) -> Layout:
    """The layout with one more fence, unless that would leave too little to fit."""
    fenced = replace(layout, fences=(*layout.fences, fence))
    admitted = fenced.admits(rows)
    if admitted.all():
        return fenced
    inner = Gaussian.of(Moments.of(rows, admitted))
    return fenced if inner.rank and admitted.sum() >= max(len(rows) / 2, inner.rank + 2) else layout


def _fit_within(table: Floats, layout: Layout, search: Search, everyone: Moments) -> McdEstimate:
    used = layout.admits(table)
    rows = table if used.all() else table[used]
    if rows is not table:
        everyone = Moments.of(rows)
    layout, support, kept = _trim(rows, layout, search, everyone)
    inner = Moments.of(rows, kept)
    if (shifted := _given_tied_values(rows, layout, inner, everyone)) is not None:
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


def _given_tied_values(rows: Floats, layout: Layout, inner: Moments, everyone: Moments) -> Layout | None:
    """A layout that allows for the tied values, if the search threw out one of their levels.

    That happens when a flag moves the other columns, as switching a machine on does.
    """
    if not (len(layout.tied) and len(layout.searched)):
        return None
    tied = whitening(layout.tied, everyone)
    if not len(tied) or np.linalg.eigvalsh(tied @ inner.covariance @ tied.T)[0] > 0.5:
        return None
    searched = whitening(layout.searched, inner)
    slopes = median_slopes(project(rows, inner.mean, searched), project(rows, inner.mean, tied))
    return replace(layout, searched=searched - slopes @ tied) if len(searched) == len(layout.searched) else None


def _without_flat_directions(rows: Floats, estimate: McdEstimate) -> Layout | None:
    """A layout for another try, if the inliers or the subset lie in a plane that other rows leave."""
    layout = estimate.layout
    is_plain = estimate.gaussian.is_full_rank and Gaussian.of(estimate.raw).is_full_rank and not len(layout.tied)
    if is_plain or not len(layout.searched):
        return None
    everyone = Moments.of(rows, estimate.used)
    white, whole = whitening(layout.searched, everyone), Gaussian.of(everyone)
    for members in estimate.kept, estimate.support.subset:
        inner = Moments.of(rows, members)
        variances, turn = np.linalg.eigh(white @ inner.covariance @ white.T)
        # Whitening magnifies the rounding of a zero variance by the condition number.
        n_flat = int(np.count_nonzero(variances < 1e-8 + 1e-13 * whole.condition_number))
        if (count := min(whole.rank - Gaussian.of(inner).rank, n_flat)) > 0:
            break
    else:
        return None
    flat, rest = np.split(turn.T @ white, [count])
    values = project(rows[estimate.used], inner.mean, flat)
    # Any basis of the flat directions would do, and rounding would pick one. Fourth moments pick it instead.
    turn = np.linalg.eigh(values.T * (values**2).sum(axis=1) @ values)[1]
    flat, values = turn.T @ flat, values @ turn
    noise = np.full(count, min(max(ROUNDING**2, 20 * values[members[estimate.used]].std()), ROUNDING))
    bounds = sane_bounds(values, noise, RARE_IN_RELATION)
    spread = replace(layout, searched=rest, tied=np.vstack([layout.tied, flat]))
    fenced = _fenced(spread, Fence(inner.mean, flat, bounds), rows)
    return fenced if fenced is spread else replace(fenced, tied=np.vstack([layout.tied, flat[bounds.reach > noise]]))
