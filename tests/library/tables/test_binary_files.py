"""Test reading what other programs put into valid binary files."""

import datetime
import io
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from mahal.errors import TooLargeError, UnreadableError, UnsupportedFormatError
from mahal.tables import Limits, ReadOptions, read_table
from mahal.tables import statistical as reader
from tests.library.tables.saving import arrow, codes, features, npy, parquet, saved, statistical, xlsx


@pytest.fixture
def frame(rows):
    return pd.DataFrame(rows, columns=["flow", "head"])


def test_npy_version_3_names(rows):
    array = np.rec.fromarrays(rows.T, names=["расход", "m³ 水"])
    assert features(saved(lambda file: np.lib.format.write_array(file, array, (3, 0)))).names == array.dtype.names


def test_npy_with_many_fields_and_some_that_are_not_used():
    fields = [(f"measurement_{at}", "f8") for at in range(500)]
    assert len(features(npy(np.ones(3, [*fields, ("pair", "f8", 2), ("wave", "c16")]))).names) == 500


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_categories_of_intervals_and_periods_are_not_features(frame, new):
    months = pd.Categorical(pd.period_range("2020-01", periods=len(frame), freq="M"))
    source = pa.table(frame.assign(band=pd.cut(frame.flow, 3), month=months))
    found = features(arrow(source, new))
    assert (found.names, codes(found)) == (("flow", "head"), ["text_column", "time_column"])


@pytest.mark.parametrize("save", [arrow, parquet])
@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-TUE", "D", "h", "min", "s"])
def test_a_period_is_the_date_of_its_start(save, frequency):
    periods = pd.period_range("2020-02-11", periods=3, freq=frequency)
    body = save(pa.table(pd.DataFrame({"p": periods, "a": [1.5, 3, 2]})))
    assert read_table(body).labels("p").to_pylist() == list(periods.start_time)
    assert codes(features(body)) == ["time_column"]


def test_periods_in_a_process_that_has_not_registered_their_type():
    marks = {"ARROW:extension:name": "pandas_period", "ARROW:extension:metadata": '{"freq": "B"}'}
    source = pa.table([[1, 2, None]], pa.schema([pa.field("p", pa.int64(), metadata=marks)]))
    days = [datetime.datetime(1970, 1, 2), datetime.datetime(1970, 1, 5), None]
    assert read_table(parquet(source)).labels("p").to_pylist() == days


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_workbook_s_escaped_characters_are_decoded(is_inline):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": is_inline}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["site", "flow\r\nrate", "Head_x0020_m"])
        for row in range(1, 9):
            sheet.write_row(row, 0, ["north\r\neast", row / 3, row % 3 + 0.5])
    table = read_table(file.getvalue())
    assert [name.split() for name in table.names] == [["site"], ["flow", "rate"], ["Head_x0020_m"]]
    assert set(table.labels("site").to_pylist()) == {"north\r\neast"}


def test_strict_open_xml(rows):
    usual, strict = "http://schemas.openxmlformats.org/{}/2006/", "http://purl.oclc.org/ooxml/{}/"
    source = zipfile.ZipFile(io.BytesIO(xlsx(data=[["flow", "head"], *rows.tolist()])))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            text = source.read(name).decode()
            for part in "spreadsheetml", "officeDocument":
                text = text.replace(usual.format(part), strict.format(part))
            archive.writestr(name, text)
    assert_array_equal(features(file.getvalue()).values, rows)


def test_durations_are_hours():
    rows = [[datetime.timedelta(hours=hours), 1] for hours in (0.5, 30.25, 7)]
    assert features(xlsx(data=[["worked", "b"], *rows])).values[:, 0].tolist() == [0.5, 30.25, 7]


SAVED = [("sav", {}), ("sav", {"compress": True}), ("dta", {"version": 15}), ("dta", {"version": 12})]


@pytest.mark.parametrize(("suffix", "options"), SAVED)
def test_spss_and_stata(frame, rows, suffix, options, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_CELLS", 500)
    day = datetime.datetime(2024, 1, 31)
    body = statistical(frame.assign(key=frame.index * 1.0, site="east", seen=day.date()), suffix, **options)
    table = read_table(body, options=ReadOptions(verbatim=("key",)))
    assert list(map(str, table.labels("key").to_pylist()[:2])) == ["0", "1"]
    assert set(table.labels("seen").to_pylist()) == {day}
    assert_array_equal(features(body).values, rows)
    for limits in Limits(max_rows=6), Limits(max_columns=4), Limits(max_cells=30):
        with pytest.raises(TooLargeError):
            read_table(body, limits=limits)


def test_declared_missing_values():
    spss = statistical(pd.DataFrame({"q": [1.0, 8, -3, 2]}), "sav", missing_ranges={"q": [8, {"lo": -9, "hi": -1}]})
    stata = statistical(pd.DataFrame({"q": [1.0, "a", "b", 2.0]}), "dta", missing_user_values={"q": ["a", "b"]})
    for body in spss, stata:
        assert_array_equal(features(body).values[:, 0], [1, np.nan, np.nan, 2])


def test_stata_text_that_is_stored_once_is_counted_for_each_row():
    frame = pd.DataFrame({"a": ["x" * 50_000] * 2000})
    body = saved(lambda file: frame.to_stata(file, version=118, convert_strl=["a"], write_index=False))
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="text"):
            read_table(body, limits=Limits(max_bytes=2**20))
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


def test_text_in_another_encoding_than_the_file_states():
    body = statistical(pd.DataFrame({"site": ["Xeres"]}), "sav").replace(b"Xeres", b"X\xe9res")
    with pytest.raises(UnreadableError, match="encoding="):
        read_table(body)
    assert read_table(body, options=ReadOptions(encoding="cp1252")).labels("site").to_pylist() == ["Xéres"]


def test_the_extra_is_named(frame, monkeypatch):
    body = statistical(frame, "sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(UnsupportedFormatError, match=r"\[spss\]"):
        read_table(body)
