import io
import re
import subprocess
from datetime import UTC, datetime
from html import unescape

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import mahal
from mahal.notes import Note
from mahal.report.names import abridged
from mahal.report.wording import plain
from tests.library.report.test_pictures import drawn, texts
from tests.servers import MAHAL, ROOT, environment
from tests.shortcuts import correlated, detect, known, score

pytestmark = pytest.mark.filterwarnings("ignore::mahal.notes.NoteWarning")
PUMPS = ROOT / "examples/pumps.csv"
LONG = [f"Concentration measured at the {place} of the treatment plant (mg per litre)" for place in ("inlet", "outlet")]


def words(scores):
    body = scores.encode("html").decode().partition("<main>")[2]
    return " ".join(unescape(re.sub("<[^>]*>", " ", re.sub("</?bdi>", "", body))).split())


def test_the_answer_comes_first_then_rows_charts_and_details():
    page = words(mahal.detect(PUMPS, id="reading"))
    row = pd.read_csv(PUMPS).set_index("reading").loc["R088"]
    parts = [
        "6 of 200 rows flagged",
        f"pumps.csv · Checked on {datetime.now(UTC).date()}",
        "Labels checked: site",
        "about 5 of 200 normal rows",
        "The main cause is",
        f"R088 89 {row.flow:g} {row.pressure:g} {row.temperature:g} flow is 18.5",
        "Charts",
        "It was chosen because",
    ]
    places = [page.index(part) for part in parts]
    assert places == sorted(places) and places[0] == 0


@pytest.mark.parametrize("more", [0, 1])
def test_the_count_and_the_rows_are_set_against_chance(more):
    count = int(stats.binom.isf(0.01, 400, 0.025)) + more
    rows = np.zeros((400, 2))
    rows[:count, 0] = 3
    rows[:2] = [[0, np.sqrt(stats.chi2.isf(share * 0.01 / 400, 2))] for share in (0.9, 1.1)]
    page = words(score(known([0, 0], np.eye(2)), rows))
    assert ("clearly more" in page) == bool(more) and "1 row is too far out" in page
    assert f"The main cause is x1 in {count - 2} of {count} flagged rows, x2 in 2." in page


def test_causes_are_counted_beyond_the_listed_rows_and_choose_a_wide_tables_values():
    rows = np.zeros((150, 8))
    rows[:10, 2], rows[10:, 7] = 20, 10
    page = words(score(known(np.zeros(8), np.eye(8)), rows, top=3))
    assert "x8 in 140 of 150 flagged rows, x3 in 10" in page and "The farthest 3 of 150" in page
    assert "Row x3 x8 Reason" in page


def test_the_method_is_explained(rng):
    assert "chosen because the rows are not bell-shaped" in words(detect(rng.standard_t(2, (500, 3))))
    assert "chosen because the rows are few" in words(detect(rng.normal(size=(15, 10))))
    named = words(mahal.detect(PUMPS, method="mcd", group_by="site"))
    assert "It was asked for" in named and "because" not in named and "By site: north, south" in named


def test_notes_name_no_option_or_route(rng):
    table = pd.DataFrame(rng.normal(size=(220, 2)).cumsum(axis=0), columns=["a", "b"])
    table[200:] = 1
    scores = detect(table.assign(g=["x"] * 200 + ["y"] * 20, row=range(220), c=1), group_by="g")
    assert any("PUT" in note.message for note in scores.notes)
    page = words(scores)
    assert "There is no fit for 'y'" in page and not re.search("=|PUT|group_by|exclude", page)
    note = Note("sheet", "It's read. See 'a=b. c' and 0.5 too.", remedy="Choose another with {sheet=}.")
    assert plain(note) == "It's read. See 'a=b. c' and 0.5 too. Choose another under “Sheet”."


def test_the_source_is_the_files_name_unless_given(tmp_path):
    model = mahal.fit(PUMPS)
    assert model.score(str(PUMPS)).options.source == "pumps.csv" and model.score([[1, 2, 3]]).options.source is None
    scores = mahal.detect(PUMPS, source="<b>March")
    assert "<b>March · " in words(scores) and b"<b>" not in scores.encode("html")
    assert ("Source", "<b>March") in openpyxl.load_workbook(io.BytesIO(scores.encode("xlsx")))["Summary"].values
    subprocess.run([MAHAL, "detect", PUMPS, "-o", tmp_path / "out.xlsx"], env=environment(), check=True)
    assert ("Source", "pumps.csv") in openpyxl.load_workbook(tmp_path / "out.xlsx")["Summary"].values


@pytest.mark.parametrize("room", [10, 18, 36])
def test_long_names_stay_distinct(room):
    gap = "-" * 40
    thrice = [gap.join(["", a, b, c, ""]) for a in "ab" for b in "ab" for c in "ab"]
    short = abridged([*LONG, *thrice, "a b", "a\tb", "a"], room)
    assert len(set(short.values())) == len(short) and max(map(len, short.values())) <= room and short["a"] == "a"


def test_charts_show_where_names_and_ids_differ(rng):
    table = pd.DataFrame(correlated(rng, 60, 2), columns=LONG)
    table.iloc[7, 0] = 50
    scores = detect(table.assign(id=[f"specimen-of-the-year-{at}-northern-station" for at in range(60)]), id="id")
    for chart in "ellipse", "contributions":
        shown = " ".join(texts(drawn(scores, chart=chart)))
        assert "inlet" in shown and "outlet" in shown and re.search("[-…]7[-…]", shown)


@pytest.mark.parametrize("cutoff", ["fitted", "empirical"])
def test_a_cutoff_from_the_rows_own_distances_claims_nothing_of_their_count(rng, cutoff):
    answers = (3 + rng.normal(size=(600, 1)) + rng.normal(0, 0.6, (600, 12))).round().clip(1, 5)
    answers[:100] = rng.integers(1, 6, (100, 12))
    scores = detect(answers, method="student", cutoff=cutoff)
    assert "does not show how many are wrong" in words(scores) and "within what chance gives" not in words(scores)
    assert "rows like the baseline's would be flagged" in words(score(scores.model, answers))
