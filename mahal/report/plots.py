"""Describe what each kind of chart shows, in the data's own units and without drawing it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from mahal.arrays import Floats, Indices, Mask

Stroke = Literal["cutoff", "guide", "contour", "centre"]
TimeKind = Literal["dates", "day"] | None


class Axis(NamedTuple):
    """The (n,) values along one axis, which are whole numbers if it `counts`.

    `usual` is the range that stays in view, on a linear scale, however far some values lie.
    """

    label: str
    values: Floats
    usual: tuple[float, float]
    counts: bool = False


class Curve(NamedTuple):
    """A line over a scatter plot. Its `name` goes in the legend, and its `tag` beside its highest point."""

    name: str
    stroke: Stroke
    x: Floats
    y: Floats
    tag: str = ""


class Scatter(NamedTuple):
    """A plot with a point for each row that has both values.

    The `farthest` rows are never thinned away, and `tags` name the first few of them.
    """

    title: str
    remark: str
    x: Axis
    y: Axis
    curves: Sequence[Curve]
    is_flagged: Mask
    farthest: Indices
    tags: Mapping[int, str]


class Bar(NamedTuple):
    """One bar, with its `name` above it and its `detail` beside it."""

    name: str
    detail: str
    length: float


class Bars(NamedTuple):
    """A bar chart. Its `label` says what the lengths measure."""

    title: str
    remark: str
    label: str
    bars: Sequence[Bar]
    is_flagged: bool


class Band(NamedTuple):
    """The (m,) lowest and highest readings that were expected at the times `x`. NaN breaks it."""

    x: Floats
    low: Floats
    high: Floats


class Lane(NamedTuple):
    """A line over time, which NaN breaks. The distance's lane has a `cutoff`, and a sensor's a `band`."""

    x: Floats
    y: Axis
    cutoff: float | None
    band: Band | None = None


class Span(NamedTuple):
    """The stretch of time that an episode takes. The worst has the `rank` 1."""

    start: float
    end: float
    has_stopped: bool
    rank: int


class Track(NamedTuple):
    """One machine's lanes and episodes, with its first and last time as `limits`."""

    name: str
    limits: tuple[float, float]
    lanes: Sequence[Lane]
    spans: Sequence[Span]


class TimelinePlot(NamedTuple):
    """A plot of each machine's distance and sensors over time.

    Times are seconds from 1970 if the `clock` is "dates", or from the first midnight if it is "day". With no clock,
    they are plain numbers.
    """

    title: str
    remark: str
    label: str
    clock: TimeKind
    tracks: Sequence[Track]


class BandedRow(NamedTuple):
    """The (p,) values of a row, and the band from `low` to `high` in which they usually lie. `band` is its name."""

    label: str
    values: Floats
    band: str
    low: Floats
    high: Floats


class Profile(NamedTuple):
    """A plot of one row across its columns.

    `numbers` are the columns' names as numbers, if those make an axis, as wavelengths do. `stretch` has the positions
    of the first and the last column to highlight.
    """

    title: str
    remark: str
    names: Sequence[str]
    numbers: Floats | None
    values: BandedRow
    residuals: BandedRow
    stretch: tuple[int, int] | None
    is_flagged: bool


Plot = Scatter | Bars | TimelinePlot | Profile
