"""Scores as charts and the report see them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.abilities import HasComponents
from mahal.densities.population import Population
from mahal.explain.explanations import Explanations
from mahal.report.episodes import name_of
from mahal.report.names import abridged
from mahal.scores import REASONED_CELLS, Scores

NEVER_THINNED = 200
MOST_LOOKED_UP = 2000


class Cloud(NamedTuple):
    """A population with its rows, and the distribution and threshold that judged them. Only groups have a label."""

    label: str | None
    population: Population
    null: NullDistribution
    threshold: float
    rows: Indices


def explained_in_turn(scores: Scores, rows: Indices) -> Iterator[tuple[int, Explanations, int]]:
    """Each row, with explanations and its place in them. A wide table's rows are too many to explain at once."""
    step = max(REASONED_CELLS // len(scores.features), 1)
    for start in range(0, len(rows), step):
        explained = scores.explain(rows[start : start + step])
        yield from ((row, explained, at) for at, row in enumerate(explained.rows.tolist()))


class Findings:
    def __init__(self, scores: Scores) -> None:
        self.scores, self.rows = scores, scores.require_rows()
        self.model, self.values, self.distances = self.rows.model, self.rows.values, scores.distance

    @cached_property
    def clouds(self) -> list[Cloud]:
        clouds, all_rows, alpha = [], np.arange(len(self.values)), self.scores.alpha
        for number, population in enumerate(self.model.populations):
            judgement = self.rows.judgements.get(number)
            nulls = population.density.stretched_nulls
            null = judgement.null if judgement else nulls.get(self.scores.options.cutoff or population.cutoff)
            null = null or nulls[population.cutoff]
            label = str(self.model.groups.labels[number]) if self.model.groups else None
            rows = all_rows[self.rows.membership.rows.get(number, slice(0))]
            clouds.append(Cloud(label, population, null, null.threshold_squared(alpha) ** 0.5, rows))
        return clouds

    @cached_property
    def has_components(self) -> bool:
        """Tell whether any population judges its rows by principal components."""
        return any(isinstance(each.density, HasComponents) for each in self.model.populations.examples)

    @cached_property
    def cloud_of(self) -> Indices:
        return self.rows.membership.numbers(len(self.values))

    @cached_property
    def is_complete(self) -> Mask:
        return np.asarray(self.scores.is_scored & ~np.isnan(self.values).any(axis=1))

    @cached_property
    def row_numbers(self) -> Floats:
        """Looked up for the farthest rows and for more others than a chart has pixels, and interpolated between."""
        if not (count := len(self.distances)):
            return np.empty(0)
        rows = np.union1d(
            np.linspace(0, count - 1, MOST_LOOKED_UP).round().astype(np.intp), self.farthest(NEVER_THINNED)
        )
        return np.asarray(np.interp(np.arange(count), rows, list(map(self.scores.row_number, rows.tolist()))))

    def farthest(self, count: int) -> Indices:
        """Flagged rows, farthest first. When none is flagged, any rows with a score."""
        return self.scores.farthest(count, None if self.scores.n_outliers else self.scores.is_scored)

    def feature_names(self, room: int) -> dict[str, str]:
        return abridged(self.scores.features, room)

    def group_names(self, room: int) -> list[str]:
        """For each cloud. Without groups, it is empty."""
        short = abridged((cloud.label or "" for cloud in self.clouds), room)
        return [short[cloud.label or ""] for cloud in self.clouds]

    def row_names(self, rows: Sequence[int], room: int) -> dict[int, str]:
        """Distinct among themselves and the farthest rows, unless their ids are equal."""
        names = self._farthest_names | {row: name_of(self.scores, row) for row in rows}
        short = abridged(names.values(), room)
        return {row: short[names[row]] for row in rows}

    @cached_property
    def _farthest_names(self) -> dict[int, str]:
        rows = self.scores.farthest(NEVER_THINNED, self.scores.is_scored)
        return {row: name_of(self.scores, row) for row in rows.tolist()}
