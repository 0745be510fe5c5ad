"""Draw a timeline: for each machine, lanes above one time axis."""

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
from mahal.report.canvas import (
    BACKING,
    CUTOFF,
    EDGE,
    LETTER,
    LINE,
    heading,
    longest_y_tick,
    new_figure,
    shade_tails,
    wrapped,
)
from mahal.report.palette import BLUE, EPISODE, EXPECTED, GREY, PAPER, STUCK, VERMILION
from mahal.report.plots import Band, Lane, TimelinePlot, Track
from mahal.report.scales import Scale
from mahal.text import number

# All lengths are in points.
WIDE = 760  # The figure's width on a wide screen.
RIGHT_MARGIN = 24
HEADING_HEIGHT = 46  # It holds the title and the legend.
MACHINE_NAME_HEIGHT = 16
LANE_NAME_HEIGHT = 17
DISTANCE_LANE_HEIGHT = 96
SENSOR_LANE_HEIGHT = 58
TIME_AXIS_HEIGHT = 40
# The style of an episode's band, by whether its sensor is frozen or silent.
BANDS: dict[bool, dict[str, Any]] = {
    False: {"facecolor": EPISODE, "edgecolor": EPISODE, "label": "episode"},
    True: {"facecolor": STUCK, "edgecolor": STUCK, "hatch": "//", "hatchcolor": PAPER, "label": "stuck or silent"},
}
EXPECTED_BAND: dict[str, Any] = {"color": EXPECTED, "alpha": 0.25, "lw": 0.7, "label": "expected"}
DAY = 86_400
# Up to this many episodes of a machine show their rank.
MOST_NUMBERED = 10
# The shortest time axis, in seconds. matplotlib's dates are too coarse for ticks under a millisecond apart.
SHORTEST = 0.02


def timeline_figure(plot: TimelinePlot, width: float) -> Figure:
    """Draw the machines one below the other, on a figure that is as high as they need."""
    remark_height = LINE * len(wrapped(plot.remark, width - 2 * EDGE))
    height = HEADING_HEIGHT + remark_height + sum(map(_track_height, plot.tracks))
    figure = new_figure(width, height, dpi=132)
    top = heading(figure, plot.title, plot.remark)
    kinds = sorted({span.has_stopped for track in plot.tracks for span in track.spans})
    keys = [Line2D([], [], label="cutoff", **CUTOFF), Patch(**EXPECTED_BAND), *(Patch(**BANDS[kind]) for kind in kinds)]
    corner = EDGE / width, top / height
    figure.legend(handles=keys, loc="upper left", bbox_to_anchor=corner, ncols=4, columnspacing=0.6, handlelength=1.2)
    top -= LINE
    for track in plot.tracks:
        if track.name:
            top -= MACHINE_NAME_HEIGHT
            figure.text(EDGE / width, (top + 2) / height, track.name, size=10.5, weight="bold")
        lanes = []
        for lane, lane_height in zip(track.lanes, _lane_heights(track), strict=True):
            top -= LANE_NAME_HEIGHT + lane_height
            axes = figure.add_axes((0, top / height, 1, lane_height / height))
            lanes.append(axes)
            _draw_lane(axes, plot, lane, lane_height)
            _set_time_axis(axes, plot, track, width, is_labelled=len(lanes) == len(track.lanes))
            _draw_bands(axes, plot, track)
        _draw_ranks(lanes[0], plot, track, width)
        top -= TIME_AXIS_HEIGHT
    _align_lanes(figure, width)
    return figure


def _lane_heights(track: Track) -> list[int]:
    return [DISTANCE_LANE_HEIGHT] + [SENSOR_LANE_HEIGHT] * (len(track.lanes) - 1)


def _track_height(track: Track) -> int:
    name_height = MACHINE_NAME_HEIGHT if track.name else 0
    return name_height + sum(LANE_NAME_HEIGHT + each for each in _lane_heights(track)) + TIME_AXIS_HEIGHT


def _placed(plot: TimelinePlot, times: Floats | tuple[float, ...]) -> Floats:
    """Convert times to positions on the axis. Seconds become matplotlib's days, and plain numbers stay."""
    places = np.asarray(times, float)
    return places / DAY + _day_number(datetime(1970, 1, 1)) if plot.clock else places


def _day_number(moment: datetime) -> float:
    return float(dates.date2num(moment))  # type: ignore[no-untyped-call]


def _draw_lane(axes: Axes, plot: TimelinePlot, lane: Lane, height: float) -> None:
    """Draw a lane's scale, name and line, and any cutoff or expected band."""
    band = lane.band
    scale = Scale(lane.y._replace(values=np.append(lane.y.values, _in_view(band))))
    x = _placed(plot, lane.x)
    y = lane.y.values
    ticks = scale.ticks(height, lambda label: 12)
    axes.set_yscale(scale.for_matplotlib())
    axes.set_ylim(*scale.limits)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.grid()
    name = f"{lane.y.label} (log in grey)" if scale.tails else lane.y.label
    axes.annotate(name, (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points")
    shade_tails(axes.axhspan, scale)
    if band:
        low, high = np.clip([band.low, band.high], *scale.limits)
        axes.fill_between(_placed(plot, band.x), low, high, zorder=0.4, **EXPECTED_BAND)
    # Gaps cut the line into pieces. A piece that takes no step in time has no length, so it gets a dot.
    pieces = np.isnan(x).cumsum()
    is_step = np.abs(np.diff(x, prepend=np.nan)) > 0
    is_alone = np.bincount(pieces, is_step)[pieces] == 0
    colour = BLUE if lane.cutoff is None else GREY
    axes.add_line(Line2D(x, y, lw=0.7, color=colour))
    axes.add_line(Line2D(x[is_alone], y[is_alone], ls="", marker="o", ms=2.2, mew=0, color=colour))
    if lane.cutoff is not None:
        axes.axhline(lane.cutoff, **CUTOFF)


def _in_view(band: Band | None) -> Floats:
    """Return the readings of a band that its lane must show: its middle, and its usual edges but not the widest."""
    if band is None or np.isnan(band.low).all():
        return np.empty(0)
    return np.append((band.low + band.high) / 2, np.nanmedian([band.low, band.high], axis=1))


def _set_time_axis(axes: Axes, plot: TimelinePlot, track: Track, width: float, is_labelled: bool) -> None:
    """Set the limits and ticks of a lane's time axis, as dates, times of day or plain numbers."""
    first, last = track.limits
    least_margin = SHORTEST / 2 if plot.clock else 1e-12 * abs(first)
    margin = max((last - first) / 100 or 1, least_margin)
    limits = _placed(plot, (first - margin, last + margin))
    is_narrow = width < WIDE
    if plot.clock:
        axes.set_xlim(*limits.clip(_day_number(datetime(1, 1, 1)), _day_number(datetime(9999, 12, 31, 23, 59, 59))))
        fewest_ticks, most_ticks = (2, 6) if is_narrow else (3, 10)
        locator = dates.AutoDateLocator(minticks=fewest_ticks, maxticks=most_ticks)  # type: ignore[no-untyped-call]
        formatter = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        if plot.clock == "day":  # Such times lie on made-up dates.
            formatter.formats = formatter.zero_formats = ["%H:%M"] * 5 + ["%S.%f"]
            formatter.offset_formats = [""] * 5 + ["%H:%M"]
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    else:
        axes.set_xlim(*limits)
        is_whole = first.is_integer() and last.is_integer()
        spaced = MaxNLocator(3 if is_narrow else 6, steps=[1, 2, 5, 10], integer=is_whole)
        labels = FuncFormatter(lambda value, _: number(value, (limits[1] - limits[0]) / 20))
        axes.xaxis.set(major_locator=spaced, major_formatter=labels)
    axes.tick_params(labelbottom=is_labelled)
    if is_labelled:
        axes.set_xlabel(plot.label, loc="left")


def _draw_bands(axes: Axes, plot: TimelinePlot, track: Track) -> None:
    """Draw a band behind each episode, with an edge that keeps the shortest in sight."""
    for has_stopped, style in BANDS.items():
        ends = [_placed(plot, (span.start, span.end)) for span in track.spans if span.has_stopped == has_stopped]
        bars = [(start, end - start) for start, end in ends]
        axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), lw=2.5, zorder=0.2, **style)


def _draw_ranks(axes: Axes, plot: TimelinePlot, track: Track, width: float) -> None:
    """Write each episode's rank at the top of its band, unless that of a worse one is in the way."""
    low, high = axes.get_xlim()
    least_apart = (high - low) * 22 / width
    taken: list[float] = []
    for span in track.spans[:MOST_NUMBERED]:
        middle = float(_placed(plot, (span.start, span.end)).mean())
        if all(abs(middle - other) > least_apart for other in taken):
            taken.append(middle)
            style: dict[str, Any] = {"va": "top", "color": VERMILION, "weight": "bold", "bbox": BACKING}
            axes.annotate(str(span.rank), (middle, 1), (3, -2), axes.get_xaxis_transform(), "offset points", **style)


def _align_lanes(figure: Figure, width: float) -> None:
    """Make all lanes begin where the longest tick label ends."""
    left = EDGE + 6 + LETTER * longest_y_tick(figure)
    for axes in figure.axes:
        box = axes.get_position()
        axes.set_position((left / width, box.y0, (width - RIGHT_MARGIN - left) / width, box.height))
