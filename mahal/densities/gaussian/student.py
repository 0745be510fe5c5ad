"""A mean and covariance for heavy tails: those of a multivariate t (Kent, Tyler and Vardi 1994).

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
from mahal.covariance.em import maximised, variances_of
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import RowSource
from mahal.cutoffs import exact
from mahal.cutoffs.distribution import GROSS, Calibration
from mahal.densities.gaussian.estimate import Batch, Estimate, Fit
from mahal.densities.gaussian.far_clusters import GAP_RATIO, before_gap, first_past_gap
from mahal.densities.gaussian.mcd.estimate import Mcd
from mahal.document.schema import PopulationDocument
from mahal.notes import Note
from mahal.options import FitOptions

# The usual choice for robust work (Lange, Little and Taylor 1989).
DEGREES = 4
# A work budget. The estimate is then within 2% of the likeliest.
STEPS = 6
# The rows that a far cluster is looked for from. The rest leaves room for a cluster of a quarter.
CORE_SHARE = 0.7
# Most rows may be one and the same, at a squared distance of 0.
LEAST_MEDIAN = 0.1


@dataclass(frozen=True)
class Student(Estimate):
    """The covariance is the t's scatter matrix times `widening`, so that the median row is as far as a Gaussian's.

    In a `tied` column most rows share one value. Weights would drive its variance to 0, so all rows count alike there.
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
        return cls.fit_from(source, Mcd.fit(source.pilot, options).distances.squares[source.pilot.is_usable])

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        return cls.fit(source, options)

    @classmethod
    def fit_from(cls, source: RowSource, pilot_squares: Floats, *, at_core: bool = False) -> Fit:
        """`pilot_squares` rank the pilot's usable rows by a robust distance.

        `at_core` moves the centre to the densest rows. A long tail draws the t's own towards it, which hides outliers.
        """
        picks = representatives(pilot_squares, len(source.features))
        rows = source.pilot.sample[picks]
        tied = _tied_columns(rows)
        core = _core(rows, pilot_squares[picks], tied)
        rows = source.fitted_rows if source.has_gaps else rows
        scatter, is_near = _beside_far_cluster(rows, core, tied, source.has_gaps)
        limit = measure(scatter, rows[~is_near]).as_complete(scatter.rank).min(initial=np.inf) / GAP_RATIO
        if source.n_usable > len(rows) and not source.has_gaps:
            scatter = _over_all_rows(source, scatter, limit, tied)
        if tied and scatter.constant[list(tied)].any():  # A level that only the cluster has is rare, not impossible.
            scatter = Gaussian(
                scatter.mean, _topped_up(scatter.covariance, tied, variances_of(rows) * scatter.constant)
            )
        if at_core and not source.has_gaps:
            scatter = _centred_at(core.mean, scatter)
        widening = _widening(scatter, rows[is_near])
        estimate = cls(Gaussian(scatter.mean, scatter.covariance * widening), widening, tied)
        distances = measure(estimate.gaussian, source.table)
        used = source.is_fitted
        if limit < np.inf:
            used = used & (distances.as_complete(scatter.rank) * widening < limit)
        share_used = np.count_nonzero(used) / np.count_nonzero(source.is_fitted)
        n = max(round(share_used * source.effective_rows), scatter.rank + 2)
        return Fit(estimate, used, distances, estimate.calibration(n), n, tuple(_on_cluster(1 - share_used)))

    def calibration(self, n: float) -> Calibration:
        return exact.calibration(n, self.gaussian.rank)

    def left_out(self, squares: Floats, fit: Fit) -> Floats:
        """Leaving a row out removes its leverage (Sherman and Morrison 1950), and lowers its weight as well."""
        own = squares * self.widening
        leverages = np.minimum(_weights(own, self.gaussian.rank) * own / fit.sample_size, 0.9)
        return np.asarray(squares / (1 - leverages) ** 1.5)

    def taken(self, batch: Batch) -> tuple[int, Moments]:
        """All rows but the gross outliers, with their weights in the scatter alone: each is still one row."""
        gaussian = self.gaussian
        squares = gaussian.squared_distances(batch.rows)
        is_taken = squares <= batch.null.threshold_squared(GROSS)
        rows, ages = batch.rows[is_taken], None if batch.weights is None else batch.weights[is_taken]
        plain, weights = Moments.of(rows, None, ages), _weights(squares[is_taken] * self.widening, gaussian.rank)
        centred = (rows - gaussian.mean) * np.sqrt(weights * self.widening)[:, None]
        weighted = Moments.of(centred + gaussian.mean, None, ages)
        scatter = _topped_up(weighted.scatter, self.tied, plain.scatter.diagonal() * self.widening)
        return len(rows), Moments(plain.weight, plain.squared_weight, weighted.mean, scatter)

    def to_document(self) -> dict[str, Any]:
        return {"student": {"widening": self.widening, "tied": self.tied}}

    @classmethod
    def from_document(cls, gaussian: Gaussian, document: PopulationDocument) -> Self:
        if not (stated := document.student):
            return cls(gaussian)
        return cls(gaussian, stated.widening, tuple(at for at in stated.tied if at < len(gaussian.mean)))


def rough_squares(rows: Floats, pilot_squares: Floats) -> tuple[Floats, Mask]:
    """Squared distances from a quick fit of complete rows, and the rows that lie in no far cluster."""
    tied = _tied_columns(rows)
    core = _core(rows, pilot_squares, tied)
    is_near = before_gap(core, rows, tied)
    return _solve(rows[is_near], tied, steps=2).squared_distances(rows), is_near


def _weights(squares: Floats, directions: Indices | int) -> Floats:
    return np.asarray((DEGREES + directions) / (DEGREES + squares))


def _tied_columns(rows: Floats) -> tuple[int, ...]:
    medians = np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2]
    return tuple(np.flatnonzero(np.count_nonzero(rows == medians, axis=0) > len(rows) / 2).tolist())


def _topped_up(covariance: Floats, tied: tuple[int, ...], least: Floats) -> Floats:
    """With at least these variances in the tied columns."""
    lacking = np.zeros(len(least))
    lacking[list(tied)] = (least - covariance.diagonal())[list(tied)]
    return np.asarray(covariance + np.diag(lacking.clip(min=0)))


def _scatter(moments: Moments, tied: tuple[int, ...], variances: Floats) -> Gaussian:
    return Gaussian(moments.mean, _topped_up(moments.scatter / moments.weight, tied, variances))


def _core(rows: Floats, squares: Floats, tied: tuple[int, ...]) -> Gaussian:
    """Two concentration steps. A plane that only the core lies in is no relation, so all rows lend it some spread."""
    everything, (n, p) = Moments.of(rows), rows.shape
    n_near = np.count_nonzero(squares < first_past_gap(squares, p))
    size = max(min(int(CORE_SHARE * n), int(n_near)), min(p + 2, n))
    for _ in range(2):
        core = _scatter(Moments.of(rows, smallest(squares, size)), tied, everything.covariance.diagonal())
        if not core.is_full_rank:
            core = Gaussian(core.mean, core.covariance + 1e-3 * everything.covariance)
        squares = core.squared_distances(rows)
    return core


def _beside_far_cluster(rows: Floats, core: Gaussian, tied: tuple[int, ...], has_gaps: bool) -> tuple[Gaussian, Mask]:
    """The t of the rows that lie in no far cluster, and which those are."""

    def solve(rows: Floats) -> Gaussian:
        return _solve_with_gaps(rows, core, tied) if has_gaps else _solve(rows, tied)

    is_near = before_gap(core, rows, tied)
    scatter = solve(rows[is_near])
    if is_near.all():
        return scatter, is_near
    # The core may have made a gap that the full fit does not confirm.
    confirmed = is_near | before_gap(scatter, rows, tied)
    return scatter if np.array_equal(confirmed, is_near) else solve(rows[confirmed]), confirmed


def _centred_at(centre: Floats, scatter: Gaussian) -> Gaussian:
    """As near as its exact relations allow."""
    shift = scatter.covariance @ scatter.axes.T @ scatter.whiten(centre[None])[0]
    return Gaussian(scatter.mean + shift, scatter.covariance)


def _widening(scatter: Gaussian, rows: Floats) -> float:
    median = float(np.median(measure(scatter, rows).as_complete(scatter.rank)))
    return max(median, LEAST_MEDIAN) / float(special.chdtri(max(scatter.rank, 1), 0.5))


def _solve(rows: Floats, tied: tuple[int, ...], steps: int = STEPS) -> Gaussian:
    moments = Moments.of(rows)
    scatter, variances = Gaussian.of(moments), moments.covariance.diagonal()
    for _ in range(steps):
        weights = _weights(scatter.squared_distances_within(rows), scatter.rank)
        scatter = _scatter(Moments.of(rows, None, weights), tied, variances)
    return scatter


def _solve_with_gaps(rows: Floats, start: Gaussian, tied: tuple[int, ...]) -> Gaussian:
    variances = variances_of(rows)
    return maximised(rows, start, _weights, lambda own: Gaussian(own.mean, _topped_up(own.covariance, tied, variances)))


def _over_all_rows(source: RowSource, scatter: Gaussian, limit: float, tied: tuple[int, ...]) -> Gaussian:
    """One more step, so that every row has its say."""

    def summary(rows: Floats) -> list[Moments]:
        squares = scatter.squared_distances_within(rows)
        is_near = squares < limit
        return [Moments.of(rows, is_near, _weights(squares, scatter.rank)), Moments.of(rows, is_near & bool(tied))]

    weighted, plain = source.summed("Weighing", summary)
    return _scatter(weighted, tied, plain.covariance.diagonal())


def _on_cluster(share: float) -> Iterator[Note]:
    if share:
        yield Note(
            "separate_cluster",
            f"About {share:.0%} of the rows lie far apart from the others, and took no part in the fit.",
            remedy="If those rows are normal too, fit each kind with {group_by}.",
        )
