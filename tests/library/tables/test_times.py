import io
import json
import subprocess
import sys
from dataclasses import asdict
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mahal.errors import UnusableDataError
from mahal.options import TableOptions
from mahal.tables import Table, TimeSpelling, read_times, time_columns
from mahal.tables.inputs import as_table
from tests.library.tables.saving import statistical

START = datetime(2024, 3, 4, 11)
BERLIN = ZoneInfo("Europe/Berlin")


def every(step, count, start=START):
    return [start + at * step for at in range(count)]


HOURS = every(timedelta(hours=1), 60)


def unix(moments):
    return [(moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() for moment in moments]


def csv(cells, name="t"):
    lines = [f'"{cell}",{at}.5,{at % 7}.25' for at, cell in enumerate(cells)]
    return as_table("\n".join([f"{name},a,b", *lines]).encode(), TableOptions())


def read(cells, known=None, **how):
    return read_times(Table.from_columns([cells], ["t"]), "t", known, **how)


def all_texts(times):
    return times.texts(np.arange(len(times.seconds)))


def serial(moment):
    return (moment - datetime(1899, 12, 30)) / timedelta(days=1)


SPELLINGS = [
    *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d %H", "%Y-%m-%dT%H:%M:%S.000000000Z", "%Y-%m-%d %H:%M:%S,000"),
    *("%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d.%m.%y, %H.%M.%S", "%-m/%-d/%Y %-I:%M %p", "%-m/%-d/%y %-I %p"),
    *("%d/%m/%y %H", "%m/%d/%Y %H:%M", "%d-%m-%Y %H:%M", "%y-%m-%d %H:%M", "%d-%b-%Y %H:%M:%S", "%d-%b-%y %H:%M"),
    *("%b %-d, %Y %H:%M", "%A, %B %-dth, %Y at %-I:%M\u202f%p", "%a, %d %b %Y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"),
    *("[%d/%b/%Y:%H:%M:%S +0000]", "%a %b %e %H:%M:%S UTC %Y", "%Y-%m-%d %H:%M:%S +0000 UTC", "  %Y-%m-%d  %H:%M "),
    *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d%H", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M", "%Y-%m-%d-%H.%M.%S.000000"),
    *("%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)", "%Y-%m-%d_%H-%M-%S"),
    *("%Y-%jT%H:%M", "%Y-%m-%d %H-%M"),
]


@pytest.mark.parametrize("pattern", SPELLINGS)
def test_a_spelling_is_read_in_a_file_and_then_a_row_at_a_time(pattern):
    cells = [moment.strftime(pattern) for moment in HOURS]
    times = read_times(csv(cells), "t")
    assert times.is_calendar
    assert times.seconds.tolist() == unix(HOURS)
    known = TimeSpelling(**json.loads(json.dumps(asdict(times.spelling))))
    assert [read([cell], known).seconds[0] for cell in cells[::7]] == unix(HOURS[::7])


@pytest.mark.parametrize("pattern", ["%Y-%m", "%Y%m", "%m/%Y", "%b %Y", "%Y %b", "%b-%y", "%d/%m/%Y", "%m/%d/%y"])
def test_months(pattern):
    months = [datetime(1961 + at // 12, at % 12 + 1, 1) for at in range(130)]
    times = read_times(csv([month.strftime(pattern) for month in months]), "t")
    assert times.seconds.tolist() == unix(months)
    assert read([months[0].strftime(pattern)], times.spelling).seconds.tolist() == unix(months[:1])


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%Y%m%d", "%b %-d, %Y", "%d.%m.%y", "%-d. %B %Y", "%d/%m/%y"])
def test_days(pattern):
    days = every(timedelta(days=1), 25, datetime(2024, 2, 1))
    assert read_times(csv([day.strftime(pattern) for day in days]), "t").seconds.tolist() == unix(days)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("2024-03-04 24:00", "2024-03-05T00:00:00"),
        ("2024-03-04T13:05:00,25+05:30", "2024-03-04T13:05:00.250+05:30"),
        ("2024-03-04T13:05:00.123456-0330", "2024-03-04T13:05:00.123456-03:30"),
        ("2024-03-04T13:05:00.5-08", "2024-03-04T13:05:00.500-08:00"),
        ("2024-03-04T13:05+01:00[Europe/Paris]", "2024-03-04T13:05:00+01:00"),
        ("Mon, 4 Mar 2024 13:05:00 EST", "2024-03-04T13:05:00-05:00"),
        ("3/14/2024 12:05 a.m.", "2024-03-14T00:05:00"),
        ("2024-03-04Z", "2024-03-04T00:00:00+00:00"),
        ("2024-03-04 CET", "2024-03-04T00:00:00+01:00"),
        ("2024-03-04+01:00", "2024-03-04T00:00:00+01:00"),
        ("2024-03-04 -0500", "2024-03-04T00:00:00-05:00"),
        ("2024-03-04 13-05", "2024-03-04T13:05:00"),
        ("2024-03-04T13+05", "2024-03-04T13:00:00+05:00"),
        ("2024-005", "2024-01-05T00:00:00"),
        ("2024-366", "2024-12-31T00:00:00"),
        ("1500-03-04", "1500-03-04T00:00:00"),
        ("2024-Q3", "2024-07-01T00:00:00"),
        ("1:05 PM", "13:05:00"),
        ("2 days 01:00:00", 176400),
        ("100:00:01", 360001),
        ("12.5 s", 12.5),
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_texts(cell, text, count):
    assert all_texts(read([cell] * count)) == [text] * count


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_unix_times(scale):
    times = read_times(csv([int(second) * scale for second in unix(HOURS)]), "t")
    assert all_texts(times) == [moment.isoformat() for moment in HOURS]


@pytest.mark.parametrize("known", [None, TimeSpelling(), *(TimeSpelling(unit=unit) for unit in ("s", "ms", "digits"))])
@pytest.mark.parametrize(("step", "count"), [(1, 1), (1, 24), (100, 31), (1, 5000)])
def test_unix_seconds_that_look_like_hours_of_the_year_1801(known, step, count):
    seconds = 1801010100 + step * np.arange(count)
    times = read(seconds, known)
    assert times.seconds.tolist() == seconds.tolist()
    assert times.texts([0]) == ["2027-01-27T00:35:00"]


@pytest.mark.parametrize("unit", [None, "s", "ms", "digits", "serial"])
def test_a_scored_number_is_read_alike_in_any_batch(unit):
    moment = datetime(2024, 3, 4, 12)
    [second] = unix([moment])
    spellings = [second, second * 1000, 202403041200, serial(moment)]
    for most in spellings:
        assert set(read([most] * 50 + spellings, TimeSpelling(unit=unit)).seconds) == {second}


@pytest.mark.parametrize("decimals", [5, 6, 10])
def test_serial_days(decimals):
    moments = every(timedelta(minutes=7), 50)
    times = read([round(serial(moment), decimals) for moment in moments])
    assert times.seconds.tolist() == unix(moments)
    assert all_texts(read([45356], times.spelling)) == ["2024-03-05T00:00:00"]


@pytest.mark.parametrize("name", ["Date", "Timestamp", "startDate"])
def test_whole_serial_days_need_the_name_of_a_date(name):
    assert all_texts(read_times(csv([45355, 45356], name), name)) == ["2024-03-04T00:00:00", "2024-03-05T00:00:00"]


@pytest.mark.parametrize(
    "numbers",
    [
        *(np.arange(100), np.arange(1990, 2024), 45000 + np.arange(99) / 10, 45000 + np.arange(99) * 0.10007),
        *(np.arange(0, 2e9, 1e7), np.arange(202400, 202500), np.arange(1e8, 2e8, 1e6), np.array([1e308])),
    ],
)
def test_counters_stay_numbers(numbers):
    times = read(numbers)
    assert not times.is_calendar
    assert all_texts(times) == numbers.tolist()
    assert all_texts(read([1_700_000_000], times.spelling)) == [1_700_000_000]


def workbook(**columns):
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


VALUES = np.linspace(0.5, 9, len(HOURS)).tolist()
FRAME = pd.DataFrame({"t": HOURS, "a": VALUES})
SOURCES = {
    "pandas": lambda: FRAME,
    "index": lambda: FRAME.set_index("t"),
    "categories": lambda: FRAME.astype({"t": "category"}),
    "periods": lambda: FRAME.assign(t=FRAME.t.dt.to_period("h")),
    "polars": lambda: pl.DataFrame({"t": HOURS, "a": VALUES}),
    "polars text": lambda: pl.DataFrame({"t": [f"{hour:%d.%m.%Y %H:%M}" for hour in HOURS], "a": VALUES}),
    "chunks": lambda: pa.table({"t": pa.chunked_array([["x"], [f"{hour:%c}" for hour in HOURS]])[1:], "a": VALUES}),
    "parquet": FRAME.to_parquet,
    "json": lambda: FRAME.to_json(orient="records", date_format="iso").encode(),
    "xlsx": lambda: workbook(t=HOURS, a=VALUES),
    "lists": lambda: {"t": HOURS, "a": VALUES},
    "numpy": lambda: {"t": np.array(HOURS, "M8[ns]"), "a": VALUES},
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_reader(source):
    table = as_table(SOURCES[source](), TableOptions(), all_verbatim=source == "index")
    assert read_times(table, "t").seconds.tolist() == unix(HOURS)


@pytest.mark.parametrize("frequency", ["Q", "Q-MAR", "2Q-NOV", "Y-JUN", "M", "W", "W-TUE", "D"])
@pytest.mark.parametrize("held_as", [pd.Series, pd.Categorical, list, lambda periods: periods.astype(object)])
def test_a_period_in_a_frame_is_its_start(frequency, held_as):
    periods = pd.period_range("1974-02-11", periods=9, freq=frequency)
    table = as_table(pd.DataFrame({"t": held_as(periods), "a": 1.5}), TableOptions())
    assert read_times(table, "t").seconds.tolist() == unix(periods.start_time.to_pydatetime())


def test_stata_s_weeks_start_again_on_each_first_of_january():
    frame = pd.DataFrame({"t": [-1, 0, 51, 52, 64 * 52, 64 * 52 + 9, np.nan]})
    table = as_table(statistical(frame, "dta", variable_format={"t": "%tw"}), TableOptions())
    days = ["1959-12-24", "1960-01-01", "1960-12-23", "1961-01-01", "2024-01-01", "2024-03-04"]
    *starts, missing = all_texts(read_times(table, "t"))
    assert starts == [f"{day}T00:00:00" for day in days]
    assert np.isnan(missing)


@pytest.mark.parametrize(
    ("cell", "kind", "text"),
    [
        (date(2024, 3, 4), pa.date32(), "2024-03-04T00:00:00"),
        (date(2024, 3, 4), pa.date64(), "2024-03-04T00:00:00"),
        (time(13, 5), pa.time32("s"), "13:05:00"),
        (time(13, 5, 0, 7), pa.time64("ns"), "13:05:00.000007"),
        (timedelta(seconds=1.5), pa.duration("ms"), 1.5),
    ],
)
def test_arrow_types(cell, kind, text):
    first, second = all_texts(read(pa.chunked_array([[cell, None]], kind)))
    assert first == text
    assert np.isnan(second)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%Y%m%d%H%M"])
def test_missing_cells(pattern):
    table = csv([f"{HOURS[0]:{pattern}}", "", "NaT", "#VALUE!", "-77", f"{HOURS[1]:{pattern}}"])
    table.missing = ("-77",)
    np.testing.assert_array_equal(read_times(table, "t").seconds, [*unix(HOURS[:1]), *[np.nan] * 4, *unix(HOURS[1:2])])


@pytest.mark.parametrize("cells", [[], [None], ["", "NA"], [np.nan]])
def test_a_batch_with_no_times(cells):
    times = read(cells, TimeSpelling(order="dmy"))
    assert times.spelling == TimeSpelling(order="dmy")
    assert np.isnan(times.seconds).sum() == len(cells)


def autumn(minutes):
    moments = every(timedelta(minutes=minutes), 8 * 60 // minutes, datetime(2024, 10, 26, 21, tzinfo=UTC))
    return [moment.astimezone(BERLIN) for moment in moments]


@pytest.mark.parametrize("form", [str, lambda moment: f"{moment:%d/%b/%Y:%H:%M:%S %z}", None])
def test_offsets_that_change(form):
    moments = autumn(20)
    times = read(list(map(form, moments)) if form else pa.chunked_array([moments]))
    assert times.seconds.tolist() == unix(moments)
    assert times.local.tolist() == unix(moment.replace(tzinfo=None) for moment in moments)
    assert all_texts(times) == [moment.isoformat() for moment in moments]


@pytest.mark.parametrize("minutes", [1, 30, 60])
@pytest.mark.parametrize(
    "arranged", [lambda x: x, lambda x: x[::-1], lambda x: np.repeat(x, 3), lambda x: np.tile(x, 3)]
)
def test_a_repeated_hour_keeps_its_order(minutes, arranged):
    moments = autumn(minutes)
    cells = arranged([moment.replace(tzinfo=None).isoformat() for moment in moments])
    times = read(list(map(str, cells)))
    np.testing.assert_array_equal(times.seconds, arranged(np.array(unix(moments)) + 3600))
    assert times.offsets is None
    assert all_texts(times) == list(cells)


def test_a_repeated_hour_does_not_move_a_stream_s_earlier_rows():
    wall = [moment.replace(tzinfo=None) for moment in autumn(30)]
    assert read(list(map(str, wall)), TimeSpelling(), after=unix(wall)[0] - 1800).seconds.tolist() == unix(wall)


def test_other_disorder_is_left_alone():
    sunday, monday = (every(timedelta(minutes=5), 60, datetime(2024, 10, day)) for day in (27, 28))
    shuffled = [sunday[at] for at in np.random.default_rng(0).permutation(60)]
    swapped = [*sunday[:25], sunday[27], sunday[25], sunday[26], *sunday[28:]]
    for moments in [*shuffled, sunday[35], sunday[24]], swapped, monday[:36] + monday[24:]:
        assert read(list(map(str, moments))).seconds.tolist() == unix(moments)


@pytest.mark.parametrize("minutes", [10, 720])
def test_a_time_of_day_passes_midnight(minutes):
    cells = [f"{moment:%H:%M:%S}" for moment in every(timedelta(minutes=minutes), 200)]
    expected = [11 * 3600 + 60 * minutes * at for at in range(200)]
    times = read(cells)
    assert (times.seconds.tolist(), all_texts(times), times.is_calendar) == (expected, cells, False)


def test_times_of_day_in_a_stream_or_out_of_order():
    assert read(["00:05"], TimeSpelling("clock"), after=2 * 86400 - 60).seconds.tolist() == [2 * 86400 + 300]
    assert read(["23:55", "00:05"], TimeSpelling("clock"), after=86700).seconds.tolist() == [86100, 86700]
    assert read(["00:10", "00:00", "23:50", "23:40"]).seconds.tolist() == [87000, 86400, 85800, 85200]
    hours = np.random.default_rng(0).permutation(24)
    assert read([f"{hour}:00" for hour in hours]).seconds.tolist() == (hours * 3600).tolist()


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        (lambda at: f"{at:%d/%m/%Y}", lambda at: f"{at:%H.%M.%S}"),
        (lambda at: f"{at:%m/%d/%Y}", lambda at: f"{at:%I:%M %p}"),
        (lambda at: int(f"{at:%Y%m%d}"), lambda at: at.hour),
        (lambda at: int(serial(at)), lambda at: at.hour / 24),
        (datetime.date, datetime.time),
    ],
)
@pytest.mark.parametrize("saved", [workbook, lambda **columns: pa.table(columns)])
def test_a_date_and_a_time_of_day(day, clock, saved):
    table = as_table(saved(Date=list(map(day, HOURS)), Time=list(map(clock, HOURS)), a=VALUES), TableOptions())
    assert time_columns(table, "date, time") == ["Date", "Time"]
    assert read_times(table, "Date,Time").seconds.tolist() == unix(HOURS)


def test_which_columns_are_meant():
    table = Table.from_columns([["13:05"], ["2024-03-04"], [1]], ["a", "b", "b,a"])
    assert [time_columns(table, name) for name in ("b,a", "a,c", "c")] == [["b,a"], [], []]
    with pytest.raises(UnusableDataError, match="Name the date first"):
        read_times(table, "a,b")
    with pytest.raises(UnusableDataError, match="no column 'c'"):
        read_times(table, "a,c")


def test_working_hours_settle_the_order():
    moments = [moment for moment in HOURS if 9 <= moment.hour < 17]
    for pattern in "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M":
        assert read([f"{moment:{pattern}}" for moment in moments]).seconds.tolist() == unix(moments)


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d/%m/%y %H:%M"])
def test_the_date_after_a_baseline_of_one_day_settles_the_order(pattern):
    baseline = read([f"{moment:{pattern}}" for moment in HOURS[:10]])
    assert set(np.diff(baseline.seconds)) == {3600}
    assert read([f"{HOURS[9]:{pattern}}"], baseline.spelling).seconds[0] == baseline.seconds[-1]
    assert read([f"{HOURS[20]:{pattern}}"], baseline.spelling).seconds.tolist() == unix(HOURS[20:21])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024", "01/03/2024"], "line 3, and no row tells whether the day or the month"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4, which is not a date as day/month/year"),
        (["2024-02-28", "2024-02-31"], "'2024-02-31' in line 3, which is not a date"),
        (["2024-02-28", "soon"], "'soon' in line 3, which is not a time"),
        (["2024-02-28 10:00", "2024-02-28 25:00"], "line 3"),
        (["2024-02-28 10:00", "2024-02-28 10:61"], "line 3"),
        (["2024-02-28 10:00", "10:05"], "line 3"),
        (["2024-02-28 10:00 IST"], "line 2, whose time zone is not known"),
        (["Mar 24 13:05:00"], "line 2"),
        (["Mar-24 13:05:00"], "line 2"),
        (["2024-03-04 13:05[Europe/Paris]"], "line 2"),
        (["2024-03-04 13:05:00:5"], "line 2"),
        (["2024-03-04T13-05"], "line 2"),
        (["2023-365", "2023-366"], "line 3, which is not a date"),
        (["2024-000"], "line 2, which is not a date"),
        (["2024-0003"], "line 2, which is not a date"),
        ([f"{hour:1850%m%d%H}" for hour in HOURS], "may be a Unix time or a date"),
        ([*range(20240201, 20240229), 20240231], "'20240231' in line 30"),
        ([*range(1700000000, 1700000020), 1e300], "line 22, which is outside the years"),
        ([1, 2, "inf"], "line 4"),
        ([1, 2, "x"], "line 4, which is not a number"),
    ],
)
def test_refusals_name_the_line(cells, message):
    with pytest.raises(UnusableDataError, match=message):
        read_times(csv(cells), "t")


@pytest.mark.parametrize(
    ("cell", "known", "message"),
    [
        ("13/04/2024", TimeSpelling(order="mdy"), "month/day/year, the order of the baseline"),
        ("03/04/2024", TimeSpelling(), "no row tells"),
        (17, TimeSpelling(), "were dates"),
        (2024030411, TimeSpelling(), "may be a Unix time or a date"),
        ("2024-03-04", TimeSpelling("number"), "were plain numbers"),
    ],
)
def test_a_batch_unlike_the_baseline_is_refused(cell, known, message):
    with pytest.raises(UnusableDataError, match=message):
        read([cell], known)


@pytest.mark.parametrize(
    "column",
    [pa.array([[1]]), pa.array([2**62], pa.timestamp("s")), pa.array([0], pa.timestamp("s", "Mars/Olympus"))],
)
def test_arrow_columns_that_hold_no_usable_time(column):
    with pytest.raises(UnusableDataError, match="Column 't'"):
        read(pa.chunked_array([column]))


def test_pandas_is_not_imported():
    program = """
import sys
from mahal.tables import Table, read_times
for cell in "2024-03-04 13:05", "2024-03-04T13:05+01:00", "4  Mar 2024 1:05 PM", "13:05", 20240304, None:
    read_times(Table.from_columns([[cell, None, cell]], ["t"]), "t")
print("pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
