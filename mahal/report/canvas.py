"""Make matplotlib figures that look the same in any process, draw the parts that all plots share, and encode them."""

import io
import re
import textwrap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from mahal.report.palette import INK, MUTED, PAPER, RULE, SHADE
from mahal.report.scales import Scale
from mahal.text import width

Form = Literal["svg", "png"]
# A figure's size and that of its smallest text, in points, as are all lengths on a chart.
# Across a phone of 390 px, that text is then 11 px high.
WIDTH, HEIGHT, SMALL = 312, 330, 9
# The figure's margin, the average width of a small letter, and the height of a line.
EDGE, LETTER, LINE = 10, 5.6, 12
# The style of a cutoff's line, and of the box behind a text that lies over the data.
CUTOFF: dict[str, Any] = {"lw": 1.3, "ls": (0, (4, 2)), "color": INK}
BACKING = {"facecolor": PAPER, "alpha": 0.7, "lw": 0, "pad": 0.6}
# Naming the last of these, which ships with matplotlib and has a box for every script, stops missing-glyph warnings.
_FONTS = "DejaVu Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Last Resort High-Efficiency"
_INSTALLED = [name for name in _FONTS if name in fontManager.get_font_names()]
_THEME: dict[str, dict[str, Any]] = {
    "font": {"size": SMALL, "family": _FONTS[0]},
    "text": {"color": INK, "parse_math": False, "hinting": "no_hinting"},  # Hinting takes a tenth of the time.
    "svg": {"fonttype": "none"},
    "axes": {"edgecolor": MUTED, "labelcolor": INK, "labelsize": SMALL, "facecolor": "none", "axisbelow": True},
    "axes.spines": {"top": False, "right": False},
    "grid": {"color": RULE, "linewidth": 0.6},
    "xtick": {"bottom": False, "color": MUTED, "major.pad": 1},
    "ytick": {"left": False, "color": MUTED, "major.pad": 1},
    "legend": {"frameon": False, "borderpad": 0, "borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.4},
}
# Every setting is given, so that none comes from a matplotlibrc or a style. rc_context cannot restore the backend.
_SETTINGS: dict[Any, Any] = {name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"}
_SETTINGS |= {f"{group}.{name}": value for group, own in _THEME.items() for name, value in own.items()}
# matplotlib's settings and caches are shared, and it makes no promise about threads.
_LOCK = threading.Lock()
_STYLED_TAG = re.compile(r'(<[^<>]*?) style="([^"]*)"')
_FONT_FAMILY = re.compile(r"font-family: [^;]*;?")
_NUMBERED_GROUP = re.compile(r'<g id="[\w.]+_\d+">')


@contextmanager
def themed() -> Iterator[None]:
    """Apply the charts' settings, for one thread at a time. Make, draw on and encode a figure inside this."""
    with _LOCK:
        # Only the settings that differ are passed, as matplotlib validates each.
        changes = {name: value for name, value in _SETTINGS.items() if matplotlib.rcParams[name] != value}
        with matplotlib.rc_context(changes):
            yield


def new_figure(width: float = WIDTH, height: float = HEIGHT, dpi: float = 180) -> Figure:
    """Return an empty figure of this size in points."""
    figure = Figure((width / 72, height / 72), dpi)
    FigureCanvasAgg(figure)  # It keeps the sizes of texts between drawings.
    return figure


def heading(figure: Figure, title: str, remark: str) -> float:
    """Write the title and the remark at the top of a figure, and return the height that is left below them."""
    figure_width, figure_height = (figure.get_size_inches() * 72).round().tolist()
    left = EDGE / figure_width
    text_width = figure_width - 2 * EDGE
    top: float = figure_height - 6
    for line in wrapped(title, text_width / 1.35):  # Its letters are that much wider.
        top -= 14
        figure.text(left, top / figure_height, line, size=11, weight="bold")
    for line in wrapped(remark, text_width):
        top -= LINE
        figure.text(left, (top - 2) / figure_height, line, color=MUTED)
    return top - 10


def place_axes(axes: Axes, left: float, bottom: float, right: float, top: float, height: float = HEIGHT) -> None:
    """Set the axes' edges in points, on a figure of this height. matplotlib's layout engines would draw it twice."""
    axes.set_position(Bbox.from_extents(left / WIDTH, bottom / height, right / WIDTH, top / height))


def longest_y_tick(figure: Figure) -> int:
    """Count the characters of the longest tick label on any of the figure's vertical axes."""
    return max((len(label.get_text()) for axes in figure.axes for label in axes.get_yticklabels()), default=0)


def say_empty(axes: Axes) -> None:
    """Write in the axes that there are no rows."""
    axes.text(0.5, 0.55, "No rows to show", size=11, color=MUTED, ha="center", transform=axes.transAxes)


def shade_tails(draw_span: Callable[..., object], scale: Scale) -> None:
    """Shade a scale's logarithmic tails, with an axes' `axvspan` or `axhspan`."""
    for side in scale.tails:
        draw_span(scale.edge(side), scale.limits[int(side > 0)], color=SHADE, lw=0, zorder=0)


def wrapped(text: str, length: float) -> list[str]:
    """Break small text into lines that are no longer than `length` points."""
    # Some scripts' characters are two letters wide.
    n_characters = int(length / LETTER * len(text) / (width(text) or 1))
    return textwrap.wrap(text, max(n_characters, 1))


def encode(figure: Figure, form: Form, description: str) -> bytes:
    """Return the figure as a PNG, or as an SVG with the `description` as its title."""
    _choose_fonts(figure)
    file = io.BytesIO()
    if form == "png":
        figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 2})
        return file.getvalue()
    # A page hides one of a timeline's two widths, and a hidden pattern paints nothing. So they share no id.
    with matplotlib.rc_context({"svg.hashsalt": str(figure.get_figwidth())}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return _embeddable(file.getvalue().decode(), description).encode()


def _choose_fonts(figure: Figure) -> None:
    """Give fallback fonts only to the texts that need them, as they are slow to look up."""
    for text in figure.findobj(Text):
        if _common_letters().issuperset(text.get_text()):
            text.set_fontfamily(_FONTS[0])
        else:
            text.set(fontfamily=_INSTALLED, fontweight="normal")  # matplotlib logs a warning for each without a bold.


@cache
def _common_letters() -> frozenset[str]:
    """Return the characters that the first font has in both weights."""
    plain, bold = (
        get_font(fontManager.findfont(FontProperties(family=_FONTS[0], weight=weight))).get_charmap()
        for weight in ("normal", "bold")
    )
    return frozenset(map(chr, plain.keys() & bold.keys()))


def _embeddable(svg: str, description: str) -> str:
    """Make an SVG fit for a page of several charts.

    It loses its prologue and its groups' numbered ids. Styles become attributes, as the page's policy forbids them.
    """

    def style_as_attributes(match: re.Match[str]) -> str:
        tag, style = match.groups()
        rules = (each.partition(":") for each in _FONT_FAMILY.sub("", style).split(";") if each.strip())
        return tag + "".join(f' {name.strip()}="{value.strip()}"' for name, _, value in rules)

    opening, _, rest = svg[svg.index("<svg") :].partition(">")
    _, _, body = rest.partition("</defs>")
    body = _NUMBERED_GROUP.sub("<g>", body)
    body = _STYLED_TAG.sub(style_as_attributes, body)
    shared = 'role="img" stroke-linejoin="round" font-family="DejaVu Sans, Verdana, sans-serif"'
    return f"{opening} {shared}><title>{escape(description)}</title>{body}"
