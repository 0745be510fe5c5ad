"""Test codes, limits, date parts and marks in cells, and what a model remembers of them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mahal
from tests.shortcuts import detect, fit, notes, reopened, score


def csv(columns, delimiter=","):
    return pd.DataFrame(columns).to_csv(index=False, sep=delimiter).encode()


def values(table, **options):
    return detect(table, method="classical", **options).require_rows().values


@pytest.mark.parametrize("code", [99, -99, 999.9, -9999, 99.99, np.float32(999.99)])
def test_a_run_of_nines_far_from_the_other_values_is_missing(rng, code):
    rows = rng.normal(3, 1, (200, 3))
    rows[:4, 1], rows[9, 1] = code, 60
    given, scores = rows.copy(), detect(rows)
    assert np.isnan(values(rows)).sum(axis=0).tolist() == [0, 4, 0] and (rows == given).all()
    assert notes(scores)["missing_codes"] == ("x2",) and scores.distance.argmax() == 9
    assert detect(rows, missing="none").is_outlier[:4].all()


def test_two_codes_in_one_column(rng):
    column = np.r_[rng.integers(1, 6, 180), [99] * 10, [-999] * 10]
    assert np.isnan(values(np.column_stack([column, rng.normal(size=200)]))[:, 0]).sum() == 20


@pytest.mark.parametrize(
    "column",
    [
        np.r_[np.linspace(18, 85, 190), [99] * 10],  # Near the other values.
        np.r_[np.linspace(1, 5, 197), [99] * 3],  # Too rare.
        np.r_[np.linspace(1, 5, 29), 99],  # Just one.
        np.r_[np.zeros(190), [99] * 10],  # A fee.
        np.r_[np.linspace(1, 5, 190), [98] * 10],
        np.resize([9.99, 19.99, 29.99, 99.99], 200),
    ],
)
def test_other_nines_are_measurements(rng, column):
    assert not np.isnan(values(np.column_stack([column, rng.normal(size=len(column))]))).any()


def test_a_model_knows_its_codes_in_a_single_row_and_a_batch_brings_none(rng):
    rows = rng.normal(3, 1, (200, 3))
    rows[:10, 1] = 99
    model = reopened(fit(rows))
    assert score(model, [3, 99, 3]).distance == score(model, [3, None, 3]).distance
    assert score(model, [99, 3, 3]).is_outlier and score(model, [3, 99, 3], missing="none").is_outlier
    assert score(model, rows[:, [1, 0, 2]]).is_outlier[:10].all()


def test_named_values_are_missing_and_remembered(rng):
    a = rng.normal(size=700).round(2).astype(object)
    a[:400], a[400:410] = "I/O Timeout", -77
    table = csv({"a": a, "b": rng.normal(size=700)})
    with pytest.raises(mahal.MahalError, match="missing=I/O Timeout"):
        fit(table, features="a,b")
    model = reopened(fit(table, missing="i/o timeout,-77"))
    assert np.isnan(values(table, missing=["I/O Timeout", -77])[:, 0]).sum() == 410
    assert score(model, b"a,b\nI/O Timeout,1\n-77.0,1\n,1\n").distance == approx(
        [score(model, [None, 1]).distance[0]] * 3
    )


@pytest.mark.parametrize("delimiter, mark", [(",", "."), (";", ",")])
def test_detection_limits(rng, delimiter, mark):
    lead = ["<0.05"] * 30 + ["< 0.1", "≤0.2", ">100", "0.07", "0.08", "<-4"]
    table = csv({"lead": [cell.replace(".", mark) for cell in lead], "b": range(36)}, delimiter)
    assert values(table)[29:, 0].tolist() == [0.025, 0.05, 0.1, 100, 0.07, 0.08, -4]
    assert notes(detect(table))["detection_limits"] == ("lead",)


@pytest.mark.parametrize(
    "names",
    [
        ["#YY", "MM", "DD", "hh", "mm"],
        ["year", "month", "day", "hour", "minute"],
        ["Jahr", "Monat", "Tag", "Stunde", "Minute"],
        ["obs_yr", "obsMonth", "obs day", "obs_HR", "obs.MN"],
    ],
)
def test_the_parts_of_a_date_are_no_features(rng, names):
    parts = rng.integers([2020, 1, 1, 0, 0], [2025, 13, 29, 24, 60], (100, 5))
    assert fit(pd.DataFrame(parts, columns=names).assign(wind=rng.normal(size=100))).features == ("wind",)


@pytest.mark.parametrize(
    "names", [["mm", "min"], ["visits per month", "hours per day"], ["hour", "year"], ["sleep_hour", "sleep_min"]]
)
def test_lookalikes_of_date_parts_are_features(rng, names):
    assert fit(
        pd.DataFrame(rng.integers(20, 24, (50, 2)) - 12 * ("visits" in names[0]), columns=names)
    ).features == tuple(names)


def test_a_counter_that_restarts_is_no_feature(rng):
    assert fit({"Scan": np.arange(200) % 70, "a": rng.normal(size=200)}).features == ("a",)


def test_points_beside_whole_numbers_separate_thousands():
    table = b"a;b\n994;50\n1.170;52\n871;47\n1.003;44\n1.221;58\n"
    assert values(table)[:, 0].tolist() == [994, 1170, 871, 1003, 1221]
    assert values(table.replace(b";", b","))[1, 0] == values(table, decimal="point")[1, 0] == 1.17
    with pytest.raises(mahal.MahalError, match="decimal=comma"):
        values(table.replace(b"1.170", b"1.175"))


def test_three_decimals_throughout_stay_decimals():
    assert values(b"a;b\n9.940;50\n1.170;52\n0;47\n1.003;44\n")[:, 0].tolist() == [9.94, 1.17, 0, 1.003]


def test_a_model_remembers_its_decimal_mark():
    european = b"a;b\n871;44,4\n1.003;46,3\n1.376;52,1\n1.221;42,7\n941;52,2\n"
    model = reopened(fit(european, method="classical"))

    def read(table, **options):
        return score(model, table, **options).require_rows().values[0].tolist()

    assert read(b"a;b\n1.150;50\n") == read({"a": "1.150", "b": 50}) == [1150, 50]
    assert (
        read(b"a;b\n1.150;50.5\n")[0]
        == read(b"a,b\n1.150,50\n")[0]
        == read(b"a;b\n1.150;50\n", decimal="point")[0]
        == 1.15
    )
    model = fit(european.translate(bytes.maketrans(b".,", b",.")), method="classical")
    assert read(b"a;b\n1,150;50\n") == [1150, 50]


def test_another_unit_than_the_fits_is_refused(rng):
    model = reopened(fit(csv({"weight": [f"{w} kg" for w in range(500, 540)], "b": rng.normal(size=40)}), method="mcd"))
    assert score(model, b"Weight,b\n520 kg,0\n520,0\n520,0\n").distance == approx(
        [score(model, [520, 0]).distance[0]] * 3
    )
    with pytest.raises(mahal.MahalError, match="is in 'lb', and the model was fitted on 'kg'"):
        score(model, {"weight": "1200 lb", "b": 0})


def test_a_record_that_lacks_a_key_scores_as_with_a_null(rng):
    model = fit(rng.normal(size=(50, 4)), columns="a,b,c,d")
    lacking = score(model, [{"c": 1, "a": 2, "b": 0}])
    assert lacking.p_value == score(model, [2, 0, 1, None]).p_value and notes(lacking)["absent_columns"] == ("d",)
    for table in {"a": 1, "b": 2}, b"a,b,c\n1,2,3\n":
        with pytest.raises(mahal.MahalError, match="no column"):
            score(model, table)


def test_patterns_choose_and_exclude_columns(rng):
    frame = pd.DataFrame(rng.normal(size=(50, 5)), columns=["Q1_a", "q1_b", "Q2_a", "x*", "x[1]"])
    assert fit(frame, features="Q1_*").features == ("Q1_a", "q1_b")
    assert fit(frame, features="Q*", exclude="*_b").features == ("Q1_a", "Q2_a")
    assert fit(frame, features="x*").features == ("x*",) and fit(frame, features="x[*").features == ("x[1]",)
    with pytest.raises(mahal.MahalError, match="no column 'Z"):
        fit(frame, features="Z*")


def test_a_model_remembers_its_encoding(rng):
    table = csv({"вес": rng.normal(size=30), "рост": rng.normal(size=30)}).decode()
    model = reopened(fit(table.encode("cp1251"), encoding="cp1251"))
    for encoding in "cp1251", "utf-8", "utf-16":
        assert score(model, table.encode(encoding)).p_value.tolist() == score(model, table.encode()).p_value.tolist()


def test_a_spreadsheets_days_are_dates(rng):
    assert fit({"day": rng.integers(45_000, 46_000, 30), "a": rng.normal(size=30)}).features == ("a",)


def test_skip_rows_is_suggested_for_files_and_refused_for_arrays(rng):
    with pytest.raises(mahal.MahalError, match="skip_rows"):
        fit(b"a,b\nx,y\nz,w\n")
    with pytest.raises(mahal.MahalError, match="skip_rows applies only"):
        fit(rng.normal(size=(30, 2)), skip_rows=1)


def test_measurements_beside_a_date_stay_features(rng):
    frame = pd.DataFrame(rng.integers(1, 12, (60, 5)), columns=["year", "month", "rain_mm", "temp_min", "hour"])
    assert fit(frame.assign(date="2024-03-01")).features == ("rain_mm", "temp_min")


def test_nines_are_found_beside_another_code_but_not_as_a_limit_or_in_a_short_batch(rng):
    answers = np.column_stack([np.r_[rng.integers(1, 6, 180), [98, 99] * 10], rng.normal(size=200)])
    assert np.isnan(values(answers)).sum() == 10
    assert values(csv({"a": [">99"] * 10 + list(range(60, 70)) * 4, "b": range(50)}))[0, 0] == 99
    batch = np.vstack([[[99, 0]] * 2, rng.normal(size=(18, 2))])
    assert score(fit(rng.normal(size=(100, 2))), batch).is_outlier[:2].all()


def test_one_whole_number_or_a_unit_does_not_hide_the_thousands():
    with pytest.raises(mahal.MahalError, match="decimal=comma"):
        values(csv({"a": [f"1.{n % 300:03}" for n in range(2001)] + ["994"], "b": range(2002)}, ";"))
    euros = csv({"a": ["994 €", "1.030 €", "871 €", "1.221 €"], "b": [1, 5, 2, 9]}, "\t")
    assert values(euros)[:, 0].tolist() == [994, 1030, 871, 1221]


def test_remembered_habits_reach_the_layout_and_unnamed_rows(rng):
    table = csv({"w": ["ND", *(f"{w} kg" for w in range(500, 540))], "b": rng.normal(size=41)})
    model = fit(table, missing="ND", method="mcd")
    assert score(model, b"w,b\nND,ND\n510,0\n-77,1\n", missing="-77").is_scored.tolist() == [False, True, True]
    with pytest.raises(mahal.MahalError, match="is in 'lb'"):
        score(model, [["10 lb", 0]])


def test_a_stale_total_short_wavelengths_and_units_under_repeated_names(rng):
    rows = "".join(f"S{n},{a:.2f},{b:.2f},{c:.2f}\n" for n, (a, b, c) in enumerate(rng.normal(10, 1, (60, 3))))
    assert len(values(f"id,a,b,c\n{rows}Total,1200.5,1300.5,1400.5\n".encode())) == 60
    assert fit(f"id,400,450,500\n{rows}".encode()).features == ("400", "450", "500")
    assert fit(f"Time,P,P,Temp\nhh:mm,bar,psi,degC\n{rows}".encode()).features[0] == "P bar"
