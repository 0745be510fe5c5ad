"""Judge a row by the worst of three things: its distance from all rows, its place among the modes, and its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mahal.arrays import Floats
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.modes import DEGREES, as_if_complete
from mahal.densities.abilities import Ellipsoid, HasModes, Update
from mahal.densities.density import Cells, Rows
from mahal.densities.gaussian.density import PLAUSIBLE, GaussianDensity
from mahal.densities.gaussian.student import Student
from mahal.densities.gaussian.update import forgetting
from mahal.densities.mixture.cloud import as_estimate, as_mode, in_all_columns
from mahal.densities.mixture.views import Views
from mahal.document.schema import PopulationDocument


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureDensity(GaussianDensity, HasModes):
    """Its estimate is the cloud: one t for all rows. A row's distance is that from the cloud, or more by its `views`.

    The distance of a row with gaps is that of a complete row which is as rare.
    """

    is_gated = True

    estimate: Student
    views: Views

    @property
    def column_names(self) -> tuple[str, ...]:
        return ("mode",) if self.n_modes > 1 else ()

    @property
    def n_modes(self) -> int:
        return len(self.views.modes)

    @property
    def description(self) -> str:
        within = f", by how well it fits one of {self.n_modes} modes," if self.n_modes > 1 else ""
        return (
            f"A fit that allows for heavy tails (student). A row is judged by its distance from all rows{within} "
            "and by each cell given the others."
        )

    @property
    def is_plain_gaussian(self) -> bool:
        return False

    def mode_centres(self) -> tuple[Floats, Floats]:
        modes = in_all_columns(self.views.modes, self.views.columns, self.gaussian)
        within = modes.shares @ modes.scatters.diagonal(axis1=1, axis2=2)
        between = np.where(within > 0, modes.variances_between, 0)
        return modes.means, between / (between + within + 1e-300)

    def ellipsoids(self, distance: float) -> list[Ellipsoid]:
        radii = self.views.radii(distance).tolist()
        if self.n_modes == 1:
            return super().ellipsoids(radii[0])
        modes = in_all_columns(self.views.modes, self.views.columns, self.gaussian)
        return list(map(Ellipsoid, modes.means, modes.scatters, radii))

    def measure(self, rows: Floats) -> RowDistances:
        held = self.without_rare_values(rows)
        return self.with_rare_values(self.with_views(measure(self.gaussian, held), held), rows)

    def measure_after(self, step: Callable[[Floats], Floats], rows: Floats) -> RowDistances:
        return self.measure(step(rows))

    def with_views(self, from_cloud: RowDistances, rows: Floats) -> RowDistances:
        """Raise the cloud's distances of (n, p) rows without rare values to those that the views give them."""
        squares = from_cloud.squares
        if len(from_cloud.partial):
            squares = squares.copy()
            n_missing = self.rank - from_cloud.directions
            squares[from_cloud.partial] = as_if_complete(squares[from_cloud.partial], n_missing, self.rank)
        squares, numbers = self.views.measure(rows, squares)
        squares = np.maximum(squares, from_cloud.squares * from_cloud.breaks_relation)
        return RowDistances(squares, n_gappy=from_cloud.n_gappy, columns=dict.fromkeys(self.column_names, numbers))

    def squared_distances(self, rows: Floats) -> Floats:
        return self.with_views(measure(self.gaussian, rows), rows).squares

    def squared_distances_within(self, rows: Floats) -> Floats:
        return self.with_views(RowDistances(super().squared_distances_within(rows)), rows).squares

    @np.errstate(over="ignore", invalid="ignore")
    def cells(self, rows: Floats) -> Cells:
        """Expect each cell's value in the mode that the rest of its row suggests.

        The cloud explains the columns that the modes lack, and the rows that break an exact relation or are as far.
        """
        cells = super().cells(rows)
        held = self.without_rare_values(rows)
        from_cloud = measure(self.gaussian, held)
        near = np.flatnonzero(~from_cloud.breaks_relation)
        modes, own = self.views.modes, np.ix_(near, self.views.columns)
        given_rest = modes.conditionals(modes.place(held[own]))
        errors = np.take_along_axis(given_rest.errors, given_rest.odds.argmax(axis=0)[None], axis=0)[0]
        # This share of df + d² is just the fall in d², if there is one mode.
        shares = 1 / (1 + (DEGREES + self.rank - 1) / (given_rest.deviates.T**2 + 1e-300))
        squares = self.with_views(from_cloud, held).squares[near, None]
        cells.expected[own] = held[own] - errors.T
        cells.contribution[own] = np.where(
            np.isnan(held[own]), np.nan, np.minimum(shares * (DEGREES + squares), squares)
        )
        spreads = np.sqrt(modes.scatters.diagonal(axis1=1, axis2=2))[:, None]
        cells.is_plausible[own] = (np.abs(cells.expected[own] - modes.means[:, None]) <= PLAUSIBLE * spreads).any(
            axis=0
        )
        return cells

    def whiten(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the rows' directions in the cloud, at the lengths that are their distances."""
        coordinates, off = super().whiten(rows)
        squares = np.vecdot(coordinates, coordinates)
        # What lies off the axes, such as a rare value, accounts for the whole of its row's distance already.
        wanted = np.where(off > 0, squares, self.measure(rows).squares)
        return coordinates * np.sqrt(wanted / (squares + 1e-300))[:, None], off

    def updated(self, rows: Rows, alpha: float, half_life: float | None) -> Update:
        """Fold the rows into the cloud and into the modes, which keep their number and their order."""
        update = super().updated(rows, alpha, half_life)
        if update.is_ordinary is None or not update.is_ordinary.any():
            return update
        assert self.sample_size and isinstance(update.density, MixtureDensity)
        ages, fading = forgetting(len(rows.values), half_life)
        views = self.views
        taken = self.completed(rows.values)[np.ix_(update.is_ordinary, views.columns)]
        new = taken, ages[update.is_ordinary], self.sample_size.weight * fading, views.noise
        estimate = as_estimate(as_mode(self.estimate, views.columns).with_rows(*new), views.columns, self.estimate)
        views = replace(views, modes=views.modes.with_rows(*new))
        return update._replace(density=replace(update.density, estimate=estimate, views=views))

    def prepare(self) -> None:
        super().prepare()
        self.measure(self.mean[None])

    def to_document(self, features: Sequence[str], threshold_squared: float) -> dict[str, Any]:
        return super().to_document(features, threshold_squared) | {"mixture": self.views.to_document()}

    @classmethod
    def from_document(cls, document: PopulationDocument, method: str, features: Sequence[str]) -> Self:
        assert document.mixture
        cloud = GaussianDensity.from_document(document, "student", features)
        return cls(**vars(cloud), views=Views.from_document(document.mixture, len(features)))

    def require_consistent(self) -> None:
        super().require_consistent()
        self.views.modes.require_consistent()
