"""Handle the directions in which most rows share a value: flags, idle zeros, coarse rounding.

The tightest subset would be flat there and flag every other value, so the search leaves these
directions out. Their spread comes from all rows but the wild ones, whose values are implausibly far from the median.
"""

from dataclasses import dataclass

import numpy as np

from mahal.arrays import Floats, Mask, project
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments, symmetrised
from mahal.covariance.screening import Bounds, subsample
from mahal.densities.gaussian.mcd.reweighting import reweighted_covariance

# A column is tied when two rows share their value with this chance: a 45% mode, or up to five levels.
# Without it, a third of a table of small counts is flagged. At 0.1, a far row that makes up 40% passes as a tie.
TIED = 0.2
# A 35% mode does not flatten the subset, but squeezes it or passes for a cluster.
# At 0.05, a cluster can be lost in a column that is merely rounded to half a standard deviation.
NEARLY_TIED = 0.12
# One value that about a fifth of the rows share is a tie too, such as an idle zero. Otherwise they are all flagged.
# At 0.08, an error repeated in a sixth of the rows passes as ordinary.
SPIKE_SHARE = 0.18
# It must be this many times as frequent as the next value, or the mode of a rounded column would count.
SPIKE_RATIO = 5

# A tied value is wild past this multiple of the median departure. At 1.5 the outer levels of a column
# are flagged, and at 20 a cluster of far counts masks itself.
WILD_MEDIANS = 3.51
# A value that this share of the rows have is ordinary however far it lies. At 0.05, a repeated error masks itself.
COMMON_SHARE = 0.15
# But not past this multiple of the departures' lower quartile: 999 among small counts is a fill value. At 10, so is
# an idle value ten standard deviations off. Both multiples end in .51 so that no whole-number level lies on a limit.
FILL_QUARTILES = 100.51
# If the columns together make more rows wild, they are just long-tailed, and the limits are widened.
# Without that, nearly half of a table of sparse amounts is flagged. At 0, scattered fill values pass as ordinary.
MOST_WILD_SHARE = 0.2
# Unless the wild rows are, within this factor, those of one column. That is a cluster, and stays out.
SAME_ROWS_RATIO = 1.1

# A tolerance, as a share of the range, for the rounding of values that the training rows had.
RANGE_SLACK = 1e-3
# Weiszfeld's iteration: a work budget, and a floor on whitened residuals that keeps the weights finite.
SLOPE_STEPS, LEAST_RESIDUAL = 20, 0.5


@dataclass(frozen=True)
class Fence:
    """Limits the rows' coordinates along (k, p) directions, measured from a (p,) origin."""

    origin: Floats
    directions: Floats
    bounds: Bounds

    def holds(self, rows: Floats) -> Mask:
        """Mark which of the (n, p) rows lie within the limits."""
        return self.bounds.contains(project(rows, self.origin, self.directions))


@dataclass(frozen=True)
class Ties:
    """Holds (k, p) tied directions, and the (k,) range that the training rows had along them."""

    directions: Floats
    low: Floats
    high: Floats

    def contains(self, rows: Floats) -> Mask:
        """Mark which of the (n, p) rows lie within that range in every tied direction."""
        values = rows @ self.directions.T
        slack = RANGE_SLACK * (self.high - self.low)
        return np.asarray(((values >= self.low - slack) & (values <= self.high + slack)).all(axis=1))


def tied_columns(rows: Floats, *, also_nearly: bool) -> Mask:
    """Mark the columns in which many rows share a value. `also_nearly` adds those that only distort the subset."""
    chances = _collision_chances(subsample(rows))
    runners_up, modes = np.zeros((2, len(chances)))
    # A spike alone gives a chance of its share squared. Columns with half of that in the subsample are counted in full.
    for column in np.flatnonzero(chances > SPIKE_SHARE**2 / 2):
        chances[column] = _collision_chances(rows[:, column : column + 1])[0]
        counts = np.unique(rows[:, column], return_counts=True)[1]
        runners_up[column], modes[column] = np.sort(np.r_[0, counts])[-2:] / len(rows)
    # Ties that run through every column are repeats of a whole row, and those may be a cluster of outliers.
    is_spiked = (modes - modes.min() >= SPIKE_SHARE) & (modes >= SPIKE_RATIO * runners_up)
    tied: Mask = chances >= TIED
    if also_nearly:
        tied |= is_spiked | (chances - chances.min() >= NEARLY_TIED)
    return tied


def plausible_bounds(values: Floats, noise: Floats, rare_share: float) -> Bounds:
    """Return bounds on (n, k) tied values that leave out the wild ones. Departures within `noise` count as none."""
    centre = np.median(values, axis=0)
    departures = values - centre
    reach = np.array([_reach(*each, rare_share) for each in zip(departures.T, noise, strict=True)])
    while True:
        is_out = np.abs(departures) > reach
        if is_out.any(axis=1).mean() <= max(MOST_WILD_SHARE, SAME_ROWS_RATIO * is_out.mean(axis=0).max()):
            return Bounds(centre, reach)
        nearest_out = np.where(is_out, np.abs(departures), np.inf).min(axis=0)
        reach = np.maximum(2 * reach, np.where(is_out.any(axis=0), nearest_out, 0))


def _reach(departures: Floats, noise: float, rare_share: float) -> float:
    """Return the largest departure from the median that is not wild. If hardly any rows depart, all those are."""
    n = len(departures)
    levels, counts = np.unique(departures[np.abs(departures) > noise], return_counts=True)
    if counts.sum() <= max(rare_share * n, 1) and counts.sum() < n / 5:
        return noise
    sizes = np.abs(levels)
    is_common = counts >= max(COMMON_SHARE * n, 2)
    # The mode says nothing about how far the other rows range, also when the median is not the mode.
    is_mode = (counts == counts.max()) & (counts > n - counts.sum())
    others = np.repeat(sizes, np.where(is_mode, 1, counts))
    quartile, median = np.quantile(others, [0.25, 0.5], method="lower")
    past_common_levels = 1.01 * sizes[is_common].max(initial=0)
    return float(min(max(WILD_MEDIANS * median, past_common_levels), FILL_QUARTILES * quartile))


def with_tied_spread(kept: Moments, all_moments: Moments, tied: Floats, searched: int) -> Gaussian:
    """Join the marginal Gaussian of all rows along the (k, p) `tied` directions with the conditional one of `kept`.

    Where the kept rows have a single tied value they give no slope, and that of all rows is used.
    """
    white = whitening(tied, all_moments)
    inner = kept.scatter / kept.weight
    # `shares` say how much of all rows' variance the kept rows have, along each rotated tied direction.
    shares, rotation = np.linalg.eigh(white @ inner @ white.T)
    white = rotation.T @ white
    is_seen = shares > 1e-8
    kept_slopes = inner @ white.T / np.where(is_seen, shares, 1)
    slopes = np.where(is_seen, kept_slopes, all_moments.covariance @ white.T)
    unexplained = inner - slopes * shares @ slopes.T
    residual = Moments(kept.weight, kept.squared_weight, kept.mean, unexplained * kept.weight)
    covariance = symmetrised(slopes @ slopes.T + reweighted_covariance(residual, searched))
    return Gaussian(kept.mean + slopes @ (white @ (all_moments.mean - kept.mean)), covariance)


def whitening(directions: Floats, moments: Moments | Gaussian) -> Floats:
    """Return directions that span the (k, p) given ones, and along which rows are uncorrelated with variance 1."""
    covariance = directions @ moments.covariance @ directions.T
    np.fill_diagonal(covariance, covariance.diagonal().clip(min=0))
    return Gaussian(directions @ moments.mean, covariance).axes @ directions


def median_slopes(responses: Floats, predictors: Floats) -> Floats:
    """Return the (r, k) slopes of (n, r) responses on (n, k) predictors, which outliers barely move.

    They minimise the sum of the residuals' lengths, by Weiszfeld's iteration.
    """
    design = np.column_stack([predictors, np.ones(len(predictors))])
    weights = np.ones(len(predictors))
    for _ in range(SLOPE_STEPS):
        weighted = design.T * weights
        coefficients: Floats = np.linalg.lstsq(weighted @ design, weighted @ responses)[0]
        weights = 1 / np.maximum(np.linalg.norm(responses - design @ coefficients, axis=1), LEAST_RESIDUAL)
    return coefficients[:-1].T


def _collision_chances(rows: Floats) -> Floats:
    """Return, for each column, the chance that two different rows have the same value."""
    columns = np.sort(rows.T, axis=1)
    n = len(rows)
    is_new = np.ones(columns.shape, bool)
    is_new[:, 1:] = np.diff(columns, axis=1) > 1e-15 * np.abs(columns[:, 1:])
    starts = np.flatnonzero(is_new)
    runs = np.diff(starts, append=columns.size)
    return np.bincount(starts // n, runs * (runs - 1.0)) / (n * (n - 1))
