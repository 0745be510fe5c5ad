"""What every method offers. Each has a module, named after it, whose `ESTIMATOR` is a subclass of `Estimate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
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
        """A fit of the source's pilot, as one of the source itself."""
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
        """The source without any further rows that the method cannot use."""
        return source

    @classmethod
    def fit(cls, source: RowSource, options: FitOptions) -> Fit:
        """Of the source's usable rows."""
        raise NotImplementedError

    @classmethod
    def fit_with_gaps(cls, source: RowSource, options: FitOptions, pilot: Fit | None = None) -> Fit:
        """Of its partial rows too. `pilot` is the fit of the source's pilot, if that is at hand."""
        return (pilot or cls.fit(source.pilot, options)).for_table_of(source)

    @classmethod
    def fit_all(cls, source: RowSource, options: FitOptions) -> Fit:
        return cls.fit_with_gaps(source, options) if source.has_gaps else cls.fit(source, options)

    def left_out(self, squares: Floats, fit: Fit) -> Floats:
        """About what the fit's own rows would have as new ones: stretched as its two null distributions differ."""
        new, own = (null.quantiles(np.array([0.5, 0.1, 0.01])) for null in fit.calibration)
        return np.asarray(squares * np.interp(squares, own, new / own))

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

    def notes_on_relations(self, features: Sequence[str], is_rare: Mask) -> Iterator[Note]:
        if self.gaussian.is_full_rank:
            return
        if constant := tuple(compress(features, self.gaussian.constant & ~is_rare)):
            yield on_constants(constant)
        if related := tuple(compress(features, self.gaussian.relations.columns)):
            yield Note(
                "exact_relation",
                f"The columns {listed(related)} are bound by an exact relation, such as a total or a duplicate, "
                "so a row that breaks it is flagged. If it need not hold, leave one of them out with exclude.",
                related,
            )


def estimator(method: str) -> type[Estimate]:
    """`method` is one of `mahal.options.Method`, or "known"."""
    kind: type[Estimate] = (
        Estimate
        if method == "known"
        else import_module(f"mahal.{'covariance' if method == 'pca' else 'densities.gaussian'}.{method}").ESTIMATOR
    )
    return kind
