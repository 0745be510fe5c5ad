"""Define the part of a model document that says what a row's context predicts."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from mahal.document.strict import Matrix, StrictDocument, Vector


class TermDocument(StrictDocument):
    """Gives what a column of context adds at each knot to the features' levels, and to the logs of their spreads.

    A label's knot is its position in `context_labels`. `deviations` are the standard deviations of those levels.
    """

    knots: Annotated[Vector, Field(min_length=1)]
    are_labels: bool
    levels: Matrix
    log_spreads: list[list[Annotated[float, Field(ge=-100, le=100)]]]
    deviations: Vector

    @model_validator(mode="after")
    def _knots_rise(self) -> Self:
        if any(earlier >= later for earlier, later in pairwise(self.knots)):
            raise ValueError("knots must rise")
        return self


class RegressionDocument(StrictDocument):
    """Gives the features' means, their usual spreads given the context, and a term for each column of it."""

    means: Vector
    spreads: list[Annotated[float, Field(ge=1e-290)]]
    terms: Annotated[list[TermDocument], Field(min_length=1)]
