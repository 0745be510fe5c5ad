"""Plot → SVG or PNG. Blue and vermilion are from Okabe and Ito's palette, and shapes differ too."""

import textwrap
from typing import Any, NamedTuple

import numpy as np

from mahal.arrays import Floats, Mask
from mahal.report.canvas import HEIGHT, INK, MUTED, WIDTH, Canvas, Form
from mahal.report.plots import Bars, Plot, Scatter
from mahal.report.scales import Scale, thinned
from mahal.text import number, width

BLUE, VERMILION, GRID, SHADE = "#0072b2", "#d55e00", "#dfe3e8", "#f1f3f6"
STYLES: dict[str, dict[str, Any]] = {
    "normal": {"ls": "", "marker": "o", "ms": 3.6, "mew": 0, "color": BLUE, "alpha": 0.6},
    "flagged": {"ls": "", "marker": "^", "ms": 6, "mew": 0, "color": VERMILION},
    "centre": {"ls": "", "marker": "+", "ms": 9, "mew": 1.6, "color": INK},
    "contour": {"lw": 0.7, "color": MUTED},
    "guide": {"lw": 0.9, "color": MUTED},
    "cutoff": {"lw": 1.3, "ls": (0, (4, 2)), "color": INK},
}
CROWDED: dict[str, dict[str, Any]] = {
    "normal": {"ms": 4.6, "color": "#66aad1", "alpha": 1},
    "flagged": {"ms": 5, "color": "#e69e66"},
}
BACKING = {"facecolor": "white", "alpha": 0.7, "lw": 0, "pad": 0.6}
# In points: the edge, the average width of a 9-point letter, and the squares that dense points are thinned to.
EDGE, LETTER, CELL = 10, 5.5, 3.0


class Frame(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def x(self, positions: Any) -> Any:
        return self.left + positions * (self.right - self.left)

    def y(self, positions: Any) -> Any:
        return self.bottom + positions * (self.top - self.bottom)


def render(plot: Plot, form: Form) -> bytes:
    canvas, top = Canvas(form), HEIGHT - 20
    canvas.text(EDGE, top, plot.title, min(12, 600 / width(plot.title)), weight="bold")
    for line in textwrap.wrap(plot.remark, 88):
        top -= 12
        canvas.text(EDGE, top - 2, line, 8.5, MUTED)
    if isinstance(plot, Bars):
        _bars(canvas, plot, top - 14)
    else:
        _scatter(canvas, plot, top - 14)
    return canvas.finish(f"{plot.title}. {plot.remark}")


def _scatter(canvas: Canvas, plot: Scatter, top: float) -> None:
    across, up = Scale(plot.x), Scale(plot.y)
    frame = _axes(canvas, plot, across, up, top - 14)
    x, y = frame.x(across(plot.x.values)), frame.y(up(plot.y.values))
    is_drawn = ~np.isnan(x + y)
    legend = _points(canvas, plot, x, y, is_drawn)
    if not legend:
        canvas.text(frame.x(0.5), frame.y(0.5) + 14, "No rows to show", 11, MUTED, ha="center")
    tags = [(x[row], y[row], tag) for row, tag in plot.tags.items() if is_drawn[row]]
    for curve in plot.curves:
        xs, ys = frame.x(across(curve.x)), frame.y(up(curve.y))
        is_inside = (curve.y <= up.high) & (curve.x <= across.high) if curve.stroke == "guide" else slice(None)
        canvas.line(xs[is_inside], ys[is_inside], **STYLES[curve.stroke])
        legend[curve.name] = curve.stroke
        if curve.tag:
            tags.append((xs[ys.argmax()], ys.max() + 7, curve.tag))
    _tags(canvas, tags)
    _legend(canvas, legend, top - 4)


def _points(canvas: Canvas, plot: Scatter, x: Floats, y: Floats, is_drawn: Mask) -> dict[str, str]:
    """Returns their entries in the legend. Only the farthest flagged rows go on top, as a crowd would hide all else."""
    legend, farthest = {}, plot.farthest[is_drawn[plot.farthest]]
    for kind, chosen in ("flagged", plot.is_flagged & is_drawn), ("normal", ~plot.is_flagged & is_drawn):
        if count := np.count_nonzero(chosen):
            legend[f"{count:,} {kind}"] = kind
            own = farthest[chosen[farthest]]
            chosen[own] = False
            rest = np.flatnonzero(chosen)
            kept = rest[thinned(x[rest], y[rest], CELL)]
            style = STYLES[kind] | (CROWDED[kind] if len(kept) < len(rest) else {})
            canvas.line(x[kept], y[kept], zorder=1.5, **style)
            canvas.line(x[own], y[own], zorder=1.8, **STYLES[kind])
    return legend


def _axes(canvas: Canvas, plot: Scatter, across: Scale, up: Scale, top: float) -> Frame:
    y_ticks = _spaced([(at, label, 11 / (top - 38)) for at, label in up.ticks()])
    frame = Frame(28 + LETTER * max((len(label) for _, label in y_ticks), default=0), 38, WIDTH - 2 * EDGE, top)
    length, height = frame.right - frame.left, frame.top - frame.bottom
    x_ticks = _spaced([(at, label, (LETTER * len(label) + 8) / length) for at, label in across.ticks()])
    for start, end in across.tails():
        canvas.box(frame.x(start), frame.bottom, (end - start) * length, height, SHADE)
    for start, end in up.tails():
        canvas.box(frame.left, frame.y(start), length, (end - start) * height, SHADE)
    grid = [(frame.x(at), end) for at, _ in x_ticks for end in (frame.bottom, frame.top, np.nan)]
    grid += [(end, frame.y(at)) for at, _ in y_ticks for end in (frame.left, frame.right, np.nan)]
    canvas.line([x for x, _ in grid], [y for _, y in grid], lw=0.6, color=GRID, zorder=1.2)
    canvas.line(frame.x(np.array([0, 0, 1])), frame.y(np.array([1, 0, 0])), lw=0.8, color=MUTED)
    for at, label in x_ticks:
        middle = min(frame.x(at), WIDTH - 2 - LETTER * len(label) / 2)
        canvas.text(middle, frame.bottom - 12, label, 8.5, MUTED, ha="center")
    for at, label in y_ticks:
        canvas.text(frame.left - 4, frame.y(at) - 3, label, 8.5, MUTED, ha="right")
    x_label, y_label = (
        axis.label + " (log in the shade)" * bool(scale.tails()) for axis, scale in ((plot.x, across), (plot.y, up))
    )
    canvas.text(frame.x(0.5), EDGE, x_label, 9.5, ha="center")
    canvas.text(EDGE + 6, frame.y(0.5), y_label, min(9.5, 400 / width(y_label)), ha="center", rotation=90)
    return frame


def _spaced(ticks: list[tuple[float, str, float]]) -> list[tuple[float, str]]:
    """Those of the ticks (position, label, room) that do not run into an earlier one."""
    kept: list[tuple[float, str, float]] = []
    for at, label, room in ticks:
        if all(abs(at - other) >= (room + taken) / 2 for other, _, taken in kept):
            kept.append((at, label, room))
    return [(at, label) for at, label, _ in kept]


def _tags(canvas: Canvas, tags: list[tuple[float, float, str]]) -> None:
    """Each beside its point, unless an earlier one is in the way."""
    taken: list[Frame] = []
    for x, y, tag in tags:
        length = LETTER * width(tag)
        is_left = x + 6 + length > WIDTH - 2
        own = Frame(x - 6 - length, y, x + 3, y + 9) if is_left else Frame(x - 3, y, x + 6 + length, y + 9)
        if not any(a.left < own.right and own.left < a.right and abs(a.bottom - y) < 9 for a in taken):
            taken.append(own)
            canvas.text(x - 6 if is_left else x + 6, y - 3, tag, 8, ha="right" if is_left else "left", bbox=BACKING)


def _legend(canvas: Canvas, entries: dict[str, str], y: float) -> None:
    x = float(EDGE)
    for label, kind in entries.items():
        sample: Floats = np.array([x + 4] if "marker" in STYLES[kind] else [x, x + 14])
        canvas.line(sample, np.full(len(sample), y + 3), **STYLES[kind])
        canvas.text(sample[-1] + 7, y, label, 8.5)
        x = sample[-1] + 16 + 5 * len(label)


def _bars(canvas: Canvas, plot: Bars, top: float) -> None:
    if not plot.bars:
        canvas.text(WIDTH / 2, HEIGHT / 2, "No rows to show", 11, MUTED, ha="center")
        return
    left = EDGE + 6 + max(max(1.1 * width(bar.name), 0.85 * len(bar.detail)) for bar in plot.bars) * LETTER
    pitch, longest = min((top - 28) / len(plot.bars), 60), min(plot.bars[0].length, 1e300) or 1
    for place, bar in enumerate(plot.bars):
        y, length = top - (place + 0.5) * pitch, min(bar.length / longest, 1) * (WIDTH - 64 - left)
        canvas.box(left, y - pitch * 0.3, length, pitch * 0.6, VERMILION if plot.is_flagged else BLUE)
        canvas.text(left - 6, y + 2, bar.name, 9.5, ha="right")
        canvas.text(left - 6, y - 9, bar.detail, 8, MUTED, ha="right")
        canvas.text(left + length + 4, y - 3, number(round(bar.length, 3)))
    bottom = top - len(plot.bars) * pitch
    canvas.line([left, left], [bottom, top], lw=0.8, color=MUTED)
    canvas.text(WIDTH / 2, bottom - 18, plot.label, 9.5, ha="center")
