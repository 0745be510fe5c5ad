"""What a chart shows, in the data's own units."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from mahal.arrays import Floats, Indices, Mask

Stroke = Literal["cutoff", "guide", "contour", "centre"]
Clock = Literal["dates", "day"] | None


class Axis(NamedTuple):
    """`usual` is the range that stays in view, on a linear scale, however far some values lie."""

    label: str
    values: Floats
    usual: tuple[float, float]
    counts: bool = False


class Curve(NamedTuple):
    """`name` goes in the legend, and `tag` beside the curve's highest point."""

    name: str
    stroke: Stroke
    x: Floats
    y: Floats
    tag: str = ""


class Scatter(NamedTuple):
    """A point for each row that has both values. `farthest` rows are never thinned, and `tags` name the first few."""

    title: str
    remark: str
    x: Axis
    y: Axis
    curves: Sequence[Curve]
    is_flagged: Mask
    farthest: Indices
    tags: Mapping[int, str]


class Bar(NamedTuple):
    name: str
    detail: str
    length: float


class Bars(NamedTuple):
    title: str
    remark: str
    label: str
    bars: Sequence[Bar]
    is_flagged: bool


class Lane(NamedTuple):
    """A line over time, which NaN breaks. That of the distance has a `cutoff`."""

    x: Floats
    y: Axis
    cutoff: float | None


class Span(NamedTuple):
    """An episode. The worst has the `rank` 1."""

    start: float
    end: float
    is_frozen: bool
    rank: int


class Track(NamedTuple):
    """One machine, with its first and last time as `limits`."""

    name: str
    limits: tuple[float, float]
    lanes: Sequence[Lane]
    spans: Sequence[Span]


class Timeline(NamedTuple):
    """With a `clock`, times are seconds from 1970 or from the first midnight. Otherwise they are plain numbers."""

    title: str
    remark: str
    label: str
    clock: Clock
    tracks: Sequence[Track]


class Banded(NamedTuple):
    """A value for each column, and the `band` from `low` to `high` in which it usually lies."""

    label: str
    values: Floats
    band: str
    low: Floats
    high: Floats


class Profile(NamedTuple):
    """One row across its columns. `numbers` are their names, if those make an axis. `stretch` has two positions."""

    title: str
    remark: str
    names: Sequence[str]
    numbers: Floats | None
    values: Banded
    residuals: Banded
    stretch: tuple[int, int] | None
    is_flagged: bool


Plot = Scatter | Bars | Timeline | Profile
