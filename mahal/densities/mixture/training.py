"""Train the density of rows that are not bell-shaped: transform them, fit their shape, and set the cutoff."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask, representatives
from mahal.covariance.distances import measure
from mahal.covariance.modes import left_out
from mahal.covariance.relations import Relations
from mahal.covariance.splitting import LEAST_SHARE, MOST_ROWS
from mahal.cutoffs.distribution import TrainingRows
from mahal.cutoffs.fitted import FEWEST_ROWS
from mahal.densities.estimator import Sample, Training
from mahal.densities.gaussian.estimate import Fit
from mahal.densities.gaussian.fitting import calibrate, complete
from mahal.densities.gaussian.preparing import Prepared, choose_transforms
from mahal.densities.gaussian.student import on_cluster
from mahal.densities.magnitudes import Magnitudes
from mahal.densities.mixture.bell_shape import is_one_bell
from mahal.densities.mixture.density import MixtureDensity
from mahal.densities.mixture.shape import Shape, fit_shape, with_gaps_drawn
from mahal.densities.naming import is_named
from mahal.notes import Note
from mahal.options import FitOptions

_NOT_BELL_SHAPED = Note(
    "heavy_tails",
    "The rows are not bell-shaped, so the fit allows for heavy tails (student), and the cutoff comes from "
    "the rows' own distances.",
    remedy="{method=mcd} gives the textbook fit.",
)


class Pilot(NamedTuple):
    """The rows that stand for all: their positions in the pilot's sample and in the table, and robust distances."""

    picks: Indices
    positions: Indices
    squares: Floats


class _Draft(NamedTuple):
    """A `density` without its cutoff, its `shape`, and the squared distance past which rows took no part."""

    shape: Shape
    density: MixtureDensity
    limit: float


def train_mixture(
    prepared: Prepared, pilot: Pilot, magnitudes: Magnitudes, sample: Sample, options: FitOptions
) -> Training:
    """Fit the transforms, the cloud and the modes to the pilot's rows without the wild ones, and measure all rows."""
    pilot = _without_wild_rows(pilot, prepared, magnitudes)
    transforms, is_near = choose_transforms(prepared.source.pilot.sample[pilot.picks], pilot.squares)
    if options.chooses_transforms:
        prepared = prepared.then(transforms)
    rows = prepared.source.pilot.sample[pilot.picks]
    n_modes = options.n_modes
    # Rows that their transforms make a bell are treated as one: a far cluster is no mode, unless a text names it.
    if not n_modes and _is_bell_beside_cluster(rows, is_near) and not is_named(sample, pilot.positions, ~is_near):
        n_modes = 1
    draft = _draft(rows, ~is_near, n_modes, prepared, options)
    is_tame = prepared.source.is_fitted & ~magnitudes.wild_rows(prepared.given.table)
    if prepared.source.has_gaps:
        draft = _redrafted_with_gaps(draft, prepared.source.table[is_tame], n_modes, prepared, options)
    return _calibrated(draft, is_tame, prepared, options)


def _without_wild_rows(pilot: Pilot, prepared: Prepared, magnitudes: Magnitudes) -> Pilot:
    """Leave out the rows with a value of the wrong magnitude, and the few that break an exact relation."""
    is_wild = magnitudes.wild_rows(prepared.given.pilot.sample[pilot.picks])
    breaks_relation = pilot.squares >= Relations.NEAREST_BREAK**2
    if breaks_relation.mean() < LEAST_SHARE:
        is_wild |= breaks_relation
    return Pilot(pilot.picks[~is_wild], pilot.positions[~is_wild], pilot.squares[~is_wild])


def _is_bell_beside_cluster(rows: Floats, is_near: Mask) -> bool:
    """Tell whether the near ones of (n, p) rows are Gaussian, and no column, such as a flag, sets the others apart."""
    if is_near.all():
        return False
    is_own_level = (np.ptp(rows[is_near], axis=0) == 0) & (np.ptp(rows, axis=0) > 0)
    return not is_own_level.any() and is_one_bell(rows[is_near])


def _draft(rows: Floats, is_far: Mask, n_modes: int | None, prepared: Prepared, options: FitOptions) -> _Draft:
    """Fit the shape of (n, p) complete rows, of which the marked ones lie in a far cluster."""
    shape = fit_shape(rows, prepared.to_original(rows), is_far, n_modes)
    density = MixtureDensity(
        nulls={}, uses_gaps=options.uses_gaps, estimate=shape.cloud, rare=prepared.rare, views=shape.views
    )
    if shape.is_used.all():
        return _Draft(shape, density, np.inf)
    squares = density.squared_distances(rows)
    # Half as far as the nearer of those left out lie, but never so near that it would cut the others' tail short.
    halfway = np.quantile(squares[~shape.is_used], 0.05) / 4
    return _Draft(shape, density, float(max(halfway, np.quantile(squares[shape.is_used], 0.99))))


def _redrafted_with_gaps(
    draft: _Draft, rows: Floats, n_modes: int | None, prepared: Prepared, options: FitOptions
) -> _Draft:
    """Fit again to (n, p) rows with their gaps drawn from the draft, as the complete rows may differ from the rest."""
    squares = measure(draft.density.gaussian, rows).squares
    some = rows[representatives(squares, rows.shape[1], MOST_ROWS)]
    is_far = draft.density.squared_distances(some) > draft.limit
    return _draft(with_gaps_drawn(draft.shape, some), is_far, n_modes, prepared, options)


def _calibrated(draft: _Draft, is_tame: Mask, prepared: Prepared, options: FitOptions) -> Training:
    """Measure all rows, and set the cutoff by the tame ones that lie within the draft's limit."""
    shape, density, limit = draft
    source, cloud = prepared.source, shape.cloud
    from_cloud = measure(cloud.gaussian, source.table)
    distances = density.with_views(from_cloud, source.table)
    is_used = is_tame & (distances.squares <= limit)
    share_used = np.count_nonzero(is_used) / np.count_nonzero(source.is_fitted)
    n = max(round(share_used * source.effective_rows), density.rank + 2)
    notes = _NOT_BELL_SHAPED, *on_cluster(1 - shape.is_used.mean(), density.n_modes)
    fit = Fit(cloud, is_used, from_cloud, cloud.calibration(n), n, notes)

    sets_cutoff = is_used & ~from_cloud.breaks_relation
    if np.count_nonzero(sets_cutoff) < FEWEST_ROWS:  # A tiny table has no rows to spare.
        sets_cutoff = source.is_fitted
    squares = distances.squares[sets_cutoff]
    mode_sizes = n * shape.views.modes.shares[distances.columns["mode"][sets_cutoff] if distances.columns else 0]

    def as_new() -> Floats:
        return left_out(squares * cloud.widening, density.rank, mode_sizes) / cloud.widening

    directions = np.full(len(squares), density.rank)
    training = TrainingRows(squares, directions, density.rank, 0, lambda at: as_new()[at], as_new, is_gated=True)
    nulls, own_nulls = calibrate(fit, options, lambda _: training)
    return complete(prepared, fit, replace(density, nulls=nulls), distances, own_nulls, options)
