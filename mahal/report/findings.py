"""Gather from the scores what the charts and the report share."""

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
from mahal.scores import Scores

# This many of the farthest rows are always drawn.
NEVER_THINNED = 200
# This many rows' numbers are looked up, which is more than a chart has pixels across.
MOST_LOOKED_UP = 2000


class GroupView(NamedTuple):
    """A population with its rows, and the distribution and threshold that judged them. Only groups have a label."""

    label: str | None
    population: Population
    null: NullDistribution
    threshold: float
    rows: Indices


def explained_in_turn(scores: Scores, rows: Indices) -> Iterator[tuple[int, Explanations, int]]:
    """Yield each row with its batch's explanations and its place in them."""
    for explained in scores.explained_in_batches(rows):
        yield from ((row, explained, at) for at, row in enumerate(explained.rows.tolist()))


class Findings:
    """Scores with their model and their rows' (n, p) `values`, and short names for rows, features and groups."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.rows = scores.require_rows()
        self.model = self.rows.model
        self.values = self.rows.values
        self.distances = scores.distance

    @cached_property
    def group_views(self) -> list[GroupView]:
        """Return the rows and the cutoff of each of the model's populations."""
        group_views = []
        all_rows = np.arange(len(self.values))
        for number, population in enumerate(self.model.populations):
            judgement = self.rows.judgements.get(number)
            nulls = population.density.stretched_nulls
            null = judgement.null if judgement else nulls.get(self.scores.options.cutoff or population.cutoff)
            null = null or nulls[population.cutoff]
            label = str(self.model.groups.labels[number]) if self.model.groups else None
            rows = all_rows[self.rows.membership.rows.get(number, slice(0))]
            threshold = null.threshold_squared(self.model.level(self.scores.alpha)) ** 0.5
            group_views.append(GroupView(label, population, null, threshold, rows))
        return group_views

    @cached_property
    def judged(self) -> Floats:
        """Return the (n, p) values as the populations see them, without what their context predicts."""
        return self.rows.judged(slice(None))

    @cached_property
    def has_components(self) -> bool:
        """Tell whether any population judges its rows by principal components."""
        return any(isinstance(each.density, HasComponents) for each in self.model.populations.examples)

    @cached_property
    def group_of(self) -> Indices:
        """Return the number of each row's population, (n,)."""
        return self.rows.membership.numbers(len(self.values))

    @cached_property
    def is_complete(self) -> Mask:
        """Mark the rows that have a score and no gap."""
        return np.asarray(self.scores.is_scored & ~np.isnan(self.values).any(axis=1))

    @cached_property
    def row_numbers(self) -> Floats:
        """Return the rows' (n,) numbers as the user counts them. Most are interpolated, but not the farthest rows'."""
        count = len(self.distances)
        if not count:
            return np.empty(0)
        evenly_spaced = np.linspace(0, count - 1, MOST_LOOKED_UP).round().astype(np.intp)
        looked_up = np.union1d(evenly_spaced, self.farthest(NEVER_THINNED))
        numbers = [self.scores.row_number(row) for row in looked_up.tolist()]
        return np.asarray(np.interp(np.arange(count), looked_up, numbers))

    def farthest(self, count: int) -> Indices:
        """Return up to `count` flagged rows, farthest first. When none is flagged, take any rows with a score."""
        return self.scores.farthest(count, None if self.scores.n_outliers else self.scores.is_scored)

    def feature_names(self, room: int) -> dict[str, str]:
        """Map each feature to a name of about `room` letters."""
        return abridged(self.scores.features, room)

    def group_names(self, room: int) -> list[str]:
        """Return each group's name in about `room` letters. Without groups, the one name is empty."""
        short = abridged((view.label or "" for view in self.group_views), room)
        return [short[view.label or ""] for view in self.group_views]

    def row_names(self, rows: Sequence[int], room: int) -> dict[int, str]:
        """Map rows to short names that differ from each other and from the farthest rows', unless ids are equal."""
        names = self._farthest_names | {row: name_of(self.scores, row) for row in rows}
        short = abridged(names.values(), room)
        return {row: short[names[row]] for row in rows}

    @cached_property
    def _farthest_names(self) -> dict[int, str]:
        rows = self.scores.farthest(NEVER_THINNED, self.scores.is_scored)
        return {row: name_of(self.scores, row) for row in rows.tolist()}
