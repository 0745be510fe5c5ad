"""From the rows of one population to a calibrated fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from app.errors import TooFewRowsError, UnusableDataError
from app.stats.arrays import Floats, Mask
from app.stats.calibration import empirical_law
from app.stats.choices import Cutoff, Method
from app.stats.fit import GROSS, Calibration, Evidence, Fit, McdFacts, calibrate, laws_with
from app.stats.gaussian import Gaussian
from app.stats.laws import Law
from app.stats.mcd.fitting import McdEstimate, Search, fit_mcd
from app.stats.mcd.ties import Ties
from app.stats.moments import Moments
from app.stats.scoring import Distances, measure, p_values
from app.stats.screening import Bounds, complete_rows
from app.stats.shrinkage import fit_shrinkage, shrinkage_laws, without_wild_rows

BLOCKS = 5
FEWEST_SHRINKAGE_ROWS = 5


class Recipe(NamedTuple):
    method: Method = "mcd"
    search: Search = Search()
    is_empirical: bool = False


class Screened(NamedTuple):
    """`complete` rows have no missing or infinite cell. `usable` ones, `everyone`, have no fill value either."""

    complete: Mask
    usable: Mask
    everyone: Moments
    bounds: Bounds


@dataclass(frozen=True)
class Training:
    """A fit, and how it sees the rows that it was given. `used` marks those that took part."""

    fit: Fit
    screened: Screened
    used: Mask
    laws: dict[Cutoff, Law]
    distances: Distances
    mcd: McdEstimate | None

    def p_values(self, cutoff: Cutoff) -> Floats:
        """Rows that took no part in the fit are judged as new rows."""
        law, rank = self.fit.laws[cutoff], self.fit.gaussian.rank
        values = p_values(self.distances, rank, self.laws[cutoff], law)
        is_new = ~self.used
        is_new[self.distances.partial] = False
        values[is_new] = law.p_values(self.distances.squares[is_new])
        return values

    def share_beyond(self, cutoff: Cutoff, alpha: float) -> float:
        """The share of the complete rows that `alpha` flags."""
        complete = self.screened.complete
        return float(np.count_nonzero(self._beyond(cutoff, alpha) & complete) / np.count_nonzero(complete))

    def with_evidence(self, table: Floats, n: int) -> Self:
        """The fit of n rows, completed with what it makes of this table."""
        evidence = Evidence(n, n)
        if self.mcd:
            baseline = Moments.of(table, self.screened.usable & ~self._beyond("chi2_corrected", GROSS))
            evidence = Evidence(n, n, 1 - baseline.weight / int(self.screened.complete.sum()), baseline)
        return replace(self, fit=replace(self.fit, evidence=evidence))

    def _beyond(self, cutoff: Cutoff, alpha: float) -> Mask:
        limits = [laws[cutoff].threshold_squared(alpha) for laws in (self.laws, self.fit.laws)]
        return self.distances.squares > (limits[0] if self.used.all() else np.where(self.used, *limits))


def train(table: Floats, recipe: Recipe) -> Training:
    screened = screen(table)
    if recipe.method == "shrinkage" and (tame := without_wild_rows(table, screened.usable)) is not screened.usable:
        screened = screened._replace(usable=tame, everyone=Moments.of(table, tame))
    rows, everyone = table if screened.usable.all() else table[screened.usable], screened.everyone
    require_enough(everyone, recipe.method, len(table))
    gaussian, mcd, intensity = _estimate(rows, everyone, recipe)
    distances, used, facts = measure(gaussian, table), screened.usable.copy(), None
    if mcd:
        used[screened.usable] = mcd.used
        facts = mcd_facts(mcd, recipe.search, rows)
    n = mcd.support.rivals if mcd else len(rows)
    if intensity is None:
        calibration = calibrate(n, gaussian.rank, facts)
    else:
        calibration = Calibration(*shrinkage_laws(rows, distances.squares[used], everyone, intensity))
    laws = laws_with(calibration.new_rows, gaussian.rank)
    training_laws = laws_with(calibration.training_rows, gaussian.rank)
    if recipe.is_empirical:
        laws["empirical"] = empirical_law(_held_out_squares(rows, recipe), gaussian.rank)
        in_sample = gaussian.squared_distances(rows, watch_relations=False)
        training_laws["empirical"] = empirical_law(in_sample, gaussian.rank)
    fit = Fit(recipe.method, gaussian, laws, len(rows), None, facts, intensity)
    return Training(fit, screened, used, training_laws, distances, mcd).with_evidence(table, n)


def screen(table: Floats) -> Screened:
    complete, p = complete_rows(table), table.shape[1]
    if not complete.any():
        return Screened(complete, complete, Moments.of(table[:0]), Bounds(np.zeros(p), np.ones(p)))
    bounds = Bounds.around(table if complete.all() else table[complete])
    if max(np.abs(bounds.centre).max(), bounds.reach.max()) > 1e140 or bounds.reach.min() < 1e-130:
        raise UnusableDataError(
            "A column's values are too large or too small to be squared. Change its unit, or leave it out with exclude."
        )
    return Screened(complete, *bounds.sift(table), bounds)


def fewest_rows(method: Method, p: int) -> int:
    return {"mcd": max(p + 2, -(-3 * p // 2)), "classical": p + 2, "shrinkage": FEWEST_SHRINKAGE_ROWS}[method]


def require_enough(everyone: Moments, method: Method, given: int) -> None:
    """Refuse usable rows, out of `given`, that are too few or too much alike for the method."""
    n = int(everyone.weight)
    p = int(np.count_nonzero(~everyone.constant)) if n > 1 else len(everyone.mean)
    if not p:
        raise UnusableDataError(
            f"Nothing varies: all {n:,} usable rows are the same. Send at least "
            f"{fewest_rows(method, len(everyone.mean))} rows that differ, or PUT a known mean and covariance."
        )
    if n >= (needed := fewest_rows(method, p)):
        return
    message = f"method={method} needs at least {needed:,} complete rows for {p:,} features, and the table has {n:,}"
    if given > n:
        message += f" ({given - n:,} more have a missing, infinite or fill value: exclude the columns that hold those)"
    message += ". Send more rows"
    if method == "mcd" and n >= fewest_rows("classical", p):
        message += ", or use method=classical"
    if method != "shrinkage" and (n >= FEWEST_SHRINKAGE_ROWS or given == n):
        message += f", or use method=shrinkage, which needs {FEWEST_SHRINKAGE_ROWS}"
    raise TooFewRowsError(message + ".")


def mcd_facts(estimate: McdEstimate, search: Search, rows: Floats) -> McdFacts:
    """`rows` are those that the estimate's masks refer to."""
    size = int(estimate.raw.weight)
    share = size / estimate.support.rivals if len(estimate.layout.searched) else 0.0
    ties = None
    if len(tied := estimate.layout.tied):
        values = (rows @ tied.T)[estimate.used]
        ties = Ties(tied, values.min(axis=0), values.max(axis=0))
    return McdFacts(search.name, size, share, estimate.raw.mean, estimate.raw.scatter / size, ties)


def _estimate(rows: Floats, everyone: Moments, recipe: Recipe) -> tuple[Gaussian, McdEstimate | None, float | None]:
    if recipe.method == "mcd":
        estimate = fit_mcd(rows, recipe.search, everyone)
        return estimate.gaussian, estimate, None
    if recipe.method == "shrinkage":
        gaussian, intensity = fit_shrinkage(rows, everyone)
        return gaussian, None, intensity
    return Gaussian.of(everyone), None, None


def _held_out_squares(rows: Floats, recipe: Recipe) -> Floats:
    """Each contiguous block's distances under a fit of the other blocks, so that slow wander counts too."""
    needed = max(-(-fewest_rows(recipe.method, rows.shape[1]) * BLOCKS // (BLOCKS - 1)), 2 * BLOCKS)
    if len(rows) < needed:
        raise TooFewRowsError(
            f"cutoff=empirical needs at least {needed:,} complete rows here, and the table has {len(rows):,}. "
            "Send more rows, or use the default cutoff."
        )
    squares = []
    for block in np.array_split(np.arange(len(rows)), BLOCKS):
        rest = np.delete(rows, block, axis=0)
        everyone = Moments.of(rest)
        gaussian = Gaussian.of(everyone) if everyone.constant.all() else _estimate(rest, everyone, recipe)[0]
        # A level that only this block has would otherwise push the cutoff out of all reach.
        squares.append(gaussian.squared_distances(rows[block], watch_relations=False))
    return np.concatenate(squares)
