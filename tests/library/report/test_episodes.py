import io
import re
from dataclasses import replace
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mahal.errors import InvalidOptionError
from mahal.options import ScoreOptions
from mahal.report.episodes import EpisodeView, worst
from mahal.report.findings import Findings
from mahal.report.timeline import COLUMNS, MOST_SHADED, outline, timeline
from tests.shortcuts import detect, fit, score

START = pd.Timestamp("2024-03-04")


def log(rng, n=600, freq="min", start=START):
    sensors = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    return sensors.assign(at=pd.date_range(start, periods=n, freq=freq))


def faulty(rng):
    """c is far off from 03:20 to 03:49, and b is stuck from 06:40 to 08:19."""
    table = log(rng)
    table.loc[200:229, "c"] += 40
    table.loc[400:499, "b"] = 0.25
    return table


def drawn(scores, form="svg", **options):
    return replace(scores, options=ScoreOptions(**options)).encode(form)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def sheet(scores):
    book = openpyxl.load_workbook(io.BytesIO(scores.encode("xlsx")))
    assert book.sheetnames == ["Results", "Summary", "Episodes"]
    names, *lines = book["Episodes"].values
    return [dict(zip(names, line, strict=True)) for line in lines]


@pytest.fixture
def model(rng):
    return fit(log(rng, 1500), time="at", alpha=1e-4)


def test_the_report_leads_with_the_episodes(model, rng):
    page = drawn(score(model, faulty(rng)), "html").decode()
    parts = "<h1>2 episodes in 600 rows", "from 2024-03-04 03:20:00", "b is stuck at 0.25", "<table", "<svg", "Method"
    places = [page.index(part) for part in parts]
    assert places == sorted(places) and page.count("<svg") == 2 and " style=" not in page
    assert "The worst 1." in drawn(score(model, faulty(rng)), "html", top=1).decode()


def test_the_timeline_is_in_time_order_on_the_sensors_at_fault(model, rng):
    table = faulty(rng)
    (track,) = timeline(Findings(score(model, table.sample(frac=1, random_state=0)))).tracks
    assert [lane.y.label for lane in track.lanes[:3]] == ["Distance", "b", "c"]
    assert_array_equal(track.lanes[2].x, START.timestamp() + 60 * np.arange(600))
    assert_array_equal(track.lanes[2].y.values, table["c"])
    stuck, shifted = track.spans
    assert stuck.has_stopped and stuck.end == pd.Timestamp("2024-03-04 08:19").timestamp()
    assert shifted.start == pd.Timestamp("2024-03-04 03:20").timestamp()
    assert np.nanmax(track.lanes[0].y.values) < 1000


def test_lines_break_at_gaps_and_missing_cells(model, rng):
    table = log(rng).drop([100, *range(300, 350)])
    table.loc[500, "a"] = np.nan
    (track,) = timeline(Findings(score(model, table)), [0, 1]).tracks
    for lane, last_minutes in zip(track.lanes[1:], ([99, 299, 499], [99, 299]), strict=True):
        assert ((lane.x[np.flatnonzero(np.isnan(lane.x)) - 1] - START.timestamp()) / 60).tolist() == last_minutes


def test_a_long_line_keeps_its_spikes_in_few_points(rng):
    x, y = np.arange(1e6), rng.normal(size=10**6)
    spikes = np.arange(7, 10**6, 9973)
    y[spikes] = (10 + np.arange(len(spikes))) * rng.choice([-1, 1], len(spikes))
    xs, ys = outline(x, y, np.arange(10**6) // 10, (0, x[-1]))
    assert len(xs) <= 4 * (COLUMNS + 1) and not np.isnan(xs).any()
    for at in spikes:
        assert np.abs(xs[ys == y[at]] - at).min() < 10**6 / COLUMNS


def test_only_the_worst_of_many_episodes_are_shaded(model, rng):
    scores = score(model, log(rng, 8000), alpha=0.01)
    plot = timeline(Findings(scores))
    assert len(scores.episodes) > MOST_SHADED == len(plot.tracks[0].spans) and "Only the worst 30" in plot.remark


def test_the_worst_machines_are_drawn_and_names_stay_text(rng):
    machines = [log(rng, 400).assign(machine=f"<i>{at}") for at in range(5)]
    machines[3].loc[200, "a"], machines[1].loc[100, "a"] = 90, 40
    scores = detect(pd.concat(machines).rename(columns={"a": "<img>$^$"}), time="at", group_by="machine")
    names = [text for text in texts(drawn(scores)) if text.startswith("Group")]
    assert len(names) == 3 and names[:2] == ["Group <i>3", "Group <i>1"]
    assert [text for text in texts(drawn(scores, row=0)) if text.startswith("Group")] == ["Group <i>0"]
    assert not re.search("<i>|<img", drawn(scores, "html").decode())
    assert max(sheet(scores), key=lambda line: line["peak_distance"])["group"] == "<i>3"


@pytest.mark.parametrize(
    ("times", "tick"),
    [
        (pd.date_range("2024-03-30 20:00", periods=400, freq="2min", tz="Europe/Berlin"), "Mar-31"),
        (pd.date_range("1990-01-01", periods=400, freq="MS"), "2000"),
        (pd.date_range("2024-03-04", periods=400, freq="us"), "2024-Mar-04 00:00"),
        (pd.date_range("2024-03-04 20:00", periods=400, freq="min").strftime("%H:%M:%S"), "00:00"),
        (np.arange(400) / 4, "40"),
        (None, "Row"),
    ],
)
def test_every_kind_of_time_has_its_axis(times, tick, rng):
    table = log(rng, 400).drop(columns="at")
    table.loc[200, "a"] = 50
    scores = detect(table, series=True) if times is None else detect(table.assign(at=times), time="at")
    shown = texts(drawn(scores))
    assert tick in shown and not any("1970" in text or "Jan" in text for text in shown)
    assert len(sheet(scores)) == len(scores.episodes) and b"a is 50" in drawn(scores, "html")


@pytest.mark.parametrize("case", ["no rows", "one row", "no times", "no column", "empty sensor", "infinite", "far"])
def test_odd_batches_are_drawn(case, model, rng):
    table = log(rng, 50)
    table = {
        "no rows": table[:0],
        "one row": table[:1],
        "no times": table.assign(at=table["at"].where(table.index == 3)),
        "no column": table.drop(columns="at"),
        "empty sensor": table.assign(a=np.nan),
        "infinite": table.assign(
            a=np.where(table.index == 9, np.inf, table["a"]), b=table["b"].where(table.index != 20, -1e308)
        ),
        "far": table[:2].assign(at=["1700-01-01 00:00:00", "2200-12-31 23:59:59"]),
    }[case]
    scores = score(model, table)
    assert drawn(scores, "png").startswith(b"\x89PNG") and f"in {len(table)} row".encode() in drawn(scores, "html")
    assert len(sheet(scores)) == len(scores.episodes)


def test_charts_that_take_rows_one_by_one_are_refused(model, rng):
    scores = score(model, faulty(rng))
    for chart in "ellipse", "qq", "dd":
        with pytest.raises(InvalidOptionError, match="Use chart=timeline"):
            drawn(scores, chart=chart)
    with pytest.raises(InvalidOptionError, match="Name up to 8"):
        drawn(scores, axes=["a", "e"])
    assert "stuck at 0.25" in texts(drawn(scores, chart="contributions"))
    assert "Distance by row" in texts(drawn(scores, chart="distance"))


def test_the_workbook_has_times_that_excel_can_sort(model, rng):
    shifted, stuck = sheet(score(model, faulty(rng).to_csv(index=False).encode()))
    assert (shifted["kind"], shifted["start"], shifted["first_line"]) == ("deviation", datetime(2024, 3, 4, 3, 20), 202)
    assert (stuck["kind"], stuck["end"], stuck["last_line"]) == ("frozen", datetime(2024, 3, 4, 8, 19), 501)
    assert stuck["seconds"] == (stuck["end"] - stuck["start"]).total_seconds()


def test_an_episode_may_have_begun_in_an_earlier_batch(model, rng):
    table, stream = faulty(rng), model.stream()
    stream.score(table[:210], ScoreOptions())
    scores = stream.score(table[210:220], ScoreOptions())
    words = worst(scores, 1)[0].in_words()
    assert (words["began"], words["ended"]) == ("2024-03-04 03:20:00", "2024-03-04 03:39:00 (may go on)")
    assert words["lasted"] == "19 min"
    (track,) = timeline(Findings(scores)).tracks
    assert track.spans[0][:2] == track.limits
    assert [(line["first_row"], line["last_row"]) for line in sheet(scores)] == [(None, 9)]


@pytest.mark.parametrize(
    ("end", "lasted"),
    [("04T00:00:00", "1 row"), ("04T00:00:00.25", "0.25 s"), ("04T00:59:59.9", "1 h"), ("06T03:59:00", "2 d 3 h")],
)
def test_durations_read_plainly(end, lasted, model, rng):
    fields = {"first_row": -1, "start": "2024-03-04T00:00:00", "end": f"2024-03-{end}", "n_flagged": 1}
    assert EpisodeView(score(model, log(rng, 5)), fields).lasted == lasted


def test_every_faulty_machine_has_a_figure_of_its_own_in_the_report(rng):
    machines = [log(rng, 400).assign(machine=f"m{at}") for at in range(5)]
    for machine in machines:
        machine.loc[200, "a"] = 90
    page = drawn(detect(pd.concat(machines), time="at", group_by="machine"), "html").decode()
    figures = re.findall(r'<figure class="timeline wide">.*?</figure>', page, re.DOTALL)
    assert sorted(re.findall(r"Group m\d", figure) for figure in figures) == [[f"Group m{at}"] for at in range(5)]
