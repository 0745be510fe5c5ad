"""Draw a profile: one row over the band of normal ones, and its residual beneath."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mahal.arrays import Floats
from mahal.report.canvas import (
    EDGE,
    HEIGHT,
    LETTER,
    WIDTH,
    heading,
    longest_y_tick,
    new_figure,
    place_axes,
    shade_tails,
)
from mahal.report.names import abridged
from mahal.report.palette import BAND, BLUE, STRETCH, VERMILION
from mahal.report.plots import Axis, BandedRow, Profile
from mahal.report.scales import HUGE, Scale

# The columns are drawn in at most this many steps, about one for each point of the axes' width.
MOST_STEPS = 400
# In points: the room for the ticks below, between the panels, and for the legend.
BOTTOM, GAP, LEGEND = 24, 12, 18


def profile_figure(plot: Profile) -> Figure:
    """Draw the values in an upper panel, and the residuals in a lower one."""
    figure = new_figure()
    top = heading(figure, plot.title, plot.remark)
    x = np.arange(len(plot.names), dtype=float) if plot.numbers is None else plot.numbers
    middle = BOTTOM + 0.42 * (top - LEGEND - BOTTOM)
    upper, lower = figure.subplots(2)
    panels = (upper, plot.values, middle + GAP, top - LEGEND), (lower, plot.residuals, BOTTOM, middle)
    for axes, panel, bottom, ceiling in panels:
        # A residual's shape matters more than its band's.
        _draw_panel(axes, x, panel, plot.is_flagged, ceiling - bottom, keeps_row_linear=axes is lower)
        if plot.stretch:
            axes.axvspan(x[plot.stretch[0]], x[plot.stretch[1]], color=STRETCH, lw=1, zorder=0.2, label="stretch")
    left = 28 + LETTER * longest_y_tick(figure)
    right = WIDTH - 3 * EDGE
    ticks = _column_ticks(plot, right - left)
    for axes, _, bottom, ceiling in panels:
        place_axes(axes, left, bottom, right, ceiling)
        axes.yaxis.set_label_coords((EDGE + 8 - left) / (right - left), 0.5)
        axes.set_xticks(list(ticks), list(ticks.values()) if axes is lower else [])
        axes.set_xlim(x[0], x[-1])
    corner = EDGE / WIDTH, top / HEIGHT
    handles, labels = upper.get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper left", bbox_to_anchor=corner, ncols=3, handlelength=1.2)
    return figure


def _draw_panel(
    axes: Axes, x: Floats, panel: BandedRow, is_flagged: bool, height: float, keeps_row_linear: bool
) -> None:
    """Draw a row and its band at the (p,) positions `x`."""
    row, low, high = np.clip([panel.values, panel.low, panel.high], -HUGE, HUGE)
    linear = np.r_[low, high, row if keeps_row_linear else []]
    usual = float(np.fmin.reduce(linear)), float(np.fmax.reduce(linear))
    scale = Scale(Axis(panel.label, row, usual))
    axes.set_yscale(scale.for_matplotlib())
    axes.set_ylim(*scale.limits)
    # Each step along the axis keeps its lowest and highest value, so no spike is lost.
    starts = np.unique(np.linspace(0, len(x) - 1, MOST_STEPS).round().astype(np.intp))
    line = np.c_[np.fmin.reduceat(row, starts), np.fmax.reduceat(row, starts)].ravel()
    colour, name = (VERMILION, "flagged row") if is_flagged else (BLUE, "row")
    axes.plot(x[starts].repeat(2), line, color=colour, lw=0.9, label=name)
    band = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    axes.fill_between(x[starts], *band, color=BAND, lw=0.6, alpha=0.4, zorder=3, label=panel.band)
    shade_tails(axes.axhspan, scale)
    ticks = scale.ticks(height, lambda label: 13)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylabel(f"{panel.label} (log)" if scale.tails else panel.label)
    axes.grid()


def _column_ticks(plot: Profile, length: float) -> dict[float, str]:
    """Return the positions and labels of round numbers, or else of four columns' names."""
    if plot.numbers is None:
        places = np.linspace(0, len(plot.names) - 1, 4).astype(int).tolist()
        names = abridged((plot.names[at] for at in places), 10)
        return {at: names[plot.names[at]] for at in places}
    scale = Scale(Axis("", plot.numbers, (plot.numbers.min(), plot.numbers.max())))
    return scale.ticks(length, lambda label: LETTER * len(label) + 6)
