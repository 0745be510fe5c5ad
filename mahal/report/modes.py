"""Tabulate the modes of a model that has several."""

from typing import NamedTuple

import numpy as np

from mahal.densities.abilities import HasModes
from mahal.report.findings import Findings
from mahal.text import numbers

MOST_GROUPS, MOST_COLUMNS = 12, 4
# A column is shown if the modes account for this share of what they account for in the most telling one.
LEAST_TELLING = 0.25


class ModeLine(NamedTuple):
    """One mode of the population with the number `group`: its share of the scored rows, and its centre in words."""

    group: int
    number: int
    share: float
    centre: list[str]


class ModeTable(NamedTuple):
    """The `lines` of the modes, in the `columns` that tell them apart. `n_left_out` more groups have modes."""

    columns: list[str]
    lines: list[ModeLine]
    n_left_out: int


def mode_table(findings: Findings) -> ModeTable | None:
    """Describe the modes of the groups that have scored rows, or return None if none of them has several."""
    scores = findings.scores
    found = []
    for group, view in enumerate(findings.group_views):
        density = view.population.density
        rows = view.rows[~np.isnan(findings.rows.squares[view.rows])]
        if isinstance(density, HasModes) and density.n_modes > 1 and len(rows):
            found.append((group, rows, *density.mode_centres()))
    if not found or scores.mode is None:
        return None
    shown = found[:MOST_GROUPS]
    telling = np.max([between for *_, between in shown], axis=0)
    columns = np.argsort(-telling, kind="stable")[:MOST_COLUMNS]
    columns = np.sort(columns[telling[columns] >= LEAST_TELLING * telling.max()])
    lines = []
    for group, rows, centres, _ in shown:
        own = findings.group_views[group].population.to_original(centres)[:, columns]
        shares = np.bincount(np.asarray(scores.mode[rows], np.intp), minlength=len(own)) / len(rows)
        steps = np.ptp(own, axis=0) / 10
        lines += [ModeLine(group, at, share, numbers(own[at], steps)) for at, share in enumerate(shares.tolist())]
    return ModeTable([scores.features[at] for at in columns], lines, len(found) - len(shown))


def mode_of(findings: Findings, row: int) -> str:
    """Return the number of a row's mode, or nothing if its group has only one or its numbers gave no score."""
    modes = findings.scores.mode
    has_modes = findings.group_views[findings.group_of[row]].population.density.n_modes > 1
    if modes is None or not has_modes or np.isnan(findings.rows.squares[row]):
        return ""
    return str(int(modes[row]))
