import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mahal.errors import InvalidOptionError, Place, UnreadableError, UnsupportedFormatError, UnusableDataError
from mahal.tables import ReadOptions, read_table
from tests.library.tables.saving import codes, csv, features

EUROPEAN = str.maketrans(",.", ".,")


def inserted(text: str, line: str, at: int = -3) -> str:
    lines = text.split("\n")
    lines.insert(at, line)
    return "\n".join(lines)


NAMED: dict[str, Callable[[Any], str | bytes]] = {
    "plain": csv,
    "semicolons": lambda r: csv(r, "flow;head", "{a};{b}"),
    "bars": lambda r: csv(r, "flow | head", "{a} | {b}"),
    "tabs and crlf": lambda r: csv(r, "flow\thead", "{a}\t{b}", "\r\n"),
    "old mac line ends": lambda r: csv(r, end="\r"),
    "no last line end": lambda r: csv(r).strip(),
    "aligned with spaces": lambda r: csv(r, "    flow    head", "{a:8} {b:7}"),
    "numpy's header": lambda r: csv(r, "# flow head", "{a:.18e} {b:.18e}"),
    "numpy's header with commas": lambda r: csv(r, "# flow,head"),
    "all quoted": lambda r: csv(r, '"flow","head"', '"{a}","{b}"'),
    "padded quotes": lambda r: csv(r, "flow, site, head", '{a}, "Oslo, east", {b}'),
    "decimal commas": lambda r: csv(r, "flow;head", "{a};{b}").replace(".", ","),
    "quoted decimal commas": lambda r: csv(r, line='"{a}","{b}"').replace(".", ","),
    "thousands commas": lambda r: csv(r, line='"{a:,}",{b}'),
    "thousands points": lambda r: csv(r, "flow;head", "{a:,};{b}").translate(EUROPEAN),
    "thousands spaces": lambda r: csv(r, "flow;head", "{a:_};{b}").translate(EUROPEAN).replace("_", "\xa0"),
    "typographic minus": lambda r: csv(r).replace("-", "−"),
    "accountants' minus": lambda r: re.sub(r"-([\d.]+)", r"(\1)", csv(r)),
    "units in cells": lambda r: csv(r, line="${a},{b} m"),
    "byte order mark": lambda r: csv(r).encode("utf-8-sig"),
    "utf-16": lambda r: csv(r).encode("utf-16"),
    "excel's hint": lambda r: "sep=;\r\n" + csv(r, "flow;head", "{a};{b}"),
    "title": lambda r: "Pump report, March\n\n" + csv(r),
    "padded title": lambda r: "Pump report,\n,\n" + csv(r),
    "details": lambda r: "Exported,2024-01-31\nSerial,12345\n" + csv(r),
    "comments": lambda r: "# Exported: today\n# Source: the plant, east\n" + csv(r),
    "comment between rows": lambda r: inserted(csv(r), "# restarted"),
    "group names": lambda r: "Values,Values\n" + csv(r),
    "units row": lambda r: csv(r, "flow,head\nm3/h,m"),
    "dashes as units": lambda r: csv(r, "site,flow,head\n,-,-", "east,{a},{b}"),
    "empty line": lambda r: inserted(csv(r), ""),
    "line of spaces": lambda r: inserted(csv(r), "  "),
    "empty row": lambda r: inserted(csv(r), ","),
    "empty rows below": lambda r: csv(r) + ",\n" * 300,
    "empty columns": lambda r: csv(r, ",flow,,head,", ",{a},,{b},"),
    "delimiter after data only": lambda r: csv(r, line="{a},{b},"),
    "totals": lambda r: csv(r, "site,flow,head", "east,{a},{b}") + "\nTotal,1e6,5\nAverage,3,4\n",
    "remark below": lambda r: csv(r) + "Source: the plant\n",
    "remark far below": lambda r: csv(r) + ",\n" * 50 + "Source: the plant\n",
    "omitted remarks": lambda r: csv(r, "flow,head,remarks"),
    "some remarks omitted": lambda r: csv(r, "flow,head,remarks", "{a},{b},x").replace("1,x", "1").replace("5,x", "5"),
    "comment among spaces": lambda r: inserted(csv(r, "flow head", "{a} {b}"), "# restarted"),
    "totals below line breaks": lambda r: csv(r, "site,flow,head", '"a\nb\nc\nd\ne",{a},{b}') + "Total,1,2\n",
    "line break in a cell": lambda r: csv(r, "flow,head,remarks", '{a},{b},"two\nlines"'),
    "pandas' index": lambda r: csv(r, ",flow,head", "{i},{a},{b}"),
    "r's write.table": lambda r: csv(r, '"flow" "head"', '"{i}" {a} {b}'),
    "counter and clock": lambda r: csv(r, "No.,time,flow,head", "{i},{i}.5,{a},{b}"),
}


@pytest.mark.parametrize("form", NAMED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(rows: Any, form: str) -> None:
    found = features(NAMED[form](rows))
    assert found.names == ("flow", "head")
    assert_array_equal(found.values, rows)


@pytest.mark.parametrize("above", ["", "Pump report\n", "# comment\n"])
def test_without_a_header_the_first_row_is_data(rows: Any, above: str) -> None:
    found = features(above + csv(rows, header=""))
    assert found.names == ("x1", "x2")
    assert_array_equal(found.values, rows)


@pytest.mark.parametrize("header", ["0,1", "2020,2021"])
def test_numbers_as_names(rows: Any, header: str) -> None:
    assert features(csv(rows, header)).names == tuple(header.split(","))
    assert len(features(csv(rows, header), header=False).values) == len(rows) + 1


def test_windows_1252_needs_no_option(rows):
    found = features(csv(rows, "m³ £,µ Ø").encode("cp1252"))
    assert found.names == ("m³ £", "µ Ø") and codes(found) == ["encoding"]
    assert "encoding=" in found.notes[0].message


@pytest.mark.parametrize("encoding", ["cp1251", "cp932", "utf-16-le"])
def test_other_encodings_are_named_by_the_option_or_else_the_media_type(encoding):
    body = "расход,напор\n1,2\n".encode(encoding)
    by_type = read_table(body, f'text/csv; Charset="{encoding}"')
    by_option = read_table(body, "text/csv; charset=latin-1", ReadOptions(encoding=encoding))
    assert by_type.names == by_option.names == ("расход", "напор") and not by_type.notes + by_option.notes


@pytest.mark.parametrize("charset", ["utf-8", "klingon"])
def test_a_charset_that_does_not_fit_is_ignored(charset):
    assert read_table("m³,£\n1,2\n".encode("cp1252"), f"text/csv; charset={charset}").names == ("m³", "£")


@pytest.mark.parametrize("media_type", [None, "text/csv; charset=latin-1"])
def test_binary_data_is_not_text(rng, media_type):
    for body in rng.bytes(5000), bytes(100), "a,b\n1,2\n".encode("utf-16-le"):
        with pytest.raises(UnsupportedFormatError, match="encoding="):
            read_table(body, media_type)


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "null", "-", "?", "#DIV/0!", "#N/A", " na "])
def test_a_missing_cell_keeps_its_row(rows: Any, cell: str) -> None:
    assert_array_equal(features(csv(rows) + f"4,{cell}\n").values, [*rows, [4, np.nan]])


def test_a_row_of_missing_cells_is_kept(rows: Any) -> None:
    assert np.isnan(features(inserted(csv(rows), "NA,NA")).values[-3]).all()


def test_an_empty_line_in_one_column_is_a_missing_value(rows: Any) -> None:
    found = features(inserted(csv(rows, "flow", "{a}"), "") + "\n\n")
    assert_array_equal(found.values[:, 0], np.insert(rows[:, 0], -2, np.nan))


def test_one_column_of_decimal_commas(rows: Any) -> None:
    assert_array_equal(features(csv(rows, "flow", "{a}").replace(".", ",")).values, rows[:, :1])


def test_a_late_decimal_among_integers() -> None:
    assert features("a,b\n" + "1,2\n" * 300_000 + "1,2.5\n").values[-1].tolist() == [1, 2.5]


@pytest.mark.parametrize("cell", ["about 70", "7O", "70 kg", "1.2.3", '"1,5"', "0x10", "1_0", "10²", "true"])
@pytest.mark.parametrize("first", [True, False])
def test_a_typo_is_named(rows: Any, cell: str, first: bool) -> None:
    row = 0 if first else len(rows) - 2
    with pytest.raises(UnusableDataError, match=f"'head' has the text .* line {row + 2}.*exclude=head") as error:
        features(inserted(csv(rows), f"1.5,{cell}", row + 1))
    assert error.value.places == (Place(row, "head"),)


def test_a_typo_in_the_first_row_is_not_taken_for_a_header() -> None:
    with pytest.raises(UnusableDataError, match="about 70"):
        features("171,about 70\n172,71\n168,66\n")
    with pytest.raises(UnusableDataError, match="about 70"):
        features("name,weight\nAda,about 70\nBo,71\nCy,66\n")


@pytest.mark.parametrize("line", ["1.5", "1,5,2,5"])
def test_a_ragged_row_is_named(rows: Any, line: str) -> None:
    with pytest.raises(UnusableDataError, match=f"Line {len(rows)} has.*skip_rows"):
        features(inserted(csv(rows), line))


def test_skipped_lines_do_not_count_as_rows():
    with pytest.raises(UnusableDataError, match="Line 28 has 1 cells") as error:
        features("a,b\n" + "1,2\n" * 20 + "\n,\n# note\n  \n3,4,\n5,6\n7\n" + "1,2\n" * 20)
    assert error.value.places == (Place(22),)


def test_uneven_rows_keep_their_place_in_a_file_of_many_blocks():
    lines = (
        f"{row},1.5{',x' if row % 1000 else ''}\n" + ("\n# note\n" if row % 777 == 9 else "") for row in range(200_000)
    )
    assert_array_equal(features("a,b,c\n" + "".join(lines)).values[:, 0], range(200_000))


@pytest.mark.parametrize("line", ['1,2,"west', '"1,2,west', '1,"2,west'])
@pytest.mark.parametrize("at", [4, -3])
def test_an_unclosed_quote_does_not_swallow_rows(rows, line, at):
    with pytest.raises(UnreadableError, match="quote"):
        features(inserted(csv(rows, "flow,head,site", "{a},{b},east"), line, at))


def test_a_comma_with_no_other_clue_needs_the_option() -> None:
    text = 'a,b\n"1,234",5\n"2,500",6\n'
    with pytest.raises(UnusableDataError, match="decimal=comma"):
        features(text)
    assert features(text, decimal="comma").values[0, 0] == 1.234
    assert features(text, decimal="point").values[0, 0] == 1234
    assert features("a;b\n1.234;5,5\n2.500;6,5\n").values[0].tolist() == [1234, 5.5]


def test_duplicate_names_need_the_option(rows: Any) -> None:
    with pytest.raises(UnusableDataError, match="columns="):
        features(csv(rows, "a,a"))
    assert_array_equal(features(csv(rows, "a,a"), columns=("a", "b")).values, rows)


def test_a_category_named_total_is_data() -> None:
    assert len(features("brand,price\nTotal,1.5\nShell,1.6\nEsso,1.4\nTotal,1.7\n").values) == 4


def test_labels_stay_as_they_are(rows: Any) -> None:
    table = read_table(csv(rows, "key,a,b", "00{i},{a},{b}").encode(), options=ReadOptions(verbatim=("Key",)))
    assert table.labels("Key").to_pylist() == [f"00{i + 1}" for i in range(len(rows))]


def test_line_ends_lost_to_curl(rows: Any) -> None:
    with pytest.raises(UnreadableError, match="--data-binary"):
        features(csv(rows, end=""))


@pytest.mark.parametrize(
    "options", [{"delimiter": "ab"}, {"encoding": "klingon"}, {"encoding": "zlib"}, {"columns": ("a",)}]
)
def test_bad_options(rows: Any, options: dict[str, Any]) -> None:
    with pytest.raises(InvalidOptionError, match=next(iter(options))):
        features(csv(rows), **options)


def test_a_blank_name_never_takes_that_of_another_column(rows: Any) -> None:
    assert features(csv(rows, ",x1,x2", "{i},{a},{b}")).names == ("x1", "x2")


def test_a_column_that_starts_late_beside_an_index() -> None:
    found = features(",site,flow\n" + "".join(f"{i},east,{i if i > 200 else ''}\n" for i in range(300)))
    assert found.names == ("flow",) and found.values[-1, 0] == 299
