"""Offer the minimum covariance determinant (MCD) as a method: its fit, null distributions, updates and document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from math import ceil
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, column_squares, project
from mahal.covariance.distances import measure, p_values
from mahal.covariance.em import fit_em
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import RowSource
from mahal.cutoffs import exact, simulated
from mahal.cutoffs.distribution import Calibration
from mahal.densities.gaussian.classical import Classical
from mahal.densities.gaussian.estimate import Batch, Estimate, Fit
from mahal.densities.gaussian.mcd.fitting import McdSolution, Search, fit_mcd
from mahal.densities.gaussian.mcd.piecewise import fit_in_pieces
from mahal.densities.gaussian.mcd.reweighting import consistency_factor
from mahal.densities.gaussian.mcd.search import half_size
from mahal.densities.gaussian.mcd.ties import Ties, whitening
from mahal.document.schema import PopulationDocument, as_array
from mahal.errors import listed
from mahal.notes import Note
from mahal.options import FitOptions, SearchName

# With gaps, so little is trimmed that the rest has a classical fit's null distributions.
TRIMMED_TAIL = 0.001
MOST_REWEIGHTINGS = 4


@dataclass(frozen=True)
class RawEstimate:
    """Holds the estimate of the tightest subset of the rows, before reweighting.

    `support_share` is its share of the rows that it was chosen from, or 0 if there was no search.
    """

    search: SearchName
    support_size: int
    support_share: float
    raw_mean: Floats
    raw_covariance: Floats
    ties: Ties | None = None


@dataclass(frozen=True)
class Mcd(Estimate):
    """Holds the reweighted MCD estimate. `raw` is None after a fit with gaps, or if the document has none."""

    method = "mcd"
    description = (
        "A robust fit (mcd): the usual values and their spread come from the central rows, "
        "so that outliers cannot hide by stretching them."
    )
    why_chosen = "nothing in the rows speaks against a bell shape"
    is_robust = True
    update_refusal = ""

    raw: RawEstimate | None = None

    @classmethod
    def fewest_rows(cls, p: int) -> int:
        return max(p + 2, ceil(1.5 * p))

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        may_be_lean = options.is_automatic and not options.asks_for_mcd
        search = Search(options.search or "fast", options.support_fraction, options.seed, may_be_lean)
        if source.total:
            solution = fit_in_pieces(source.sample, search, source.total)
        else:
            solution = fit_mcd(source.sample, search, source.moments)
        estimate = cls(solution.gaussian, _raw_estimate(solution, search, source.sample))
        n = solution.support.n_candidates
        n_used = np.count_nonzero(solution.used) * source.n_usable / len(source.sample)
        notes = *_on_ties(solution, source.features), *_on_cluster(1 - n / n_used)
        distances = measure(estimate.gaussian, source.table)
        size = max(n, estimate.gaussian.rank + 2)
        return Fit(estimate, source.in_table(solution.used), distances, estimate.calibration(n), size, notes)

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        """Reweight the pilot's MCD over all rows, each judged by the cells that it has, until that settles."""
        pilot = pilot or cls.fit(source.pilot, options)
        fit = pilot.for_table_of(source)
        used = np.zeros(len(source.table), bool)
        for _ in range(MOST_REWEIGHTINGS):
            gaussian = fit.estimate.gaussian
            tails = p_values(fit.distances, gaussian.rank, fit.calibration.new_rows)
            is_near = source.is_fitted & (tails > TRIMMED_TAIL)
            if np.array_equal(is_near, used) or is_near.sum() < gaussian.rank + 2:
                break
            used = is_near
            widening = consistency_factor(max(gaussian.rank, 1), 1 - TRIMMED_TAIL)
            fit = Classical.of_likelihood(fit_em(source.table[used], gaussian), source, used, widening)
        return fit._replace(estimate=cls(fit.estimate.gaussian), notes=pilot.notes)

    def calibration(self, n: float) -> Calibration:
        rank = self.gaussian.rank
        if not (self.raw and self.raw.support_share):
            return exact.calibration(n, rank)
        n = max(n, rank + 2)
        share = self.raw.support_share
        support_size = max(share * n, half_size(round(n), rank))
        return simulated.calibration(n, rank, self.raw.search, share, support_size)

    def update_moments(self, batch: Batch) -> tuple[int, Moments]:
        """Return the count of an update's unflagged rows, and their moments as if their tail had not been cut.

        As in the fit, a tied value that the training rows had is no reason to leave a row out. Otherwise a flag's rarer
        level would be cut more with each update, until it vanished.
        """
        rows, weights, null, alpha = batch
        gaussian = self.gaussian
        squares = gaussian.squared_distances(rows)
        is_taken = squares <= null.threshold_squared(alpha)
        # The tail is cut, and so made up for, only in the `n_cut` directions that have no ties.
        n_cut = gaussian.rank
        onto_ties = np.zeros_like(gaussian.covariance)
        ties = self.raw.ties if self.raw else None
        if ties:
            tied = whitening(ties.directions, gaussian)
            n_cut = max(n_cut - len(tied), 0)
            onto_ties = gaussian.covariance @ tied.T @ tied
            untied_squares = squares - column_squares(project(rows, gaussian.mean, tied).T)
            is_near = untied_squares <= null.marginal(max(n_cut, 1), gaussian.rank).threshold_squared(alpha)
            is_taken = is_near & (is_taken | ties.contains(rows))
        widening = consistency_factor(n_cut, 1 - alpha) ** 0.5 if n_cut else 1
        stretch = onto_ties + widening * (np.eye(len(onto_ties)) - onto_ties)
        return int(is_taken.sum()), Moments.of(rows, is_taken, weights).stretched(stretch, gaussian.mean)

    def to_document(self) -> dict[str, Any]:
        return {"mcd": self.raw}

    @classmethod
    def from_document(cls, gaussian: Gaussian, document: PopulationDocument) -> Self:
        raw = document.mcd
        if not raw:
            return cls(gaussian)
        p = len(gaussian.mean)
        share = raw.support_share
        if share is None:
            share = min(raw.support_size / (document.n_rows or 1), 1)
        ties = None
        if raw.ties and raw.ties.directions:
            k = len(raw.ties.directions)
            ties = Ties(as_array(raw.ties.directions, k, p), as_array(raw.ties.low, k), as_array(raw.ties.high, k))
        mean = as_array(raw.raw_mean, p)
        covariance = as_array(raw.raw_covariance, p, p)
        return cls(gaussian, RawEstimate(raw.search, raw.support_size, share, mean, covariance, ties))


def _raw_estimate(solution: McdSolution, search: Search, rows: Floats) -> RawEstimate:
    """Describe the tightest subset that the search found among the (n, p) rows."""
    size = int(solution.raw.weight)
    share = size / solution.support.n_candidates if len(solution.space.searched) else 0.0
    tied = solution.space.tied
    ties = None
    if len(tied):
        values = (rows @ tied.T)[solution.used]
        ties = Ties(tied, values.min(axis=0), values.max(axis=0))
    return RawEstimate(search.name, size, share, solution.raw.mean, solution.raw.scatter / size, ties)


def _on_ties(solution: McdSolution, features: Sequence[str]) -> Iterator[Note]:
    """Say in which features many rows share one value, if any."""
    gaussian = solution.gaussian
    directions = solution.space.tied
    loadings = np.abs(directions) * gaussian.scale
    is_tied = (loadings > 1e-3 * loadings.max(axis=1, keepdims=True)).any(axis=0) & ~gaussian.constant
    tied = tuple(compress(features, is_tied))
    if tied:
        what = f"a combination of {listed(tied)}" if np.count_nonzero(directions) > len(directions) else listed(tied)
        yield Note(
            "tied_values",
            f"Many rows share their value of {what}, so the spread there comes from all rows, "
            "and p-values are approximate. If such a value means 'no reading', leave those cells empty.",
            tied,
            remedy="If it marks an operating mode, try {group_by}.",
        )


def _on_cluster(share: float) -> Iterator[Note]:
    """Say what share of the rows the search set aside as a separate cluster, if any."""
    if share > 0.01:  # Anything less is the rounding of a sample's counts.
        yield Note(
            "separate_cluster",
            f"About {share:.0%} of the rows lie apart from the majority, so the fit rests on the tightest half.",
            remedy="If those rows are normal too, try {modes=2}, or fit each kind with {group_by}.",
        )
