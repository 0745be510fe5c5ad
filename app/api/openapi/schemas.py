"""Declares the shapes of the JSON replies. The docstrings of these classes are part of the OpenAPI document."""

from typing import Annotated, Any, Literal

from pydantic import Field

from mahal.document.schema import Action, GroupLabel, ModelDocument, NoteDocument
from mahal.document.strict import StrictDocument
from mahal.options import Cutoff


class ProblemPlace(StrictDocument):
    row: int | None
    column: str | None


class Problem(StrictDocument):
    """RFC 9457. `type` is stable, and `detail` names the cause and the remedy."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[ProblemPlace] | None = None


class InferenceError(StrictDocument):
    """The inference protocol's own form of a problem."""

    error: str


class Cause(StrictDocument):
    name: str
    value: Annotated[float | None, Field(description="Null if it is infinite, or its sensor is silent.")]
    expected: Annotated[float | None, Field(description="The value that the row's other features suggest.")]
    usual: Annotated[float | None, Field(description="The feature's value in a typical row.")]
    contribution: Annotated[float | None, Field(description="The fall in d² if this feature had that value.")]


class RowExplanation(StrictDocument):
    row: int
    reason: str
    causes: Annotated[list[str], Field(description="The features that the reason names, the main one first.")]
    joint: Annotated[bool, Field(description="No one feature accounts for the row, so the reason gives usual values.")]
    stretch: Annotated[
        list[str] | None,
        Field(description="From a pca model: the first and last of the columns that are off together."),
    ] = None
    features: list[Cause]


class SuspectCell(StrictDocument):
    row: int
    column: str
    kind: Annotated[Literal["number", "label", "text"], Field(description="`text` is a word where a number belongs.")]
    value: float | str | None
    expected: Annotated[float | str | None, Field(description="What the rest of the row suggests.")]
    suggestion: Annotated[float | str | None, Field(description="What was probably meant, if that is plain.")]
    p_value: float


class EpisodeSensor(StrictDocument):
    """A sensor that took part in an episode, and when it began to."""

    name: str
    first_row: int
    start: str | float | None


class Episode(StrictDocument):
    """A stretch of flagged rows, or of a sensor's silence. In a stream, its rows count from the stream's first."""

    first_row: int
    last_row: int
    start: Annotated[str | float | None, Field(description="The time of the first row. Null without `time`.")]
    end: str | float | None
    n_flagged: int
    peak_row: int
    peak_distance: float | None
    features: Annotated[list[Cause], Field(description="At the peak, the largest contribution first.")]
    open: Annotated[bool, Field(description="It may go on in the next batch.")]
    kind: Literal["deviation", "frozen", "silent"]
    sensors: Annotated[list[EpisodeSensor], Field(description="Those that took part, the earliest first.")]
    chance: Annotated[bool, Field(description="It is as brief and as low as a false alarm.")]
    reason: str
    group: GroupLabel | None = None


class ScoresReply(StrictDocument):
    """Rows count from 0, in input order. A row that cannot be scored has nulls."""

    model: str | None
    version: int | None
    alpha: float
    cutoff: Cutoff
    threshold: Annotated[float | None, Field(description="For complete rows. Null when each group has its own.")]
    threshold_squared: float | None
    q_threshold: Annotated[float | None, Field(description="From a pca model without groups: the cutoff of `q`.")] = (
        None
    )
    n_rows: int
    n_outliers: int
    outliers: list[int]
    row: Annotated[list[int] | None, Field(description="With `rows`, the rows that the lists below hold.")] = None
    id: list[Any] | None = None
    group: list[GroupLabel | None] | None = None
    distance: list[float | None]
    distance_squared: list[float | None]
    p_value: list[float | None]
    is_outlier: list[bool | None]
    mode: Annotated[list[int | None] | None, Field(description="From a model with several modes: each row's own.")] = (
        None
    )
    t2: Annotated[list[float | None] | None, Field(description="From a pca model: d² within the components.")] = None
    q: Annotated[list[float | None] | None, Field(description="From a pca model: the squared residual off them.")] = (
        None
    )
    lof: list[float | None] | None = None
    source_row: Annotated[list[int] | None, Field(description="With the skipped empty rows counted, if any.")] = None
    reason: Annotated[list[str] | None, Field(description="With rows=flagged, why each row is flagged.")] = None
    kept: Annotated[dict[str, list[Any]] | None, Field(description="The columns that `keep` asks for.")] = None
    explanations: list[RowExplanation] | None = None
    cells: Annotated[list[SuspectCell] | None, Field(description="The suspect cells, least likely first.")] = None
    episodes: Annotated[list[Episode] | None, Field(description="From a series model.")] = None
    stream_row: Annotated[int | None, Field(description="How many rows the stream had before this batch.")] = None
    fit: ModelDocument | None = None
    notes: list[NoteDocument]


class WhitenedReply(StrictDocument):
    columns: list[str]
    data: list[list[float | None]]
    notes: list[NoteDocument]


class FeatureMove(StrictDocument):
    name: str
    mean_shift: Annotated[float | None, Field(description="In the model's standard deviations.")]
    spread_ratio: float | None
    movement: float | None
    kind: Annotated[Literal["values", "gaps", "labels"], Field(description="What moved most in this column.")]
    label: Annotated[str | None, Field(description="The label that moved most. Null for the rare and new ones.")] = None
    share: Annotated[float | None, Field(description="Of its gaps, or of that label, in the batch.")] = None
    baseline_share: float | None = None


class DriftTests(StrictDocument):
    """The p-value of each part of the test that applies."""

    mean: float | None = None
    covariance: float | None = None
    outliers: float | None = None
    gaps: float | None = None
    labels: float | None = None
    modes: float | None = None


class DriftReport(StrictDocument):
    drifted: bool
    moved: Annotated[list[str], Field(description="The tests that found a change, the surest first.")]
    p_value: float
    kl_divergence: Annotated[float | None, Field(description="Of the batch from the model, in nats. Null if infinite.")]
    n_rows: int
    tests: DriftTests
    features: list[FeatureMove]


class GroupDrift(DriftReport):
    group: GroupLabel


class DriftReply(DriftReport):
    model: str
    version: int
    alpha: float
    groups: list[GroupDrift] | None = None
    notes: list[NoteDocument]


class AlphaOutcome(StrictDocument):
    """What one alpha catches and costs. A series has the last three fields too."""

    alpha: float
    precision: Annotated[float | None, Field(description="The share of the flags that are right. Null with no flag.")]
    recall: Annotated[float, Field(description="The share of the known outliers that are flagged.")]
    false_alarm_rate: Annotated[float, Field(description="The share of the normal rows that are flagged.")]
    incidents_found: int | None = None
    false_episodes: int | None = None
    false_episodes_per_day: float | None = None


class Incident(StrictDocument):
    """A stretch of a series' rows that are labelled as outliers."""

    first_row: int
    last_row: int
    start: str | float | None
    end: str | float | None
    found: Annotated[bool, Field(description="Whether any of its rows is flagged.")]
    delay_rows: Annotated[int | None, Field(description="From its first row to its first flag.")]
    delay: Annotated[float | None, Field(description="The same in seconds, or in the times' own unit.")]
    group: GroupLabel | None = None


class EvaluationReply(StrictDocument):
    model: str
    version: int
    label: str
    alpha: float
    n_rows: Annotated[int, Field(description="Those that have a label.")]
    n_positive: Annotated[int, Field(description="Those that are labelled as outliers.")]
    auroc: float
    average_precision: float
    by_alpha: list[AlphaOutcome]
    incidents_found: int | None = None
    false_episodes: Annotated[int | None, Field(description="Stretches of flags that touch no incident.")] = None
    false_episodes_per_day: float | None = None
    incidents: Annotated[list[Incident] | None, Field(description="From a series model.")] = None
    notes: list[NoteDocument]


class OriginSummary(StrictDocument):
    action: Action
    version: Annotated[int | None, Field(description="The one that was refitted, updated or restored.")]


class ModelSummary(StrictDocument):
    origin: OriginSummary | None = None
    name: str
    version: int
    created_at: str
    method: str
    n_features: int
    n_rows: int | None
    alpha: float
    cutoff: Cutoff
    group_by: str | None


class SummaryPage(StrictDocument):
    items: list[ModelSummary]
    next: str | None


class StreamSummary(StrictDocument):
    name: str
    used_at: Annotated[str, Field(description="The time of its last batch, from which its expiry counts.")]
    bytes: int
    episode: Annotated[Episode | None, Field(description="The open episode, or the worst of several.")]


class StreamPage(StrictDocument):
    items: list[StreamSummary]
    next: str | None


class Health(StrictDocument):
    status: str
    database: str | None = None
