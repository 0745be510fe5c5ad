"""Declare the options as Python keywords, for type checkers and editors.

`mahal.options` validates and describes them.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from mahal.options import Chart, Cutoff, Method, Metric, Rows, SearchName

Names = Sequence[str] | str


class TableKeywords(TypedDict, total=False):
    """Lists the keywords that say how to read a table."""

    columns: Names
    header: bool | None
    delimiter: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    skip_rows: int | None
    transpose: bool
    missing: str | Sequence[str | float]


class CutoffKeywords(TableKeywords, total=False):
    """Adds the keywords that set how far out a row must lie to be flagged."""

    alpha: float | None
    cutoff: Cutoff | None


class FitKeywords(CutoffKeywords, total=False):
    """Lists the keywords of `mahal.fit`."""

    method: Literal["auto", Method] | None
    transform: Literal["auto", "none", "log"] | None
    incomplete: Literal["use", "drop"] | None
    features: Names
    exclude: Names
    categories: Names
    context: Names
    group_by: Names | None
    pooled: bool
    time: str | None
    zone: str | None
    series: bool
    components: int | None
    modes: Literal["auto"] | int | None
    circular: Names
    support_fraction: float | None
    search: SearchName | None
    seed: int


class ScoreKeywords(CutoffKeywords, total=False):
    """Lists the keywords of `Model.score`."""

    explain: bool
    cells: bool
    top: int | None
    id: str | None
    keep: Names
    rows: Rows
    lines: bool
    chart: Chart | None
    axes: Names
    row: int | None
    source: str | None


class DetectKeywords(FitKeywords, ScoreKeywords, total=False):
    """Lists the keywords of `mahal.detect`, which both fits and scores."""

    lof: int | None  # The number of neighbours for the local outlier factor.


class UpdateKeywords(TableKeywords, total=False):
    """Lists the keywords of `Model.update`."""

    half_life: float | None


class DriftKeywords(TableKeywords, total=False):
    """Lists the keywords of `Model.drift`."""

    alpha: float | None


class EvaluateKeywords(CutoffKeywords, total=False):
    """Lists the keywords of `Model.evaluate`."""

    label: str


class MetricKeywords(TableKeywords, total=False):
    """Lists the keywords of `mahal.distances`."""

    metric: Metric
    to: Any
    to_rows: Sequence[int]
    covariance: Any
    features: Names
    exclude: Names
