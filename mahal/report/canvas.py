"""matplotlib figures that look the same in any process, and their bytes."""

import io
import re
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from typing import Any, Literal

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.text import Text

from mahal.report.palette import INK, MUTED, PAPER, RULE
from mahal.text import width

Form = Literal["svg", "png"]
# In points, as are all lengths on a chart.
# Across a phone of 390 px, the smallest text is then 11 px high.
WIDTH, HEIGHT, SMALL = 312, 330, 9
# The figure's margin, the average width of a small letter, and the height of a line.
EDGE, LETTER, LINE = 10, 5.6, 12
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
    """Figures are made, drawn on and encoded inside this, by one thread at a time."""
    with _LOCK:
        # Only those that differ, as matplotlib validates each.
        changes = {name: value for name, value in _SETTINGS.items() if matplotlib.rcParams[name] != value}
        with matplotlib.rc_context(changes):
            yield


def new_figure(across: float = WIDTH, up: float = HEIGHT, dpi: float = 180) -> Figure:
    figure = Figure((across / 72, up / 72), dpi)
    FigureCanvasAgg(figure)  # It keeps the sizes of texts between drawings.
    return figure


def heading(figure: Figure, title: str, remark: str) -> float:
    """Returns the height that is left below it."""
    across, up = (figure.get_size_inches() * 72).round().tolist()
    top: float = up - 6
    for line in wrapped(title, (across - 2 * EDGE) / 1.35):  # Its letters are that much wider.
        top -= 14
        figure.text(EDGE / across, top / up, line, size=11, weight="bold")
    for line in wrapped(remark, across - 2 * EDGE):
        top -= LINE
        figure.text(EDGE / across, (top - 2) / up, line, color=MUTED)
    return top - 10


def wrapped(text: str, length: float) -> list[str]:
    """Lines of small text that are no longer than `length`."""
    return textwrap.wrap(text, max(int(length / LETTER * len(text) / (width(text) or 1)), 1))


def encode(figure: Figure, form: Form, description: str) -> bytes:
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
    """Fallback fonts are slow to look up, so only the texts that need them get them."""
    for text in figure.findobj(Text):
        if _common_letters().issuperset(text.get_text()):
            text.set_fontfamily(_FONTS[0])
        else:
            text.set(fontfamily=_INSTALLED, fontweight="normal")  # matplotlib logs a warning for each without a bold.


@cache
def _common_letters() -> frozenset[str]:
    """Those that the first font has in both weights."""
    plain, bold = (
        get_font(fontManager.findfont(FontProperties(family=_FONTS[0], weight=weight))).get_charmap()
        for weight in ("normal", "bold")
    )
    return frozenset(map(chr, plain.keys() & bold.keys()))


def _embeddable(svg: str, description: str) -> str:
    """Fit for a page of several charts: no prologue, no numbered groups, and no styles, which its policy forbids."""

    def attributes(tag: re.Match[str]) -> str:
        pairs = (each.partition(":") for each in _FONT_FAMILY.sub("", tag[2]).split(";") if each.strip())
        return tag[1] + "".join(f' {name.strip()}="{value.strip()}"' for name, _, value in pairs)

    opening, _, rest = svg[svg.index("<svg") :].partition(">")
    body = _STYLED_TAG.sub(attributes, _NUMBERED_GROUP.sub("<g>", rest.partition("</defs>")[2]))
    shared = 'role="img" stroke-linejoin="round" font-family="DejaVu Sans, Verdana, sans-serif"'
    return f"{opening} {shared}><title>{escape(description)}</title>{body}"
