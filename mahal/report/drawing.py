"""Plot → SVG or PNG. Flagged rows differ in shape as well as in colour."""

from functools import cache
from typing import Any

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
    Form,
    encode,
    heading,
    new_figure,
    themed,
    wrapped,
)
from mahal.report.palette import BLUE, INK, MUTED, PALE_BLUE, PALE_VERMILION, SHADE, VERMILION
from mahal.report.plots import Bars, Plot, Profile, Scatter, Timeline
from mahal.report.profile_drawing import profile_figure
from mahal.report.scales import HUGE, Scale, thinned
from mahal.report.timeline_drawing import WIDE, timeline_figure
from mahal.text import number, width

STYLES: dict[str, dict[str, Any]] = {
    "normal": {"ls": "", "marker": "o", "ms": 3.6, "mew": 0, "color": BLUE, "alpha": 0.6, "clip_on": False},
    "flagged": {"ls": "", "marker": "^", "ms": 6, "mew": 0, "color": VERMILION, "clip_on": False},
    "centre": {"ls": "", "marker": "+", "ms": 9, "mew": 1.6, "color": INK},
    "contour": {"lw": 0.7, "color": MUTED},
    "guide": {"lw": 0.9, "color": MUTED},
    "cutoff": CUTOFF,
}
CROWDED: dict[str, dict[str, Any]] = {
    "normal": {"ms": 4.6, "color": PALE_BLUE, "alpha": 1},
    "flagged": {"ms": 5, "color": PALE_VERMILION},
}
# The squares that dense points are thinned to.
CELL = 3.0
# The room below the axes for ticks and a margin, to which the lines of the label are added.
BOTTOM = 26
LEGEND_COLUMNS = 3


def render(plot: Plot, form: Form, timeline_width: float = WIDE) -> bytes:
    with themed():
        if isinstance(plot, Timeline):
            figure = timeline_figure(plot, timeline_width)
        elif isinstance(plot, Profile):
            figure = profile_figure(plot)
        elif isinstance(plot, Bars):
            figure = new_figure(up=_bars_height(plot))
            _bars(figure.add_subplot(), plot, heading(figure, plot.title, plot.remark))
        else:
            figure = _emptied(_scatter_figure())
            _scatter(figure.axes[0], plot, heading(figure, plot.title, plot.remark))
        return encode(figure, form, f"{plot.title}. {plot.remark}")


@cache
def _scatter_figure() -> Figure:
    """Reused, as new axes and ticks are slow to make. So `_scatter` must set the same properties for every plot."""
    figure = new_figure()
    figure.add_subplot().grid()
    return figure


def _emptied(figure: Figure) -> Figure:
    (axes,) = figure.axes
    for artist in (*figure.texts, *figure.legends, *axes.lines, *axes.patches, *axes.texts):
        artist.remove()
    return figure


def _place(axes: Axes, left: float, bottom: float, right: float, top: float, height: float = HEIGHT) -> None:
    """matplotlib's layout engines would draw everything twice."""
    axes.set_position(Bbox.from_extents(left / WIDTH, bottom / height, right / WIDTH, top / height))


def _say_empty(axes: Axes) -> None:
    axes.text(0.5, 0.55, "No rows to show", size=11, color=MUTED, ha="center", transform=axes.transAxes)


def _scatter(axes: Axes, plot: Scatter, top: float) -> None:
    across, up = Scale(plot.x), Scale(plot.y)
    n_keys = 2 + len({curve.name for curve in plot.curves})
    _frame(axes, plot, across, up, top - 6 - 14 * np.ceil(n_keys / LEGEND_COLUMNS))
    x, y = plot.x.values.clip(-HUGE, HUGE), plot.y.values.clip(-HUGE, HUGE)
    if not (legend := _points(axes, plot, x, y)):
        _say_empty(axes)
    tags = [(x[row], y[row], tag, 0) for row, tag in plot.tags.items() if not np.isnan(x[row] + y[row])]
    for curve in plot.curves:
        xs, ys = curve.x.clip(*across.limits), curve.y.clip(*up.limits)
        # A guide is straight only in the linear part.
        is_shown = (xs <= across.high) & (ys <= up.high) if curve.stroke == "guide" else slice(None)
        legend[curve.name] = axes.add_line(Line2D(xs[is_shown], ys[is_shown], **STYLES[curve.stroke]))
        if curve.tag:
            tags.append((xs[ys.argmax()], ys.max(), curve.tag, 7))
    _tags(axes, tags)
    corner = EDGE / WIDTH, top / HEIGHT
    axes.figure.legend(legend.values(), legend, loc="upper left", bbox_to_anchor=corner, ncols=LEGEND_COLUMNS)


def _frame(axes: Axes, plot: Scatter, across: Scale, up: Scale, top: float) -> None:
    """Scales, ticks, labels and shaded tails, with margins that fit the ticks."""
    x_label, y_label = _label(plot.x.label, across, WIDTH - 80), _label(plot.y.label, up, top - BOTTOM)
    bottom = BOTTOM + LINE * len(x_label)
    y_ticks = up.ticks(top - bottom, lambda label: 11)
    left = EDGE + 6 + LINE * len(y_label) + LETTER * max(map(len, y_ticks.values()), default=0)
    x_ticks = across.ticks(WIDTH - 2 * EDGE - left, lambda label: LETTER * len(label) + 8)
    overhang = LETTER * len(x_ticks[max(x_ticks)]) / 2 if x_ticks else 0
    right = WIDTH - max(2 * EDGE, overhang + 2)
    _place(axes, left, bottom, right, top)
    axes.xaxis.set_label_coords(0.5, -20 / (top - bottom))
    axes.yaxis.set_label_coords((EDGE - 2 + LINE * len(y_label) - left) / (right - left), 0.5)
    axes.set_xscale(across.for_matplotlib())
    axes.set_yscale(up.for_matplotlib())
    axes.set_xlim(*across.limits)
    axes.set_ylim(*up.limits)
    for axis, label, scale, ticks, shade in (
        (axes.xaxis, x_label, across, x_ticks, axes.axvspan),
        (axes.yaxis, y_label, up, y_ticks, axes.axhspan),
    ):
        axis.set_major_locator(FixedLocator(list(ticks)))
        axis.set_major_formatter(FixedFormatter(list(ticks.values())))
        axis.set_label_text("\n".join(label))
        for side in scale.tails:
            shade(scale.edge(side), scale.limits[int(side > 0)], color=SHADE, lw=0, zorder=0)


def _label(text: str, scale: Scale, length: float) -> list[str]:
    return wrapped(f"{text} (log in the shade)" if scale.tails else text, length)


def _on_page(axes: Axes, x: ArrayLike, y: ArrayLike) -> Floats:
    """Data → points from the figure's lower left corner, shape (2, n)."""
    return np.asarray(axes.transData.transform(np.column_stack([x, y])).T * (72 / axes.figure.dpi))


def _points(axes: Axes, plot: Scatter, x: Floats, y: Floats) -> dict[str, Line2D]:
    """Returns their entries in the legend. Only the farthest flagged rows go on top, as a crowd would hide all else."""
    legend, is_drawn = {}, ~np.isnan(x + y)
    for kind, chosen in ("flagged", plot.is_flagged & is_drawn), ("normal", ~plot.is_flagged & is_drawn):
        if count := np.count_nonzero(chosen):
            farthest = plot.farthest[chosen[plot.farthest]]
            chosen[farthest] = False
            xs, ys = x[chosen], y[chosen]
            kept = thinned(_on_page(axes, xs, ys), CELL)
            style = STYLES[kind] | (CROWDED[kind] if len(kept) < len(xs) else {})
            axes.add_line(Line2D(xs[kept], ys[kept], zorder=1.5, **style))
            legend[f"{count:,} {kind}"] = axes.add_line(Line2D(x[farthest], y[farthest], zorder=1.8, **STYLES[kind]))
    return legend


def _tags(axes: Axes, tags: list[tuple[float, float, str, int]]) -> None:
    """Each (x, y, text, lift) beside its point, unless an earlier one is in the way."""
    taken: list[Bbox] = []
    for x, y, tag, lift in tags:
        across, up = _on_page(axes, [x], [y])[:, 0]
        length = 6 + LETTER * width(tag)
        side = 1 if across + length < WIDTH - 2 else -1
        box = Bbox.from_extents(across - 3 * side, up + lift, across + length * side, up + lift + 9)
        if not any(map(box.overlaps, taken)):
            taken.append(box)
            beside = offset_copy(axes.transData, axes.get_figure(root=True), 6 * side, lift - 3, units="points")
            axes.text(x, y, tag, ha="left" if side > 0 else "right", bbox=BACKING, transform=beside)


def _bars_height(plot: Bars) -> float:
    return min(100 + 32 * len(plot.bars), HEIGHT)


def _bars(axes: Axes, plot: Bars, top: float) -> None:
    if not plot.bars:
        axes.set_axis_off()
        _say_empty(axes)
        return
    left = min(EDGE + 6 + LETTER * max(len(bar.detail) for bar in plot.bars), WIDTH - 80)
    height = _bars_height(plot)
    _place(axes, left, BOTTOM, WIDTH - 58, top, height)
    lengths = np.clip([bar.length for bar in plot.bars], 0, HUGE)
    shares = lengths / (lengths.max() or 1)
    bars = axes.barh(np.arange(len(shares)) + 0.2, shares, 0.34, color=VERMILION if plot.is_flagged else BLUE)
    axes.bar_label(bars, [number(round(float(bar.length), 3)) for bar in plot.bars], padding=4)
    axes.set(xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.figure.text(EDGE / WIDTH, EDGE / height, plot.label, color=MUTED)
    margin = (EDGE - left) / (WIDTH - 58 - left)
    for place, bar in enumerate(plot.bars):
        axes.text(margin, place - 0.2, bar.name, va="center")
        axes.text(margin, place + 0.2, bar.detail, va="center", color=MUTED)
