"""A fitted model of one population: all that scoring, updating and testing for drift need."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from app.stats.arrays import Floats
from app.stats.calibration import simulated_law, split_law
from app.stats.choices import Cutoff, Method, SearchName
from app.stats.gaussian import Gaussian
from app.stats.law_table import behaviour
from app.stats.laws import Law
from app.stats.mcd.search import half_size
from app.stats.mcd.ties import Ties
from app.stats.moments import Moments

# A row with a smaller p-value than this is a gross outlier, which normal rows hardly ever are.
GROSS = 1e-4
LITTLE_TRIMMING = 0.89


@dataclass(frozen=True)
class Evidence:
    """How much data stands behind the estimates. Both sizes equal the rows fitted, until some are forgotten.

    A robust estimate describes the core of the rows, which a batch of skewed rows never matches. So it
    keeps a `baseline` to test batches against: all its rows but the `gross_share` of gross outliers.
    """

    weight: float
    effective_rows: float
    gross_share: float = 0.0
    baseline: Moments | None = None


@dataclass(frozen=True)
class McdFacts:
    """The raw subset. `support_share` is its share of the rows that it was chosen from, or 0 with no search."""

    search: SearchName
    support_size: int
    support_share: float
    raw_mean: Floats
    raw_covariance: Floats
    ties: Ties | None = None


class Calibration(NamedTuple):
    new_rows: Law
    training_rows: Law

    @classmethod
    def classical(cls, n: float, rank: int) -> Self:
        return cls(Law.of_new_rows(n, rank), Law.of_training_rows(n, rank))

    @classmethod
    def mcd(cls, n: float, rank: int, search: SearchName, support_share: float) -> Self:
        n = max(n, rank + 2)
        simulated = behaviour(search, n, rank, max(support_share * n, half_size(round(n), rank)))
        # The simulation is coarse for tiny tables, so their laws are widened to err on the quiet side.
        margin = 1 + max(3 * rank + 5 - n, 0) / (rank + 3)
        training_rows = simulated_law(margin * simulated.training_quantiles, rank)
        if support_share > LITTLE_TRIMMING and margin == 1 and n < 100 * (rank + 1):
            training_rows = split_law(training_rows, simulated)
        return cls(simulated_law(margin * simulated.new_quantiles, rank), training_rows)


@dataclass(frozen=True)
class Fit:
    """`laws` are those of new rows. Known parameters have no rows and no evidence."""

    method: Method | Literal["known"]
    gaussian: Gaussian
    laws: Mapping[Cutoff, Law]
    n_rows: int | None = None
    evidence: Evidence | None = None
    mcd: McdFacts | None = None
    shrinkage: float | None = None


def laws_with(corrected: Law, rank: int) -> dict[Cutoff, Law]:
    return {"chi2": Law.chi2(rank), "chi2_corrected": corrected}


def calibrate(n: float, rank: int, mcd: McdFacts | None) -> Calibration:
    """The laws of a classical fit, or of an MCD fit with this raw subset."""
    if mcd is None or not mcd.support_share:
        return Calibration.classical(n, rank)
    return Calibration.mcd(n, rank, mcd.search, mcd.support_share)
