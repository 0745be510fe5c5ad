"""Test that a workbook's cells keep their values however its XML is written, and that no small file is a large job."""

import io
import re
from datetime import datetime, time, timedelta
from itertools import product
from string import ascii_uppercase

import pytest
import xlsxwriter

from mahal.errors import TooLargeError, UnreadableError
from mahal.tables import Limits, ReadOptions, cells, read_table
from mahal.tables.workbook.compact import is_compact
from tests.library.tables.saving import edited_xlsx, features, xlsx

ROWS = [[at + 0.5, at % 7] for at in range(30)]
VERBATIM = ReadOptions(verbatim=("all",), all_verbatim=True)
# Other programs write the same sheet in these ways.
SPELLINGS = {
    "usual": lambda xml: xml,
    "no positions": lambda xml: re.sub(rb' r="\w+"', b"", xml),
    "prefixes": lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
    "single quotes": lambda xml: xml.replace(b'"', b"'"),
    "indented": lambda xml: xml.replace(b"><", b">\n  <"),
    "UTF-16": lambda xml: xml.decode().replace("UTF-8", "UTF-16").encode("utf-16"),
}


def written(fill, **options):
    """Return a workbook with the table of `ROWS`, after `fill` has added to it."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["flow", "head"], *ROWS]):
            sheet.write_row(at, 0, row)
        fill(book, sheet)
    return file.getvalue()


def respelled(body, edit, part="sheet1.xml"):
    return edited_xlsx(body, lambda name, xml: edit(xml) if name.endswith(part) else xml)


def first_row(body):
    return [next(cells(column)) for column in read_table(body, options=VERBATIM).columns]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("counts_from_1904", [False, True])
def test_cells_of_every_kind(spelling, counts_from_1904):
    def fill(book, sheet):
        sheet.write_row("C1", ["when", "day", "clock", "took", "done", "ratio", "remark"])
        times = datetime(2024, 3, 4, 13, 5), datetime(2024, 3, 4), time(6, 30), timedelta(hours=26, minutes=5)
        for at, (value, code) in enumerate(zip(times, [22, "dd.mm.yyyy", "hh:mm", "[h]:mm"], strict=True), 2):
            sheet.write_datetime(1, at, value, book.add_format({"num_format": code}))
        sheet.write_boolean("G2", True)
        sheet.write_formula("H2", "=1/0", None, "#DIV/0!")
        sheet.write_rich_string("I2", "a < b ", book.add_format({"bold": True}), "& c")

    row = first_row(respelled(written(fill, date_1904=counts_from_1904), SPELLINGS[spelling]))
    assert row[:6] == [0.5, 0, "2024-03-04 13:05:00", "2024-03-04 00:00:00", "06:30:00", "26:05:00"]
    assert row[6:] == [True, "#DIV/0!", "a < b & c"]
    assert type(row[1]) is int


@pytest.mark.parametrize(
    ("xml", "value"),
    [
        ("><v>1234567890123456789</v>", 1234567890123456789),
        ("><v>-9007199254740993</v>", -9007199254740993),
        ("><f>A1</f><v>1234567890123456789</v>", 1234567890123456789),
        (' t="d"><v>2024-03-04</v>', "2024-03-04"),
        (' t="d"><v>2024-03-04T13:05:00.000Z</v>', "2024-03-04 13:05:00"),
        (' t="d"><v>13:05:00.0000000000016</v>', "13:05:00"),
        (' t="d"><v>PT26H5M0.000S</v>', "26:05:00"),
        (' t="inlineStr"><is><t>東京</t><rPh><t>トウキョウ</t></rPh></is>', "東京"),
    ],
)
def test_cells_that_only_some_programs_write(xml, value):
    body = written(lambda _, sheet: sheet.write_column("C1", ["other", 77]))
    assert first_row(respelled(body, lambda sheet: sheet.replace(b"><v>77</v>", xml.encode())))[2] == value


def formatted(value, code, **options):
    """Return how a number with this format is read."""

    def fill(book, sheet):
        sheet.write("C1", "other")
        sheet.write("C2", value, book.add_format({"num_format": code}))

    return first_row(written(fill, **options))[2]


@pytest.mark.parametrize("code", ["0.0 kg", "0 EUR", "0.0 m", "#,##0 days", "G/標準", "[Red]0;0", '0"h"', "0.0E+00"])
def test_a_unit_in_a_format_makes_no_date(code):
    assert formatted(50.5, code) == 50.5


@pytest.mark.parametrize("code", [14, 31, "d-mmm", "[$-409]mmmm\\ yyyy;@", "YYYY-MM-DD hh:mm:ss.000", 'd" of "mmmm'])
def test_formats_of_dates(code):
    assert formatted(45355.5, code) == "2024-03-04 12:00:00"


@pytest.mark.parametrize(("epoch", "counts_from_1904"), [(datetime(1899, 12, 30), False), (datetime(1904, 1, 1), True)])
def test_dates_before_the_first_day_are_kept(epoch, counts_from_1904):
    days = (datetime(1850, 3, 4, 6, 10) - epoch) / timedelta(1)
    assert formatted(days, "yyyy-mm-dd hh:mm", date_1904=counts_from_1904) == "1850-03-04 06:10:00"
    assert formatted(-0.25, "[h]:mm", date_1904=counts_from_1904) == "-6:00:00"


@pytest.mark.parametrize("code", ["[h]:mm:ss", "yyyy-mm-dd"])
@pytest.mark.parametrize("value", [1e12, -1e12, 1e300, 20240304])
def test_a_number_too_far_for_a_time_stays_a_number(code, value):
    assert formatted(value, code) == value


@pytest.mark.parametrize("place", ["XFD1048576", "A1048576", "XFD200"])
@pytest.mark.parametrize("remark", ["checked", None])
def test_a_far_cell_leaves_the_table_as_it_is(place, remark):
    body = written(lambda book, sheet: sheet.write(place, remark, book.add_format({"bold": True})))
    assert features(body).values.tolist() == ROWS


@pytest.mark.parametrize(
    "cell",
    [
        '<c r="XFD1048576"><v>1</v></c>',
        '<c r="A1" r="XFD1048576"><v>1</v></c>',
        '<c s="0" r="XFD1048576"><v>1</v></c>',
        '<c\nr="xfd1048576"><v>1</v></c>',
        '<x:c r="XFD1048576"><v>1</v></x:c>',
        "<c><v>1</v></c>",
    ],
)
def test_a_far_cell_is_seen_among_near_ones(cell):
    sheet = '<worksheet xmlns="">{}' + '<c r="A1"><v>1</v></c>' * 9
    assert is_compact(sheet.format('<c r="XFD1048576" s="1"/>').encode(), 0)
    assert not is_compact(sheet.format(cell).encode(), 0)


@pytest.mark.parametrize("n_bytes", [100, 400, 500, 1000, 11_000, 12_000, 23_000, 300_000])
def test_a_compact_sheet_is_as_wide_as_its_size_allows(n_bytes):
    names = ["".join(letters) for count in (1, 2, 3) for letters in product(ascii_uppercase, repeat=count)]
    allowed = n_bytes // 16

    def fits(width):
        return is_compact(f'<worksheet xmlns=""><c r="{names[width - 1]}1"><v>1</v></c>'.ljust(n_bytes).encode(), 0)

    assert fits(allowed // 2)
    assert allowed >= len(names) or not fits(allowed + 1)


def test_rows_that_span_too_many_cells_are_refused():
    body = written(lambda _, sheet: sheet.write_column("XFD100", ["x"] * 100))
    with pytest.raises(TooLargeError, match="spans over 1,000,000 cells"):
        read_table(body, limits=Limits(max_cells=10**6))


def test_a_long_text_that_is_repeated_is_refused():
    body = written(lambda _, sheet: sheet.write_column("C2", ["x" * 32_000] * 2000))
    with pytest.raises(TooLargeError, match="The text of the workbook's cells"):
        read_table(body)


@pytest.mark.parametrize("part", ["sheet1.xml", "sharedStrings.xml", "styles.xml"])
def test_stated_sizes_are_not_believed(part):
    def inflate(xml):
        return re.sub(rb'(ount=")\d+', rb"\g<1>99999999999999", xml).replace(b'"A1:B31"', b'"A1:XFD1048576"')

    assert features(respelled(written(lambda *_: None), inflate, part)).values.tolist() == ROWS


@pytest.mark.parametrize("new", [b'<c r="B2" t="s"><v>99</v>', b'<c r="B2" t="n"><v>one</v>', b'<c r="2B"><v>0</v>'])
def test_a_damaged_cell_is_refused(new):
    body = respelled(written(lambda *_: None), lambda xml: xml.replace(b'<c r="B2"><v>0</v>', new))
    with pytest.raises(UnreadableError, match="xlsx file is damaged"):
        read_table(body)


@pytest.mark.parametrize("n_before", range(5))
def test_the_first_table_is_found_behind_other_sheets(n_before):
    covers = {f"cover {at}": [["Edition", at]] * (at % 2) for at in range(n_before)}
    assert read_table(xlsx(**covers, first=ROWS, second=ROWS * 2)).sheet == "first"


def test_hidden_sheets_and_charts_are_passed_over():
    def fill(book, sheet):
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Sheet1!A2:A9"})
        book.add_chartsheet().set_chart(chart)
        shown = book.add_worksheet("Shown")
        shown.write_column("C3", ["level", 1.5, 2.5])
        shown.activate()
        sheet.hide()

    body = written(fill)
    assert read_table(body).sheet == read_table(body, options=ReadOptions(sheet="2")).sheet == "Shown"
    assert features(body, sheet="sheet1").values.tolist() == ROWS


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_number_formats_are_codes_or_the_numbers_of_built_in_ones(spelling):
    def fill(book, sheet):
        for place, code in ("A3", '0.0" m"'), ("B3", 9), ("B4", "@"), ("A5", 9):
            sheet.write(place, 1, book.add_format({"num_format": code}))

    table = read_table(respelled(written(fill), SPELLINGS[spelling]))
    assert table.number_formats([4, 3]) == [{}, {0: '0.0" m"', 1: 9}]
