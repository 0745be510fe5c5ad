"""Timeline → a figure: for each machine, lanes above one time axis."""

from datetime import datetime
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mahal.arrays import Floats
from mahal.report.canvas import BACKING, CUTOFF, EDGE, LETTER, LINE, heading, new_figure, wrapped
from mahal.report.palette import BLUE, EPISODE, GREY, PAPER, SHADE, STUCK, VERMILION
from mahal.report.plots import Lane, Timeline, Track
from mahal.report.scales import Scale
from mahal.text import number

WIDE, RIGHT = 760, 24
# Heights: title and legend, a machine's name, a lane of distances and of a sensor, the name above it, the time axis.
HEAD, NAME, TALL, SHORT, ABOVE, BELOW = 46, 16, 96, 58, 17, 40
BANDS: dict[bool, dict[str, Any]] = {
    False: {"facecolor": EPISODE, "edgecolor": EPISODE, "label": "episode"},
    True: {"facecolor": STUCK, "edgecolor": STUCK, "hatch": "//", "hatchcolor": PAPER, "label": "stuck"},
}
DAY, MOST_NUMBERED = 86_400, 10
# In seconds. matplotlib's dates are too coarse for ticks that are less than a millisecond apart.
SHORTEST = 0.02


def timeline_figure(plot: Timeline, across: float) -> Figure:
    sizes = [[TALL, *[SHORT] * (len(track.lanes) - 1)] for track in plot.tracks]
    height = (
        HEAD
        + LINE * len(wrapped(plot.remark, across - 2 * EDGE))
        + sum(
            NAME * bool(track.name) + sum(own) + ABOVE * len(own) + BELOW
            for track, own in zip(plot.tracks, sizes, strict=True)
        )
    )
    figure = new_figure(across, height, dpi=132)
    top = heading(figure, plot.title, plot.remark)
    kinds = sorted({span.is_frozen for track in plot.tracks for span in track.spans})
    keys = [Line2D([], [], label="cutoff", **CUTOFF), *(Patch(**BANDS[kind]) for kind in kinds)]
    figure.legend(handles=keys, loc="upper left", bbox_to_anchor=(EDGE / across, top / height), ncols=3)
    top -= LINE
    for track, own in zip(plot.tracks, sizes, strict=True):
        if track.name:
            top -= NAME
            figure.text(EDGE / across, (top + 2) / height, track.name, size=10.5, weight="bold")
        lanes = []
        for lane, size in zip(track.lanes, own, strict=True):
            top -= ABOVE + size
            lanes.append(axes := figure.add_axes((0, top / height, 1, size / height)))
            _lane(axes, plot, lane, size)
            _time_axis(axes, plot, track, across, is_labelled=len(lanes) == len(own))
            _bands(axes, plot, track)
        _ranks(lanes[0], plot, track, across)
        top -= BELOW
    _fit_margin(figure, across)
    return figure


def _placed(plot: Timeline, times: Floats | tuple[float, ...]) -> Floats:
    """Seconds become matplotlib's days."""
    places = np.asarray(times, float)
    return places / DAY + _day_number(datetime(1970, 1, 1)) if plot.clock else places


def _day_number(moment: datetime) -> float:
    return float(dates.date2num(moment))  # type: ignore[no-untyped-call]


def _lane(axes: Axes, plot: Timeline, lane: Lane, size: float) -> None:
    scale, x, y = Scale(lane.y), _placed(plot, lane.x), lane.y.values
    ticks = scale.ticks(size, lambda label: 12)
    axes.set_yscale(scale.for_matplotlib())
    axes.set_ylim(*scale.limits)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.grid()
    name = f"{lane.y.label} (log in grey)" if scale.tails else lane.y.label
    axes.annotate(name, (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points")
    for side in scale.tails:
        axes.axhspan(scale.edge(side), scale.limits[int(side > 0)], color=SHADE, lw=0, zorder=0)
    # A line through one reading has no length, so that gets a dot.
    runs = np.isnan(x).cumsum()
    is_alone = np.bincount(runs, np.abs(np.diff(x, prepend=np.nan)) > 0)[runs] == 0
    colour = BLUE if lane.cutoff is None else GREY
    axes.add_line(Line2D(x, y, lw=0.7, color=colour))
    axes.add_line(Line2D(x[is_alone], y[is_alone], ls="", marker="o", ms=2.2, mew=0, color=colour))
    if lane.cutoff is not None:
        axes.axhline(lane.cutoff, **CUTOFF)


def _time_axis(axes: Axes, plot: Timeline, track: Track, across: float, is_labelled: bool) -> None:
    first, last = track.limits
    margin = max((last - first) / 100 or 1, SHORTEST / 2 if plot.clock else 1e-12 * abs(first))
    limits = _placed(plot, (first - margin, last + margin))
    if plot.clock:
        axes.set_xlim(*limits.clip(_day_number(datetime(1, 1, 1)), _day_number(datetime(9999, 12, 31, 23, 59, 59))))
        locator = dates.AutoDateLocator(minticks=2 if across < WIDE else 3, maxticks=6 if across < WIDE else 10)  # type: ignore[no-untyped-call]
        formatter = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        if plot.clock == "day":  # Such times lie on made-up dates.
            formatter.formats = formatter.zero_formats = ["%H:%M"] * 5 + ["%S.%f"]
            formatter.offset_formats = [""] * 5 + ["%H:%M"]
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    else:
        axes.set_xlim(*limits)
        spaced = MaxNLocator(
            3 if across < WIDE else 6, steps=[1, 2, 5, 10], integer=first.is_integer() and last.is_integer()
        )
        labels = FuncFormatter(lambda value, _: number(value, (limits[1] - limits[0]) / 20))
        axes.xaxis.set(major_locator=spaced, major_formatter=labels)
    axes.tick_params(labelbottom=is_labelled)
    if is_labelled:
        axes.set_xlabel(plot.label, loc="left")


def _bands(axes: Axes, plot: Timeline, track: Track) -> None:
    """Their edges keep the shortest in sight."""
    for is_frozen, style in BANDS.items():
        ends = [_placed(plot, (span.start, span.end)) for span in track.spans if span.is_frozen == is_frozen]
        bars = [(start, end - start) for start, end in ends]
        axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), lw=2.5, zorder=0.2, **style)


def _ranks(axes: Axes, plot: Timeline, track: Track, across: float) -> None:
    """At the top of each band, unless that of a worse one is in the way."""
    low, high = axes.get_xlim()
    taken: list[float] = []
    for span in track.spans[:MOST_NUMBERED]:
        middle = float(_placed(plot, (span.start, span.end)).mean())
        if all(abs(middle - other) > (high - low) * 22 / across for other in taken):
            taken.append(middle)
            style: dict[str, Any] = {"va": "top", "color": VERMILION, "weight": "bold", "bbox": BACKING}
            axes.annotate(str(span.rank), (middle, 1), (3, -2), axes.get_xaxis_transform(), "offset points", **style)


def _fit_margin(figure: Figure, across: float) -> None:
    """All lanes begin where the longest tick label ends."""
    longest = max((len(label.get_text()) for axes in figure.axes for label in axes.get_yticklabels()), default=0)
    left = EDGE + 6 + LETTER * longest
    for axes in figure.axes:
        box = axes.get_position()
        axes.set_position((left / across, box.y0, (across - RIGHT - left) / across, box.height))
