"""Fit the cloud and the modes of rows that are not bell-shaped."""

from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.em import completed
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.modes import Modes
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import rounding_variances
from mahal.covariance.screening import WILD_RATIO, farthest_cells, typical_deviations
from mahal.covariance.splitting import LEAST_SHARE, find_modes, fit_cloud
from mahal.densities.gaussian.far_clusters import MOST_APART
from mahal.densities.gaussian.student import Student, widening_for
from mahal.densities.mixture.cloud import as_estimate, independent_columns
from mahal.densities.mixture.other_units import in_another_unit
from mahal.densities.mixture.views import Views


class Shape(NamedTuple):
    """The cloud and the views of some rows, and which of those rows took part."""

    cloud: Student
    views: Views
    is_used: Mask


def fit_shape(rows: Floats, given: Floats, is_far: Mask, count: int | None) -> Shape:
    """Fit (n, p) complete rows, which are the `given` ones after their transforms.

    The rows of a far cluster are left out unless they make a mode. So are rows with a column in another unit, unless a
    `count` of several modes is asked for.
    """
    is_used = ~is_far | (is_far.mean() >= LEAST_SHARE or bool(count and count > 1))
    # Far rows count too, or leaving them out could make a relation seem exact. Weights keep them from swamping it.
    plain = Gaussian.of(Moments.of(rows, None, 1 / (1 + farthest_cells(rows, *typical_deviations(rows)) ** 2)))
    columns = independent_columns(plain)
    noise = rounding_variances(rows[:, columns])
    if count in (None, 1):
        is_used[is_used] = ~in_another_unit(given[np.ix_(is_used, columns)])
    while True:
        free = rows[np.ix_(is_used, columns)]
        cloud = fit_cloud(free, noise)
        modes = find_modes(free, noise, cloud, count)
        is_stray = _strays(free, is_far[is_used], modes)
        if not is_stray.any():
            break
        is_used[is_used] = ~is_stray
        is_far = np.zeros(len(rows), bool)
    squares = cloud.place(free).squares[0]
    widening = widening_for(squares, len(columns))
    estimate = as_estimate(cloud, columns, Student(plain, widening))
    return Shape(estimate, Views.of(free, columns, noise, modes, squares / widening), is_used)


def _strays(rows: Floats, is_far: Mask, modes: Modes) -> Mask:
    """Mark those far ones of the (n, p) rows that make no mode of their own, unless they are too few to matter.

    They are a minority in their mode, or they are few and it is far wider than the near rows, as one of strewn fill
    values is.
    """
    if not is_far.any():
        return is_far
    numbers = modes.place(rows).nearest
    is_of_far_rows = np.bincount(numbers, is_far, len(modes)) > np.bincount(numbers, minlength=len(modes)) / 2
    near_variances = rows[~is_far].var(axis=0)
    is_wide = (modes.scatters.diagonal(axis1=1, axis2=2) > WILD_RATIO**2 * near_variances) & (near_variances > 0)
    is_strewn = is_wide.any(axis=1) & (is_far.mean() < MOST_APART)
    is_stray: Mask = is_far & (~is_of_far_rows | is_strewn)[numbers]
    return is_stray if 2 * is_stray.mean() >= LEAST_SHARE else np.zeros(len(rows), bool)


def with_gaps_drawn(shape: Shape, rows: Floats) -> Floats:
    """Return the (n, p) rows with each gap drawn from the row's mode, given its other cells."""
    views = shape.views
    numbers = views.modes.place(rows[:, views.columns]).nearest
    drawn = rows.copy()
    for number in np.unique(numbers).tolist():
        mode = as_estimate(views.modes.only(np.array([number])), views.columns, shape.cloud)
        drawn[numbers == number] = completed(mode.gaussian, rows[numbers == number])
    return drawn
