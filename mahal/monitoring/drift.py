"""Test whether a batch comes from the rows that a model was fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from mahal.arrays import Floats
from mahal.columns.labels import Labels
from mahal.densities.abilities import DriftTest, DriftTestable
from mahal.densities.census import Shift, Tally
from mahal.densities.population import Population
from mahal.errors import TooFewRowsError, listed
from mahal.monitoring import pooled
from mahal.monitoring.batches import split_batch
from mahal.monitoring.findings import SIDE_SHARE, Findings
from mahal.notes import Note
from mahal.populations.parameters import Parameters
from mahal.tables import Table

# Pooled groups may be many and wide, so each lists this many features.
POOLED_FEATURES = 20


@dataclass(frozen=True, kw_only=True)
class Drift:
    """Whether a batch has moved away from a model.

    Attributes
    ----------
    drifted : bool
        Whether `p_value < alpha`.
    tests : dict
        The p-values that `p_value` joins: of the mean, the covariance and the share of gross outliers, and of the
        shares of the gaps, the labels and the modes.
    moved : list of str
        Those of the tests that found a change, the surest first.
    kl_divergence : float or None
        How far the values moved, in nats, if any could be tested.
    features : list of dict
        Each column's `name`, `mean_shift`, `spread_ratio` and `movement`, the one that moved most first. If its `kind`
        is "gaps" or "labels", it has the `share` of those that moved, and their `baseline_share`.
    groups : list of dict or None
        The same for each `group`. The other attributes then describe the one with the smallest p-value.
    """

    model: str | None = None
    version: int | None = None
    alpha: float
    drifted: bool
    moved: list[str] = field(default_factory=list)
    p_value: float
    kl_divergence: float | None
    n_rows: int
    tests: dict[str, float]
    features: list[dict[str, Any]]
    groups: list[dict[str, Any]] | None = None
    notes: tuple[Note, ...] = ()

    def to_document(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "groups" or value}


def test_drift(model: Parameters, table: Table, alpha: float) -> Drift:
    """Test each population's rows by themselves, and report the one that has moved most surely first."""
    batch, shares, notes = split_batch(model, table, DriftTestable)
    rest = 1 - SIDE_SHARE * _n_kinds_beside(model)
    of_pool = []
    if model.pool:  # Its groups' means have half of alpha, and what they share the other half.
        tests, shared = pooled.test_drift(model.pool, {number: each.rows.values for number, each in shares.items()})
        by_group = {number: Findings(model.features, alpha, len(tests)) for number in tests}
        for number, test in tests.items():
            by_group[number].add_values(test, rest / 2)
        of_pool = [_findings(model, model.pool.shared, batch.judged, shared, alpha, 1, rest / 2)]
    else:
        by_group = {
            number: _findings(
                model,
                model.populations[number],
                batch.judged[rows.positions],
                density.test_drift(rows),
                alpha,
                len(shares),
                rest,
            )
            for number, (density, rows) in shares.items()
        }
    of_labels = _of_labels(model, table, alpha)
    by_group = {number: each for number, each in by_group.items() if each.n_rows or each.p_value < alpha}
    order = sorted(by_group, key=lambda number: by_group[number].p_value)
    candidates = [
        *(by_group[number] for number in order[:1]),
        *(each for each in of_pool if each.n_rows or each.p_value < alpha),
    ]
    if not candidates:
        raise TooFewRowsError("Drift is tested on complete rows of a known group, and the batch has none. Send some.")
    worst = min(candidates, key=lambda each: each.p_value).joined(of_labels)
    if batch.context is not None:  # The fit does not count the gaps of its context.
        of_context = Findings(model.context, alpha)
        of_context.add_gaps(model.context, _if_empty(Tally.of_mask(np.isnan(batch.context))), SIDE_SHARE)
        worst = worst.joined(of_context)

    n_rows = sum(each.n_rows for each in by_group.values())
    n_untested = sum(len(each.rows.values) for each in shares.values()) - n_rows
    groups = None
    if model.groups:
        most = POOLED_FEATURES if model.pool else None
        groups = [{"group": model.groups.labels[number]} | by_group[number].to_document(most) for number in order]
    notes += tuple(_on_columns(model, table, batch.values, n_untested))
    whole: dict[str, Any] = worst.to_document() | {"n_rows": n_rows}
    return Drift(**whole, model=model.name, version=model.version, alpha=alpha, groups=groups, notes=notes)


def _n_kinds_beside(model: Parameters) -> int:
    """Count those of the labels' frequencies and their gaps that take a share of alpha."""
    return bool(model.label_census) + any(each.gaps.counts.any() for each in model.label_census.values())


def _findings(
    model: Parameters,
    population: Population,
    rows: Floats,
    test: DriftTest | None,
    alpha: float,
    n_alike: int,
    share: float,
) -> Findings:
    """Join the `test` of a population's (n, p) rows with those of their gaps and modes, within a share of alpha.

    Gaps take a part of that only if the baseline had any. Otherwise unchanged batches have none either.
    """
    findings = Findings(model.features, alpha, n_alike)
    before, batch = population.census, population.census_of(rows)
    side_share = SIDE_SHARE * share
    n_sides = bool(before and before.gaps.counts.any()) + bool(before and before.modes)
    if test:
        findings.add_values(test, share - n_sides * side_share)
    findings.add_gaps(
        model.features, before.gaps.compared_with(batch.gaps) if before else _if_empty(batch.gaps), side_share
    )
    if before and before.modes and batch.modes and batch.modes.n_rows:
        findings.add_modes(before.modes.compared_with(batch.modes), side_share)
    return findings


def _if_empty(gaps: Tally) -> Shift:
    """Test a batch's gaps where the baseline's were not counted: no column is taken to lack over half its cells."""
    shares = gaps.counts / gaps.n_rows
    is_empty = shares == 1
    return Shift(
        shares,
        np.full(len(shares), np.nan),
        np.where(is_empty, 0.5**gaps.n_rows, 1),
        is_empty * np.log(gaps.n_rows + 1),
    )


def _of_labels(model: Parameters, table: Table, alpha: float) -> Findings:
    """Test the gaps and the frequencies of the columns of labels, over all groups."""
    findings = Findings(model.features, alpha)
    if not model.text_checks:
        return findings
    columns = model.labels_in(table)
    if table.keyed:  # Many writers of JSON leave a null out.
        columns = dict.fromkeys(model.categories, Labels([""], np.zeros(table.n_rows, np.intp))) | columns
    n_columns = len(model.label_census)
    for name, batch in model.text_checks.census_of(columns, like=model.label_census).items():
        before = model.label_census.get(name)
        if not before:
            continue
        if batch.frequencies.n_rows:
            findings.add_labels(name, before.labels, before.frequencies.compared_with(batch.frequencies), n_columns)
        gaps = before.gaps.compared_with(batch.gaps)
        findings.add_gaps([name], gaps._replace(p_values=gaps.p_values * n_columns), SIDE_SHARE)
    return findings


def _on_columns(model: Parameters, table: Table, values: Floats, n_untested: int) -> Iterator[Note]:
    """Say which columns of the (n, p) values are empty, which labels are absent, and how many rows were not tested."""
    may_be_empty = np.isnan(values[0])
    empty = tuple(
        compress(compress(model.features, may_be_empty), np.asarray(np.isnan(values[:, may_be_empty]).all(axis=0)))
    )
    if empty:
        yield Note("empty_features", f"No row has a value of {listed(empty)}.", empty)
    absent = tuple(
        name for name in model.label_census if not table.keyed and (not table.named or table.find(name) is None)
    )
    if absent:
        yield Note(
            "absent_labels", f"The batch has no column {listed(absent)}, so those labels are not tested.", absent
        )
    if n_untested:
        finding = f"{n_untested:,} of the rows have a missing cell, and only their gaps were tested."
        yield Note("incomplete_rows", finding, n_rows=n_untested)
