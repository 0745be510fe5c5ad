"""Profile → a figure: the row over the band of normal ones, and its residual beneath."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from mahal.arrays import Floats
from mahal.report.canvas import EDGE, HEIGHT, LETTER, WIDTH, heading, new_figure
from mahal.report.names import abridged
from mahal.report.palette import BAND, BLUE, SHADE, STRETCH, VERMILION
from mahal.report.plots import Axis, Banded, Profile
from mahal.report.scales import HUGE, Scale

# About one for each point of the axes' width.
MOST_STEPS = 400
# In points: the room for the ticks below, and between the panels.
BOTTOM, GAP = 24, 12


def profile_figure(plot: Profile) -> Figure:
    figure = new_figure()
    top = heading(figure, plot.title, plot.remark)
    x = np.arange(len(plot.names), dtype=float) if plot.numbers is None else plot.numbers
    middle = BOTTOM + 0.42 * (top - 18 - BOTTOM)
    panels = (plot.values, middle + GAP, top - 18), (plot.residuals, BOTTOM, middle)
    upper, lower = figure.subplots(2)
    for axes, (panel, bottom, ceiling) in zip((upper, lower), panels, strict=True):
        _panel(axes, x, panel, plot.is_flagged, ceiling - bottom, may_squash=axes is lower)
        if plot.stretch:
            axes.axvspan(x[plot.stretch[0]], x[plot.stretch[1]], color=STRETCH, lw=1, zorder=0.2, label="stretch")
    left = 28 + LETTER * max(
        (len(tick.get_text()) for axes in figure.axes for tick in axes.get_yticklabels()), default=0
    )
    ticks = _ticks(plot, WIDTH - 3 * EDGE - left)
    for axes, (_, bottom, ceiling) in zip((upper, lower), panels, strict=True):
        axes.set_position(Bbox.from_extents(left / WIDTH, bottom / HEIGHT, 1 - 3 * EDGE / WIDTH, ceiling / HEIGHT))
        axes.yaxis.set_label_coords((EDGE + 8 - left) / (WIDTH - 3 * EDGE - left), 0.5)
        axes.set_xticks(list(ticks), list(ticks.values()) if axes is lower else [])
        axes.set_xlim(x[0], x[-1])
    corner = EDGE / WIDTH, top / HEIGHT
    figure.legend(
        *upper.get_legend_handles_labels(), loc="upper left", bbox_to_anchor=corner, ncols=3, handlelength=1.2
    )
    return figure


def _panel(axes: Axes, x: Floats, panel: Banded, is_flagged: bool, height: float, may_squash: bool) -> None:
    """Each step along the axis keeps its lowest and highest value, so no spike is lost."""
    own, low, high = np.clip([panel.values, panel.low, panel.high], -HUGE, HUGE)
    starts = np.unique(np.linspace(0, len(x) - 1, MOST_STEPS).round().astype(np.intp))
    linear = np.r_[low, high, own if may_squash else []]  # A residual's shape matters more than its band's.
    usual = float(np.fmin.reduce(linear)), float(np.fmax.reduce(linear))
    scale = Scale(Axis(panel.label, own, usual))
    axes.set_yscale(scale.for_matplotlib())
    axes.set_ylim(*scale.limits)
    line = np.c_[np.fmin.reduceat(own, starts), np.fmax.reduceat(own, starts)].ravel()
    colour, name = (VERMILION, "flagged row") if is_flagged else (BLUE, "row")
    axes.plot(x[starts].repeat(2), line, color=colour, lw=0.9, label=name)
    band = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    axes.fill_between(x[starts], *band, color=BAND, lw=0.6, alpha=0.4, zorder=3, label=panel.band)
    for side in scale.tails:
        axes.axhspan(scale.edge(side), scale.limits[int(side > 0)], color=SHADE, lw=0, zorder=0)
    ticks = scale.ticks(height, lambda label: 13)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylabel(f"{panel.label} (log)" if scale.tails else panel.label)
    axes.grid()


def _ticks(plot: Profile, length: float) -> dict[float, str]:
    if plot.numbers is None:
        places = np.linspace(0, len(plot.names) - 1, 4).astype(int).tolist()
        names = abridged((plot.names[at] for at in places), 10)
        return {at: names[plot.names[at]] for at in places}
    scale = Scale(Axis("", plot.numbers, (plot.numbers.min(), plot.numbers.max())))
    return scale.ticks(length, lambda label: LETTER * len(label) + 6)
