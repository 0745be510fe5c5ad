"""Convert the cloud between a single mode of the independent columns and an estimate of all columns."""

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.modes import Modes
from mahal.covariance.moments import symmetrised
from mahal.densities.gaussian.student import Student


def independent_columns(gaussian: Gaussian) -> Indices:
    """Return the positions of the columns that are neither constant nor determined by the others."""
    columns = np.arange(len(gaussian.mean))
    return columns if gaussian.is_full_rank else np.delete(columns, gaussian.relations.solved[0])


def as_mode(estimate: Student, columns: Indices) -> Modes:
    """Return the estimate's centre and scatter in these columns."""
    gaussian = estimate.gaussian
    scatter = gaussian.covariance[np.ix_(columns, columns)] / estimate.widening
    return Modes(np.ones(1), gaussian.mean[None, columns], scatter[None])


def as_estimate(cloud: Modes, columns: Indices, like: Student) -> Student:
    """Extend a mode of these columns to the others, by the constants and exact relations that `like` has."""
    known = like.gaussian
    lift = _lift(known, columns)
    mean = known.mean + lift @ (cloud.means[0] - known.mean[columns])
    covariance = symmetrised(like.widening * lift @ cloud.scatters[0] @ lift.T)
    return Student(Gaussian(mean, covariance), like.widening)


def in_all_columns(modes: Modes, columns: Indices, known: Gaussian) -> Modes:
    """Extend the modes of these columns to the others, by the constants and exact relations that are `known`."""
    lift = _lift(known, columns)
    return modes.mapped(lift, known.mean - lift @ known.mean[columns])


def _lift(known: Gaussian, columns: Indices) -> Floats:
    """Return the (p, m) slopes of all columns on the m independent ones."""
    lift: Floats = np.eye(len(known.mean))
    if not known.is_full_rank:
        dependent = np.setdiff1d(np.arange(len(lift)), columns)
        lift[dependent] = known.relations.slopes_of(dependent)
    return lift[:, columns]
