"""Files as programs export them: durations, scaled units, repeated headers, totals and identifiers."""

import io
from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from pytest import approx

from mahal.errors import UnusableDataError
from tests.shortcuts import detect, fit, notes, reopened, score


def csv(frame, **how):
    return pd.DataFrame(frame).to_csv(index=False, **how).encode()


def values(data, **options):
    return detect(data, **options).require_rows().values


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_durations_are_seconds_and_times_of_day_are_not_features(rng):
    seconds = rng.integers(3000, 4500, 80)
    spelled = [f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}".removeprefix("0:") for s in seconds]
    table = csv({"clock": [f"{at // 4:02}:{at % 4 * 15:02}" for at in range(80)], "took": spelled, "km": seconds / 300})
    scores = detect(table)
    assert scores.features == ("took", "km") and scores.require_rows().values[:, 0].tolist() == seconds.tolist()
    assert score(reopened(scores.model), {"took": "5:30", "km": 1}).require_rows().values[0, 0] == 330


@pytest.mark.parametrize(
    "usual, other, value",
    [
        ("ms", "2.40 s", 2400),
        ("ms", "1.5 min", 90_000),
        ("ms", "800 µs", 0.8),
        ("MiB", "1.5 GiB", 1536),
        ("kW", "2 MW", 2000),
    ],
)
def test_a_cell_in_a_scaled_unit_is_converted(rng, usual, other, value):
    table = {"a": [other, *(f"{each} {usual}" for each in rng.integers(300, 400, 60))], "b": rng.normal(size=61)}
    assert values(csv(table))[0, 0] == approx(value)
    assert score(fit(csv(table)), {"a": other, "b": 0}).require_rows().values[0, 0] == approx(value)


@pytest.mark.parametrize("usual, other", [("kg", "3 lb"), ("m^2", "3 km^2"), ("in", "3 min")])
def test_a_cell_in_a_unit_that_does_not_convert_is_a_finding(rng, usual, other):
    table = {"a": [other, *(f"{each} {usual}" for each in rng.integers(1, 9, 60))], "b": rng.normal(size=61)}
    assert [each["value"] for each in detect(csv(table)).cells if each["row"] == 0] == [other]


@pytest.mark.parametrize("preamble", [b"", b"#kind,double,double\n#unit,,\n"])
@pytest.mark.parametrize("n", [20, 300])
def test_joined_files_are_read_as_one(rng, preamble, n):
    rows = rng.normal(size=(3 * n, 2)).round(3)
    parts = [csv({"tag": "t", "a": each[:, 0], "b": each[:, 1]}) for each in np.split(rows, 3)]
    scores = detect(b"".join(preamble + part for part in parts), method="classical")
    assert scores.require_rows().values.tolist() == rows.tolist()
    assert scores.row_number(n) == n + 3 + 2 * preamble.count(b"\n")


def test_a_sheet_may_repeat_its_header(rng):
    rows = rng.normal(size=(300, 2)).round(3).tolist()
    assert values(workbook([["a", "b"], *rows[:150], ["a", "b"], *rows[150:]]), method="classical").tolist() == rows


def test_a_single_letter_says_am_or_pm(rng):
    times = pd.date_range("2025-03-20", periods=96, freq="30min")
    frame = {"Date": times.strftime("%m/%d/%y"), "Time": [f"{each:%I:%M%p}".lower()[:-1] for each in times]}
    scores = detect(csv(frame | {"a": rng.normal(size=96)}), time="Date,Time")
    assert set(np.diff(scores.times.seconds)) == {1800}


@pytest.mark.parametrize("words", [["Yhteensä", "Keskiarvo"], ["Średnia"], ["", "", ""]])
@pytest.mark.parametrize("as_sheet", [False, True])
def test_the_last_rows_are_known_as_summaries_by_their_numbers(rng, words, as_sheet):
    rows = rng.normal(50, 9, (40, 3)).round(1)
    statistics = [rows.mean(axis=0)] if len(words) == 1 else [rows.sum(axis=0), rows.mean(axis=0), rows.max(axis=0)]
    lines = [[f"S{at}", *row] for at, row in enumerate(rows.tolist())]
    lines += [[word, *each.round(2).tolist()] for word, each in zip(words, statistics, strict=False)]
    names = ["sample", *"abc"]
    table = workbook([names, *lines]) if as_sheet else csv(pd.DataFrame(lines, columns=names))
    assert values(table, method="classical").tolist() == rows.tolist()


def test_a_last_row_that_equals_the_means_of_small_counts_is_data():
    rows = np.array([[2, 4], [4, 2], [3, 5], [3, 1], [1, 3], [5, 3]] * 4 + [[3, 3]])
    assert len(values(csv(pd.DataFrame(rows, columns=["a", "b"])), method="classical")) == 25


def test_identifiers_are_no_measurements(rng):
    numbers = rng.permutation(100_000)[:100]
    left_out = {"Order": numbers, "PID": numbers + 10**6, "pollno": np.sort(numbers), "flight": numbers % 40}
    left_out["probe"] = [f"{each:06}" for each in numbers]
    kept = {"paid": numbers + 7, "humid": numbers % 50, "casino": numbers % 30, "dose": rng.random(100)}
    kept |= {"covid": numbers, "Lines_of_Code": numbers + 1, "wind": [f"{each % 360:03}" for each in numbers]}
    assert fit(csv(left_out | kept)).features == tuple(kept)
    assert fit(csv(left_out | kept), features=["probe", "dose"]).features == ("probe", "dose")


def test_a_variable_with_value_labels_and_no_order_holds_labels(rng, tmp_path):
    frame = pd.DataFrame(
        {"age": rng.normal(40, 9, 200), "region": rng.integers(1, 4, 200), "mood": rng.integers(1, 4, 200)}
    )
    labels = {name: {1: "one", 2: "two", 3: "three"} for name in ("region", "mood")}
    measures = {"region": "nominal", "mood": "ordinal"}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels, variable_measure=measures)
    model = fit(tmp_path / "a.sav")
    assert (model.features, model.categories) == (("age", "mood"), ("region",))
    assert score(model, {"age": [40, 40], "region": [2, 9], "mood": [2, 2]}).outliers.tolist() == [1]
    assert fit(tmp_path / "a.sav", method="classical").features == ("age", "region", "mood")


def test_a_mark_that_one_rare_cell_shows_holds_for_every_column(rng):
    votes = [f"{each:,}" for each in rng.integers(1000, 9000, 400)]
    table = {"runoff": votes, "primary": [*votes[:201], "1,250,000", *votes[202:]]}
    assert values(csv(table), method="classical")[0, 0] == int(votes[0].replace(",", ""))


def test_the_items_of_a_rating_scale_stay_features_and_a_stray_code_is_a_label(rng, tmp_path):
    items = {f"q{at}": rng.integers(1, 6, 200) for at in range(3)}
    frame = pd.DataFrame(items | {"sex": [7, *rng.integers(1, 3, 199)]})
    labels = {name: dict(enumerate("abcde", 1)) for name in items} | {"sex": {1: "f", 2: "m"}}
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_value_labels=labels)
    scores = detect(tmp_path / "a.dta")
    assert scores.features == tuple(items) and scores.is_outlier[0] and notes(scores)["coded_columns"] == ("sex",)


def test_times_of_day_in_no_order_are_no_durations_but_a_named_column_is(rng):
    table = {"start": [f"{each // 60:02}:{each % 60:02}" for each in rng.integers(480, 1080, 60)]}
    table |= {"finish": [f"2:{at:02}:10" for at in range(60)], "a": rng.normal(size=60)}
    assert fit(csv(table)).features == ("a",)
    assert values(csv(table), features="finish,a")[1, 0] == 7270


def test_a_joined_file_may_bring_a_byte_order_mark_but_no_other_order(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    assert len(values(csv(frame) + b"\xef\xbb\xbf" + csv(frame))) == 400
    with pytest.raises(UnusableDataError, match="another order"):
        detect(csv(frame) + csv(frame[["b", "a"]]))


def test_a_row_of_data_before_a_repeated_header_is_no_title(rng):
    part = csv({"plant": "Plant A", "a": rng.normal(size=30), "b": rng.normal(size=30)})
    assert len(values(b"Plant A,,\n" + part + part)) == 60


def test_the_centre_points_of_an_experiment_are_data():
    corners = list(product((100, 200), (1000, 3000), (10, 50), (300, 500)))
    assert len(values(csv(pd.DataFrame(corners + [(150, 2000, 30, 400)] * 3, columns=list("abcd"))))) == 19
