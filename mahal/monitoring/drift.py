"""Test whether a batch comes from the rows that a model was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mahal.densities.abilities import DriftTest, DriftTestable
from mahal.densities.gaussian.two_samples import sidak_p_value
from mahal.errors import TooFewRowsError
from mahal.monitoring.batches import split_batch
from mahal.notes import Note
from mahal.populations.parameters import Parameters
from mahal.tables import Table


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

    def to_document(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "groups" or value}


def test_drift(model: Parameters, table: Table, alpha: float) -> Drift:
    """Test each population's rows by themselves, and report the one that has moved most surely first."""
    _, shares, notes = split_batch(model, table, DriftTestable)
    attempts = {number: density.test_drift(rows) for number, (density, rows) in shares.items()}
    tests = {number: test for number, test in attempts.items() if test}
    if not tests:
        raise TooFewRowsError("Drift is tested on complete rows of a known group, and the batch has none. Send some.")
    order = sorted(tests, key=lambda number: tests[number].p_value)
    reports = {number: _report(tests[number], model.features, alpha, len(tests)) for number in order}
    n_rows = sum(each.n_rows for each in tests.values())
    n_untested = sum(len(each.rows.values) for each in shares.values()) - n_rows
    if n_untested:
        finding = f"{n_untested:,} of the rows have a missing cell and were not tested."
        notes += (Note("incomplete_rows", finding, n_rows=n_untested),)
    groups = [{"group": model.groups.labels[at]} | each for at, each in reports.items()] if model.groups else None
    whole: dict[str, Any] = reports[order[0]] | {"n_rows": n_rows}
    return Drift(**whole, model=model.name, version=model.version, alpha=alpha, groups=groups, notes=notes)


def _report(test: DriftTest, features: Sequence[str], alpha: float, n_tests: int) -> dict[str, Any]:
    """Return one population's test as the result has it, with a p-value that allows for the number of tests."""
    p_value = sidak_p_value(test.p_value, n_tests)
    moves = zip(features, test.mean_shift.tolist(), test.spread_ratio.tolist(), test.movement.tolist(), strict=True)
    return {
        "drifted": p_value < alpha,
        "p_value": p_value,
        "kl_divergence": test.kl_divergence,
        "n_rows": test.n_rows,
        "tests": test.parts,
        "features": [
            {"name": name, "mean_shift": shift, "spread_ratio": ratio, "movement": movement}
            for name, shift, ratio, movement in sorted(moves, key=lambda move: -move[-1])
        ],
    }
