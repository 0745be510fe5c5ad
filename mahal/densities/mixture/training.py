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
from mahal.densities.mixture.bell_shape import is_gaussian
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


def train_mixture(
    prepared: Prepared, pilot: Pilot, magnitudes: Magnitudes, sample: Sample, options: FitOptions
) -> Training:
    """Fit the cloud and the modes to the pilot's rows without the wild ones, and measure all rows."""
    is_tame = ~magnitudes.wild_rows(prepared.given.pilot.sample[pilot.picks])
    breaks_relation = pilot.squares >= Relations.NEAREST_BREAK**2
    if breaks_relation.mean() < LEAST_SHARE:
        is_tame &= ~breaks_relation
    picks = pilot.picks[is_tame]
    transforms, is_near = choose_transforms(prepared.source.pilot.sample[picks], pilot.squares[is_tame])
    if options.chooses_transforms:
        prepared = prepared.then(transforms)
    source = prepared.source
    rows = source.pilot.sample[picks]
    count = options.n_modes
    # Rows that their transforms make a bell are treated as one: a far cluster is no mode, unless a text names it.
    if not (count or is_near.all()) and _is_bell_beside_cluster(rows, is_near):
        count = None if is_named(sample, pilot.positions[is_tame], ~is_near) else 1
    shape = fit_shape(rows, prepared.to_original(rows), ~is_near, count)
    is_usual = source.is_fitted & ~magnitudes.wild_rows(prepared.given.table)
    density, limit = _density(shape, rows, prepared, options)
    if source.has_gaps:
        # The pilot's rows may not be like the others, so fit again with the gaps drawn from that first fit.
        rows = source.table[is_usual]
        rows = rows[representatives(measure(density.gaussian, rows).squares, len(source.features), MOST_ROWS)]
        is_far = density.squared_distances(rows) > limit
        rows = with_gaps_drawn(shape, rows)
        shape = fit_shape(rows, prepared.to_original(rows), is_far, count)
        density, limit = _density(shape, rows, prepared, options)

    cloud = shape.cloud
    from_cloud = measure(cloud.gaussian, source.table)
    distances = density.with_views(from_cloud, source.table)
    used = is_usual & (distances.squares <= limit)
    share_used = np.count_nonzero(used) / np.count_nonzero(source.is_fitted)
    n = max(round(share_used * source.effective_rows), density.rank + 2)
    notes = _NOT_BELL_SHAPED, *on_cluster(1 - shape.is_used.mean())
    fit = Fit(cloud, used, from_cloud, cloud.calibration(n), n, notes)

    counts = used & ~from_cloud.breaks_relation
    if np.count_nonzero(counts) < FEWEST_ROWS:  # A tiny table has no rows to spare.
        counts = source.is_fitted
    squares = distances.squares[counts]
    sizes = n * shape.views.modes.shares[distances.columns["mode"][counts] if distances.columns else 0]

    def as_new() -> Floats:
        return left_out(squares * cloud.widening, density.rank, sizes) / cloud.widening

    directions = np.full(len(squares), density.rank)
    training = TrainingRows(squares, directions, density.rank, 0, lambda at: as_new()[at], as_new, is_gated=True)
    nulls, own_nulls = calibrate(fit, options, lambda _: training)
    return complete(prepared, fit, replace(density, nulls=nulls), distances, own_nulls, options)


def _is_bell_beside_cluster(rows: Floats, is_near: Mask) -> bool:
    """Tell whether the near ones of (n, p) rows are Gaussian, and no column, such as a flag, sets them apart."""
    is_own_level = (np.ptp(rows[is_near], axis=0) == 0) & (np.ptp(rows, axis=0) > 0)
    return not is_own_level.any() and is_gaussian(rows[is_near])


def _density(shape: Shape, rows: Floats, prepared: Prepared, options: FitOptions) -> tuple[MixtureDensity, float]:
    """Return the density of the shape of these (n, p) rows, and the squared distance that parts off those left out."""
    density = MixtureDensity(
        nulls={}, uses_gaps=options.uses_gaps, estimate=shape.cloud, rare=prepared.rare, views=shape.views
    )
    if shape.is_used.all():
        return density, np.inf
    squares = density.squared_distances(rows)
    # Half as far as the nearer of them lie, but never so near that it would cut the others' tail short.
    halfway = np.quantile(squares[~shape.is_used], LEAST_SHARE) / 4
    return density, float(max(halfway, np.quantile(squares[shape.is_used], 0.99)))
