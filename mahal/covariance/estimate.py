"""What every method offers. Each has a module, named after it, whose `ESTIMATOR` is a subclass of `Estimate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self

from mahal.arrays import Floats, Mask
from mahal.covariance.distances import RowDistances
from mahal.covariance.gaussian import Gaussian
from mahal.covariance.moments import Moments
from mahal.covariance.source import RowSource
from mahal.cutoffs.distribution import Calibration, NullDistribution
from mahal.document import PopulationDocument
from mahal.errors import listed
from mahal.notes import Note
from mahal.options import FitOptions


class Fit(NamedTuple):
    """An estimate, and how it sees the source's table: the rows that it `used`, and everyone's `distances`."""

    estimate: "Estimate"
    used: Mask
    distances: RowDistances
    calibration: Calibration
    sample_size: int
    notes: tuple[Note, ...] = ()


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
    # Whether gross outliers leave the estimate alone. Updates and drift tests then keep them apart too.
    is_robust: ClassVar[bool] = False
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
        """The source without any further rows that the method cannot use."""
        return source

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        raise NotImplementedError

    def calibration(self, n: float) -> Calibration | None:
        """The null distributions after a fit of n rows, if n alone settles them."""
        return None

    def taken(self, batch: Batch) -> tuple[int, Moments]:
        """How many rows an update takes, and the moments that stand for them."""
        return len(batch.rows), Moments.of(batch.rows, None, batch.weights)

    def to_document(self) -> dict[str, Any]:
        """The method's own fields."""
        return {}

    @classmethod
    def from_document(cls, gaussian: Gaussian, document: PopulationDocument) -> Self:
        return cls(gaussian)

    def notes_on_relations(self, features: Sequence[str]) -> Iterator[Note]:
        if self.gaussian.is_full_rank:
            return
        if constant := tuple(compress(features, self.gaussian.constant)):
            yield Note(
                "constant_column",
                f"The fit found no variation in {listed(constant)}, so any other value there is flagged. "
                "If it may change freely, leave it out with exclude.",
                constant,
            )
        if related := tuple(compress(features, self.gaussian.relations.columns)):
            yield Note(
                "exact_relation",
                f"The columns {listed(related)} are bound by an exact relation, such as a total or a duplicate, "
                "so a row that breaks it is flagged. If it need not hold, leave one of them out with exclude.",
                related,
            )


def estimator(method: str) -> type[Estimate]:
    """`method` is one of `mahal.options.Method`, or "known"."""
    kind: type[Estimate] = Estimate if method == "known" else import_module(f"mahal.covariance.{method}").ESTIMATOR
    return kind
