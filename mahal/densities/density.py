"""Define what every kind of density offers. Throughout, n counts rows and p counts features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Mask, Selection
from mahal.covariance.distances import RowDistances
from mahal.cutoffs.distribution import NullDistribution
from mahal.cutoffs.fitted import FittedTail
from mahal.document.schema import PopulationDocument
from mahal.errors import InvalidOptionError
from mahal.notes import Note
from mahal.options import Cutoff
from mahal.tables import Times

Nulls = Mapping[Cutoff, NullDistribution]


class Rows(NamedTuple):
    """The (n, p) `values` of one population, which stand at `positions` in a table that may have `times`.

    A series also gets their (n, q) `context`, as it first turns meters into increments. Other rows have had theirs
    taken out.
    """

    values: Floats
    positions: Selection
    times: Times | None = None
    context: Floats | None = None


class Cells(NamedTuple):
    """What a density says of each cell of some rows. The arrays have shape (n, p), but for the last.

    Attributes
    ----------
    contribution
        The fall in the row's squared distance if this cell were free to move. It is NaN for a missing cell.
    expected
        The value that the rest of the row suggests.
    usual
        The column's usual value, whatever the rest of the row.
    deviation
        How many standard deviations the cell lies from `usual`, or 0 if the density does not tell.
    is_plausible
        Whether `expected` is a value that normal rows have.
    has_neighbours : shape (n,)
        Whether neighbouring columns may be off together, as the wavelengths of a spectrum are.
    """

    contribution: Floats
    expected: Floats
    usual: Floats
    deviation: Floats
    is_plausible: Mask
    has_neighbours: Mask

    @classmethod
    def of(cls, contribution: Floats, expected: Floats, usual: Floats, *, has_neighbours: bool = False) -> Self:
        """Make cells whose expected values are all plausible. `usual` may be one (p,) row."""
        shape = contribution.shape
        usual = np.broadcast_to(usual, shape)
        is_plausible = np.ones(shape, bool)
        return cls(contribution, expected, usual, np.zeros(shape), is_plausible, np.full(shape[0], has_neighbours))

    @classmethod
    def unknown(cls, n: int, p: int) -> Self:
        """Make the cells of rows that have no score, which `put` can fill in."""
        contribution, expected, usual, deviation = np.full((4, n, p), np.nan)
        return cls(contribution, expected, usual, deviation, np.zeros((n, p), bool), np.zeros(n, bool))

    def put(self, rows: Selection | Mask, cells: "Cells") -> None:
        """Write other `cells` into these rows."""
        for whole, part in zip(self, cells, strict=True):
            whole[rows] = part


@dataclass(frozen=True, eq=False, kw_only=True)
class Density(ABC):
    """A description of normal rows, which measures how far other rows lie from them.

    It sees rows after their population's steps. What only some densities can do is in `mahal.densities.abilities`.

    Attributes
    ----------
    nulls
        For each cutoff that it has, the distribution of the squared distances of new normal rows.
    uses_gaps : bool
        Whether rows with missing cells took part in the fit.
    stretch : float
        How many times its usual squared distance a normal row has, as the mean that it is measured from is uncertain.
    """

    # It holds about as many numbers as this many p × p matrices, which limits a model's features and groups.
    n_covariances: ClassVar[int] = 0

    nulls: Nulls
    uses_gaps: bool = False
    stretch: float = 1.0

    @property
    @abstractmethod
    def method(self) -> str:
        """Return the name of its method, by which a model document finds this class again."""

    @property
    @abstractmethod
    def description(self) -> str:
        """Return a sentence or two for the report, on how it judges rows."""

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """Return the (p,) centre of the normal rows."""

    @property
    def rank(self) -> int:
        """Return the number of directions in which a complete row is measured."""
        return len(self.mean)

    @abstractmethod
    def measure(self, rows: Floats) -> RowDistances:
        """Return the squared distances of (n, p) rows, whose cells may be missing or infinite."""

    @abstractmethod
    def cells(self, rows: Floats) -> Cells:
        """Say what each cell of the (n, p) rows adds to its row's distance, and what was expected there."""

    @abstractmethod
    def to_document(self, features: Sequence[str], threshold_squared: float) -> dict[str, Any]:
        """Return its fields in the model document, beside the mean, the thresholds and the null distributions."""

    @classmethod
    @abstractmethod
    def from_document(cls, document: PopulationDocument, method: str, features: Sequence[str]) -> Self:
        """Read it from a population's part of a model document."""

    @property
    def column_names(self) -> tuple[str, ...]:
        """Return the names of the columns that its measurements add to a result."""
        return ()

    @property
    def n_modes(self) -> int:
        """Return the number of clouds that each row is measured from."""
        return 1

    @property
    def why_chosen(self) -> str:
        """Return why `method=auto` chooses it, as the end of a sentence."""
        return ""

    @property
    def is_robust(self) -> bool:
        """Tell whether gross outliers were kept out of its fit."""
        return False

    @property
    def time_step(self) -> float:
        """Return the seconds between the rows that it was fitted on, or 0 if their times play no part."""
        return 0

    @property
    def needs_times(self) -> bool:
        """Tell whether it cannot judge rows that have no times."""
        return False

    @property
    def robust_cutoff(self) -> Cutoff:
        """Return the cutoff that tells gross outliers from the rows that it is meant for."""
        return next(iter(self.nulls))

    def measure_after(self, step: Callable[[Floats], Floats], rows: Floats) -> RowDistances:
        """Measure the rows after a step. A density may do that in blocks, so that they are never copied whole."""
        return self.measure(step(rows))

    def null(self, cutoff: Cutoff, alpha: float) -> NullDistribution:
        """Return the null distribution of new rows. Raise if there is none, or alpha is below its resolution."""
        if cutoff not in self.nulls:
            raise InvalidOptionError(
                f"This model has no {cutoff} cutoff, which is made from the training rows. Refit with cutoff={cutoff}."
            )
        null = self.stretched_nulls[cutoff]
        smallest = exp(null.knots[-1][1]) if cutoff == "empirical" and null.knots else 0
        if alpha < smallest * (1 - 1e-9):
            raise InvalidOptionError(
                f"alpha={alpha:g} is too small for this empirical cutoff, as its rows are too few or too much alike. "
                f"The smallest possible is {smallest * 1.005:.3g}. Raise alpha, add rows, or use cutoff=chi2_corrected."
            )
        return null

    @cached_property
    def stretched_nulls(self) -> Nulls:
        return stretched(self.nulls, self.stretch)

    def thresholds(self, threshold_squared: float) -> dict[str, float]:
        """Return the thresholds of its own columns that are as rare as this squared distance, by their names."""
        return {}

    def obstacle(self, ability: type) -> str:
        """Return why it cannot offer one of the optional abilities, as the start of a sentence, or "" if it can."""
        return "" if isinstance(self, ability) else f"Its method, {self.method}, does not offer that"

    def notes(self, features: Sequence[str]) -> Iterator[Note]:
        """Yield what a person should know about it."""
        return iter(())

    def prepare(self) -> None:  # noqa: B027
        """Work out now what the first score would otherwise have to."""

    def require_consistent(self) -> None:  # noqa: B027
        """Raise if its numbers are impossible, as they may be in a document that was edited by hand."""


def stretched(nulls: Nulls, stretch: float) -> Nulls:
    """Return the null distributions of squared distances that are `stretch` times as large."""
    if stretch == 1:
        return nulls
    return {name: replace(null, scale=null.scale * stretch) for name, null in nulls.items()}


def stated_nulls(document: PopulationDocument) -> dict[Cutoff, NullDistribution]:
    """Read the null distributions that a population's document states."""
    return {
        name: (FittedTail if name == "fitted" else NullDistribution).from_document(null)
        for name, null in document.laws.items()
    }
