"""A workbook's cells come back as its owner saw them."""

import io
from datetime import datetime, timedelta

import openpyxl
import pytest

import mahal

pytestmark = pytest.mark.filterwarnings("ignore::mahal.NoteWarning")


@pytest.fixture
def runs():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Runs"
    sheet.append(["Season"])
    sheet.append(["day", "took", "share", "distance"])
    for row in range(40):
        took = timedelta(hours=1 + 30 * (row == 5), minutes=33 - row % 9)
        sheet.append([datetime(2024, 3, 1) + timedelta(row), took, row * row % 17 / 100, 10 + row % 7])
        for cell, code in zip(sheet[sheet.max_row], ["dd.mm.yyyy", "[h]:mm:ss", "0.0%"], strict=False):
            cell.number_format = code
    sheet["D8"].number_format = '0.00" km"'
    sheet["D9"].number_format = "#,##0.00"  # It is built into Excel, so the file has only its number.
    book.save(file := io.BytesIO())
    return file.getvalue()


def shown(cells):
    return [(cell.value, cell.number_format) for cell in cells]


@pytest.mark.parametrize("rows", ["all", "flagged"])
def test_kept_cells_have_their_own_values_and_formats(runs, rows):
    result = openpyxl.load_workbook(io.BytesIO(mahal.detect(runs, keep="all", rows=rows).encode("xlsx")))
    source = openpyxl.load_workbook(io.BytesIO(runs)).active
    written = {line.value: shown(cells[:4]) for line, *cells in result["Results"].iter_rows(min_row=2)}
    assert 8 in written
    assert written == {line: shown(source[line]) for line in written}
    assert ("Sheet", "Runs") in result["Summary"].values


def test_a_kept_duration_is_spelled_out_in_a_csv_file(runs):
    lines = mahal.detect(runs, keep="took", lines=True).encode("csv").replace(b'"', b"").splitlines()
    assert [lines[at].split(b",")[:2] for at in (0, 1, 6)] == [
        [b"sheet_row", b"took"],
        [b"3", b"1:33:00"],
        [b"8", b"31:28:00"],
    ]
