"""Fit the cloud and the modes of rows that are not bell-shaped."""

from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.covariance.em import completed
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.modes import Modes
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import FEWEST_LEVELS, count_levels, rounding_variances
from mahal.covariance.screening import WILD_RATIO, farthest_cells, typical_deviations
from mahal.covariance.splitting import LEAST_SHARE, find_modes, fit_cloud
from mahal.densities.gaussian.far_clusters import MOST_APART
from mahal.densities.gaussian.student import Student, widening_for
from mahal.densities.mixture.cloud import as_estimate, independent_columns
from mahal.densities.mixture.views import Views

# Pounds for kilograms is the least change of unit that is common.
LEAST_UNIT_RATIO = 2


class Shape(NamedTuple):
    """The cloud and the views of some rows, and which of those rows took part."""

    cloud: Student
    views: Views
    is_used: Mask


def fit_shape(rows: Floats, given: Floats, is_far: Mask, count: int | None) -> Shape:
    """Fit (n, p) complete rows, which are the `given` ones after their transforms.

    The rows of a far cluster are left out unless they make a mode. So is a mode that is another with a column in the
    wrong unit, unless a `count` of modes is asked for.
    """
    is_used = ~is_far | (is_far.mean() >= LEAST_SHARE or bool(count and count > 1))
    # Far rows count too, or leaving them out could make a relation seem exact. Weights keep them from swamping it.
    plain = Gaussian.of(Moments.of(rows, None, 1 / (1 + farthest_cells(rows, *typical_deviations(rows)) ** 2)))
    columns = independent_columns(plain)
    noise = rounding_variances(rows[:, columns])
    while True:
        free = rows[np.ix_(is_used, columns)]
        cloud = fit_cloud(free, noise)
        modes = find_modes(free, noise, cloud, count)
        numbers = modes.place(free).nearest
        is_stray = _strays(free, is_far[is_used], numbers, modes)
        if len(modes) > 1 and not count:
            is_stray |= _in_another_unit(given[np.ix_(is_used, columns)], numbers)
        if not is_stray.any():
            break
        is_used[is_used] = ~is_stray
        is_far = np.zeros(len(rows), bool)
    squares = cloud.place(free).squares[0]
    widening = widening_for(squares, len(columns))
    estimate = as_estimate(cloud, columns, Student(plain, widening))
    return Shape(estimate, Views.of(free, columns, noise, modes, squares / widening), is_used)


def _strays(rows: Floats, is_far: Mask, numbers: Indices, modes: Modes) -> Mask:
    """Mark those far ones of the (n, p) rows that make no mode of their own, unless they are too few to matter.

    They are a minority in their mode, or they are few and it is far wider than the near rows, as one of strewn fill
    values is.
    """
    if not is_far.any():
        return is_far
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


def _in_another_unit(rows: Floats, numbers: Indices) -> Mask:
    """Mark those of the (n, p) rows whose modes are like the others once a single column is rescaled.

    `numbers`, (n,), are the rows' modes. The rows in the wrong unit may form several.
    """
    present = np.unique(numbers)
    medians = np.array([_quartiles(rows[numbers == number])[1] for number in present])
    is_measured = (rows.min(axis=0) > 0) & (count_levels(rows) >= FEWEST_LEVELS) & (len(present) > 1)
    for at in np.flatnonzero(is_measured).tolist():
        ordered = np.sort(medians[:, at])
        widest = np.argmax(ordered[1:] / ordered[:-1])
        is_high = np.isin(numbers, present[medians[:, at] > ordered[widest]])
        is_minority = is_high if is_high.mean() < 0.5 else ~is_high
        if ordered[widest + 1] >= LEAST_UNIT_RATIO * ordered[widest] and _are_alike_but_for(rows, at, is_minority):
            return is_minority
    return np.zeros(len(rows), bool)


def _quartiles(rows: Floats) -> Floats:
    """Return the (3, p) quartiles of (n, p) rows."""
    return np.asarray(np.sort(rows.T, axis=1).T[len(rows) * np.arange(1, 4) // 4])


def _are_alike_but_for(rows: Floats, at: int, is_minority: Mask) -> bool:
    """Tell whether the marked rows lie apart in one column, yet have the others' quartiles once it is rescaled."""
    few, many = _quartiles(rows[is_minority]), _quartiles(rows[~is_minority])
    few_logs, many_logs = np.log(few[:, at]), np.log(many[:, at])
    # Two Gaussian groups whose medians differ by this many interquartile ranges overlap by 2%.
    is_apart = abs(few_logs[1] - many_logs[1]) > 3 * (many_logs[2] - many_logs[0])
    few[:, at] *= many[1, at] / few[1, at]
    # A quartile's standard error is about the interquartile range over the root of the rows.
    allowed = (many[2] - many[0]) * (0.25 + 3 / np.sqrt(np.count_nonzero(is_minority)))
    return bool(is_apart and (np.abs(few - many) <= allowed)[:, many[2] > many[0]].all())
