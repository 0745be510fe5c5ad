"""Save tables as files in each format, and read them back."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from mahal.fitting.sources import Features, choose_features
from mahal.tables import ReadOptions, read_table


def encoded(body: str | bytes) -> bytes:
    return body.encode() if isinstance(body, str) else body


def features(body: str | bytes, **options: Any) -> Features:
    return choose_features(read_table(encoded(body), options=ReadOptions(**options)))


def codes(found: Features) -> list[str]:
    return [note.code for note in found.notes]


def csv(rows: Any, header: str = "flow,head", line: str = "{a},{b}", end: str = "\n") -> str:
    lines = [line.format(i=i + 1, a=a, b=b) for i, (a, b) in enumerate(rows.tolist())]
    return end.join([header] * bool(header) + lines) + end


def saved(write: Callable[[io.BytesIO], object]) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def npy(array: Any) -> bytes:
    return saved(lambda file: np.save(file, array))


def parquet(table: pa.Table, **options: Any) -> bytes:
    return saved(lambda file: pq.write_table(table, file, **options))


def arrow(table: pa.Table, new: Any = pa.ipc.new_stream, compression: str | None = None) -> bytes:
    def write(file: io.BytesIO) -> None:
        with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write_table(table)

    return saved(write)


def statistical(frame: Any, suffix: str, **options: Any) -> bytes:
    import pyreadstat  # It is an extra.

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        getattr(pyreadstat, f"write_{suffix}")(frame, path, **options)
        return path.read_bytes()


def xlsx(**sheets: Iterable[list[Any]]) -> bytes:
    book = openpyxl.Workbook()
    book.remove(book.worksheets[0])
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def edited_xlsx(body: bytes, edit: Callable[[str, bytes], bytes]) -> bytes:
    """Return a workbook in which `edit` has rewritten each part, given its name and content."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(body)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    return file.getvalue()
