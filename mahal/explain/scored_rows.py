"""Keep what is needed to explain and draw a table's rows after they have been scored."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.density import Cells
from mahal.errors import TooLargeError
from mahal.explain.explanations import Explanations
from mahal.limits import MOST_EXPLAINED_CELLS, require_modest_text
from mahal.options import Cutoff
from mahal.populations.groups import Membership
from mahal.populations.parameters import Parameters


class Judgement(NamedTuple):
    """The distances and p-values of one population's rows, and the `null` distribution of its complete rows.

    If a row's explanation depends on earlier rows, `cells` gives it, from the rows' positions in the table and their
    (n, p) values.
    """

    distances: RowDistances
    p_values: Floats
    null: NullDistribution
    cells: Callable[[Indices, Floats], Cells] | None = None


class ScoredRows(NamedTuple):
    """A table's (n, p) `values`, and how each population judged its own. With `is_training`, they made the model."""

    model: Parameters
    values: Floats
    membership: Membership
    judgements: Mapping[int, Judgement]
    is_training: bool

    def explain(self, rows: Indices, squares: Floats) -> Explanations:
        """Explain the rows at these positions. `squares` are the squared distances of all rows."""
        features = self.model.features
        if len(rows) * len(features) > MOST_EXPLAINED_CELLS:
            raise TooLargeError(
                f"{len(rows):,} rows are too many to explain. "
                f"Ask for the farthest with top={MOST_EXPLAINED_CELLS // len(features)} or less."
            )
        require_modest_text(len(rows) * sum(map(len, features)))
        values = self.values[rows]
        cells = Cells.unknown(*values.shape)
        for number, own in self.membership.subset(rows, len(self.values)).rows.items():
            in_series = self.judgements[number].cells
            population = self.model.populations[number]
            cells.put(own, in_series(rows[own], values[own]) if in_series else population.cells(values[own]))
        return Explanations.of(rows, features, values, squares[rows], cells)

    def cutoffs(self, asked: Cutoff | None) -> set[Cutoff]:
        """Return the cutoffs that judged the rows. Unless one was asked for, each group has its own."""
        return {asked or self.model.populations[number].cutoff for number in self.judgements}

    def classical_distances(self) -> Floats:
        """Return each row's distance under the plain mean and covariance of these same rows, for comparison."""

        def of_population(number: int, rows: Floats) -> Floats:
            rows = self.model.populations[number].transformed(rows)
            return measure(Gaussian.of(RowSource.of(rows, self.model.features).moments), rows).squares

        return np.sqrt(self.membership.join(self.membership.map(of_population, self.values), (len(self.values),)))
