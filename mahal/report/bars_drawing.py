"""Draw a horizontal bar chart, with each bar's name above it and its detail beside it."""

import numpy as np
from matplotlib.figure import Figure

from mahal.report.canvas import EDGE, HEIGHT, LETTER, WIDTH, heading, new_figure, place_axes, say_empty
from mahal.report.palette import BLUE, MUTED, VERMILION
from mahal.report.plots import Bars
from mahal.report.scales import HUGE
from mahal.text import number

# In points. The bars leave room for the label below them, and for their lengths on the right.
BOTTOM, RIGHT = 26, WIDTH - 58


def bars_figure(plot: Bars) -> Figure:
    """Draw the bars, with the longest across the whole axes."""
    height = min(100 + 32 * len(plot.bars), HEIGHT)
    figure = new_figure(height=height)
    axes = figure.add_subplot()
    top = heading(figure, plot.title, plot.remark)
    if not plot.bars:
        axes.set_axis_off()
        say_empty(axes)
        return figure
    longest_detail = max(len(bar.detail) for bar in plot.bars)
    left = min(EDGE + 6 + LETTER * longest_detail, WIDTH - 80)
    place_axes(axes, left, BOTTOM, RIGHT, top, height)

    lengths = np.clip([bar.length for bar in plot.bars], 0, HUGE)
    shares = lengths / (lengths.max() or 1)
    bars = axes.barh(np.arange(len(shares)) + 0.2, shares, height=0.34, color=VERMILION if plot.is_flagged else BLUE)
    axes.bar_label(bars, [number(round(float(bar.length), 3)) for bar in plot.bars], padding=4)
    axes.set(xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)

    figure.text(EDGE / WIDTH, EDGE / height, plot.label, color=MUTED)
    text_x = (EDGE - left) / (RIGHT - left)
    for place, bar in enumerate(plot.bars):
        axes.text(text_x, place - 0.2, bar.name, va="center")
        axes.text(text_x, place + 0.2, bar.detail, va="center", color=MUTED)
    return figure
