"""Draw a scatter plot. Flagged rows differ in shape as well as in colour."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedFormatter, FixedLocator
from matplotlib.transforms import Bbox, offset_copy
from numpy.typing import ArrayLike

from mahal.arrays import Floats
from mahal.report.canvas import (
    BACKING,
    CUTOFF,
    EDGE,
    HEIGHT,
    LETTER,
    LINE,
    WIDTH,
    heading,
    new_figure,
    place_axes,
    say_empty,
    shade_tails,
    wrapped,
)
from mahal.report.palette import BLUE, INK, MUTED, PALE_BLUE, PALE_VERMILION, VERMILION
from mahal.report.plots import Scatter
from mahal.report.scales import HUGE, Scale, thinned
from mahal.text import width

STYLES: dict[str, dict[str, Any]] = {
    "normal": {"ls": "", "marker": "o", "ms": 3.6, "mew": 0, "color": BLUE, "alpha": 0.6, "clip_on": False},
    "flagged": {"ls": "", "marker": "^", "ms": 6, "mew": 0, "color": VERMILION, "clip_on": False},
    "centre": {"ls": "", "marker": "+", "ms": 9, "mew": 1.6, "color": INK},
    "contour": {"lw": 0.7, "color": MUTED},
    "guide": {"lw": 0.9, "color": MUTED},
    "cutoff": CUTOFF,
}
# These change the style of points that were thinned.
CROWDED: dict[str, dict[str, Any]] = {
    "normal": {"ms": 4.6, "color": PALE_BLUE, "alpha": 1},
    "flagged": {"ms": 5, "color": PALE_VERMILION},
}
# Dense points are thinned to one in each square with this side.
CELL = 3.0
# The room below the axes for ticks and a margin, to which the lines of the label are added.
BOTTOM = 26
LEGEND_COLUMNS = 3


class _Tag(NamedTuple):
    """A text beside the data's point (x, y), raised by `lift` points."""

    x: float
    y: float
    text: str
    lift: int = 0


def scatter_figure(plot: Scatter) -> Figure:
    """Draw the plot on a shared figure, which must be encoded before the next is drawn."""
    figure = _shared_figure()
    _clear(figure)
    (axes,) = figure.axes
    top = heading(figure, plot.title, plot.remark)
    x_scale, y_scale = Scale(plot.x), Scale(plot.y)
    n_legend_entries = 2 + len({curve.name for curve in plot.curves})
    legend_height = 6 + 14 * np.ceil(n_legend_entries / LEGEND_COLUMNS)
    _draw_frame(axes, plot, x_scale, y_scale, top - legend_height)

    x = plot.x.values.clip(-HUGE, HUGE)
    y = plot.y.values.clip(-HUGE, HUGE)
    legend = _draw_points(axes, plot, x, y)
    if not legend:
        say_empty(axes)
    tags = [_Tag(x[row], y[row], text) for row, text in plot.tags.items() if not np.isnan(x[row] + y[row])]
    curve_tags = []
    for curve in plot.curves:
        xs = curve.x.clip(*x_scale.limits)
        ys = curve.y.clip(*y_scale.limits)
        # A guide is straight only in the linear part.
        is_shown = (xs <= x_scale.high) & (ys <= y_scale.high) if curve.stroke == "guide" else slice(None)
        legend[curve.name] = axes.add_line(Line2D(xs[is_shown], ys[is_shown], **STYLES[curve.stroke]))
        if curve.tag:
            top_point = np.nanargmax(ys)
            curve_tags.append(_Tag(xs[top_point], ys[top_point], curve.tag, lift=7))
    _draw_tags(axes, curve_tags + tags)
    corner = EDGE / WIDTH, top / HEIGHT
    figure.legend(legend.values(), legend, loc="upper left", bbox_to_anchor=corner, ncols=LEGEND_COLUMNS)
    return figure


@cache
def _shared_figure() -> Figure:
    """Return the same figure each time, as axes and ticks are slow to make. Every plot must set the same properties."""
    figure = new_figure()
    figure.add_subplot().grid()
    return figure


def _clear(figure: Figure) -> None:
    """Remove what the last plot drew, and keep the axes."""
    (axes,) = figure.axes
    for artist in (*figure.texts, *figure.legends, *axes.lines, *axes.patches, *axes.texts):
        artist.remove()


def _draw_frame(axes: Axes, plot: Scatter, x_scale: Scale, y_scale: Scale, top: float) -> None:
    """Set the scales, ticks, labels and shaded tails, with margins that fit the ticks."""
    x_label = _label_lines(plot.x.label, x_scale, WIDTH - 80)
    y_label = _label_lines(plot.y.label, y_scale, top - BOTTOM)
    bottom = BOTTOM + LINE * len(x_label)
    y_ticks = y_scale.ticks(top - bottom, lambda label: 11)
    left = EDGE + 6 + LINE * len(y_label) + LETTER * max(map(len, y_ticks.values()), default=0)
    x_ticks = x_scale.ticks(WIDTH - 2 * EDGE - left, lambda label: LETTER * len(label) + 8)
    last_tick_overhang = LETTER * len(x_ticks[max(x_ticks)]) / 2 if x_ticks else 0
    right = WIDTH - max(2 * EDGE, last_tick_overhang + 2)
    place_axes(axes, left, bottom, right, top)
    axes.xaxis.set_label_coords(0.5, -20 / (top - bottom))
    axes.yaxis.set_label_coords((EDGE - 2 + LINE * len(y_label) - left) / (right - left), 0.5)
    axes.set_xscale(x_scale.for_matplotlib())
    axes.set_yscale(y_scale.for_matplotlib())
    axes.set_xlim(*x_scale.limits)
    axes.set_ylim(*y_scale.limits)
    for axis, label, ticks in (axes.xaxis, x_label, x_ticks), (axes.yaxis, y_label, y_ticks):
        axis.set_major_locator(FixedLocator(list(ticks)))
        axis.set_major_formatter(FixedFormatter(list(ticks.values())))
        axis.set_label_text("\n".join(label))
    shade_tails(axes.axvspan, x_scale)
    shade_tails(axes.axhspan, y_scale)


def _label_lines(text: str, scale: Scale, length: float) -> list[str]:
    return wrapped(f"{text} (log in the shade)" if scale.tails else text, length)


def _on_page(axes: Axes, x: ArrayLike, y: ArrayLike) -> Floats:
    """Convert n pairs of values to (2, n) positions, in points from the figure's lower left corner."""
    pixels = axes.transData.transform(np.column_stack([x, y])).T
    return np.asarray(pixels * (72 / axes.figure.dpi))


def _draw_points(axes: Axes, plot: Scatter, x: Floats, y: Floats) -> dict[str, Line2D]:
    """Draw the flagged and the normal rows, and return their entries in the legend.

    Only the farthest rows go on top, as a crowd of flagged ones would hide all else.
    """
    legend = {}
    is_drawn = ~np.isnan(x + y)
    for kind, chosen in ("flagged", plot.is_flagged & is_drawn), ("normal", ~plot.is_flagged & is_drawn):
        count = np.count_nonzero(chosen)
        if not count:
            continue
        farthest = plot.farthest[chosen[plot.farthest]]
        chosen[farthest] = False
        xs, ys = x[chosen], y[chosen]
        kept = thinned(_on_page(axes, xs, ys), CELL)
        style = STYLES[kind] | (CROWDED[kind] if len(kept) < len(xs) else {})
        axes.add_line(Line2D(xs[kept], ys[kept], zorder=1.5, **style))
        legend[f"{count:,} {kind}"] = axes.add_line(Line2D(x[farthest], y[farthest], zorder=1.8, **STYLES[kind]))
    return legend


def _draw_tags(axes: Axes, tags: list[_Tag]) -> None:
    """Write each tag beside its point, unless an earlier one is in the way."""
    taken: list[Bbox] = []
    for x, y, text, lift in tags:
        page_x, page_y = _on_page(axes, [x], [y])[:, 0]
        length = 6 + LETTER * width(text)
        side = 1 if page_x + length < WIDTH - 2 else -1  # It goes on the right if it fits there.
        box = Bbox.from_extents(page_x - 3 * side, page_y + lift, page_x + length * side, page_y + lift + 9)
        if not any(map(box.overlaps, taken)):
            taken.append(box)
            beside = offset_copy(axes.transData, axes.get_figure(root=True), 6 * side, lift - 3, units="points")
            axes.text(x, y, text, ha="left" if side > 0 else "right", bbox=BACKING, transform=beside)
