"""Folding new rows into a population, without its old rows."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal import notes
from mahal.arrays import Floats, Mask
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.screening import Bounds, complete_rows
from mahal.cutoffs import empirical
from mahal.cutoffs.distribution import GROSS
from mahal.cutoffs.fitted import FittedTail
from mahal.densities.gaussian.estimate import Batch, Estimate
from mahal.densities.gaussian.mcd import Mcd
from mahal.errors import InvalidOptionError, TooFewRowsError, UnusableDataError
from mahal.notes import Note
from mahal.populations.population import Population, SampleSize, nulls_with


class Update(NamedTuple):
    """With how many of the rows were given, complete, usable and at last taken."""

    population: Population
    counts: tuple[int, int, int, int]


def update(population: Population, given: Floats, alpha: float, half_life: float | None) -> Update:
    estimate, size = _updatable(population)
    gaussian, table = estimate.gaussian, population.completed(given)
    scale = np.where(gaussian.constant, np.inf, gaussian.scale)
    is_usable = Bounds.from_scale(gaussian.mean, scale, gaussian.constant).contains(table)
    rows = table if is_usable.all() else table[is_usable]
    weights = None if half_life is None else 0.5 ** (np.arange(len(table))[::-1][is_usable] / half_life)
    fading = 1 if half_life is None else 0.5 ** (len(table) / half_life)
    batch = Batch(rows, weights, population.nulls[population.robust_cutoff], alpha)
    n_taken, moments = estimate.taken(batch)
    counts = len(table), len(rows) if rows is table else int(complete_rows(table).sum()), len(rows), n_taken
    if not moments.weight:
        return Update(population, counts)

    past = Moments.from_estimates(gaussian.mean, gaussian.covariance, size.weight, size.effective_rows)
    merged = past.faded(fading) + moments
    estimate, n = replace(estimate, gaussian=Gaussian.of(merged)), merged.effective_rows
    rank = estimate.gaussian.rank
    needed = estimate.fewest_rows(max(gaussian.rank, rank))
    if n < needed and population.estimate.update_refusal:  # The rows are still few, so the wider cutoff stays.
        estimate, nulls = replace(population.estimate, gaussian=estimate.gaussian), dict(population.nulls)
    elif n < needed - 1e-6 or not rank:
        raise InvalidOptionError(
            f"The updated model would rest on {n:.1f} effective rows, and it needs {needed} "
            "that differ. Use a longer half_life, or send more rows."
        )
    else:
        calibration = estimate.calibration(n)
        assert calibration
        nulls = nulls_with(calibration.new_rows, rank)
    is_ordinary = is_usable.copy()
    if population.is_robust or "fitted" in population.nulls:
        squares = gaussian.squared_distances(rows)
        is_ordinary[is_usable] = squares <= batch.null.threshold_squared(GROSS)
        if population.is_robust:
            is_near = squares <= population.baseline_limit
            size = _with_baseline(size, (size.baseline or past).faded(fading), batch, is_near)
        if isinstance(tail := population.nulls.get("fitted"), FittedTail):
            nulls["fitted"] = tail.with_rows(squares, weights, fading)
    if ranks := population.nulls.get("empirical"):
        held_out = gaussian.squared_distances_within(rows)
        nulls["empirical"] = empirical.with_rows(ranks, size.weight * fading, held_out, weights)
    updated = replace(
        population,
        estimate=estimate,
        nulls=nulls,
        rare=population.rare and population.rare.renewed(given[is_usable], size.weight * fading),
        n_rows=(population.n_rows or 0) + n_taken,
        sample_size=replace(size, weight=merged.weight, effective_rows=n),
        ranges=population.ranges and population.ranges.including(given, is_ordinary),
        flagged_share=None,
        normality_p_value=None,
    )
    return Update(updated, counts)


def lasting(notes_of_fit: Iterable[Note]) -> Iterator[Note]:
    """Those that stay true when rows are added."""
    return (note for note in notes_of_fit if note.code in ("groups_found", "heavy_tails", "tied_values", "small_group"))


def on_rows_left_out(updates: Collection[Update], earlier: Iterable[Note]) -> Iterator[Note]:
    """Refuses a batch that has no usable row at all."""
    n_rows, n_complete, n_usable, n_taken = (sum(each.counts[at] for each in updates) for at in range(4))
    if not n_usable:
        reason = "".join(f" {note.message}" for note in earlier if note.code == "unknown_group")
        raise TooFewRowsError(
            f"There is no row to fold in: each has a missing, infinite or fill value. Send complete rows.{reason}"
        )
    yield from notes.on_unusable_rows(n_rows - n_complete, n_complete - n_usable)
    yield from on_flagged_rows(n_usable - n_taken, n_usable)


def on_flagged_rows(n_flagged: int, n_usable: int) -> Iterator[Note]:
    if n_flagged:
        message = f"{n_flagged:,} of {n_usable:,} rows were flagged, and so not folded in."
        if n_flagged > n_usable / 4:
            message += " If the process has really changed, refit: updates cannot follow a jump."
        yield Note("flagged_rows", message)


def _updatable(population: Population) -> tuple[Estimate, SampleSize]:
    estimate = population.estimate
    if estimate.update_refusal and population.is_robust:
        estimate = Mcd(estimate.gaussian)  # It stood in for the MCD while the rows were few.
    reason = estimate.update_refusal
    if reason or not population.sample_size:
        reason = reason or "It has no n_rows to weigh its parameters by"
        raise UnusableDataError(f"This model cannot be updated. {reason}. Refit it on all the rows.")
    return estimate, population.sample_size


def _with_baseline(size: SampleSize, before: Moments, batch: Batch, is_near: Mask) -> SampleSize:
    """The baseline for drift tests takes all rows but the gross outliers, which it counts."""
    if not (near := Moments.of(batch.rows, is_near, batch.weights)).weight:
        return size
    is_gross = ~is_near
    gross = is_gross.sum() if batch.weights is None else batch.weights @ is_gross
    gross += before.weight * size.gross_share / (1 - size.gross_share + 1e-9)
    baseline = before + near
    return replace(size, gross_share=float(gross / (gross + baseline.weight)), baseline=baseline)
