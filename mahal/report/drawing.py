"""Draw any kind of plot as SVG or PNG."""

from mahal.report.bars_drawing import bars_figure
from mahal.report.canvas import Form, encode, themed
from mahal.report.plots import Bars, Plot, Profile, TimelinePlot
from mahal.report.profile_drawing import profile_figure
from mahal.report.scatter_drawing import scatter_figure
from mahal.report.timeline_drawing import WIDE, timeline_figure


def render(plot: Plot, form: Form, timeline_width: float = WIDE) -> bytes:
    """Return the bytes of a plot's picture. Only a timeline has a choice of width, in points."""
    with themed():
        if isinstance(plot, TimelinePlot):
            figure = timeline_figure(plot, timeline_width)
        elif isinstance(plot, Profile):
            figure = profile_figure(plot)
        elif isinstance(plot, Bars):
            figure = bars_figure(plot)
        else:
            figure = scatter_figure(plot)
        return encode(figure, form, f"{plot.title}. {plot.remark}")
