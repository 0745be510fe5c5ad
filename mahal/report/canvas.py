"""A matplotlib figure to put lines and text on, in points from its lower left corner.

It has no Axes: their ticks and layout would take most of the time, and know no scale with two kinds of range.
"""

import io
import re
import threading
from html import escape
from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

Form = Literal["svg", "png"]
WIDTH, HEIGHT = 432, 312
INK, MUTED = "#1c2430", "#566070"
PNG_DPI = 132
# Naming the last of these, which ships with matplotlib and has a box for every script, stops missing-glyph warnings.
_FONTS = "DejaVu Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Last Resort High-Efficiency"
_INSTALLED = [name for name in _FONTS if name in fontManager.get_font_names()]
# matplotlib's caches of fonts and text sizes are shared, and it makes no promise about threads.
_TURN = threading.Lock()
_STYLED_TAG = re.compile(r'(<[^<>]*?) style="([^"]*)"')
_FONT_FAMILY = re.compile(r"font-family: [^;]*;?")
_NAMED_GROUP = re.compile(r'<g id="(?:figure|line2d|text|patch)_\d+">')

# Set once, so that neither a matplotlibrc nor another thread changes a chart.
matplotlib.rcdefaults()
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mahal", "text.parse_math": False})


class Canvas:
    def __init__(self, form: Form) -> None:
        self._form = form
        self._figure = Figure((WIDTH / 72, HEIGHT / 72), dpi=PNG_DPI)
        self._points = Affine2D().scale(1 / 72) + self._figure.dpi_scale_trans

    def line(self, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        self._figure.add_artist(Line2D(x, y, transform=self._points, **style))

    def box(self, x: float, y: float, width: float, height: float, color: str) -> None:
        self._figure.add_artist(Rectangle((x, y), width, height, transform=self._points, color=color, lw=0))

    def text(self, x: float, y: float, text: str, size: float = 9, color: str = INK, **style: Any) -> None:
        """`y` is the baseline."""
        style |= {"transform": self._points, "rotation_mode": "anchor", "family": _INSTALLED}
        self._figure.add_artist(Text(x, y, text, size=size, color=color, **style))

    def finish(self, description: str) -> bytes:
        file = io.BytesIO()
        with _TURN:
            if self._form == "png":
                self._figure.savefig(file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 2})
                return file.getvalue()
            self._figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return _embeddable(file.getvalue().decode(), description).encode()


def _embeddable(svg: str, description: str) -> str:
    """With no prologue, and attributes in place of styles, which a strict content security policy forbids."""

    def attributes(tag: re.Match[str]) -> str:
        pairs = (each.partition(":") for each in _FONT_FAMILY.sub("", tag[2]).split(";") if each.strip())
        return tag[1] + "".join(f' {name.strip()}="{value.strip()}"' for name, _, value in pairs)

    opening, _, rest = svg[svg.index("<svg") :].partition(">")
    body = _STYLED_TAG.sub(attributes, _NAMED_GROUP.sub("<g>", rest.partition("</defs>")[2]))
    shared = 'role="img" stroke-linejoin="round" font-family="DejaVu Sans, Verdana, sans-serif"'
    return f"{opening} {shared}><title>{escape(description)}</title>{body}"
