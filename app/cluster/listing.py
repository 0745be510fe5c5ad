"""Which files make up a folder's table, and what their paths add to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from dask.utils import natural_sort_key

from mahal.errors import UnreadableError, quoted

_SUFFIXES = {".parquet", ".parq", ".pq"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """`keys` are the columns that Hive-style folders such as site=north give to every row below them."""

    path: Path
    keys: dict[str, str | None]


def parquet_files(source: Path) -> list[File]:
    """In the order of their rows: by name, with part.2 before part.10."""
    if not source.exists():
        raise UnreadableError(
            f"There is no {quoted(source, 200)}. Name a folder of Parquet files that every worker has mounted."
        )
    source = source.resolve()  # Workers have working directories of their own.
    if paths := list(_walk(source, set())) if source.is_dir() else [source]:
        return [File(path, _keys(path, source)) for path in paths]
    raise UnreadableError(f"The folder {quoted(source, 200)} has no Parquet files. Name one that has.")


def _keys(file: Path, source: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in file.relative_to(source).parts[:-1] if "=" in folder[1:])
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())  # A link back to a folder must not repeat its rows.
    for entry in sorted(folder.iterdir(), key=lambda each: (natural_sort_key(each.name), each.name)):
        if entry.name.startswith((".", "_")):
            continue
        if not entry.is_dir():
            if _is_parquet(entry):
                yield entry
        elif entry.resolve() not in seen:
            yield from _walk(entry, seen)


def _is_parquet(file: Path) -> bool:
    """Hive gives its files no extension."""
    if file.suffix or not file.is_file():
        return file.suffix.lower() in _SUFFIXES
    with file.open("rb") as content:
        return content.read(4) == b"PAR1"
