"""The report's suspect cells, modes, sheet and counts."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path

import mahal
from mahal.report.charts import ellipse
from mahal.report.findings import Findings
from mahal.report.modes import mode_table
from mahal.report.wording import _ADVICE
from tests.library.report.test_document import words
from tests.servers import ROOT
from tests.shortcuts import detect, fit, score

pytestmark = pytest.mark.filterwarnings("ignore::mahal.notes.NoteWarning")
CENTRES = np.array([[20.0, 100], [40, 60]])


def two_kinds(rng, n=1000):
    """Seven rows in ten lie around the first of CENTRES. The column c does not tell the kinds apart."""
    kinds = (np.arange(n) % 10 >= 7).astype(int)
    table = pd.DataFrame(CENTRES[kinds] + rng.normal(size=(n, 2)) * [1, 3], columns=["a", "b"])
    return table.assign(c=rng.normal(size=n))


def curves(scores, name):
    return [each for each in ellipse(Findings(scores), [0, 1]).curves if each.name == name]


def marked(scores):
    cells = re.findall(r'measured cause" data-label="([^"]*)">(.*?)</td>', scores.encode("html").decode())
    return {(name, re.sub("<[^>]*>", "", text)) for name, text in cells}


def test_suspect_numbers_labels_and_words_are_marked_with_their_suggestions(rng, tmp_path):
    table = pd.DataFrame(rng.normal(12, 0.5, (400, 2)).round(2), columns=["a", "b"]).astype(object)
    table["site"] = ["north", "south"] * 200
    table.loc[3, "a"], table.loc[8, "site"], table.loc[9, "b"] = 1234, "nroth", "broken"
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    scores = mahal.detect(file)
    assert {("a", "1234 probably 12.34"), ("site", "nroth probably north"), ("b", "broken")} <= marked(scores)
    assert "a is 1234, probably 12.34" in words(scores)
    assert f"{table.b[3]} south a is 1234" in words(scores)


def test_the_modes_are_listed_and_each_flagged_row_has_its_own(rng):
    table = two_kinds(rng)
    table.loc[0] = [40, 60, 9]
    scores = detect(table, modes=2)
    modes = mode_table(Findings(scores))
    assert modes.columns == ["a", "b"] and [round(line.share, 2) for line in modes.lines] == [0.7, 0.3]
    np.testing.assert_allclose(np.array([line.centre for line in modes.lines], float), CENTRES, atol=0.7)
    assert "Mode Share of rows a b 0 70%" in words(scores) and " 0 1 40 60 9 c is 9" in words(scores)
    assert "Share of rows" not in words(detect(table, modes=1))


def test_the_centres_are_in_the_tables_units_for_groups_logarithms_and_components(rng):
    def centres(table, **options):
        modes = mode_table(Findings(detect(table, modes=2, **options)))
        return modes.columns, np.array([line.centre for line in modes.lines], float)

    table = two_kinds(rng)
    np.testing.assert_allclose(centres(table.drop(columns="c"), transform="log")[1], CENTRES, atol=0.7)
    both = pd.concat([table.assign(g="x"), (table + 50).assign(g="y")])
    np.testing.assert_allclose(centres(both, group_by="g")[1], [*CENTRES, *(CENTRES + 50)], atol=1)
    wide = pd.DataFrame(rng.normal(10, size=(1000, 30))).add_prefix("v")
    wide.iloc[600:, 5:13] += 4
    columns, found = centres(wide, method="pca")
    assert set(columns) <= set(wide.columns[5:13])
    np.testing.assert_allclose(found, [[10] * 4, [14] * 4], atol=0.4)


def test_each_mode_has_an_ellipse_outside_which_rows_are_flagged(rng):
    model = fit(two_kinds(rng).drop(columns="c"), modes=2)
    rows = CENTRES[rng.integers(2, size=2000)] + rng.normal(size=(2000, 2)) * [3, 9]
    scores = score(model, rows)
    limits = curves(scores, "mode's limit")
    assert [each.tag for each in limits] == ["mode 0", "mode 1"] and not curves(scores, "cutoff")
    is_inside = np.array([Path(np.c_[each.x, each.y]).contains_points(rows) for each in limits])
    assert (scores.mode[is_inside[1]] == 1).all()
    assert scores.is_outlier[~is_inside.any(axis=0)].mean() > 0.99
    assert scores.is_outlier[is_inside.any(axis=0)].mean() < 0.25  # Those have one odd cell.


def test_the_cutoff_of_one_heavy_tailed_cloud_holds_every_normal_row(rng):
    model = fit(rng.normal(size=(2000, 2)) / np.sqrt(rng.chisquare(3, (2000, 1)) / 3), modes=1, alpha=0.002)
    rows = rng.normal(size=(5000, 2)) * 8
    scores = score(model, rows)
    (cutoff,) = curves(scores, "cutoff")
    assert Path(np.c_[cutoff.x, cutoff.y] * 1.01).contains_points(rows[~scores.is_outlier]).all()


def test_an_ellipse_breaks_where_an_angle_wraps(rng):
    table = pd.DataFrame({"heading": rng.normal(0, 10, 500) % 360, "speed": rng.normal(size=500)})
    (cutoff,) = curves(detect(table, circular="heading:360"), "cutoff")
    assert np.isnan(cutoff.x).sum() == 2 and np.nanmax(np.abs(np.diff(cutoff.x))) < 5


def test_the_sheet_and_the_context_are_named(rng, tmp_path):
    load = rng.normal(size=200)
    table = pd.DataFrame({"load": load, "a": 3 * load + rng.normal(size=200), "b": rng.normal(size=200)})
    table.to_excel(file := tmp_path / "book.xlsx", sheet_name="March <2>", index=False)
    page = words(mahal.detect(file, context="load"))
    assert "book.xlsx · Sheet March <2> · " in page and "Context load" in page.partition("How the rows were")[2]


def test_each_row_without_a_score_is_counted_once(rng):
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    table = table.assign(g=["x", "y"] * 150, at=pd.date_range("2024", periods=300, freq="min"))
    table.loc[[3, 4, 5], list("abc")] = table.loc[30:33, "a"] = np.nan
    table.loc[[5, 10, 11], "g"] = table.loc[[4, 10, 40], "at"] = None
    table.loc[[20, 21], "g"] = "z"
    page = words(detect(table, time="at", group_by="g"))
    reasons = "3 with no measurement; 1 with no time; 4 with no group, or one that has no fit ('z')."
    assert "· No score for 8 rows" in page and f"No score for 8 rows: {reasons}" in page
    assert "4 rows had missing cells in 'a', and got" in page and "got no score" not in page
    counts = {note.code: note.n_rows for note in mahal.fit(table, time="at").score(table).notes}
    assert (counts["empty_rows"], counts["missing_cells"]) == (3, 4)
    page = words(detect(table, method="mcd", group_by="g"))
    assert "No score for 7 rows: 3 with no measurement; 4 with no group" in page
    assert page.count("took no part in the fit") == 1 and "the others. They took no part" in page


def test_no_finding_and_no_advice_names_an_option():
    option = re.compile(r"\w=|[a-z]_[a-z]|[{}]")
    assert not [text for text in _ADVICE.values() if option.search(text)]
    for file in (ROOT / "mahal").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Note":
                finding = node.args[1]
                parts = finding.values if isinstance(finding, ast.JoinedStr) else [finding]
                text = "".join(each.value for each in parts if isinstance(each, ast.Constant))
                assert not option.search(text)
