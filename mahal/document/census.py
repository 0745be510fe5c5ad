"""Define the parts of a model document that count what its rows had, for drift tests."""

from typing import Annotated

from pydantic import Field

from mahal.document.strict import StrictDocument, Vector

Weight = Annotated[float, Field(ge=0, le=1e15)]


class TallyDocument(StrictDocument):
    """Counts how many of `n_rows` were of each kind. So many `alike` rows on end told no more than one."""

    n_rows: Weight
    counts: list[Weight]
    alike: list[Annotated[float, Field(ge=1, le=1e15)]]


class LabelTallyDocument(TallyDocument):
    """Counts the frequent `labels` of a column, and after them all its others."""

    labels: list[str]


class LabelCensusDocument(StrictDocument):
    """Counts a column's gaps, and its labels."""

    gaps: TallyDocument
    frequencies: LabelTallyDocument


class CensusDocument(StrictDocument):
    """Counts each feature's gaps, and the rows of each mode."""

    gaps: TallyDocument
    modes: TallyDocument | None = None


class SubspaceBaselineDocument(StrictDocument):
    """Describes all of a pca model's rows but the `gross_share` of gross outliers.

    The first entries of `means` and `variances` are the features', and the last two those of T²'s cube root and of Q's
    logarithm.
    """

    weight: Annotated[float, Field(gt=0, le=1e15)]
    squared_weight: Annotated[float, Field(gt=0, le=1e15)]
    means: Vector
    variances: list[Annotated[float, Field(ge=0)]]
    gross_share: Annotated[float, Field(ge=0, le=1)]
