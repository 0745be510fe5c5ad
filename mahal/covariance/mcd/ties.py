"""Directions in which most rows share a value: flags, idle zeros, coarse rounding.

The tightest subset would be flat there and flag every other value, so the search leaves these
directions out. Their spread comes from all rows but the absurd ones.
"""

from dataclasses import dataclass

import numpy as np

from mahal.arrays import Floats, Mask, project
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.mcd.reweighting import reweighted_covariance
from mahal.covariance.moments import Moments, symmetrised
from mahal.covariance.screening import Bounds, subsample

# The chance that two rows share their value. It is reached by a 45% mode, or by up to five levels.
TIED = 0.2
# A 35% mode does not flatten the subset, but squeezes it.
NEARLY_TIED = 0.12
# So does one value that about a fifth of the rows share, where the others hardly repeat: an idle zero.
SPIKE = 0.18
# A value that this share of the rows have is ordinary, unless it is as far off as a fill value.
COMMON_SHARE = 0.15
MOST_ABSURD = 0.2


@dataclass(frozen=True)
class Fence:
    """Limits on the rows' coordinates along some (k, p) directions."""

    origin: Floats
    directions: Floats
    bounds: Bounds

    def holds(self, rows: Floats) -> Mask:
        return self.bounds.contains(project(rows, self.origin, self.directions))


@dataclass(frozen=True)
class Ties:
    """(k, p) tied directions, and the range that the training rows had along each."""

    directions: Floats
    low: Floats
    high: Floats

    def contains(self, rows: Floats) -> Mask:
        values, slack = rows @ self.directions.T, 1e-3 * (self.high - self.low)
        return np.asarray(((values >= self.low - slack) & (values <= self.high + slack)).all(axis=1))


def tied_columns(rows: Floats, *, also_nearly: bool) -> Mask:
    chances = _collision_chances(subsample(rows))
    runners_up, modes = np.zeros((2, len(chances)))
    for column in np.flatnonzero(chances > SPIKE**2 / 2):
        chances[column] = _collision_chances(rows[:, column : column + 1])[0]
        counts = np.unique(rows[:, column], return_counts=True)[1]
        runners_up[column], modes[column] = np.sort(np.r_[0, counts])[-2:] / len(rows)
    # Ties that run through every column are repeats of a whole row, and those may be a cluster of outliers.
    is_spiked = (modes - modes.min() >= SPIKE) & (modes >= 5 * runners_up)
    tied: Mask = (chances >= TIED) | (also_nearly & (is_spiked | (chances - chances.min() >= NEARLY_TIED)))
    return tied


def sane_bounds(values: Floats, noise: Floats, rare_share: float) -> Bounds:
    """For (n, k) tied values, the range that leaves out the absurd ones."""
    centre = np.median(values, axis=0)
    departures = values - centre
    reach = np.array([_reach(*each, rare_share) for each in zip(departures.T, noise, strict=True)])
    while True:
        # Many rows may be absurd together, as a cluster is. If each is so in its own column, the range is too narrow.
        is_out = np.abs(departures) > reach
        if is_out.any(axis=1).mean() <= max(MOST_ABSURD, 1.1 * is_out.mean(axis=0).max()):
            return Bounds(centre, reach)
        reach = np.maximum(2 * reach, np.where(is_out, np.abs(departures), 1e300).min(axis=0) * is_out.any(axis=0))


def _reach(departures: Floats, noise: float, rare_share: float) -> float:
    """A departure is absurd when it is far larger than the others. If there are hardly any, all of them are."""
    n = len(departures)
    levels, counts = np.unique(departures[np.abs(departures) > noise], return_counts=True)
    if counts.sum() <= max(rare_share * n, 1) and counts.sum() < n / 5:
        return noise
    sizes, is_common = np.abs(levels), counts >= max(COMMON_SHARE * n, 2)
    # The mode says nothing about how far the other rows range, also when the median is not the mode.
    is_mode = (counts == counts.max()) & (counts > n - counts.sum())
    others = np.repeat(sizes, np.where(is_mode, 1, counts))
    quartile, median = np.quantile(others, [0.25, 0.5], method="lower")
    # The odd factors keep the limit off whole-number levels, where rounding would decide.
    return float(min(max(3.51 * median, 1.01 * sizes[is_common].max(initial=0)), 100.51 * quartile))


def with_tied_spread(kept: Moments, everyone: Moments, tied: Floats, searched: int) -> Gaussian:
    """The spread along (k, p) `tied` from `everyone`; and from `kept`, how the rest varies given those values."""
    white, inner = whitening(tied, everyone), kept.scatter / kept.weight
    shares, turn = np.linalg.eigh(white @ inner @ white.T)
    white, is_seen = turn.T @ white, shares > 1e-8
    slopes = np.where(is_seen, inner @ white.T / np.where(is_seen, shares, 1), everyone.covariance @ white.T)
    residual = Moments(kept.weight, kept.squared_weight, kept.mean, (inner - slopes * shares @ slopes.T) * kept.weight)
    covariance = symmetrised(slopes @ slopes.T + reweighted_covariance(residual, searched))
    return Gaussian(kept.mean + slopes @ (white @ (everyone.mean - kept.mean)), covariance)


def whitening(directions: Floats, moments: Moments | Gaussian) -> Floats:
    """Directions with the same span along which the rows are uncorrelated, with unit variance."""
    covariance = directions @ moments.covariance @ directions.T
    np.fill_diagonal(covariance, covariance.diagonal().clip(min=0))
    return Gaussian(directions @ moments.mean, covariance).axes @ directions


def median_slopes(responses: Floats, predictors: Floats) -> Floats:
    """(r, k) slopes that minimize the sum of the residuals' lengths, so that outliers barely move them."""
    design, weights = np.column_stack([predictors, np.ones(len(predictors))]), np.ones(len(predictors))
    for _ in range(20):
        weighted = design.T * weights
        coefficients: Floats = np.linalg.lstsq(weighted @ design, weighted @ responses)[0]
        weights = 1 / np.maximum(np.linalg.norm(responses - design @ coefficients, axis=1), 0.5)
    return coefficients[:-1].T


def _collision_chances(rows: Floats) -> Floats:
    columns, n = np.sort(rows.T, axis=1), len(rows)
    is_new = np.ones(columns.shape, bool)
    is_new[:, 1:] = np.diff(columns, axis=1) > 1e-15 * np.abs(columns[:, 1:])
    starts = np.flatnonzero(is_new)
    runs = np.diff(starts, append=columns.size)
    return np.bincount(starts // n, runs * (runs - 1.0)) / (n * (n - 1))
