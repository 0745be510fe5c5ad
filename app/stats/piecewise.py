"""A fit of rows that are never in one place: a uniform sample steers, and sums over all the pieces decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.stats.arrays import Floats, Mask, deviations
from app.stats.fit import Fit, calibrate, laws_with
from app.stats.gaussian import Gaussian
from app.stats.mcd.fitting import McdEstimate, Search, fit_mcd
from app.stats.mcd.layout import Layout
from app.stats.mcd.reweighting import inliers
from app.stats.moments import Moments
from app.stats.scoring import measure
from app.stats.training import Recipe, Screened, Training, mcd_facts

# The sample's optimum is so near that more steps would move the reweighted estimate by less than its own error.
C_STEPS = 2

Summary = Callable[[Floats], Sequence[Moments]]
# Makes a pass with the given name: summarizes the usable rows of every piece, and adds the summaries up.
Total = Callable[[str, Summary], Sequence[Moments]]


def train_in_pieces(sample: Floats, screened: Screened, everyone: Moments, recipe: Recipe, total: Total) -> Training:
    """The classical or MCD fit of all usable rows, whose moments are `everyone`, and how it sees the sample."""
    gaussian, n = Gaussian.of(everyone), int(everyone.weight)
    used, found, facts, rivals = screened.usable.copy(), None, None, n
    if recipe.method == "mcd":
        found = _search(rows := sample[screened.usable], recipe.search)
        whole = _extended(found, rows, total)
        gaussian, facts, rivals = whole.gaussian, mcd_facts(whole, recipe.search, rows), whole.support.rivals
        used[screened.usable] = found.used
    new_rows, training_rows = calibrate(rivals, gaussian.rank, facts)
    fit = Fit(recipe.method, gaussian, laws_with(new_rows, gaussian.rank), n, None, facts)
    training = Training(fit, screened, used, laws_with(training_rows, gaussian.rank), measure(gaussian, sample), found)
    return training.with_evidence(sample, rivals)


def _search(sample: Floats, search: Search) -> McdEstimate:
    found = fit_mcd(sample, search)
    # Fences around a sample of equal rows would shut out the only rows that vary.
    return found if found.gaussian.rank else found._replace(layout=replace(found.layout, fences=()))


@dataclass(frozen=True)
class _Cut:
    """An MCD subset as a rule that each piece can apply alone: the rows within `limit` of `nearest`."""

    layout: Layout
    pilot: Gaussian
    nearest: Gaussian
    limit: float

    def apply(self, rows: Floats) -> tuple[Mask, Floats, Mask]:
        """The admitted rows, everyone's coordinates, and the subset."""
        admitted, coordinates = self.layout.admits(rows), self.layout.coordinates(rows)
        if not self.pilot.is_full_rank:
            # A relation that the whole sample keeps has no fence, and its rare breaks are outliers.
            admitted &= self.pilot.squared_breaks(deviations(rows, self.pilot.mean)) == 0
        return admitted, coordinates, admitted & (self.nearest.squared_distances(coordinates) <= self.limit)

    def moments(self, rows: Floats) -> list[Moments]:
        _, coordinates, subset = self.apply(rows)
        return [Moments.of(coordinates, subset)]


def _extended(found: McdEstimate, sample: Floats, total: Total) -> McdEstimate:
    """The sample's estimate, concentrated and reweighted over all rows. Its masks are still those of the sample."""
    layout = found.layout
    if len(layout.searched):
        used, raw, kept = _trimmed(found, sample, total)
    else:
        used = raw = kept = total("Fitting", lambda rows: [Moments.of(rows, layout.admits(rows))])[0]
    rivals = max(round(found.support.rivals / found.used.sum() * used.weight), int(raw.weight))
    return found._replace(gaussian=layout.estimate(kept, used), raw=raw, support=found.support._replace(rivals=rivals))


def _trimmed(found: McdEstimate, sample: Floats, total: Total) -> Sequence[Moments]:
    """The moments of the admitted rows, of the raw subset, and of the inliers."""
    seen, subset = found.layout.coordinates(sample[found.used]), found.support.subset[found.used]
    share, raw = float(subset.mean()), Moments.of(seen, subset)
    for step in range(C_STEPS):
        nearest = Gaussian.of(raw)
        # The sample's quantile stands in for that of all rows, which would take passes of its own.
        limit = np.quantile(nearest.squared_distances(seen), share, method="lower") if share < 1 else np.inf
        cut = _Cut(found.layout, found.gaussian, nearest, float(limit))
        (raw,) = total(f"Concentrating, {step + 1} of {C_STEPS}", cut.moments)

    def reweighted(rows: Floats) -> list[Moments]:
        admitted, coordinates, subset = cut.apply(rows)
        return [Moments.of(rows, each) for each in (admitted, subset, admitted & inliers(coordinates, raw, share))]

    return total("Reweighting", reweighted)
