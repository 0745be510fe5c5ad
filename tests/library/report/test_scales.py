import numpy as np
import pytest

from mahal.report.plots import Axis
from mahal.report.scales import Scale, thinned
from mahal.text import against, legible, number, width


@pytest.mark.parametrize("far", [2, 50, 1e4, 1e100, np.inf])
def test_far_values_keep_their_order_and_leave_room(far):
    values = np.array([-far, -1, 0, 1, far])
    positions = Scale(Axis("", values, (-1, 1)))(values)
    assert (np.diff([0, *positions, 1]) > 0).all() and positions[3] - positions[1] > 0.4


@pytest.mark.parametrize("offset, span", [(0, 1), (1e9, 1e-3), (-5e7, 3), (0, 1e-100), (1e100, 1e99)])
def test_ticks_stand_where_their_labels_say(offset, span):
    scale = Scale(Axis("", np.empty(0), (offset - span, offset + span)))
    positions, labels = zip(*scale.ticks(), strict=True)
    values = np.array([label.replace(",", "").replace("−", "-") for label in labels], float)
    assert len(set(labels)) >= 3 and scale(values) == pytest.approx(positions, abs=1e-3)


@pytest.mark.parametrize(
    "usual", [(0, np.inf), (0, np.nan), (-1.79e308, 1.79e308), (1e305, 1e305), (0, 5e-324), (-1e-310, 1e-310)]
)
@pytest.mark.parametrize("far", [5e-324, 1.79e308, np.inf])
def test_no_range_overflows(usual, far):
    values = np.array([-far, 0, far])
    scale = Scale(Axis("", values, usual))
    assert (np.diff([0, *scale(values), 1]) >= 0).all()
    assert scale.ticks() and all(0 <= position <= 1 for position, _ in scale.ticks())


def test_thinning_keeps_lone_points(rng):
    x, y = rng.uniform(0, 30, (2, 10_000))
    x[77] = 200
    kept = thinned(x, y, 3)
    assert 77 in kept and len(kept) == 101


def test_text_for_people():
    assert [number(each) for each in (0.012345, -12345.6, 3e20, np.inf)] == ["0.0123", "−12,346", "3e20", "∞"]
    assert against(1e6 + 0.25, 1e6) == "1,000,000.25, expected 1,000,000"
    assert legible("a\x00\nb") == "a\ufffd b"
    assert legible("sensor" * 9 + "_17", 20).endswith("_17") and width(legible("流" * 50, 20)) <= 20
