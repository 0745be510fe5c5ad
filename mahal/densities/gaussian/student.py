"""Estimate the mean and covariance of heavy-tailed rows by a multivariate t (Kent, Tyler and Vardi 1994).

Far rows count for less, but no part of the table is thrown away as it is by the MCD, which on rows that are not
bell-shaped settles on one tight region and flags the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Indices, Mask, representatives, smallest
from mahal.covariance.distances import measure
from mahal.covariance.em import fit_em, variances_of
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.modes import DEGREES, left_out
from mahal.covariance.moments import Moments
from mahal.covariance.rounding import rounding_variances
from mahal.covariance.source import RowSource
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import GROSS, Calibration
from mahal.densities.gaussian.estimate import Batch, Estimate, Fit
from mahal.densities.gaussian.far_clusters import GAP_RATIO, first_past_gap, rows_before_gap
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.densities.gaussian.mcd.ties import tied_columns
from mahal.document.schema import PopulationDocument
from mahal.notes import Note
from mahal.options import FitOptions

# After this many reweighting steps, the estimate is within 2% of the maximum-likelihood one.
REWEIGHTING_STEPS = 6
# A far cluster is measured from this share of the rows. The rest leaves room for a cluster of a quarter.
CORE_SHARE = 0.7
# A row with a smaller squared distance lies at the centre. Under a t, a quarter of the rows do so at most.
AT_CENTRE = 0.1


@dataclass(frozen=True)
class Student(Estimate):
    """Holds the fit of a multivariate t.

    The covariance is the t's scatter matrix times `widening`, so that the median row is as far as a Gaussian's. In a
    `tied` column most rows share one value. Weights would drive its variance to 0, so all rows count alike there.
    """

    method = "student"
    description = "A fit that allows for heavy tails (student): far rows count for less."
    why_chosen = "the rows are not bell-shaped"
    is_robust = True
    default_cutoff = "fitted"
    update_refusal = ""

    widening: float = 1.0
    tied: tuple[int, ...] = ()

    @classmethod
    def fewest_rows(cls, p: int) -> int:
        return Mcd.fewest_rows(p)

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        pilot_squares = Mcd.fit(source.pilot, options).distances.squares[source.pilot.is_usable]
        picks = representatives(pilot_squares, len(source.features))
        rows = source.pilot.sample[picks]
        tied = _tied_columns(rows)
        core = _fit_core(rows, pilot_squares[picks], tied)
        rows = source.fitted_rows if source.has_gaps else rows
        scatter, is_near = _fit_without_far_cluster(rows, core, tied, source.has_gaps)
        cluster_squares = measure(scatter, rows[~is_near]).as_complete(scatter.rank)
        limit = cluster_squares.min(initial=np.inf) / GAP_RATIO
        if source.n_usable > len(rows) and not source.has_gaps:
            scatter = _reweight_all_rows(source, scatter, limit, tied)
        if tied and scatter.constant[list(tied)].any():  # A level that only the cluster has is rare, not impossible.
            least_variances = variances_of(rows) * scatter.constant
            scatter = Gaussian(scatter.mean, _with_variance_floor(scatter.covariance, tied, least_variances))
        widening = widening_for(measure(scatter, rows[is_near]).as_complete(scatter.rank), scatter.rank)
        estimate = cls(Gaussian(scatter.mean, scatter.covariance * widening), widening, tied)
        distances = measure(estimate.gaussian, source.table)
        used = source.is_fitted
        if limit < np.inf:
            used = used & (distances.as_complete(scatter.rank) * widening < limit)
        share_used = np.count_nonzero(used) / np.count_nonzero(source.is_fitted)
        n = max(round(share_used * source.effective_rows), scatter.rank + 2)
        return Fit(estimate, used, distances, estimate.calibration(n), n, tuple(on_cluster(1 - share_used)))

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        return cls.fit(source, options)

    def calibration(self, n: float) -> Calibration:
        return exact.calibration(n, self.gaussian.rank)

    def left_out(self, squares: Floats, fit: Fit) -> Floats:
        return left_out(squares * self.widening, self.gaussian.rank, fit.sample_size) / self.widening

    def update_moments(self, batch: Batch) -> tuple[int, Moments]:
        """Return the count and the moments of an update's rows, without the gross outliers.

        The t's weights apply to the mean and scatter. In the sample size, each row still counts as one.
        """
        gaussian = self.gaussian
        squares = gaussian.squared_distances(batch.rows)
        is_taken = squares <= batch.null.threshold_squared(GROSS)
        rows = batch.rows[is_taken]
        age_weights = None if batch.weights is None else batch.weights[is_taken]
        plain = Moments.of(rows, None, age_weights)
        weights = _weights(squares[is_taken] * self.widening, gaussian.rank)
        centred = (rows - gaussian.mean) * np.sqrt(weights * self.widening)[:, None]
        weighted = Moments.of(centred + gaussian.mean, None, age_weights)
        scatter = _with_variance_floor(weighted.scatter, self.tied, plain.scatter.diagonal() * self.widening)
        return len(rows), Moments(plain.weight, plain.squared_weight, weighted.mean, scatter)

    def to_document(self) -> dict[str, Any]:
        return {"student": {"widening": self.widening, "tied": self.tied}}

    @classmethod
    def from_document(cls, gaussian: Gaussian, document: PopulationDocument) -> Self:
        stated = document.student
        if not stated:
            return cls(gaussian)
        return cls(gaussian, stated.widening, tuple(at for at in stated.tied if at < len(gaussian.mean)))


def rough_squares(rows: Floats, pilot_squares: Floats) -> tuple[Floats, Mask]:
    """Return the (n,) squared distances of (n, p) complete rows in a quick fit, and which lie in no far cluster."""
    tied = tuple(np.flatnonzero(tied_columns(rows, also_nearly=True)).tolist())
    core = _fit_core(rows, pilot_squares, tied)
    noisy = Gaussian(core.mean, core.covariance + np.diag(rounding_variances(rows)))
    is_near = rows_before_gap(noisy, rows, tied)
    return _fit_t(rows[is_near], tied, steps=2).squared_distances(rows), is_near


def _weights(squares: Floats, directions: Indices | int) -> Floats:
    """Return the t's weight (df + p) / (df + d²) of each row, where p is the number of its `directions`."""
    return np.asarray((DEGREES + directions) / (DEGREES + squares))


def _tied_columns(rows: Floats) -> tuple[int, ...]:
    """Return the positions of the columns in which over half of the (n, p) rows share one value."""
    medians = np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2]
    return tuple(np.flatnonzero(np.count_nonzero(rows == medians, axis=0) > len(rows) / 2).tolist())


def _with_variance_floor(covariance: Floats, tied: tuple[int, ...], least: Floats) -> Floats:
    """Return the (p, p) covariance, with each tied column's variance raised to at least that in the (p,) `least`."""
    lacking = np.zeros(len(least))
    lacking[list(tied)] = (least - covariance.diagonal())[list(tied)]
    return np.asarray(covariance + np.diag(lacking.clip(min=0)))


def _scatter(moments: Moments, tied: tuple[int, ...], variances: Floats) -> Gaussian:
    """Return the t's centre and scatter from weighted moments, with at least `variances` in the tied columns."""
    return Gaussian(moments.mean, _with_variance_floor(moments.scatter / moments.weight, tied, variances))


def _fit_core(rows: Floats, squares: Floats, tied: tuple[int, ...]) -> Gaussian:
    """Fit the densest of the (n, p) rows by two concentration steps, as in the MCD, from their squared distances.

    A plane that only these rows lie in is no exact relation, so a little of all rows' covariance is then added.
    """
    n, p = rows.shape
    everything = Moments.of(rows)
    n_near = np.count_nonzero(squares < first_past_gap(squares, p))
    size = max(min(int(CORE_SHARE * n), int(n_near)), min(p + 2, n))
    for _ in range(2):
        core = _scatter(Moments.of(rows, smallest(squares, size)), tied, everything.covariance.diagonal())
        if not core.is_full_rank:
            core = Gaussian(core.mean, core.covariance + 1e-3 * everything.covariance)
        squares = core.squared_distances(rows)
    return core


def _fit_without_far_cluster(
    rows: Floats, core: Gaussian, tied: tuple[int, ...], has_gaps: bool
) -> tuple[Gaussian, Mask]:
    """Fit a t to those of the (n, p) rows that lie in no far cluster. Return it and a mask of those rows."""

    def solve(rows: Floats) -> Gaussian:
        return _fit_t_with_gaps(rows, core, tied) if has_gaps else _fit_t(rows, tied)

    is_near = rows_before_gap(core, rows, tied)
    scatter = solve(rows[is_near])
    if is_near.all():
        return scatter, is_near
    # The core may have made a gap that the full fit does not confirm.
    confirmed = is_near | rows_before_gap(scatter, rows, tied)
    if not np.array_equal(confirmed, is_near):
        scatter = solve(rows[confirmed])
    return scatter, confirmed


def widening_for(squares: Floats, rank: int) -> float:
    """Return the factor on a scatter that puts the median of its (n,) squared distances at the median of χ².

    If most rows are one and the same, a t shrinks onto them (Kent and Tyler 1991), so only the others show its size.
    """
    others = squares[squares > AT_CENTRE]
    median = np.median(others if 0 < len(others) <= len(squares) / 2 else squares)
    return max(float(median), AT_CENTRE) / float(special.chdtri(max(rank, 1), 0.5))


def _fit_t(rows: Floats, tied: tuple[int, ...], steps: int = REWEIGHTING_STEPS) -> Gaussian:
    """Fit a t to (n, p) complete rows by iterative reweighting."""
    moments = Moments.of(rows)
    scatter = Gaussian.of(moments)
    variances = moments.covariance.diagonal()
    for _ in range(steps):
        weights = _weights(scatter.squared_distances_within(rows), scatter.rank)
        scatter = _scatter(Moments.of(rows, None, weights), tied, variances)
    return scatter


def _fit_t_with_gaps(rows: Floats, start: Gaussian, tied: tuple[int, ...]) -> Gaussian:
    """Fit a t to (n, p) rows with missing cells by the EM algorithm."""
    variances = variances_of(rows)

    def adjust(step: Gaussian) -> Gaussian:
        return Gaussian(step.mean, _with_variance_floor(step.covariance, tied, variances))

    return fit_em(rows, start, _weights, adjust)


def _reweight_all_rows(source: RowSource, scatter: Gaussian, limit: float, tied: tuple[int, ...]) -> Gaussian:
    """Take one more reweighting step, over all of the source's rows whose squared distance is below `limit`."""

    def summary(rows: Floats) -> list[Moments]:
        squares = scatter.squared_distances_within(rows)
        is_near = squares < limit
        return [Moments.of(rows, is_near, _weights(squares, scatter.rank)), Moments.of(rows, is_near & bool(tied))]

    weighted, plain = source.summed("Weighing", summary)
    return _scatter(weighted, tied, plain.covariance.diagonal())


def on_cluster(share: float, n_modes: int = 1) -> Iterator[Note]:
    """Say what share of the rows was left out as a far cluster, if any was."""
    if share:
        yield Note(
            "separate_cluster",
            f"About {share:.0%} of the rows lie far apart from the others, and took no part in the fit.",
            remedy=f"If those rows are normal too, try {{modes={n_modes + 1}}}, or fit each kind with {{group_by}}.",
        )
