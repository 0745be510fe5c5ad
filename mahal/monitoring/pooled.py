"""Test and update pooled groups: each group's mean by itself, and their shared density by the rows within groups."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.distances import p_values
from mahal.cutoffs.distribution import GROSS
from mahal.densities.abilities import DriftTest, DriftTestable, HasComponents, HasCovariance, Updatable, Update
from mahal.densities.density import Density, Rows
from mahal.densities.gaussian.two_samples import sidak_p_value
from mahal.densities.gaussian.update import forgetting
from mahal.populations.contrasts import Grouped
from mahal.populations.pool import GroupMean, Pool


class Split(NamedTuple):
    """Holds a batch as deviations from the old means of the k groups that have these `numbers`.

    `offsets`, (k, p), are the means of each group's `sizes` ordinary rows. `within`, (m, p), has their contrasts
    and the gross outliers, which all vary as rows do, whatever has become of the means.
    """

    numbers: list[int]
    sizes: Floats
    offsets: Floats
    within: Floats

    @classmethod
    def of(cls, pool: Pool, rows_of: Mapping[int, Floats]) -> Self:
        """Split each group's (n, p) rows, which have been moved to the shared centre."""
        density = pool.shared.density
        no_rows = np.empty((0, len(density.mean)))
        if not rows_of:
            return cls([], np.empty(0), no_rows, no_rows)
        rows = np.vstack(list(rows_of.values())) - density.mean
        places = np.repeat(np.arange(len(rows_of)), list(map(len, rows_of.values())))
        squares = density.measure(rows + density.mean).squares
        is_usable = np.isfinite(rows).all(axis=1) | (
            density.uses_gaps & ~np.isnan(squares) & ~np.isinf(rows).any(axis=1)
        )
        present, places = np.unique(places[is_usable], return_inverse=True)
        numbers = np.array(list(rows_of))[present].tolist()
        if not numbers:
            return cls([], np.empty(0), no_rows, no_rows)
        grouped = Grouped(rows[is_usable], places)
        is_kept = np.ones(len(places), bool)
        if density.is_robust:
            limit = density.nulls[density.robust_cutoff].threshold_squared(GROSS)
            is_kept = grouped.without_outliers(
                is_kept, lambda each: density.measure(each + density.mean).squares, limit
            )
        return cls(numbers, grouped.sums(is_kept), grouped.means(is_kept), grouped.contrasts(is_kept))

    def as_rows(self, pool: Pool) -> Floats:
        """Return the (k, p) offsets in units of their own errors, so that they vary as rows do if no mean has moved."""
        old_sizes = np.array([pool.groups[number].size for number in self.numbers])
        return np.asarray(self.offsets / np.sqrt(1 / self.sizes + 1 / old_sizes)[:, None])


def test_drift(pool: Pool, rows_of: Mapping[int, Floats]) -> tuple[dict[int, DriftTest], DriftTest | None]:
    """Return the test of each group's mean, and that of all the rows: of a shift that they share, and their spread."""
    split = Split.of(pool, rows_of)
    if not split.numbers:
        return {}, None
    density = pool.shared.density
    assert isinstance(density, DriftTestable)
    deviates = split.as_rows(pool)
    together = np.nan_to_num(deviates).sum(axis=0) / len(deviates) ** 0.5
    *of_groups, shared_p = _p_values(density, np.vstack([deviates, together]))
    shifts = np.nan_to_num(split.offsets) / _spreads(density)
    unknown = np.full(shifts.shape[1], np.nan)
    tests = {
        number: DriftTest(
            p_value, {"mean": p_value}, shift @ shift / 2, len(rows_of[number]), shift, unknown, shift**2 / 2
        )
        for number, p_value, shift in zip(split.numbers, of_groups, shifts, strict=True)
    }
    shift = split.sizes @ shifts / split.sizes.sum()
    n_rows = sum(each.n_rows for each in tests.values())
    of_means = DriftTest(shared_p, {"mean": shared_p}, shift @ shift / 2, n_rows, shift, unknown, shift**2 / 2)
    within = density.test_drift(Rows(split.within + density.mean, slice(None))) if len(split.within) > 1 else None
    if not within:
        return tests, of_means
    parts = within.parts | of_means.parts
    return tests, of_means._replace(
        p_value=sidak_p_value(min(parts.values()), len(parts)),
        parts=parts,
        kl_divergence=of_means.kl_divergence + within.kl_divergence,
        spread_ratio=within.spread_ratio,
        movement=of_means.movement + within.movement,
    )


def updated(pool: Pool, rows_of: Mapping[int, Floats], alpha: float, half_life: float | None) -> tuple[Pool, Update]:
    """Fold each group's (n, p) rows into its mean, and their deviations into the shared density.

    A robust pool leaves a group's mean alone if the new one is a gross outlier, as it does a row.
    """
    split = Split.of(pool, rows_of)
    density = pool.shared.density
    assert isinstance(density, Updatable)
    deviates = split.as_rows(pool)
    n_given = sum(map(len, rows_of.values()))
    if not split.numbers:
        return pool, Update(density, n_given, 0, 0, 0)
    # Together they have the scatter that the new rows add to that within the groups.
    update = density.updated(Rows(np.vstack([split.within, deviates]) + density.mean, slice(None)), alpha, half_life)
    groups = list(pool.groups)
    is_taken = np.array(_p_values(density, deviates)) > (GROSS if density.is_robust else -1)
    for at in np.flatnonzero(is_taken).tolist():
        number = split.numbers[at]
        groups[number] = _with_rows(groups[number], split.offsets[at], int(split.sizes[at]), half_life)
    shared = replace(pool.shared, density=update.density, n_rows=(pool.shared.n_rows or 0) + update.n_taken)
    return Pool(replace(shared, flagged_share=None, normality_p_value=None), tuple(groups)), update._replace(
        n_given=n_given
    )


def _with_rows(group: GroupMean, offset: Floats, n: int, half_life: float | None) -> GroupMean:
    """Move a group's mean towards that of n new rows, which lie a (p,) `offset` from it."""
    ages, fading = forgetting(n, half_life)
    size = group.size * fading + ages.sum()
    return GroupMean(group.mean + np.nan_to_num(offset) * ages.sum() / size, max(round(size), 1), group.n_rows + n)


def _p_values(density: Density, deviations: Floats) -> list[float]:
    """Return the p-values of rows that lie these (k, p) deviations from the centre."""
    distances = density.measure(deviations + density.mean)
    own: list[float] = np.fmin(p_values(distances, density.rank, density.nulls[density.robust_cutoff]), 1).tolist()
    return own


def _spreads(density: Density) -> Floats:
    if isinstance(density, HasComponents):
        return density.usual_spread()
    assert isinstance(density, HasCovariance)
    return density.gaussian.scale
