"""Scores as charts and the report see them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahal.arrays import Indices, Mask
from mahal.cutoffs.distribution import NullDistribution
from mahal.population import Population
from mahal.scores import Scores
from mahal.tables import cells


class Cloud(NamedTuple):
    """A population with its rows, and the distribution and threshold that judged them. Only groups have a label."""

    label: str | None
    population: Population
    null: NullDistribution
    threshold: float
    rows: Indices


class Findings:
    def __init__(self, scores: Scores) -> None:
        self.scores, self.rows = scores, scores.require_rows()
        self.model, self.values, self.distances = self.rows.model, self.rows.values, scores.distance

    @cached_property
    def clouds(self) -> list[Cloud]:
        clouds, all_rows, alpha = [], np.arange(len(self.values)), self.scores.alpha
        for number, population in enumerate(self.model.populations):
            judgement = self.rows.judgements.get(number)
            null = (
                judgement.null
                if judgement
                else population.nulls.get(self.scores.cutoff, population.nulls[population.cutoff])
            )
            label = str(self.model.groups.labels[number]) if self.model.groups else None
            rows = all_rows[self.rows.membership.rows.get(number, slice(0))]
            clouds.append(Cloud(label, population, null, null.threshold_squared(alpha) ** 0.5, rows))
        return clouds

    @cached_property
    def cloud_of(self) -> Indices:
        return self.rows.membership.numbers(len(self.values))

    @cached_property
    def is_complete(self) -> Mask:
        return np.asarray(self.scores.is_scored & ~np.isnan(self.values).any(axis=1))

    def farthest(self, count: int) -> Indices:
        """Flagged rows, farthest first. When none is flagged, any rows with a score."""
        return self.scores.farthest(count, None if self.scores.n_outliers else self.scores.is_scored)

    def name_of(self, row: int) -> str:
        own = None if self.scores.id is None else next(cells(self.scores.id[row : row + 1]))
        return f"{self.scores.row_word} {self.scores.row_number(row)}" if own is None else str(own)
