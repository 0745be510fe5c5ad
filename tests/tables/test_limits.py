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

from app.errors import TooLargeError
from app.tables import Limits, read_table
from tests.tables.saving import arrow, features, parquet, saved
from tests.tables.test_formats import FORMS


@pytest.mark.parametrize("limits", [Limits(max_bytes=50), Limits(max_cells=13), Limits(max_columns=1)])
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
    "parquet lists": lambda: parquet(pa.table({"a": [np.zeros(2 * 10**6)]})),
    "parquet dictionary": lambda: parquet(repeated_text(), store_schema=False),
    "xlsx": lambda: saved(padded_workbook),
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


def test_a_stray_cell_in_the_far_corner_of_a_sheet() -> None:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row in ["a", "b"], [1, 2], [3, 4]:
        sheet.append(row)
    sheet["XFD1048576"] = "x"
    assert features(saved(book.save)).values.tolist() == [[1, 2], [3, 4]]
