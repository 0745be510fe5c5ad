"""Labels and words among numbers are checked, and the answer names the cell."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

import mahal
from mahal.discrete.discriminant import Scaling
from mahal.errors import InvalidModelError, InvalidOptionError, UnusableDataError
from tests.library import real
from tests.shortcuts import detect, fit, flags, notes, reopened, score, update

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")
COUNTRIES = {"Lyon": "France", "Nantes": "France", "Bremen": "Germany", "Dresden": "Germany"}
VAN = {"vehicle": "Van", "mass": 20.0, "toll": 45.0, "town": "Lyon", "country": "France"}


def trips(rng, n=2000):
    kinds = rng.integers(3, size=n)
    mass = np.array([2, 20, 200])[kinds] * rng.lognormal(0, 0.15, n)
    frame = pd.DataFrame({"vehicle": np.array(["Scooter", "Van", "Lorry"])[kinds], "mass": mass.round(2)})
    frame["toll"] = (5 + 2 * mass * rng.normal(1, 0.03, n)).round(2)
    frame["town"] = rng.choice(list(COUNTRIES), n)
    return frame.assign(country=frame.town.map(COUNTRIES)).astype(object)


def with_rows(frame, *changes):
    return pd.concat([pd.DataFrame([VAN | each for each in changes]), frame], ignore_index=True)


def cells_of(scores, row):
    return {each["column"]: each for each in scores.cells if each["row"] == row}


@pytest.mark.parametrize("typo", ["Dresdn", "Dressden", "Dersden", "Drezden", "DRESDEN"])
def test_a_misspelling_is_flagged_with_the_label_that_was_meant(rng, typo):
    frame = with_rows(trips(rng), {"town": typo, "country": "Germany"})
    for scores in detect(frame), score(reopened(fit(frame[1:])), frame[:1]):
        cell = cells_of(scores, 0)["town"]
        assert (cell["kind"], cell["value"], cell["suggestion"]) == ("label", typo, "Dresden")
        assert scores.reasons[0] == f"town is '{typo}', probably 'Dresden'"


def test_a_label_that_does_not_suit_the_numbers_or_another_label(rng):
    model = reopened(fit(trips(rng)))
    scores = score(model, [VAN, VAN | {"vehicle": "Lorry"}, VAN | {"country": "Germany"}, VAN | {"town": "Oslo"}])
    assert scores.outliers.tolist() == [1, 2, 3] and model.categories == ("vehicle", "town", "country")
    assert (
        cells_of(scores, 1)["vehicle"]["expected"] == "Van" and cells_of(scores, 2)["country"]["expected"] == "France"
    )
    assert cells_of(scores, 3).keys() == {"town"} and cells_of(scores, 3)["town"]["suggestion"] is None


def test_a_row_that_lacks_a_label_or_its_column_is_scored_without_it(rng):
    model = fit(trips(rng))
    whole = score(model, [VAN]).p_value
    for row in VAN | {"town": None}, VAN | {"town": "n/a"}, {"mass": 20, "toll": 45}:
        assert score(model, [row]).p_value == whole


def test_a_wrong_number_is_mended_and_casts_no_doubt_on_the_rest_of_its_row(rng):
    scores = detect(with_rows(trips(rng), {"mass": 20_100}, {"toll": 4.51}, {"toll": 63}))
    assert [(name, cell["suggestion"]) for name, cell in cells_of(scores, 0).items()] == [("mass", 20.1)]
    assert cells_of(scores, 1)["toll"]["suggestion"] == 45.1
    assert {cell["suggestion"] for cell in cells_of(scores, 2).values()} == {None}
    assert [each["p_value"] for each in scores.cells] == sorted(each["p_value"] for each in scores.cells)
    assert {each["row"] for each in scores.cells} == set(scores.outliers)


def test_a_word_among_numbers_is_a_finding_unless_it_is_common(rng):
    frame = with_rows(trips(rng), {"toll": "see receipt"}, *[{"toll": "Exempt"}] * 200)
    scores = detect(frame)
    cell = cells_of(scores, 0)["toll"]
    assert (cell["kind"], cell["value"], cell["expected"]) == ("text", "see receipt", approx(45, rel=0.1))
    assert not scores.is_outlier[1:201].any() and notes(scores)["words_among_numbers"] == ("toll",)
    new = [VAN | {"toll": "exempt"}, VAN | {"toll": "Unknown"}, {"mass": "?!", "toll": "x"}]
    assert flags(reopened(scores.model), new) == [False, True, True]


def test_a_named_method_and_an_older_model_refuse_a_word(rng):
    frame = with_rows(trips(rng, 300), {"toll": "see receipt"})
    with pytest.raises(UnusableDataError, match="see receipt"):
        detect(frame, method="mcd")
    for model in fit(frame[1:], method="mcd"), mahal.load({"features": ["toll"], "mean": [0], "covariance": [[1]]}):
        with pytest.raises(UnusableDataError, match="see receipt"):
            score(model, frame)


def test_a_column_of_text_that_is_named_as_a_feature_is_refused(rng):
    with pytest.raises(UnusableDataError, match="holds no numbers"):
        fit(trips(rng, 100), features=["mass", "town"])


def test_all_checks_together_keep_to_alpha(rng):
    def draw(n):
        rows = real.bell(rng, n, 3)
        labels = {
            f"tag{at}": [f"{'abcdefgh'[each % 8] * 3}-{chr(65 + each // 8)}" for each in rng.geometric(0.3, n)]
            for at in range(6)
        }
        return pd.DataFrame(rows, columns=list("xyz")).assign(
            **labels, side=np.where(rows[:, 0] > rng.normal(size=n), "up", "down")
        )

    model = fit(draw(4000))
    scores = score(model, draw(20_000))
    assert len(model.categories) == 7 and scores.is_outlier.mean() == approx(0.025, abs=0.006)
    assert np.array_equal(scores.is_outlier, scores.distance > scores.threshold)
    assert model.to_document()["threshold"] == approx(scores.threshold)
    assert (np.diff(scores.p_value[np.argsort(scores.distance)]) <= 1e-7).all()


def test_names_free_text_and_dates_are_neither_checked_nor_kept(rng):
    frame = trips(rng).assign(
        driver=[f"Person {at}" for at in range(2000)],
        remark=[f"Stopped at gate {each}" for each in rng.integers(500, size=2000)],
        day=[f"2026-03-{1 + at // 100:02}" for at in range(2000)],
        status=["fine"] * 1990 + [f"Ring Ms Private on line {at}" for at in range(10)],
    )
    model = fit(frame)
    assert model.categories == ("vehicle", "town", "country", "status")
    assert not any(text in model.to_json() for text in (b"Person", b"Stopped", b"2026-03", b"Private"))


def test_the_next_of_a_numbered_run_is_no_stranger(rng):
    model = fit(trips(rng).assign(lot=[f"L-{at // 100}" for at in range(2000)]))
    assert flags(model, [VAN | {"lot": "L-21"}, VAN | {"lot": "Lisbon"}]) == [False, True]


def test_no_batch_order_or_format_changes_a_rows_answer(rng):
    frame = with_rows(trips(rng), {"town": "Lyons"}, {"vehicle": "Lorry"}, {"toll": "tbd"}, {"town": "Rome"})
    whole, order = detect(frame), rng.permutation(len(frame))
    assert detect(frame.iloc[order]).p_value == approx(whole.p_value[order], rel=1e-3)
    assert detect(frame.to_csv(index=False).encode()).p_value == approx(whole.p_value)
    together = score(whole.model, frame).p_value
    assert [score(whole.model, frame[at : at + 1]).p_value[0] for at in range(8)] == approx(together[:8])


def test_named_categories_may_hold_numbers_and_none_turns_them_off(rng):
    frame = trips(rng).assign(lane=rng.integers(1, 4, 2000))
    model = fit(frame, categories=["lane"], method="mcd")
    assert (model.features, model.categories) == (("mass", "toll"), ("lane",))
    light = {"mass": 2, "toll": 9}
    assert flags(model, [light | {"lane": lane} for lane in (2, 2.0, "02", 7)]) == [False, False, False, True]
    assert fit(frame, categories="none").categories == fit(frame, method="mcd").categories == ()
    with pytest.raises(InvalidOptionError, match="No label recurs"):
        fit(frame.assign(k=np.arange(2000)), categories="k")


def test_an_update_learns_a_label_that_recurs(rng):
    model = fit(trips(rng))
    later = trips(rng, 300).assign(town="Lille", country="France")
    assert flags(model, [VAN | {"town": "Lille"}]) == [True]
    assert flags(reopened(update(model, later)), [VAN | {"town": "Lille"}, VAN | {"town": "Oslo"}]) == [False, True]


def test_tables_have_a_line_for_each_cell(rng):
    frame = with_rows(trips(rng), {"town": "=Lyon"}, {"mass": 20_100})
    scores = detect(frame, cells=True, alpha=0.001)
    lines = pd.read_csv(io.BytesIO(scores.encode("csv")))
    assert list(lines) == ["row", "column", "kind", "value", "expected", "suggestion", "p_value"]
    assert len(lines) == len(scores.cells) == len(scores.to_pandas()) and "'=Lyon" in lines.value.tolist()
    assert json.loads(scores.encode("json"))["cells"] == scores.cells


@pytest.mark.parametrize("rows", ["all", "flagged"])
def test_the_workbook_marks_the_cells_and_changes_none(rng, rows):
    frame = with_rows(trips(rng), {}, {"town": "Lyons"}, {"mass": 20_100})
    scores = mahal.detect(frame, keep="all", rows=rows, cells=True)
    book = openpyxl.load_workbook(io.BytesIO(scores.encode("xlsx")))
    marked = {cell.value: cell for row in book["Results"].iter_rows() for cell in row if cell.comment}
    assert marked["Lyons"].comment.text == "town is 'Lyons', probably 'Lyon'" and marked["Lyons"].fill.fill_type
    assert marked[20_100].comment.text == "mass is 20,100, probably 20.1"
    assert book["Cells"].max_row == len(scores.cells) + 1


def test_the_report_names_a_label_as_text(rng):
    page = detect(with_rows(trips(rng), {"town": "<b>Lyon"})).encode("html").decode()
    assert "&lt;b&gt;Lyon" in page and "<b>Lyon" not in page


def test_a_reason_blames_the_rare_part_of_a_true_total(rng):
    parts = (real.lognormal(rng, 2000, 3) * 500).round() * [1, 1, 0]
    parts[:30, 2] = rng.integers(50, 200, 30)
    parts[0, 2] = 9000
    rows = np.column_stack([parts, parts.sum(axis=1)])
    scores = detect(rows)
    assert scores.explain([0])[0]["causes"] == ["x3"] and scores.is_outlier[0]
    assert flags(scores.model, [[500, 500, 0, 1000], [500, 500, 0, 1100]]) == [False, True]


def test_reasons_print_years_prices_and_decimal_commas_as_people_do():
    model = mahal.load({"features": ["a"], "mean": [2000], "covariance": [[100]]})
    assert score(model, {"a": [2207, 39_400_000]}).reasons == [
        "a is 2207, expected 2000",
        "a is 39,400,000, expected 2000",
    ]
    assert score(model, b"a;b\n1334,5;1\n21334,5;1\n2,25;1\n").reasons[1:] == [
        "a is 21\u202f334, expected 2000",
        "a is 2,25, expected 2000",
    ]


def test_a_sorted_table_is_not_told_to_be_a_series_and_urgent_notes_come_first():
    scores = detect(real.public("openintro/ames"))
    assert "autocorrelated" not in notes(scores) and notes(scores)["index_column"] == ("Order", "PID")
    assert [note.is_routine for note in scores.notes] == sorted(note.is_routine for note in scores.notes)


@pytest.mark.parametrize(
    "change",
    [
        {"counts": [1]},
        {"n_related": 9},
        {"partner": "nowhere"},
        {"pairs": [[1]]},
        {"discriminant": {"slopes": [[1]], "intercepts": [0]}},
    ],
)
def test_impossible_labels_in_a_document_are_refused(rng, change):
    document = json.loads(fit(trips(rng, 400)).to_json())
    document["text_checks"]["labels"][1] |= change
    with pytest.raises(InvalidModelError, match="text_checks"):
        mahal.load(document)


def test_a_long_tail_gets_no_suggestions():
    cells = detect(real.public("gapminder/gapminder")[["lifeExp", "pop", "gdpPercap"]]).cells
    assert len(cells) > 20 and sum(each["suggestion"] is not None for each in cells) <= 3


@pytest.mark.parametrize(
    "periods", [["Jan", "Feb", "Mar", "Apr"], ["W01", "W02", "W03", "W04"], ["v1.2", "v1.3", "v1.4", "v1.5"]]
)
def test_the_next_period_is_no_stranger(rng, periods):
    model = fit(trips(rng, 900).assign(period=np.repeat(periods[:3], 300)))
    assert score(model, trips(rng, 200).assign(period=periods[3])).n_outliers < 15


def test_a_note_names_the_column_whose_labels_flag_many_rows(rng):
    assert notes(score(fit(trips(rng)), trips(rng, 100).assign(town="Oslo")))["many_new_labels"] == ("town",)


def test_a_short_code_that_recurs_is_no_misspelling(rng):
    model = fit(trips(rng).assign(size=["XL"] * 4 + rng.choice(["S", "M", "L"], 1996).tolist()))
    assert "XL" in model.text_checks.densities[-1].vocabulary.counts


def test_named_features_have_labels_checked_on_request(rng):
    frame = trips(rng, 300)
    assert fit(frame, features="mass").categories == ()
    assert fit(frame, features="mass", categories="auto", exclude="town").categories == ("vehicle", "country")


def test_only_positive_features_are_scaled_by_their_logarithms():
    scaling = Scaling(np.array([0, 1, 3, 4]), low=np.array([1.0, -2, 1, 2]), high=np.array([100.0, 2, 4, 8]))
    rows = np.array([[10, 1, 7, 2, 4], [-5, -9, 7, np.nan, 99]])
    expected = np.array([[0.5, 0.75, 0.5, 0.5], [0, 0, np.nan, 1]])
    assert approx(np.tile(expected, (9000, 1)), nan_ok=True) == scaling.apply(np.tile(rows, (9000, 1))).T
