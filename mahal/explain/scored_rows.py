"""Keep what is needed to explain and draw a table's rows after they have been scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask, Selection
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.density import Cells
from mahal.discrete.doubts import Doubts
from mahal.errors import TooLargeError
from mahal.explain.explanations import Explanations
from mahal.explain.suspects import Suspect, or_none
from mahal.limits import MOST_EXPLAINED_CELLS, require_modest_text
from mahal.options import Cutoff
from mahal.populations.groups import Membership
from mahal.populations.parameters import Parameters
from mahal.steps.centring import Centring


class Judgement(NamedTuple):
    """The distances and p-values of one population's rows, and the `null` distribution of its complete rows.

    If a row's explanation depends on earlier rows, `cells` gives it, from the rows' positions in the table.
    A series also has `bands`. Given k of its own n rows, counted among those, m sensors and an (n, p) mask of faulty
    cells, it returns the lowest and highest expected readings, (2, k, m).
    """

    distances: RowDistances
    p_values: Floats
    null: NullDistribution
    cells: Callable[[Indices], Cells] | None = None
    bands: Callable[[Indices, Sequence[int], Mask], Floats] | None = None


class ScoredRows(NamedTuple):
    """A table's (n, p) `values`, and how each population judged its own. With `is_training`, they made the model.

    The (n,) `squares` and `p_values` are those of the numbers alone, and `doubts` are about the labels and words.
    The `centring` takes out of the values what their context predicts.
    """

    model: Parameters
    values: Floats
    membership: Membership
    judgements: Mapping[int, Judgement]
    is_training: bool
    squares: Floats
    p_values: Floats
    alpha: float
    decimal: str | None
    doubts: tuple[Doubts, ...] = ()
    centring: Centring | None = None

    def judged(self, rows: Selection, values: Floats | None = None) -> Floats:
        """Return the (m, p) values of some rows, or other `values` in their place, as their populations see them."""
        values = self.values[rows] if values is None else values
        return self.centring.subset(rows).apply(values) if self.centring else values

    def explain(self, rows: Indices) -> Explanations:
        """Explain the rows at these positions."""
        features = self.model.features
        if len(rows) * len(features) > MOST_EXPLAINED_CELLS:
            raise TooLargeError(
                f"{len(rows):,} rows are too many to explain. "
                f"Ask for the farthest with top={MOST_EXPLAINED_CELLS // len(features)} or less."
            )
        require_modest_text(len(rows) * sum(map(len, features)))
        values = self.values[rows]
        explained = Explanations.of(rows, features, values, self.squares[rows], self._cells(rows, values))
        texts = self._suspect_texts(rows)
        # Ordinary numbers have no part in the reason of a row that a text flags.
        is_blameless = np.isin(rows, list(texts)) & ~(self.p_values[rows] < self.model.level(self.alpha))
        explained.cause_positions[is_blameless] = explained.stretches[is_blameless] = -1
        explained.is_joint[is_blameless] = False
        return replace(explained, texts=texts, decimal=self.decimal or self.model.read_settings.decimal)

    def _cells(self, rows: Indices, values: Floats) -> Cells:
        """Return what the populations say of the cells of the rows at these positions, which have (m, p) values."""
        cells = Cells.unknown(*values.shape)
        values = self.judged(rows, values)
        for number, own in self.membership.subset(rows, len(self.values)).rows.items():
            in_series = self.judgements[number].cells
            population = self.model.populations[number]
            cells.put(own, in_series(rows[own]) if in_series else population.cells(values[own]))
        if not self.centring:
            return cells
        restore = self.centring.subset(rows).to_original
        return cells._replace(expected=restore(cells.expected), usual=restore(cells.usual))

    def _suspect_texts(self, rows: Indices) -> dict[int, list[Suspect]]:
        """Return the labels and words that flag each of the rows at these positions, the least likely first."""
        found = []
        for doubts in self.doubts:
            chosen = np.flatnonzero(np.isin(doubts.rows, rows) & (doubts.p_values < self.model.level(self.alpha)))
            own = doubts.rows[chosen]
            expected = self._expected_numbers(own, doubts.column) if doubts.kind == "text" else None
            for place, (at, row) in enumerate(zip(chosen.tolist(), own.tolist(), strict=True)):
                usual = expected[place] if expected else doubts.expected[at]
                cell = doubts.values[at], usual, doubts.suggestions[at], doubts.p_values.item(at)
                found.append(Suspect(row, doubts.column, doubts.kind, *cell))
        by_row: dict[int, list[Suspect]] = {}
        for each in sorted(found, key=lambda each: each.p_value):
            by_row.setdefault(each.row, []).append(each)
        return by_row

    def _expected_numbers(self, rows: Indices, feature: str) -> list[float | None]:
        """Return the values that these rows suggest for a feature that they lack. Any value in it gives the same."""
        at = self.model.features.index(feature)
        if self.model.is_series or not len(rows):
            return [None] * len(rows)
        values = self.values[rows]
        for number, own in self.membership.subset(rows, len(self.values)).rows.items():
            population = self.model.populations[number]
            values[own, at] = population.to_original(population.density.mean[None])[0, at]
        return list(map(or_none, self._cells(rows, values).expected[:, at].tolist()))

    def cutoffs(self, asked: Cutoff | None) -> set[Cutoff]:
        """Return the cutoffs that judged the rows. Unless one was asked for, each group has its own."""
        return {asked or self.model.populations[number].cutoff for number in self.judgements}

    def classical_distances(self) -> Floats:
        """Return each row's distance under the plain mean and covariance of these same rows, for comparison."""

        def of_population(number: int, rows: Floats) -> Floats:
            rows = self.model.populations[number].transformed(rows)
            return measure(Gaussian.of(RowSource.of(rows, self.model.features).moments), rows).squares

        squares = self.membership.map(of_population, self.judged(slice(None)))
        return np.sqrt(self.membership.join(squares, (len(self.values),)))
