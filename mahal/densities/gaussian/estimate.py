"""Define what every method of estimating a mean and covariance offers. Each has a module, named after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.covariance.distances import RowDistances, measure
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import Calibration, NullDistribution
from mahal.document.schema import PopulationDocument
from mahal.errors import listed
from mahal.notes import Note, on_constants
from mahal.options import Cutoff, FitOptions


class Fit(NamedTuple):
    """An estimate, and how it sees the source's table: the rows that it `used`, and everyone's `distances`."""

    estimate: "Estimate"
    used: Mask
    distances: RowDistances
    calibration: Calibration
    sample_size: int
    notes: tuple[Note, ...] = ()

    def for_table_of(self, source: RowSource) -> "Fit":
        """Turn a fit of the source's pilot into one of the source itself."""
        if not source.has_gaps:
            return self
        return self._replace(used=source.is_fitted, distances=measure(self.estimate.gaussian, source.table))


class Batch(NamedTuple):
    """The rows of an update, and their weights if those differ. `null` and `alpha` say which would be flagged."""

    rows: Floats
    weights: Floats | None
    null: NullDistribution
    alpha: float


@dataclass(frozen=True)
class Estimate:
    """A mean and covariance. By itself, this class stands for parameters that are known."""

    method: ClassVar[str] = "known"
    # What the report says of it, and why `method=auto` chooses it.
    description: ClassVar[str] = "A mean and covariance that were given, not fitted."
    why_chosen: ClassVar[str] = ""
    # Whether gross outliers leave the estimate alone. Updates and drift tests then keep them apart too.
    is_robust: ClassVar[bool] = False
    default_cutoff: ClassVar[Cutoff] = "chi2_corrected"
    # Whether its null distributions have the rank as their degrees of freedom, and need more rows than that.
    has_rank_as_degrees: ClassVar[bool] = True
    # Why it cannot be updated, or tested for drift, if so.
    update_refusal: ClassVar[str] = "It has known parameters, with no n_rows to weigh them by"
    drift_refusal: ClassVar[str] = ""

    gaussian: Gaussian

    @classmethod
    def fewest_rows(cls, p: int) -> int:
        return p + 2

    @classmethod
    def screen(cls, source: RowSource) -> RowSource:
        """Return the source without any further rows that the method cannot use."""
        return source

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        """Fit the source's usable rows, which have no gaps."""
        raise NotImplementedError

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        """Fit the source's rows with gaps too. `pilot` is the fit of the source's pilot, if that is at hand."""
        return (pilot or cls.fit(source.pilot, options)).for_table_of(source)

    @classmethod
    def fit_all(cls, source: RowSource, options: FitOptions) -> Fit:
        return cls.fit_with_gaps(source, options) if source.has_gaps else cls.fit(source, options)

    def left_out(self, squares: Floats, fit: Fit) -> Floats:
        """Return about what the fit's own rows would have as new ones, by how its two null distributions differ."""
        new, own = (null.quantiles(np.array([0.5, 0.1, 0.01])) for null in fit.calibration)
        return np.asarray(squares * np.interp(squares, own, new / own))

    def calibration(self, n: float) -> Calibration | None:
        """Return the null distributions after a fit of n rows, if n alone settles them."""
        return None

    def update_moments(self, batch: Batch) -> tuple[int, Moments]:
        """Return how many rows an update takes, and the moments that stand for them."""
        return len(batch.rows), Moments.of(batch.rows, None, batch.weights)

    def to_document(self) -> dict[str, Any]:
        """Return the method's own fields in the model document."""
        return {}

    @classmethod
    def from_document(cls, gaussian: Gaussian, document: PopulationDocument) -> Self:
        return cls(gaussian)

    def notes_on_relations(self, features: Sequence[str], is_rare: Mask) -> Iterator[Note]:
        """Say which columns are constant, and which are bound by an exact relation, but for those marked as rare."""
        if self.gaussian.is_full_rank:
            return
        constant = tuple(compress(features, self.gaussian.constant & ~is_rare))
        if constant:
            yield on_constants(constant)
        related = tuple(compress(features, self.gaussian.relations.columns & ~is_rare))
        if related:
            yield Note(
                "exact_relation",
                f"The columns {listed(related)} are bound by an exact relation, such as a total or a duplicate, "
                "so a row that breaks it is flagged.",
                related,
                remedy="If it need not hold, leave one of them out with {exclude}.",
            )
