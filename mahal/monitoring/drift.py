"""Does a batch come from the population that a model was fitted on?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from mahal.arrays import Floats, Mask, evenly_spaced
from mahal.covariance.distances import measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.relations import Relations
from mahal.covariance.screening import FILL_DEVIATIONS, complete_rows
from mahal.densities.gaussian.rare import RareValues
from mahal.densities.gaussian.two_samples import (
    Comparison,
    Sample,
    covariance_p_value,
    excess_p_value,
    least_of,
    mean_p_value,
)
from mahal.errors import TooFewRowsError, UnusableDataError
from mahal.notes import Note
from mahal.populations.population import Population, SampleSize

# Known parameters behave like a sample that dwarfs any batch.
KNOWN = SampleSize(1e8, 1e8)
TAIL_CELLS = 100_000


class Test(NamedTuple):
    """Of one population's complete rows. Arrays have a value for each feature, and `movement` is in nats."""

    p_value: float
    parts: dict[str, float]
    kl_divergence: float
    n_rows: int
    mean_shift: Floats
    spread_ratio: Floats
    movement: Floats

    def report(self, features: Sequence[str], alpha: float, n_tests: int) -> dict[str, Any]:
        p_value = least_of(self.p_value, n_tests)
        moves = zip(
            features, *(each.tolist() for each in (self.mean_shift, self.spread_ratio, self.movement)), strict=True
        )
        return {
            "drifted": p_value < alpha,
            "p_value": p_value,
            "kl_divergence": self.kl_divergence,
            "n_rows": self.n_rows,
            "tests": self.parts,
            "features": [
                dict(zip(("name", "mean_shift", "spread_ratio", "movement"), move, strict=True))
                for move in sorted(moves, key=lambda move: -move[-1])
            ],
        }


@dataclass(frozen=True, kw_only=True)
class Drift:
    """Whether a batch has moved away from a model.

    Attributes
    ----------
    drifted : bool
        Whether `p_value < alpha`.
    tests : dict
        The p-values of the mean, the covariance and the share of gross outliers, which `p_value` joins.
    kl_divergence : float
        How far it moved, in nats.
    features : list of dict
        Each one's `name`, `mean_shift`, `spread_ratio` and `movement`, the one that moved most first.
    groups : list of dict or None
        The same for each `group`. The other attributes then describe the one with the smallest p-value.
    """

    model: str | None = None
    version: int | None = None
    alpha: float
    drifted: bool
    p_value: float
    kl_divergence: float
    n_rows: int
    tests: dict[str, float]
    features: list[dict[str, Any]]
    groups: list[dict[str, Any]] | None = None
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(
        cls,
        tests: Mapping[int, Test | None],
        labels: Sequence[object] | None,
        features: Sequence[str],
        alpha: float,
        n_given: int,
        notes: tuple[Note, ...],
    ) -> Self:
        """From each population's test of its share of `n_given` rows."""
        made = sorted(((test, number) for number, test in tests.items() if test), key=lambda pair: pair[0].p_value)
        if not made:
            raise TooFewRowsError(
                "Drift is tested on complete rows of a known group, and the batch has none. Send some."
            )
        reports = {number: test.report(features, alpha, len(made)) for test, number in made}
        n_rows = sum(test.n_rows for test, _ in made)
        if n_given > n_rows:
            notes += (
                Note("incomplete_rows", f"{n_given - n_rows:,} of the rows have a missing cell and were not tested."),
            )
        groups = [{"group": labels[number]} | each for number, each in reports.items()] if labels else None
        whole: dict[str, Any] = reports[made[0][1]] | {"n_rows": n_rows}
        return cls(**whole, alpha=alpha, groups=groups, notes=notes)

    def to_document(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "groups" or value}


def test(population: Population, table: Floats) -> Test | None:
    """Tests the mean, the covariance and the share of gross outliers, allowing for both sample sizes."""
    if reason := population.drift_refusal:
        raise UnusableDataError(
            f"{reason}, so drift cannot be tested against it. "
            "Watch the share of flagged rows, or refit with method=classical or method=mcd."
        )
    rows = population.completed(table)
    rows = rows if complete_rows(rows).all() else rows[~np.isnan(rows).any(axis=1)]
    if not len(rows):
        return None
    model, size = population.gaussian, population.sample_size or KNOWN
    is_near, batch = _near_rows(population, rows)
    reference = Sample(population.reference, (size.baseline or size).effective_rows)
    n_before = reference.n / (1 - size.gross_share + 1e-9)
    memory, n_gross = population.memory, len(rows) - round(batch.n)
    gross_share = max(size.gross_share, memory.gross_share) if memory else size.gross_share
    gross_run, rare_run = memory.run_lengths(len(rows)) if memory else (1, 1)
    outliers_p = excess_p_value(n_gross, len(rows), gross_share, n_before, gross_run)
    samples, mean_p, covariance_p = Comparison(batch, reference), 1.0, 1.0
    if memory and reference.gaussian.rank:
        mean_p, covariance_p = memory.p_values(rows, reference.gaussian)
    elif batch.n and 0 < reference.gaussian.rank < reference.n - 1:
        some = np.flatnonzero(is_near)[evenly_spaced(round(batch.n), max(TAIL_CELLS // rows.shape[1], 200))]
        mean_p, covariance_p = mean_p_value(samples), covariance_p_value(samples, rows[some])
    p_value = min(least_of(min(mean_p, covariance_p), 2 if memory or batch.n > 1 else 1), 5 * outliers_p)
    if memory or batch.n < 2 or outliers_p <= 0.01:  # The outliers may be what moved, so they are described too.
        reach = model.scale * FILL_DEVIATIONS**2
        batch = _sample(Moments.of(np.clip(rows, model.mean - reach, model.mean + reach)))
    if batch is not samples.batch or model is not reference.gaussian:
        samples = Comparison(batch, Sample(model, size.effective_rows))
    parts = {"mean": mean_p, "covariance": covariance_p, "outliers": outliers_p}
    whole = Test(p_value, parts, samples.divergence(), len(rows), *_moves(batch, reference.gaussian))
    return _with_rare_values(whole, population.rare, table, n_before, rare_run) if population.rare else whole


@np.errstate(over="ignore", invalid="ignore")
def _near_rows(population: Population, rows: Floats) -> tuple[Mask, Sample]:
    """Gross outliers would swamp the batch's moments, so they are counted instead."""
    model = population.gaussian
    if not population.is_robust and model.is_full_rank:
        # The moments give the sum of all squared distances. If that is near, no row needs to be measured.
        moments = Moments.of(rows)
        total = np.vdot(model.precision, moments.scatter / model.scale / model.scale[:, None])
        if 0 <= total + len(rows) * model.squared_distances(moments.mean[None])[0] < Relations.NEAREST_BREAK**2:
            return np.ones(len(rows), bool), _sample(moments)
    distances = measure(model, rows)
    is_near = ~distances.breaks_relation & (distances.squares < population.baseline_limit)
    return is_near, _sample(Moments.of(rows, is_near))


def _with_rare_values(whole: Test, rare: RareValues, table: Floats, n_before: float, run: float) -> Test:
    """The moments do not see these columns, so their departures are counted, as gross outliers are."""
    counts, n, shares = rare.departs(table).sum(axis=0), len(table), rare.shares
    p_values = [excess_p_value(k, n, share, n_before, run) for k, share in zip(counts, shares, strict=True)]
    rare_p, rates = least_of(min(p_values), len(p_values)), counts / n
    shift, spread, movement = whole.mean_shift.copy(), whole.spread_ratio.copy(), whole.movement.copy()
    spread[rare.columns] = np.sqrt(rates * (1 - rates) / (shares * (1 - shares)))
    shift[rare.columns] = (rates - shares) / np.sqrt(shares * (1 - shares))
    movement[rare.columns] = special.rel_entr(rates, shares) + special.rel_entr(1 - rates, 1 - shares)
    parts = whole.parts | {"outliers": min(whole.parts["outliers"], rare_p)}
    return Test(min(whole.p_value, 5 * rare_p), parts, whole.kl_divergence, whole.n_rows, shift, spread, movement)


def _sample(moments: Moments) -> Sample:
    return Sample(Gaussian.of(moments), moments.effective_rows)


def _moves(batch: Sample, model: Gaussian) -> tuple[Floats, Floats, Floats]:
    """Each feature's divergence by itself, plus that of its residual given the others."""
    shift = (batch.gaussian.mean - model.mean) / model.scale
    covariance = batch.gaussian.covariance / np.outer(model.scale, model.scale)
    residuals = model.free_precision / np.sqrt(model.free_precision.diagonal() + 1e-300)[:, None]
    movement = shift**2 + (residuals @ shift) ** 2
    for variances in covariance.diagonal(), np.sum(residuals @ covariance * residuals, axis=1):
        if batch.n > 1:
            ratios = np.where(model.constant, 1 + variances, np.maximum(variances, 1e-6))
            movement += ratios - 1 - np.log(ratios)
    if not model.is_full_rank:
        breaks = model.relations.projection / model.relations.VARIANCE
        misses = (breaks @ shift) ** 2 + np.sum(breaks @ covariance * breaks, axis=1)
        misses /= breaks.diagonal() + 1e-300
        movement += np.where(misses > 100, misses, 0)
    return shift, np.sqrt(covariance.diagonal()), movement / 2
