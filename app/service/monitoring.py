"""Keeping a model in step with its data: updates and drift."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from app.errors import TooFewRowsError
from app.notes import Note
from app.service import groups, remarks
from app.service.model import Diagnostics, Model, Population
from app.service.options import DriftOptions, UpdateOptions
from app.stats import drift as drift_test
from app.stats import updating
from app.stats.arrays import Floats
from app.stats.screening import complete_rows
from app.stats.two_samples import least_of
from app.tables import Table

# These notes of a fit stay true when rows are added.
_LASTING_NOTES = ("tied_values", "small_group")


def update(model: Model, table: Table, options: UpdateOptions) -> Model:
    batches, notes = _batches(model, table)
    populations, left_out = [], np.zeros(3, int)
    for population, rows in zip(model.populations, batches, strict=True):
        fit, *counts = updating.update(population.fit, rows, model.alpha, options.half_life)
        if fit is not population.fit:
            population = Population(fit, Diagnostics(fit.gaussian.condition_number), population.label)
        populations.append(population)
        left_out += counts
    n_incomplete, n_filled, n_flagged = left_out.tolist()
    n_usable = sum(map(len, batches)) - n_incomplete - n_filled
    if not n_usable:
        reason = "".join(f" {note.message}" for note in notes if note.code == "unknown_group")
        raise TooFewRowsError(
            f"There is no row to fold in: each has a missing, infinite or fill value. Send complete rows.{reason}"
        )
    relations = [
        (each.label, note) for each in populations for note in remarks.on_relations(each.fit.gaussian, model.features)
    ]
    notes += (
        *(note for note in model.notes if note.code in _LASTING_NOTES),
        *(remarks.across_groups(relations) if model.group_by else (note for _, note in relations)),
        *remarks.on_unusable_rows(n_incomplete, n_filled),
        *_on_refused_rows(n_flagged, n_usable),
    )
    return replace(model, populations=tuple(populations), notes=notes)


def drift(model: Model, table: Table, options: DriftOptions) -> dict[str, Any]:
    """With groups, each is tested by itself. The top level then describes the one that moved most surely."""
    batches, notes = _batches(model, table)
    alpha = options.alpha or model.alpha
    complete = [rows if complete_rows(rows).all() else rows[~np.isnan(rows).any(axis=1)] for rows in batches]
    testable = [(population, rows) for population, rows in zip(model.populations, complete, strict=True) if len(rows)]
    if not testable:
        raise TooFewRowsError("Drift is tested on complete rows of a known group, and the batch has none. Send some.")
    results = [(each.label, drift_test.drift(each.fit, rows)) for each, rows in testable]
    results.sort(key=lambda result: result[1].p_value)
    reports = [_report(result, model.features, alpha, len(results)) for _, result in results]
    n_rows = sum(result.n_rows for _, result in results)
    if n_gappy := sum(map(len, batches)) - n_rows:
        notes += (Note("incomplete_rows", f"{n_gappy:,} of the rows have a missing cell and were not tested."),)
    document = {"model": model.name, "version": model.version, "alpha": alpha} | reports[0] | {"n_rows": n_rows}
    if model.group_by:
        document["groups"] = [{"group": label} | each for (label, _), each in zip(results, reports, strict=True)]
    return document | {"notes": notes}


def _batches(model: Model, table: Table) -> tuple[list[Floats], tuple[Note, ...]]:
    matched = model.match(table)
    if not model.group_by:
        return [matched.values], matched.notes
    membership = groups.own_groups(model, table)
    batches = [matched.values[membership.rows.get(at, slice(0))] for at in range(len(model.populations))]
    return batches, matched.notes + membership.notes


def _report(result: drift_test.Drift, features: tuple[str, ...], alpha: float, n_tests: int) -> dict[str, Any]:
    p_value = least_of(result.p_value, n_tests)
    return {
        "drifted": p_value < alpha,
        "p_value": p_value,
        "kl_divergence": result.kl_divergence,
        "n_rows": result.n_rows,
        "tests": {
            "mean": result.mean_p_value,
            "covariance": result.covariance_p_value,
            "outliers": result.outliers_p_value,
        },
        "features": [
            {
                "name": features[at],
                "mean_shift": result.mean_shift[at],
                "spread_ratio": result.spread_ratio[at],
                "movement": result.movement[at],
            }
            for at in np.argsort(-result.movement, kind="stable")
        ],
    }


def _on_refused_rows(n_flagged: int, n_rows: int) -> Iterator[Note]:
    if n_flagged:
        advice = " If the process has really changed, refit: updates cannot follow a jump." * (4 * n_flagged > n_rows)
        yield Note("flagged_rows", f"{n_flagged:,} of {n_rows:,} rows were flagged, and so not folded in.{advice}")
