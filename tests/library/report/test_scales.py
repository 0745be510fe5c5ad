import re

import numpy as np
import pytest

from mahal.report.drawing import render
from mahal.report.plots import Axis, Curve, Scatter
from mahal.report.scales import HUGE, Scale, thinned
from mahal.text import against, legible, number, width


def shares(scale, values):
    start, end = scale.forward(scale.limits)
    return (scale.forward(np.clip(values, -HUGE, HUGE)) - start) / (end - start)


def ticks(scale):
    return scale.ticks(300, lambda label: 11)


@pytest.mark.parametrize("far", [2, 50, 1e4, 1e100, np.inf])
def test_far_values_keep_their_order_and_leave_room(far):
    values = np.array([-far, -1, 0, 1, far])
    positions = shares(Scale(Axis("", values, (-1, 1))), values)
    assert (np.diff([0, *positions, 1]) > 0).all() and positions[3] - positions[1] > 0.4


def test_the_inverse_undoes_the_scale():
    values = np.array([-1e9, -40, -1, 0.5, 3, 1e20, 1e200])
    scale = Scale(Axis("", values, (-1, 1)))
    assert scale.inverse(scale.forward(values)) == pytest.approx(values)


@pytest.mark.parametrize("offset, span", [(0, 1), (0.1, 0.3), (1e9, 1e-3), (-5e7, 3), (0, 1e-100), (1e100, 1e99)])
def test_ticks_stand_where_their_labels_say(offset, span):
    scale = Scale(Axis("", np.empty(0), (offset - span, offset + span)))
    marks, labels = zip(*ticks(scale).items(), strict=True)
    values = np.array([label.replace(",", "").replace("−", "-") for label in labels], float)
    assert len(set(labels)) >= 3 and shares(scale, values) == pytest.approx(shares(scale, marks), abs=1e-3)


def test_long_labels_are_spaced_out():
    scale = Scale(Axis("", np.array([1e6]), (0, 6)))
    marks = list(scale.ticks(300, lambda label: 70))
    assert len(marks) >= 3 and marks[-1] == 1e6 and np.diff(300 * shares(scale, marks)).min() >= 70


@pytest.mark.parametrize(
    "usual", [(0, np.inf), (0, np.nan), (-1.79e308, 1.79e308), (1e305, 1e305), (0, 5e-324), (-1e-310, 1e-310), (0, 1)]
)
@pytest.mark.parametrize("far", [5e-324, 1e299, 1.79e308, np.inf])
def test_no_range_overflows(usual, far):
    axis = Axis("", np.array([-far, 0, far]), usual)
    scale = Scale(axis)
    assert (np.diff([0, *shares(scale, axis.values), 1]) >= 0).all()
    assert ticks(scale) and all(0 <= position <= 1 for position in shares(scale, list(ticks(scale))))
    cutoff = Curve("cutoff", "cutoff", axis.values, axis.values, "group")
    plot = Scatter("Title", "", axis, axis, [cutoff], np.array([True, False, True]), np.array([2, 0]), {2: "far"})
    assert render(plot, "png").startswith(b"\x89PNG")
    assert not re.search(rb"\b(nan|inf)\b", render(plot, "svg"))


def test_thinning_keeps_lone_points(rng):
    places = rng.uniform(0, 30, (2, 10_000))
    places[0, 77] = 200
    kept = thinned(places, 3)
    assert 77 in kept and len(kept) == 101


def test_text_for_people():
    assert [number(each) for each in (0.012345, -12345.6, 3e20, np.inf)] == ["0.0123", "−12,346", "3e20", "∞"]
    assert against(1e6 + 0.25, 1e6) == "1,000,000.25, expected 1,000,000"
    assert legible("a\x00\nb") == "a\ufffd b"
    assert legible("sensor" * 9 + "_17", 20).endswith("_17") and width(legible("流" * 50, 20)) <= 20
