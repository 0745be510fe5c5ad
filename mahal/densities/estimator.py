"""Define how a density is fitted, and find each kind by the name of its method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar, NamedTuple

import numpy as np

from mahal.arrays import Floats, Indices, Mask, representatives
from mahal.covariance.distances import RowDistances, p_values
from mahal.covariance.gaps import FARTHEST_CELL
from mahal.covariance.screening import complete_rows
from mahal.covariance.source import RowSource
from mahal.covariance.splitting import MOST_ROWS
from mahal.densities.density import Density, Nulls, Rows
from mahal.densities.population import Population
from mahal.notes import Note
from mahal.options import Cutoff, FitOptions, Method
from mahal.steps.skew import logarithms
from mahal.steps.step import Step

# A cell this many median deviations out is wild, where the rows are too few for a robust covariance. A standard
# deviation has 1.5 of them.
WILD_IN_SMALL_TABLES = 9
# The folder of each method in `mahal.densities`, unless it has the method's own name.
_FOLDERS = {"pca": "subspace"} | dict.fromkeys(["known", "mcd", "classical", "shrinkage", "student"], "gaussian")


class TextColumn(NamedTuple):
    """A column's different `labels`, and the position among them of each of some rows' own."""

    name: str
    labels: tuple[str, ...]
    codes: Indices


class Sample(NamedTuple):
    """The rows that one population is fitted on.

    `table` has the rows of all groups, if these are one group's. On a cluster they are only a sample of the `source`.
    `texts` gives the table's unused text columns at some of its rows. `context_labels` tells which columns of the rows'
    context hold labels.
    """

    rows: Rows
    features: tuple[str, ...]
    table: Floats | None = None
    source: RowSource | None = None
    texts: Callable[[Indices], Iterable[TextColumn]] | None = None
    context_labels: tuple[bool, ...] = ()

    def some_rows(self, squares: Floats) -> Indices:
        """Return the positions of enough scored rows to describe all, from the (n,) squared distances of a fit."""
        scored = np.flatnonzero(~np.isnan(squares[: len(self.rows.values)]))
        return scored[representatives(squares[scored], 1, MOST_ROWS)]

    def texts_at(self, rows: Indices) -> Iterable[TextColumn]:
        """Return the table's unused text columns at these positions among the sample's rows."""
        positions = self.rows.positions
        return self.texts(rows if isinstance(positions, slice) else positions[rows]) if self.texts else ()

    @classmethod
    def of(cls, values: Floats, features: tuple[str, ...]) -> "Sample":
        """Make the sample of all the (n, p) rows of a table that has no times."""
        return cls(Rows(values, slice(None)), features)


@dataclass(frozen=True)
class Training:
    """A fitted population, and the `distances` that it gives the rows of its sample.

    The rows that the fit `used` lie nearer than new ones, so they have `own_nulls`. With none, all rows count as new.
    `flagged_share` is taken among the rows that are `counted`, by default all that have a distance.
    """

    population: Population
    distances: RowDistances
    used: Mask | None = None
    own_nulls: Nulls | None = None
    notes: tuple[Note, ...] = ()
    counted: Mask | None = None

    def nulls(self) -> Nulls:
        """Return the null distributions of the rows that the fit used."""
        return self.own_nulls or self.population.density.stretched_nulls

    def p_values(self, cutoff: Cutoff) -> Floats:
        """Return each row's p-value. Rows that took no part in the fit are judged as new rows."""
        density = self.population.density
        values = p_values(self.distances, density.rank, self.nulls()[cutoff])
        if self.used is not None:
            others = np.flatnonzero(~self.used)
            values[others] = p_values(self.distances.subset(others), density.rank, density.stretched_nulls[cutoff])
        return values

    def is_beyond(self, cutoff: Cutoff, alpha: float) -> Mask:
        """Mark the rows whose p-value is under alpha. For complete rows, a threshold takes less time."""
        if len(self.distances.partial):
            return self.p_values(cutoff) < alpha
        own = self.nulls()[cutoff].threshold_squared(alpha)
        if self.used is None or self.used.all():
            return self.distances.squares > own
        new = self.population.density.stretched_nulls[cutoff].threshold_squared(alpha)
        return self.distances.squares > np.where(self.used, own, new)


class Estimator(ABC):
    """Fits one kind of density. Each folder of `mahal.densities` has one, as its `ESTIMATOR`.

    Only `fit` must be written. The methods after it serve groups that share a density (`pooled=true`).
    """

    density: ClassVar[type[Density]]
    # The method that finds the gross outliers among the rows of pooled groups.
    pilot_method: ClassVar[Method] = "mcd"

    @abstractmethod
    def fit(self, sample: Sample, options: FitOptions) -> Training:
        """Fit a population, and measure the sample's own rows."""

    def fewest_rows(self, method: str, p: int) -> int:
        """Return how many rows one of its methods needs for p features."""
        return p + 2

    def is_robust(self, options: FitOptions) -> bool:
        """Tell whether a fit with these options keeps gross outliers out."""
        return False

    def usable_rows(self, values: Floats, features: tuple[str, ...], options: FitOptions) -> Mask:
        """Mark the (n, p) rows that a fit could use."""
        has_cells = complete_rows(values) if options.incomplete == "drop" else np.isfinite(values).any(axis=1)
        return np.asarray(has_cells & ~(np.abs(values) > FARTHEST_CELL).any(axis=1))

    def logarithms(self, values: Floats, options: FitOptions) -> tuple[Step, ...]:
        """Return the steps that `transform=log` stands for."""
        return (logarithms(values),)

    def optimism(self, training: Training, values: Floats) -> float:
        """Return how many times farther the (n, p) rows of a fit lie when held out, if no `own_nulls` allow for it."""
        return 1


def find_estimator(method: str) -> Estimator:
    """Return the estimator of a method, or of the folder with that name."""
    estimator: Estimator = import_module(f"mahal.densities.{_FOLDERS.get(method, method)}").ESTIMATOR
    return estimator
