"""Test whether the majority of rows is Gaussian. If so, the MCD's p-values hold, and what it flags are outliers."""

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, evenly_spaced, project, representatives, scattered
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.normality import normality_p_value
from mahal.covariance.rounding import FEWEST_LEVELS, count_levels, rounding_variances
from mahal.covariance.source import RowSource
from mahal.covariance.splitting import has_modes
from mahal.cutoffs.distribution import GROSS, NullDistribution
from mahal.densities.mixture.cloud import independent_columns
from mahal.steps.skew import Candidates

# The default alpha of 2.5% may flag this share with no further test, which saves their time on clean rows.
TOLERATED_SHARE = 0.035
# Rows with a smaller p-value may be outliers, so they say nothing about the majority.
EDGE = 0.001
# In nats. With 100 rows of five features, about 5% of contaminated Gaussian tables reach these, and all t(3) ones.
TAIL_GAIN, TRANSFORM_GAIN = 1.0, 2.0
# More rows would only reveal departures too slight to matter.
MOST_ROWS, MOST_TRANSFORMED_ROWS = 2000, 500
# Before more rows than this are flagged, each column of the majority must look Gaussian too. What real tables have
# within a few times the cutoff is a second kind of row, so there a slighter departure is enough.
MANY_SHARE, FAR_CUTOFFS = 0.1, 3
# A small cluster's valley lies at about this share of its distance. The width is in standard deviations.
VALLEY, VALLEY_WIDTH = 0.6, 1.5
# Two equal clusters have a kurtosis near 1, and Gaussian rows one of 3.
FLAT_KURTOSIS = 2
_SCALES = np.geomspace(0.35, 2, 15)[:, None]


def is_bell_shaped(rows: Floats, squares: Floats, null: NullDistribution, rank: int, *, may_split: bool) -> bool:
    """Return whether the (n, p) rows are Gaussian but for outliers.

    `squares`, (n,), are their squared distances under an MCD fit, and `null` is what Gaussian rows would have.
    """
    return _has_gaussian_tail(rows, squares, null, rank) and not (
        may_split and _inner_rows_form_modes(rows, squares, null)
    )


def is_one_bell(rows: Floats) -> bool:
    """Tell whether (n, p) complete rows with no outliers pass Mardia's test, and form no modes."""
    return _passes_mardia(rows) and not _form_modes(rows, is_gaussian=True)


def _passes_mardia(rows: Floats) -> bool:
    return (normality_p_value(RowSource.of(rows, ("",) * rows.shape[1])) or 0) > EDGE


def _inner_rows_form_modes(rows: Floats, squares: Floats, null: NullDistribution) -> bool:
    """Tell whether the inner rows form modes, which a wide bell would cover without flagging any."""
    inside = np.flatnonzero(squares < null.threshold_squared(EDGE))
    inner = rows[inside[representatives(squares[inside], rows.shape[1], MOST_ROWS // 2)]]
    return _form_modes(inner)


def _form_modes(rows: Floats, *, is_gaussian: bool = False) -> bool:
    """Search the measurements of (n, p) rows for modes, unless they look Gaussian, which is quicker to tell."""
    rows = rows[:, count_levels(rows) >= FEWEST_LEVELS]
    if not rows.size:
        return False
    gaussian = Gaussian.of(Moments.of(rows))
    # Two equal clusters barely move Mardia's statistics, but they flatten the rows along a principal axis.
    kurtoses = (gaussian.whiten(rows) ** 4).mean(axis=0)
    if kurtoses.min() > FLAT_KURTOSIS and (is_gaussian or _passes_mardia(rows)):
        return False
    rows = rows[:, independent_columns(gaussian)]
    return has_modes(rows, rounding_variances(rows))


def _has_gaussian_tail(rows: Floats, squares: Floats, null: NullDistribution, rank: int) -> bool:
    """If too many rows are flagged, the inner rows must show no heavy tail and no skew."""
    cutoff = null.threshold_squared(0.025)
    flagged = squares[squares > cutoff]
    # bdtrc(k - 1, n, share) is the binomial chance of k or more among n.
    if special.bdtrc(len(flagged) - 1, len(rows), TOLERATED_SHARE) > 0.05:
        return True
    inside = np.flatnonzero(squares < null.threshold_squared(EDGE))
    if len(inside) < max(len(rows) / 3, rank + 2):
        return False
    inside = inside[np.argsort(squares[inside])[evenly_spaced(len(inside), MOST_ROWS)]]
    inside = inside[~_is_of_cluster(rows, squares, cutoff, rows[inside])]
    some = squares[inside[evenly_spaced(len(inside), 100)]]
    if _tail_gain(null.p_values(some), rank) * len(inside) > TAIL_GAIN:
        return False
    some_rows = rows[inside[evenly_spaced(len(inside), max(MOST_TRANSFORMED_ROWS, 5 * rank))]]
    is_near = bool(np.median(flagged) < FAR_CUTOFFS**2 * cutoff)
    if len(flagged) > MANY_SHARE * len(rows) and not _has_gaussian_columns(some_rows, is_strict=is_near):
        return False
    return Candidates(some_rows).largest_gain() < TRANSFORM_GAIN


def _is_of_cluster(rows: Floats, squares: Floats, cutoff: float, inner: Floats) -> Mask:
    """Mark the `inner` rows that are the near edge of a cluster of flagged rows, and would pass for a long tail.

    Towards a cluster, the rows thin out and then grow denser again. A tail only thins out.
    """
    majority = Gaussian.of(Moments.of(inner))
    flagged = np.flatnonzero(squares > cutoff)
    centre = np.median(majority.whiten(rows[flagged[scattered(len(flagged), MOST_ROWS)]]), axis=0)
    distance = float(np.linalg.norm(centre))
    if distance < 2 * VALLEY_WIDTH:
        return np.zeros(len(inner), bool)
    direction = centre / distance @ majority.axes
    valley = VALLEY * distance
    along = project(rows[scattered(len(rows), 10 * MOST_ROWS)], majority.mean, direction[None])
    in_valley, on_peak = (np.count_nonzero(np.abs(along - at) < VALLEY_WIDTH / 2) for at in (valley, distance))
    return np.asarray(((inner - majority.mean) @ direction > valley) & (in_valley <= on_peak))


def _has_gaussian_columns(rows: Floats, *, is_strict: bool) -> bool:
    """Test each column's skewness and kurtosis (Jarque and Bera 1987). A minority of flags and codes is exempt."""
    is_measured = count_levels(rows) >= FEWEST_LEVELS
    if is_strict and is_measured.mean() <= 0.5:
        return False
    rows = rows[:, is_measured]
    centred = rows - rows.mean(axis=0)
    scores = centred / centred.std(axis=0)
    squares = scores**2
    skewness = (squares * scores).mean(axis=0)
    kurtosis = (squares**2).mean(axis=0) - 3
    statistics = len(rows) / 6 * (skewness**2 + kurtosis**2 / 4)
    # The statistic's tail is heavier than a chi-square's: at GROSS, 1% of Gaussian tables of 500 × 20 fail.
    return bool((special.chdtrc(2, statistics) * len(statistics) > (GROSS if is_strict else GROSS**2)).all())


def _tail_gain(p_values: Floats, rank: int) -> float:
    """Return the log-likelihood per row that a t gains over a Gaussian, both cut at `EDGE` and at their best scale."""
    squares = special.chdtri(rank, p_values.clip(EDGE, 1 - 1e-9)) / _SCALES
    edge = special.chdtri(rank, EDGE) / _SCALES[:, 0]
    half = rank / 2
    log_jacobian = -half * np.log(_SCALES[:, 0])
    gaussian = log_jacobian - squares.mean(axis=1) / 2 - half * np.log(2) - np.log(special.chdtr(rank, edge))
    best = -np.inf
    for degrees in 4, 10:
        constant = special.gammaln(half + degrees / 2) - special.gammaln(degrees / 2) - half * np.log(degrees)
        density = constant - (half + degrees / 2) * np.log1p(squares / degrees).mean(axis=1)
        best = max(best, (log_jacobian + density - np.log(special.fdtr(rank, degrees, edge / rank))).max())
    return float(best - gaussian.max())
