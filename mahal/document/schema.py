"""Define and check the fields of the model document, in formats 1 to 3. Each format only adds fields."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from mahal.arrays import Floats
from mahal.document.census import CensusDocument, LabelCensusDocument, SubspaceBaselineDocument
from mahal.document.context import RegressionDocument
from mahal.document.strict import Count, Matrix, Modest, Number, Share, Size, StrictDocument, Vector
from mahal.document.text_checks import TextChecksDocument
from mahal.errors import InvalidModelError
from mahal.options import (
    DEFAULT_ALPHA,
    DEFAULT_CUTOFF,
    MOST_COMPONENTS,
    MOST_MODES,
    Alpha,
    Cutoff,
    Method,
    SearchName,
    Zone,
    joined,
)

Action = Literal["fit", "refit", "update", "import", "restore"]
GroupLabel = str | int | float | bool


class NoteDocument(StrictDocument):
    """Tells a person something about a result. `code` is stable, and `columns` are those that it is about."""

    code: str
    message: str
    columns: list[str] = []


class NullDistributionDocument(StrictDocument):
    """Describes the distribution of normal rows' squared distances.

    d² / scale follows χ²(df1) or BetaPrime(df1/2, df2/2). Knots pair that log p-value with the true one.
    """

    family: Literal["chi2", "beta_prime", "student"]
    scale: Annotated[float, Field(ge=1e-30, le=1e100)]
    df1: Size
    df2: Annotated[float, Field(ge=0, le=1e15)] = 0
    knots: list[Annotated[list[Annotated[float, Field(ge=-750, le=0)]], Field(min_length=2, max_length=2)]] = []
    counts: list[Annotated[float, Field(ge=0, le=1e15)]] = []

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        if self.family != "chi2" and not self.df2:
            raise ValueError("df2 must be positive")
        if any(later[0] > earlier[0] or later[1] > earlier[1] for earlier, later in pairwise(self.knots)):
            raise ValueError("knots must fall")
        return self


class BaselineDocument(StrictDocument):
    """Sums up the training rows but the gross outliers: their weights, their mean and their scatter about it."""

    weight: Size
    squared_weight: Size
    mean: Vector
    scatter: Matrix


class TiesDocument(StrictDocument):
    """Lists the directions in which many rows shared a value, and the rows' range along each."""

    directions: Matrix
    low: Vector
    high: Vector


class MemoryDocument(StrictDocument):
    """Describes how stretches of autocorrelated training rows varied. Matrices have a row for each of the `lengths`.

    `levels` are the means of the whitened features, then of their absolute values, and `variances` those of their
    means over a stretch, times its length. `medians` and `deviations` are of the log statistics for mean and spread.
    `runs` say how many gross outliers, and how many rare values, count as one. `gross_share` is of held-out rows.
    """

    n_rows: Count
    gross_share: Share
    lengths: Annotated[list[Annotated[float, Field(ge=1, le=1e15)]], Field(min_length=1, max_length=64)]
    levels: list[Modest]
    variances: list[list[Annotated[Modest, Field(ge=1e-3)]]]
    medians: list[list[Modest]]
    deviations: list[list[Modest]]
    runs: list[list[Annotated[Modest, Field(ge=1)]]]


class SampleSizeDocument(StrictDocument):
    """Says how much data stands behind the estimates, for updates and drift tests."""

    weight: Size
    effective_rows: Annotated[float, Field(gt=1, le=1e15)]
    gross_share: Share = 0
    baseline: BaselineDocument | None = None


class McdDocument(StrictDocument):
    """Describes the tightest subset of the rows that the MCD found, before reweighting."""

    search: SearchName = "fast"
    support_size: Count
    support_share: Share | None = None
    raw_mean: Vector
    raw_covariance: Matrix
    ties: TiesDocument | None = None


class StudentDocument(StrictDocument):
    """Describes the fit of a multivariate t.

    The covariance is the t's scatter matrix times `widening`. `tied` are the positions of mostly tied features.
    """

    widening: Annotated[float, Field(ge=1e-6, le=1e12)] = 1
    tied: list[Annotated[int, Field(ge=0)]] = []


class ModeDocument(StrictDocument):
    """Describes one mode: its share of the rows, and the centre and scatter of its t with five degrees of freedom."""

    share: Annotated[float, Field(ge=1e-300, le=1)]
    mean: Vector
    scatter: Matrix


class LineDocument(StrictDocument):
    """Maps a statistic past `least` to the distance `intercept + slope * statistic`."""

    intercept: Number
    slope: Annotated[Number, Field(ge=0)]
    least: Number


class MixtureDocument(StrictDocument):
    """Describes the modes of the features at the positions `columns`, whose rounding has the variances `noise`.

    The lines turn a row's sparseness and its least likely cell, in units of `cell_scales`, into distances.
    """

    columns: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
    noise: list[Annotated[Number, Field(ge=0)]]
    modes: Annotated[list[ModeDocument], Field(min_length=1, max_length=MOST_MODES)]
    are_separate: bool
    gate: Annotated[Number, Field(ge=0)]
    of_modes: LineDocument
    of_cells: LineDocument
    cell_scales: list[Annotated[Number, Field(ge=1)]]


class MagnitudesDocument(StrictDocument):
    """Gives each feature's ordinary positive values, whose ends a `share` of rows pass. Null is no limit."""

    low: list[Annotated[Number, Field(ge=0)]]
    high: list[Annotated[Number, Field(gt=0)] | None]
    share: Share


class CircularDocument(StrictDocument):
    """Moves a feature by whole periods into the turn that begins at `cut`. Reasons use the turn from `origin`."""

    feature: str
    period: Annotated[float, Field(gt=0, le=1e100)]
    cut: Number
    origin: Number = 0


class LeadingModesDocument(StrictDocument):
    """Describes the modes of the first components' scores. The line turns a row's sparseness into the root of a T²."""

    modes: Annotated[list[ModeDocument], Field(min_length=1, max_length=MOST_MODES)]
    line: LineDocument


class PcaDocument(StrictDocument):
    """Describes the principal components.

    Rows are measured in units of `scale`. The centres and spreads are those of T²'s cube root and Q's logarithm.
    """

    components: int | None = None
    q_threshold: float | None = None
    scale: Annotated[list[Annotated[float, Field(ge=1e-290)]], Field(fail_fast=True)]
    loadings: Annotated[Matrix, Field(max_length=MOST_COMPONENTS)]
    variances: list[Annotated[float, Field(ge=1e-30, le=1e100)]]
    t2_centre: Annotated[float, Field(ge=0, le=1e30)]
    t2_spread: Annotated[float, Field(ge=1e-3, le=1e30)]
    q_centre: Annotated[float, Field(ge=-1000, le=1000)]
    q_spread: Annotated[float, Field(ge=1e-3, le=1000)]
    baseline: SubspaceBaselineDocument | None = None
    leading: LeadingModesDocument | None = None


class TransformDocument(StrictDocument):
    """Transforms a feature by adding `shift` and applying `function`.

    Below `linear_below`, the function goes on along its tangent.
    """

    feature: str
    function: Literal["log", "square_root", "fourth_root"]
    shift: Number = 0
    linear_below: Number


class RareValueDocument(StrictDocument):
    """Describes a feature that seldom leaves its usual value.

    A departure of up to `reach` has the p-value `share`. Where a relation gives the usual value, that is `usual` plus
    the features times their `slopes`, to within `tolerance`.
    """

    feature: str
    usual: Number
    share: Annotated[float, Field(ge=1e-15, lt=1)]
    reach: Annotated[float, Field(gt=0)]
    slopes: Vector = []
    tolerance: Annotated[float, Field(ge=0)] = 0


class RangesDocument(StrictDocument):
    """Gives each feature's range. Explanations expect no value outside it. Null is no limit."""

    low: list[float | None]
    high: list[float | None]


class DiagnosticsDocument(StrictDocument):
    """Says how well the fit suits its training rows."""

    flagged_share: Share | None = None
    condition_number: float | None = None
    normality_p_value: Share | None = None


class ProfileDocument(StrictDocument):
    """Gives the features at some positions a value for each day from Monday on, and each time of day."""

    columns: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
    values: list[Matrix]


class LevelChartDocument(StrictDocument):
    """Holds the modes of the features at some positions, and the slopes from their mean deviates to distances."""

    columns: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
    without_cycles: bool
    noise: list[Annotated[float, Field(ge=0)]]
    modes: Annotated[list[ModeDocument], Field(min_length=1, max_length=MOST_MODES)]
    slopes: list[list[Annotated[float, Field(ge=0, le=1e15)]]]
    distances: list[Annotated[float, Field(ge=0, le=1e15)]]


class CyclesDocument(StrictDocument):
    """Gives each feature's amplitudes of the cosines and then of the sines, at `frequencies` cycles a week."""

    frequencies: Annotated[list[Annotated[int, Field(ge=1, le=1000)]], Field(min_length=1, max_length=100)]
    amplitudes: Matrix
    profile: ProfileDocument | None = None


class ChartsDocument(StrictDocument):
    """Describes the control charts that turn a series' forecast errors into one distance."""

    cap: Size
    allowance: Annotated[float, Field(ge=0, le=1e15)]
    usual_length: Annotated[float, Field(ge=0, le=1e15)]
    covariances: list[Matrix]
    slopes: list[Size]
    intercepts: Vector


class JumpsDocument(StrictDocument):
    """Gives the size of each feature's jumps, and how far off it must stand 1, 2, 4, ... rows later to be held."""

    sizes: list[Annotated[float, Field(ge=0, le=1e15)]]
    limits: list[list[Annotated[float, Field(ge=0)]]]
    slopes: list[Annotated[float, Field(ge=0, le=1e15)]]


class SeriesDocument(StrictDocument):
    """Describes how a series' rows are forecast from their past.

    `windows` are the moments of each row beside the two before it, in units of `spread` about `centre`.
    """

    step: Annotated[float, Field(ge=1e-100)] | Literal[0]
    centre: Vector
    spread: list[Annotated[float, Field(ge=1e-290)]]
    cycles: CyclesDocument | None = None
    spreads: ProfileDocument | None = None
    level_charts: Annotated[list[LevelChartDocument], Field(max_length=3)] = []
    wandering: list[str] = []
    meters: Annotated[dict[str, Annotated[float, Field(ge=0)]], Field(description="Their highest increments.")] = {}
    decimals: list[Annotated[int, Field(ge=0, le=7)]] = []
    rounding: list[Annotated[float, Field(ge=0, le=1e16)]] = []
    jumps: JumpsDocument | None = None
    silent_after: list[Annotated[int, Field(ge=0, le=2**62)]] = []
    reach: list[Size]
    windows: BaselineDocument
    charts: ChartsDocument
    frozen_after: list[Annotated[int, Field(ge=8, le=2**62)] | Literal[0]]
    rests: list[list[float | None]]
    frozen_at_rest_after: list[Annotated[int, Field(ge=0, le=2**62)]]


class TimeDocument(StrictDocument):
    """Names the column of times, and says how the training rows spelled them."""

    column: Annotated[str, Field(min_length=1)]
    kind: Literal["calendar", "clock", "number"] = "calendar"
    unit: Literal["digits", "s", "ms", "us", "ns", "serial"] | None = None
    order: Literal["dmy", "mdy", "ymd"] | None = None
    lone_date: Annotated[str, Field(max_length=100)] | None = None
    first_year: Annotated[int, Field(ge=1, le=9900)] = 1969
    zone: Zone | None = None


class PopulationDocument(StrictDocument):
    """Holds the fit of one population: all the rows, or those of one group."""

    n_rows: Count | None = None
    rank: int | None = None
    mean: Vector | None = None
    covariance: Matrix | None = None
    threshold: float | None = None
    threshold_squared: float | None = None
    mcd: McdDocument | None = None
    shrinkage: Share | None = None
    student: StudentDocument | None = None
    mixture: MixtureDocument | None = None
    pca: PcaDocument | None = None
    census: CensusDocument | None = None
    regression: RegressionDocument | None = None
    circular: list[CircularDocument] = []
    transforms: list[TransformDocument] = []
    rare_values: list[RareValueDocument] = []
    ranges: RangesDocument | None = None
    magnitudes: MagnitudesDocument | None = None
    incomplete: Literal["use", "drop"] = "drop"
    diagnostics: DiagnosticsDocument | None = None
    laws: dict[Literal["chi2_corrected", "empirical", "fitted"], NullDistributionDocument] = {}
    evidence: SampleSizeDocument | None = None
    series: SeriesDocument | None = None
    memory: MemoryDocument | None = None
    parameters: dict[str, Vector] = Field({}, description="The arrays of a method that has no field of its own.")


class GroupDocument(PopulationDocument):
    """Holds the fit of one group, which has the model's method and cutoff unless it states its own.

    A pooled group has a mean alone, made from `mean_rows` rows, which had no value at the `lacking` positions.
    """

    group: GroupLabel
    mean_rows: Count | None = None
    lacking: list[Annotated[int, Field(ge=0)]] = []
    method: Method | Literal["known"] | None = None
    cutoff: Cutoff | None = None


class ReadingDocument(StrictDocument):
    """Says how the training table's cells were read, so that later tables are read alike."""

    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    missing: list[str] = []
    codes: dict[str, list[float]] = {}
    units: dict[str, str] = {}
    takes_words: bool = False
    lists: dict[str, Annotated[int, Field(ge=1, le=10_100)]] = {}


class OriginDocument(StrictDocument):
    """Says how the model was made: the options of its fit, and the version that it came from."""

    action: Action
    options: dict[str, str | float | int | bool | list[str]] | None = None
    version: Count | None = None
    half_life: float | None = None


class Heading(StrictDocument):
    """Holds the fields that name a model and say how it flags rows."""

    format: Literal[1, 2, 3] = 3
    name: str | None = None
    version: int | None = None
    created_at: str | None = None
    method: Method | Literal["known"] | None = None
    features: list[str] | None = None
    positional: bool = False
    alpha: Alpha = DEFAULT_ALPHA
    cutoff: Cutoff = DEFAULT_CUTOFF


class ModelDocument(PopulationDocument, Heading):
    """Holds all that scoring needs, and no training row.

    `mean` and `covariance` alone make a model of known parameters.
    """

    group_by: str | None = None
    group_columns: list[str] = []
    pooled: PopulationDocument | None = None
    origin: OriginDocument | None = None
    time: TimeDocument | None = None
    reading: ReadingDocument = ReadingDocument()
    categories: Annotated[list[str], Field(description="The columns of labels that `text_checks` has.")] = []
    text_checks: TextChecksDocument | None = None
    context: Annotated[list[str], Field(description="The columns that say what to expect of the features.")] = []
    label_census: dict[str, LabelCensusDocument] = {}
    context_labels: dict[str, list[str]] = {}
    group_is_optional: bool = False
    groups: list[GroupDocument] | None = None
    notes: list[NoteDocument] = []

    @classmethod
    def parse(cls, text: bytes) -> Self:
        document = super().parse(text)
        if bool(document.group_by) != bool(document.groups) or (document.groups and document.mean):
            raise InvalidModelError("A model has either a mean and covariance, or group_by and groups. Send one pair.")
        if document.pooled and (not document.groups or document.time or document.pooled.series):
            raise InvalidModelError("A pooled model has group_by and groups, and is no series. Export it again.")
        if len(set(document.context) - set(document.features or ())) < len(document.context):
            raise InvalidModelError("A column of context is named twice, or is also a feature. Correct it.")
        parts: Sequence[PopulationDocument] = document.groups or ()
        for part in [document.pooled] if document.pooled else parts or [document]:
            if len(document.context) != len(part.regression.terms if part.regression else ()):
                raise InvalidModelError("`regression` needs a term for each column of context. Export the model again.")
        if document.group_columns and joined(document.group_columns) != document.group_by:
            raise InvalidModelError("group_by must list the group_columns, with commas between. Correct it.")
        return document


def as_array(numbers: list[Any], *shape: int) -> Floats:
    """Return a document's vector or matrix as an array. Raise if it does not have this shape."""
    if len(numbers) != shape[0] or (len(shape) > 1 and set(map(len, numbers)) != {shape[1]}):
        raise InvalidModelError(
            "The arrays in `mcd`, `evidence` or `memory` do not suit the mean. Correct them, or leave those out."
        )
    return np.array(numbers)
