"""Hold what a model knows of the rows of one group, or of all rows if it has no groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats, Indices
from mahal.covariance.distances import RowDistances
from mahal.cutoffs.distribution import NullDistribution
from mahal.densities.census import Census
from mahal.densities.density import Cells, Density
from mahal.densities.magnitudes import Magnitudes
from mahal.densities.ranges import Ranges
from mahal.document.schema import DiagnosticsDocument, PopulationDocument
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.steps.context.regression import Regression
from mahal.steps.step import Step
from mahal.steps.transforms import Transforms
from mahal.steps.unwrapping import Unwrapping

# An expected value is possible if it passes its column's end by under this share of the way there from the usual one.
RANGE_SLACK = 0.05


@dataclass(frozen=True, eq=False)
class Population:
    """Rows take the `steps`, are measured by the `density`, and get their p-values under the `cutoff`.

    Known parameters have no `n_rows`. `flagged_share` and `normality_p_value` are of the training rows, and an update
    cannot renew them. If there is a `regression`, rows come to it with what their context predicts taken out.
    """

    density: Density
    cutoff: Cutoff
    steps: tuple[Step, ...] = ()
    n_rows: int | None = None
    ranges: Ranges | None = None
    flagged_share: float | None = None
    normality_p_value: float | None = None
    magnitudes: Magnitudes | None = None
    regression: Regression | None = None
    census: Census | None = None

    def transformed(self, rows: Floats) -> Floats:
        """Return the (n, p) rows after the steps."""
        for step in self.steps:
            rows = step.apply(rows)
        return rows

    def to_original(self, rows: Floats) -> Floats:
        """Undo the steps, which puts (n, p) rows into the columns' own units."""
        for step in reversed(self.steps):
            rows = step.to_original(rows)
        return rows

    def covariance_to_original(self, covariance: Floats) -> Floats:
        """Put a (p, p) covariance into the columns' own units, by the steps' slopes at the centre (delta method)."""
        centre = self.density.mean
        for step in reversed(self.steps):
            centre = step.to_original(centre[None])[0]
            slopes = step.slopes(centre)
            covariance = covariance / np.outer(slopes, slopes)
        return covariance.copy()

    def null(self, alpha: float, cutoff: Cutoff | None = None) -> NullDistribution:
        """Return the null distribution of new rows, under its own cutoff unless another is asked for."""
        return self.density.null(cutoff or self.cutoff, alpha)

    def measure(self, rows: Floats) -> RowDistances:
        """Return the squared distances of (n, p) rows in the columns' own units."""
        density = self.density
        distances = density.measure_after(self.transformed, rows) if self.steps else density.measure(rows)
        return self.with_wild_cells(distances, rows)

    def census_of(self, rows: Floats) -> Census:
        """Count the gaps and the modes of (n, p) rows in the columns' own units."""
        n_modes = self.density.n_modes
        return Census.of(rows, self.measure(rows) if n_modes > 1 else None, n_modes)

    def with_wild_cells(self, distances: RowDistances, rows: Floats) -> RowDistances:
        """Raise the distances of those of the (n, p) rows that have a value of the wrong order of magnitude."""
        if not self.magnitudes or self.magnitudes.is_open:
            return distances
        row_of, column_of = self.magnitudes.wild_cells(rows)
        if not len(row_of):
            return distances
        squares = distances.squares.copy()
        np.maximum.at(squares, row_of, self._wild_squares(rows[row_of, column_of], column_of))
        return distances._replace(squares=squares)

    def _wild_squares(self, values: Floats, columns: Indices) -> Floats:
        assert self.magnitudes
        return self.magnitudes.squared_distances(values, columns, self.density.nulls[self.density.robust_cutoff])

    @np.errstate(over="ignore", invalid="ignore")
    def cells(self, rows: Floats) -> Cells:
        """Explain (n, p) rows in the columns' own units. No expected value lies outside the `ranges`."""
        cells = self.density.cells(self.transformed(rows))
        cells = cells._replace(expected=self.to_original(cells.expected), usual=self.to_original(cells.usual))
        if self.magnitudes:
            wild = self.magnitudes.wild_cells(rows)
            cells.contribution[wild] = np.maximum(cells.contribution[wild], self._wild_squares(rows[wild], wild[1]))
        if not self.ranges:
            return cells
        possible = cells.expected.clip(self.ranges.low, self.ranges.high)
        # A mode at the end of a range, as one of zeros is, may expect a little less.
        is_possible = np.abs(possible - cells.expected) <= RANGE_SLACK * np.abs(cells.usual - possible)
        return cells._replace(expected=possible, is_plausible=cells.is_plausible & is_possible)

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """Yield what a person should know about its steps and its density."""
        for step in self.steps:
            yield from step.notes(features)
        yield from self.density.notes(features)

    def thresholds(self, alpha: float) -> dict[str, float]:
        """Return the distance past which a complete row is flagged, and its square, as a document names them."""
        squared = self.density.stretched_nulls[self.cutoff].threshold_squared(alpha)
        return {"threshold": squared**0.5, "threshold_squared": squared}

    def to_document(self, features: Sequence[str], alpha: float) -> dict[str, Any]:
        """Return its part of the model document."""
        density = self.density
        thresholds = self.thresholds(alpha)
        document: dict[str, Any] = {"n_rows": self.n_rows, "rank": density.rank, "mean": density.mean}
        document |= {"covariance": None, **thresholds, "transforms": []}
        for step in self.steps:
            document |= step.to_document(features)
        document["ranges"] = self.ranges and self.ranges.to_document()
        if self.magnitudes:
            document["magnitudes"] = self.magnitudes.to_document()
        if self.census:
            document["census"] = self.census.to_document()
        if self.regression:
            document["regression"] = self.regression.to_document()
        document["incomplete"] = "use" if density.uses_gaps else "drop"
        document["laws"] = {name: null for name, null in density.nulls.items() if name != "chi2"}
        document |= density.to_document(features, thresholds["threshold_squared"])
        of_training_rows = {"flagged_share": self.flagged_share, "normality_p_value": self.normality_p_value}
        document["diagnostics"] = document.get("diagnostics", {}) | of_training_rows
        return document

    @classmethod
    def from_document(
        cls, document: PopulationDocument, density: Density, cutoff: Cutoff, features: Sequence[str]
    ) -> Self:
        """Read the rest of a population's document, whose `density` has been read."""
        diagnostics = document.diagnostics or DiagnosticsDocument()
        steps: list[Step] = []
        if document.circular:
            steps.append(Unwrapping.from_document(document.circular, features))
        if document.transforms:
            steps.append(Transforms.from_document(document.transforms, features))
        return cls(
            density,
            cutoff,
            tuple(steps),
            document.n_rows,
            Ranges.from_document(document.ranges, len(features)) if document.ranges else None,
            diagnostics.flagged_share,
            diagnostics.normality_p_value,
            Magnitudes.from_document(document.magnitudes, len(features)) if document.magnitudes else None,
            Regression.from_document(document.regression, len(features)) if document.regression else None,
            Census.from_document(document.census, len(features), density.n_modes) if document.census else None,
        )
