import gzip
import json
import tracemalloc
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from mahal.errors import TooLargeError
from mahal.fitting.sources import choose_features, match_features
from mahal.tables import LONGEST_LABEL, LONGEST_NAME, Limits, read_table
from tests.library.tables.saving import arrow, features, parquet, saved
from tests.library.tables.test_formats import FORMS


@pytest.mark.parametrize(
    "limits", [Limits(max_bytes=50), Limits(max_cells=13), Limits(max_columns=1), Limits(max_rows=6)]
)
@pytest.mark.parametrize("form", FORMS)
def test_every_format_keeps_every_limit(rows: Any, form: str, limits: Limits) -> None:
    with pytest.raises(TooLargeError):
        read_table(FORMS[form](rows), limits=limits)


def repeated_text() -> pa.Table:
    return pa.table({"a": pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int8), ["x" * 100_000])})


def padded_workbook(file: Any) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", b" " * 2**24)


HUGE_HEADER = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10)}
BOMBS: dict[str, Callable[[], bytes]] = {
    "gzip": lambda: gzip.compress(bytes(2**20)) * 100,
    "npy": lambda: saved(lambda file: np.lib.format.write_array_header_1_0(file, HUGE_HEADER)),
    "arrow nulls": lambda: arrow(pa.table({"a": pa.nulls(2 * 10**9)})),
    "arrow compressed": lambda: arrow(pa.table({"a": ["x" * 2**26]}), compression="zstd"),
    "arrow file compressed": lambda: arrow(pa.table({"a": ["x" * 2**26]}), pa.ipc.new_file, "zstd"),
    "arrow dictionary": lambda: arrow(repeated_text()),
    "parquet": lambda: parquet(pa.table({"a": np.zeros(2 * 10**6)})),
    "parquet text": lambda: parquet(pa.table({"a": ["x" * 10**8]}), compression="zstd"),
    "parquet fixed width": lambda: parquet(pa.table({"a": pa.nulls(1000, pa.binary(10**5))})),
    "parquet dictionary": lambda: parquet(repeated_text(), store_schema=False),
    "xlsx": lambda: saved(padded_workbook),
    "empty lines": lambda: b"a," * 999 + b"a\n" + (b"1," * 999 + b"1\n" + b"\n" * 9000) * 2 + b"1," * 999 + b"1",
    "tiny lists": lambda: b"[[" + b"[]," * 3 * 10**6 + b"[]]]",
    "tiny strings": lambda: b"[" + b'"ab",' * 10**6 + b'""]',
    "sparse records": lambda: json.dumps([{f"k{i}": 1} for i in range(9000)]).encode(),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_small_file_that_expands_is_refused_before_it_does(bomb: str) -> None:
    body, pool = BOMBS[bomb](), pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError):
            read_table(body, limits=Limits(max_bytes=60 * 2**20, max_cells=10**6))
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()
    assert pool.total_bytes_allocated() - before < 10 * 2**20


def test_the_limit_on_rows() -> None:
    with pytest.raises(TooLargeError, match="rows, over the limit of 10,000,000"):
        read_table(arrow(pa.table({"a": pa.nulls(10**7 + 1)})))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_text_is_read(encoding: str) -> None:
    texts = [f"pump {number}" for number in range(1000)]
    body = parquet(pa.table({"a": texts}), use_dictionary=False, column_encoding=encoding, row_group_size=300)
    assert read_table(body).labels("a").to_pylist() == texts


def test_parquet_text_is_counted_as_it_is_decoded() -> None:
    source = pa.table({"a": ["x" * 50_000] * 2000})
    body, pool = parquet(source, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"), pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    with pytest.raises(TooLargeError, match="text"):
        read_table(body, limits=Limits(max_bytes=2**20))
    assert len(body) < 10_000 and pool.total_bytes_allocated() - before < source.nbytes / 2


def test_parquet_lists_are_not_decoded() -> None:
    body = parquet(pa.table({"a": [np.zeros(2 * 10**6)], "s": [{"b": 1.0, "c": 2.0}], "b": [7.0]}))
    before = pa.default_memory_pool().total_bytes_allocated()
    found = features(body)
    assert found.values.tolist() == [[7]] and found.notes[0].columns == ("a", "s")
    assert pa.default_memory_pool().total_bytes_allocated() - before < 2**20


SPARSE = {
    "records": lambda n: json.dumps([{f"k{i}": 1} for i in range(n)]),
    "lines": lambda n: "\n".join(json.dumps({f"k{i}": 1}) for i in range(n)),
    "orient columns": lambda n: json.dumps({f"k{i}": {str(i): 1} for i in range(n)}),
    "orient index": lambda n: json.dumps({str(i): {f"k{i}": 1} for i in range(n)}),
    "short lines": lambda n: ",".join(f"k{i}" for i in range(n)) + "\n" + "1,2\n" * n,
}


@pytest.mark.parametrize("form", SPARSE)
def test_a_table_far_larger_than_its_cells_is_refused(form: str) -> None:
    assert read_table(SPARSE[form](300).encode()).n_rows == 300
    with pytest.raises(TooLargeError, match="cells that are given"):
        read_table(SPARSE[form](9999).encode())


def test_ordinary_sparse_records_are_read(rng: np.random.Generator) -> None:
    given = [{f"k{at}": 1 for at in rng.choice(1000, 10, replace=False)} for _ in range(3000)]
    values = features(json.dumps(given)).values
    assert values.shape == (3000, 1000) and np.nansum(values) == 30_000


def test_a_long_name_is_refused_only_where_it_is_used() -> None:
    fits, long = "f" * LONGEST_NAME, "n" * (LONGEST_NAME + 1)
    text, numbers = (read_table(json.dumps({fits: [1, 2], long: cells}).encode()) for cells in (["a", "b"], [3, 4]))
    assert [len(name) for name in choose_features(text).notes[0].columns] == [LONGEST_NAME]
    assert choose_features(numbers, exclude=[long]).names == match_features(numbers, [fits]).names == (fits,)
    for use in lambda: choose_features(numbers), lambda: match_features(numbers, [long]), lambda: text.labels(long):
        with pytest.raises(TooLargeError, match="1,001 characters, over the limit of 1,000"):
            use()


def test_a_long_label_is_refused() -> None:
    fits, long = "é" * LONGEST_LABEL, "x" * (LONGEST_LABEL + 1)
    table = read_table(json.dumps({"a": ["x", fits], "b": ["x", long]}).encode())
    assert table.labels("a").to_pylist() == ["x", fits] and table.verbatim("b").to_pylist() == ["x", long]
    with pytest.raises(TooLargeError, match="1,001 characters in row 1"):
        table.labels("b")


def test_a_stray_cell_in_the_far_corner_of_a_sheet() -> None:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row in ["a", "b"], [1, 2], [3, 4]:
        sheet.append(row)
    sheet["XFD1048576"] = "x"
    assert features(saved(book.save)).values.tolist() == [[1, 2], [3, 4]]
