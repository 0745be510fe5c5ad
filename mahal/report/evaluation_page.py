"""Write an evaluation as one self-contained HTML page, with a chart of what each alpha catches and costs."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from mahal.report.canvas import CUTOFF, WIDTH, encode, heading, new_figure, place_axes, themed
from mahal.report.document import LISTED, TEMPLATES
from mahal.report.evaluation import Document, alpha_lines, headline, incident_lines, ranking
from mahal.report.palette import BLUE, GREY, VERMILION
from mahal.report.style import STYLE, STYLE_SOURCE

TITLE, REMARK = "What each alpha catches and costs", "The dashed line is the alpha in use."
# The label, colour and marker of each line, by its field.
LINES = {
    "recall": ("recall", BLUE, "o"),
    "precision": ("precision", GREY, "s"),
    "false_alarm_rate": ("false alarms", VERMILION, "^"),
}


def page(evaluation: Document) -> bytes:
    """Return the page of an evaluation's document."""
    with themed():
        chart = encode(_figure(evaluation), "svg", f"{TITLE}. {REMARK}").decode()
    text = TEMPLATES.get_template("evaluation.html").render(
        evaluation=evaluation,
        headline=headline(evaluation),
        ranking=ranking(evaluation),
        alphas=list(alpha_lines(evaluation)),
        incidents=list(incident_lines(evaluation, LISTED)),
        chart=chart,
        style=STYLE,
        style_source=STYLE_SOURCE,
    )
    return text.encode(errors="replace")


def _figure(evaluation: Document) -> Figure:
    figure = new_figure()
    axes = figure.add_subplot()
    place_axes(axes, 42, 58, WIDTH - 14, heading(figure, TITLE, REMARK))
    alphas = [each["alpha"] for each in evaluation["by_alpha"]]
    for field, (label, colour, marker) in LINES.items():
        shares = np.array([each[field] for each in evaluation["by_alpha"]], float)
        axes.plot(alphas, shares, marker=marker, markersize=3.5, color=colour, label=label)
    axes.axvline(evaluation["alpha"], **CUTOFF)
    axes.set(xscale="log", xlabel="alpha", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    figure.legend(loc="lower center", bbox_to_anchor=(0.5, 0.02), ncols=len(LINES))
    return figure
