import datetime
import gzip
import subprocess
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from examples.generate import readings
from mahal.errors import (
    InvalidOptionError,
    MahalError,
    UnreadableError,
    UnsupportedFormatError,
    UnusableDataError,
)
from mahal.fitting.sources import choose_features, match_features
from mahal.tables import MEDIA_TYPES, Table, decompress, is_plain_arrow, read_table
from tests.library.tables.saving import arrow, codes, csv, features, npy, parquet, saved, xlsx

ROOT = Path(__file__).parents[3]


def table(rows: Any) -> pa.Table:
    return pa.table(
        {"flow": rows[:, 0], "site": pa.array(["east"] * len(rows)).dictionary_encode(), "head": rows[:, 1]}
    )


FORMS: dict[str, Callable[[Any], bytes]] = {
    "csv": lambda r: csv(r).encode(),
    "json": lambda r: table(r).to_pandas().to_json(orient="records").encode(),
    "json rows": lambda r: str(r.tolist()).encode(),
    "gzip": lambda r: gzip.compress(csv(r).encode(), mtime=0),
    "gzip in two members": lambda r: (
        gzip.compress(b"flow,head\n", mtime=0) + gzip.compress(csv(r, "").encode(), mtime=0)
    ),
    "parquet": lambda r: parquet(table(r), row_group_size=300),
    "arrow stream": lambda r: arrow(table(r)),
    "arrow file": lambda r: arrow(table(r), pa.ipc.new_file, "lz4"),
    "npy": npy,
    "npy by column": lambda r: npy(np.asfortranarray(r.astype(">f8"))),
    "npy records": lambda r: npy(np.rec.fromarrays([*r.T, ["east"] * len(r)], names="flow,head,site")),
    "xlsx": lambda r: xlsx(data=[["flow", "head"], *r.tolist()]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_format_is_found_from_the_bytes(rows: Any, form: str) -> None:
    found = choose_features(read_table(FORMS[form](rows), "application/x-www-form-urlencoded"))
    assert_array_equal(found.values, rows)


@pytest.mark.parametrize("form", FORMS)
def test_damage_is_refused_or_leaves_a_whole_table(rows: Any, form: str) -> None:
    rng, whole = np.random.default_rng(1), FORMS[form](rows[:150])
    n_refused = 0
    for _ in range(40):
        body = np.frombuffer(whole, np.uint8).copy()
        body[rng.integers(len(body), size=2)] = rng.integers(256, size=2)
        damaged = body[: rng.integers(len(body)) if rng.random() < 0.2 else None].tobytes()
        assert not is_plain_arrow(damaged)
        try:
            read, found = read_table(damaged), features(damaged)
        except MahalError as error:
            assert str(error).endswith(".")
            n_refused += 1
            continue
        assert {len(column) for column in read.columns} == {read.n_rows}
        assert_array_equal(match_features(read, found.names).values, found.values)
        if form.startswith(("gzip", "xlsx")):  # These have checksums.
            assert_array_equal(found.values, rows[: len(found.values)])
    assert n_refused


@pytest.mark.parametrize("media_type", ["text/csv; charset=utf-8", "application/vnd.ms-excel", "TEXT/plain", ""])
def test_media_types_of_csv(media_type: str) -> None:
    assert read_table(b"[mm],[kg]\n1,2\n", media_type).names == ("[mm]", "[kg]")


@pytest.mark.parametrize(
    ("body", "media_type", "error"),
    [
        (b"a,b\n1,2", "application/xml", UnsupportedFormatError),
        (b"%PDF-1.7", None, UnsupportedFormatError),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "application/vnd.ms-excel", UnsupportedFormatError),
        (b"a,b\n1,2", MEDIA_TYPES["parquet"], UnreadableError),
        (b"PAR1 and no more", None, UnreadableError),
        (gzip.compress(b"a,b\n1,2")[:-3], None, UnreadableError),
        (b" \n", None, UnreadableError),
        (npy(np.zeros((2, 2, 2))), None, UnusableDataError),
        (npy(np.array([{}], object)), None, UnusableDataError),
    ],
    ids=range(9),
)
def test_what_is_not_a_table(body: bytes, media_type: str | None, error: type[Exception]) -> None:
    with pytest.raises(error):
        read_table(body, media_type)


def test_deflate_with_and_without_its_header() -> None:
    assert decompress(zlib.compress(b"1,2"), "deflate") == b"1,2"
    assert decompress(zlib.compress(b"1,2", wbits=-15), "deflate") == b"1,2"
    sparse = b"".join(b"%d" % row + bytes(100) for row in range(400_000))
    assert decompress(gzip.compress(sparse, 1), "gzip") == sparse


def test_only_uncompressed_numbers_in_few_batches_are_plain_arrow(rows: Any) -> None:
    numbers = table(rows).drop_columns("site")
    assert is_plain_arrow(arrow(numbers))
    assert not is_plain_arrow(arrow(table(rows))) and not is_plain_arrow(arrow(pa.table({"a": pa.nulls(10**6)})))
    assert not is_plain_arrow(arrow(pa.concat_tables([numbers] * 40))) and not is_plain_arrow(arrow(numbers)[:40])


def test_arrow_types() -> None:
    source = pa.table(
        {
            "small": pa.array([9, 1, None], pa.int8()),
            "single": pa.array([9, None, 0.5], pa.float32()),
            "money": [None, Decimal("1.25"), Decimal("2.5")],
            "flag": [None, True, False],
            "spelled": pa.array(["9", " 1.5", "NA"], pa.string_view()),
            "when": [datetime.date(2024, 1, 1)] * 3,
            "list": [[1], [2], [3]],
        }
    ).slice(1)
    for found in (
        choose_features(Table.from_arrow(source)),
        features(arrow(source)),
        features(parquet(source)),
    ):
        assert_array_equal(found.values, [[1, np.nan, 1.25, 1, 1.5], [np.nan, 0.5, 2.5, 0, np.nan]])
        assert codes(found) == ["time_column", "text_column"]


def test_pandas_index_in_parquet(rows: Any) -> None:
    frame = pd.DataFrame(rows, columns=["flow", "head"], index=pd.Index(rows[:, 0], name="depth"))
    assert features(saved(frame.to_parquet)).names == ("flow", "head")


def test_a_workbook_as_people_keep_it(rows: Any) -> None:
    day = datetime.datetime(2024, 1, 31)
    data = [[None, day, a, b] for a, b in rows.tolist()]
    data[3][3], rows[3, 1] = "#DIV/0!", np.nan
    data[4][2] = str(data[4][2])
    data[-2] += [None, 42]
    top = [["Pump report"], [], [None, "day", "flow", "head"], [None, None, "m3/h", "m"]]
    body = xlsx(notes=[["Version", 2]], pumps=[*top, *data[:2], [], *data[2:], [None, "Total", 1, 2]])
    assert_array_equal(features(body).values, rows)
    assert_array_equal(features(body, sheet="Pumps").values, rows)
    with pytest.raises(InvalidOptionError, match="'notes', 'pumps'"):
        features(body, sheet="fans")


@pytest.mark.parametrize("suffix", ["csv", "json", "xlsx"])
def test_the_examples_are_what_their_script_writes(suffix: str) -> None:
    found = features((ROOT / "examples" / f"pumps.{suffix}").read_bytes())
    assert found.values.tolist() == [[record[name] for name in found.names] for record in readings()]
    assert found.names == ("flow", "pressure", "temperature")


def test_threads_do_not_share_a_parser() -> None:
    tables = [np.full((2000, 2), float(value)) for value in range(32)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal([found.values for found in pool.map(features, map(FORMS["json rows"], tables))], tables)


def test_reading_a_workbook_leaves_the_warning_filters_alone() -> None:
    script = """if True:
        import pathlib, warnings, mahal.tables.workbook
        from mahal.tables import read_table
        before = list(warnings.filters)
        read_table(pathlib.Path("examples/pumps.xlsx").read_bytes())
        print(warnings.filters == before)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "True"


def test_heavy_modules_are_not_imported(rows: Any, tmp_path: Path) -> None:
    for form in set(FORMS) - {"xlsx"}:
        (tmp_path / form).write_bytes(FORMS[form](rows))
    (tmp_path / "spelled").write_text(csv(rows, line='"{a:,}",{b}') + ",\n1,#N/A\n")
    script = """if True:
        import pathlib, sys
        from mahal.fitting.sources import choose_features
        from mahal.tables import *
        for path in pathlib.Path(sys.argv[1]).iterdir():
            table = read_table(path.read_bytes())
            columns = {"id": table.labels(table.names[1]), "d": choose_features(table).values[:, 0]}
            write_json(columns), [write_table(columns, to, {}) for to in ("csv", "arrow", "parquet")]
        assert not {"pandas", "openpyxl", "ftfy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=ROOT)
